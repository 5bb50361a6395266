"""Tasks that a test's workers must know too. No worker imports this module before it needs to."""

import asyncio
import os
import signal
from pathlib import Path

from django.core.mail import send_mail
from django.tasks import task

from orchestra.exceptions import RetryLater, StepError
from tests.testapp.models import Note


@task(priority=2, queue_name="emails")
def email_users(emails, subject, message):
    return send_mail(subject, message, None, emails)


@task(takes_context=True)
def introduce(context, divisor=1):
    1 / divisor
    result = context.task_result
    return [context.attempt, result.id, result.status, len(result.errors), result.task.queue_name]


@task
def double_dictionary(key):
    return {key: key * 2}


@task
def echo(*args, **kwargs):
    return [args, kwargs]


@task
def note(text):
    Note.objects.create(text=text)


@task
def read_note(text):
    return Note.objects.get(text=text).pk


@task
async def divide(a, b):
    await asyncio.sleep(0)
    return a / b


@task
def misbehave(how, password=""):
    if how == "returns a set":
        return {1}
    if how == "returns too much":
        return "x" * 3_000_000
    raise {
        "waits": RetryLater("PT1H"),
        "refuses": StepError("no"),
        "exits": SystemExit(1),
        "tells": ValueError(f"Not {password}."),
    }[how]


@task
def die_once(fuse):
    if Path(fuse).exists():
        Path(fuse).unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


def plain():
    Note.objects.create(text="plain")


renamed = task(plain)
