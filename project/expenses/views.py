from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from orchestra import engine
from project.expenses.forms import ExpenseForm


@login_required
def file_expense(request: HttpRequest) -> HttpResponse:
    form = ExpenseForm(request.POST or None, request.FILES or None)
    if not form.is_valid():
        return render(request, "expenses/file.html", {"form": form})
    form.instance.owner = request.user
    with transaction.atomic():  # Both rows or neither.
        engine.start("expense", subject=form.save(), by=request.user)
    messages.success(request, "Your expense has been filed.")
    return redirect("orchestra:requests")
