"""Reading and posting pages as a person would."""

import html
import re

from django.test import Client

from orchestra import engine
from tests.factories import ExpenseFactory


def as_user(user):
    client = Client()
    client.force_login(user)
    return client


def words(response):
    """Give a page's text with no markup."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def hidden(response):
    """Give the hidden fields that a page would post."""
    return dict(re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', response.text))


def claim_of(owner, purpose="Trip", total=900, **fields):
    expense = ExpenseFactory(owner=owner, purpose=purpose, total=total, **fields)
    return engine.start("expense", subject=expense, by=owner)


def task_url(instance):
    return f"/inbox/tasks/{instance.tasks.earliest('pk').pk}/"


def request_url(instance):
    return f"/inbox/requests/{instance.pk}/"
