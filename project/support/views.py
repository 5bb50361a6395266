from contextlib import suppress

from django import forms
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from orchestra import engine
from orchestra.models import Instance
from project.support.models import Sale
from project.support.workflows import MESSAGE

PATIENCE = 3  # Seconds. A refund waits for a person, and takes longer.


class MessageForm(forms.Form):
    text = forms.CharField(label="Your message", max_length=2_000)


@login_required
@transaction.non_atomic_requests
def chat(request: HttpRequest) -> HttpResponse:
    customer = request.user.pk
    conversations = Instance.objects.filter(workflow="support", unique_key=customer).order_by("-pk")
    form = MessageForm(request.POST or None)
    if form.is_valid():
        engine.send(MESSAGE, key=customer, variables={"customer": customer, **form.cleaned_data})
        if conversation := conversations.first():
            with suppress(TimeoutError):
                engine.result(conversation, timeout=PATIENCE)
        return redirect("support")
    sales = Sale.objects.filter(customer=customer).order_by("pk")
    context = {"form": form, "conversations": conversations[:10], "sales": sales}
    return render(request, "support/chat.html", context)
