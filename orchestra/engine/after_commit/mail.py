"""E-mail about tasks. It is sent after the commit, so nobody hears of what was rolled back."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.contrib.auth import get_user_model
from django.core.mail import send_mass_mail
from django.template.loader import render_to_string
from django.urls import NoReverseMatch, reverse

from orchestra import conf
from orchestra.kernel.delta import Delta
from orchestra.kernel.vocabulary import EventKind
from orchestra.models import Task
from orchestra.store.database import chunks

MOST_RECIPIENTS = 100


def announce_tasks(using: str, delta: Delta) -> None:
    kinds = (EventKind.TASK_OPENED, EventKind.TASK_ASSIGNED)
    if conf.get("EMAIL"):
        for some in chunks({event.data["task"] for event in delta.events if event.kind in kinds}):
            send(Task.objects.using(using).filter(pk__in=some), "assigned")


def send(tasks: Any, template: str) -> None:
    mails = []
    for task in tasks.open().select_related("instance", "assignee"):
        context = {"task": task, "subject": task.instance.subject, "url": _url(task)}
        for user in _recipients(task):
            if address := getattr(user, get_user_model().get_email_field_name(), None):
                text = render_to_string(f"orchestra/mail/{template}.txt", context | {"user": user})
                title, _, body = text.strip().partition("\n")
                mails.append((" ".join(title.split()), body.strip(), None, [address]))
    send_mass_mail(mails)


def _recipients(task: Task) -> Iterable[Any]:
    if task.assignee:
        return [task.assignee]
    offer = task._offer()
    users = task.candidates().order_by("pk")
    # Only a request tells a user's tenant, and a group may span several.
    if offer.anyone or conf.get("TENANT_RESOLVER"):
        users = users.filter(pk__in=offer.users)
    return users[:MOST_RECIPIENTS]


def _url(task: Task) -> str:
    with suppress(NoReverseMatch):
        if site := conf.get("SITE_URL"):
            return f"{site.rstrip('/')}{reverse('orchestra:task', args=[task.pk])}"
    return ""
