import re

import pytest
from django import forms
from django.contrib.auth.views import LoginView
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.mail import send_mail
from django.test import Client
from django.urls import include, path

from orchestra import Workflow, engine
from orchestra.models import Instance
from project.purchasing.forms import PurchaseForm
from project.purchasing.models import Purchase, Supplier
from tests.factories import UserFactory
from tests.helpers import fresh
from tests.inbox.visiting import as_user, hidden

pytestmark = pytest.mark.django_db


def test_staff_ask_for_a_purchase_and_the_supplier_confirms_it(
    page, settings, workflows, mailoutbox, user
):
    login = [path("login/", LoginView.as_view(), name="login")]
    urls = page.run("urlpatterns", urlpatterns=login, path=path, include=include)
    settings.ROOT_URLCONF = page.stand_in("urls", "urlpatterns")
    settings.ROOT_URLCONF.urlpatterns = urls.urlpatterns
    settings.MIDDLEWARE = page.run("MIDDLEWARE", MIDDLEWARE=[*settings.MIDDLEWARE]).MIDDLEWARE
    names = {"Workflow": Workflow, "Purchase": Purchase, "PurchaseForm": PurchaseForm}
    flow = page.run("flow = Workflow", **names).flow
    names = {"flow": flow, "forms": forms, "engine": engine, "send_mail": send_mail}
    flow.begin.then(page.run("class ConfirmationForm", **names).confirm)

    url, staff = "/inbox/new/purchase/", UserFactory(groups=["staff"])
    assert as_user(user).get(url).status_code == 404
    supplier = Supplier.objects.create(name="Acme", email="acme@example.com")
    client = as_user(staff)
    answers = hidden(client.get(url)) | {"title": "A tall desk", "supplier": supplier.pk}

    stale = Client(enforce_csrf_checks=True, headers={"Origin": "http://testserver"})
    stale.force_login(staff)
    sent = answers | hidden(stale.get(url))
    stale.cookies[settings.CSRF_COOKIE_NAME] = "a" * 32  # As after a login in another tab.
    assert 'value="A tall desk"' in stale.post(url, sent, follow=True).text
    assert not Instance.objects.exists()

    client.post(url, answers)
    client.post(url, answers)
    instance = Instance.objects.get()
    assert instance.subject.requester == staff
    workflows.drain()
    [mail] = mailoutbox
    assert mail.to == [supplier.email]
    document = SimpleUploadedFile("order.pdf", b"Confirmed")
    link = re.sub("^https://example.com", "", mail.body)
    Client().post(link, {"outcome": "accept", "document": document})
    assert fresh(instance).status == "completed"
    assert fresh(instance).variables["document"].endswith(".pdf")
    page.assert_every_block_ran()
