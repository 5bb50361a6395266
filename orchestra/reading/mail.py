"""E-mail to people. It is sent after the commit, so nobody hears of what was rolled back."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from smtplib import SMTPDataError, SMTPRecipientsRefused
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth import get_user_model
from django.core.mail import EmailMessage, get_connection
from django.template.loader import render_to_string
from django.urls import NoReverseMatch, get_script_prefix, reverse
from django.utils import timezone

from orchestra import conf, log
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.vocabulary import EventKind
from orchestra.definition.catalogue import catalogue
from orchestra.engine.after_commit import queue
from orchestra.models import Instance, Task
from orchestra.reading.narration import standing, story, subjects
from orchestra.store import participants
from orchestra.store.database import chunks
from orchestra.words import name_of


def subscribe() -> None:
    """Have the engine call this module after each commit that may call for mail."""
    follow_ups = (announce_tasks, send_reminders, announce_comments, announce_endings)
    queue.subscribe(*follow_ups, is_needed=_may_call_for_mail)


def _may_call_for_mail(delta: Delta) -> bool:
    """Say whether a turn has a reminder, a comment or an ending to mail.

    A turn that changes a task runs all the follow-ups in any case: see `queue.is_quiet`.
    """
    kinds = (EventKind.TASK_REMINDED, EventKind.COMMENTED)
    has_news = any(event.kind in kinds for event in delta.events)
    may_tell = bool(delta.ended and conf.get("EMAIL"))
    return has_news or (may_tell and any(map(is_told_of_its_end, delta.ended)))


def announce_tasks(using: str, delta: Delta) -> None:
    """Mail the people who have each task that a turn opened or assigned, if `EMAIL` is set."""
    if conf.get("EMAIL"):
        kinds = (EventKind.TASK_OPENED, EventKind.TASK_ASSIGNED)
        _send_for_task_events(using, delta, kinds, "assigned")


def send_reminders(using: str, delta: Delta) -> None:
    """Mail the reminders that a turn recorded for an approval's tasks.

    They are sent even without the `EMAIL` setting, as are those of the ready-made step `remind`.
    """
    _send_for_task_events(using, delta, (EventKind.TASK_REMINDED,), "reminder")


def announce_comments(using: str, delta: Delta) -> None:
    """Mail each new comment to the request's participants, other than its author."""
    for event in delta.events:
        if event.kind is EventKind.COMMENTED and conf.get("EMAIL"):
            request = Instance.objects.using(using).get(pk=event.instance.id)
            everyone = participants.of_request(request)
            author = next((user for user in everyone if str(user.pk) == str(event.by.key)), None)
            context = _base_context(request) | {
                "author": name_of(author) if author else event.by.name,
                "text": event.data["text"],
                "files": len(event.data["files"]),
                "url": _url("orchestra:request", request.pk),
            }
            others = [user for user in everyone if user != author]
            _deliver(list(_mails("comment", context, others)))


def is_told_of_its_end(instance: InstanceState) -> bool:
    """Say whether the person who started an instance gets a mail when it ends."""
    definition = catalogue.for_instance(instance)
    has_a_form = definition is not None and definition.requests.start_form is not None
    return has_a_form and instance.parent_id is None and bool(conf.get("EMAIL"))


def announce_endings(using: str, delta: Delta) -> None:
    """Mail the result of each request that has ended to the user who sent its start form."""
    for ended in filter(is_told_of_its_end, delta.ended):
        request = Instance.objects.using(using).get(pk=ended.id)
        starter = request.started_by
        if request.status != "continued" and participants.includes(request, starter):
            context = _base_context(request) | {
                "result": standing.ending(request).state,
                "last_word": story.last_word(request),
                "url": _url("orchestra:request", request.pk),
            }
            _deliver(list(_mails("finished", context, [starter])))


def _send_for_task_events(
    using: str, delta: Delta, kinds: tuple[EventKind, ...], template: str
) -> None:
    """Send the mail `template` for each task that has an event of these `kinds` in the turn."""
    for ids in chunks({event.data["task"] for event in delta.events if event.kind in kinds}):
        send(Task.objects.using(using).filter(pk__in=ids), template)


def send(tasks: Any, template: str) -> None:
    """Mail the holder or candidates, and their stand-ins, of each task that is still open."""
    open_tasks = tasks.open().select_related("instance", "token").prefetch_related("candidate_rows")
    mails: list[EmailMessage] = []
    for task, description in subjects.descriptions_of(list(open_tasks.order_by("pk"))).items():
        context = _base_context(task.instance) | {
            "task": task,
            "item": subjects.item_of(task),
            "is_overdue": task.due_at is not None
            and task.created_at < task.due_at <= timezone.now(),
            "description": description,
            "last_word": story.last_word(task.instance.root),
            "url": _url("orchestra:task", task.pk),
        }
        mails += _mails(template, context, participants.of_task(task))
    _deliver(mails)


def _base_context(instance: Instance) -> dict[str, Any]:
    subjects.load_subjects([instance])
    return {
        "instance": instance,
        "subject": instance.subject,
        "title": " ".join(subjects.title_of(instance).split()),
        "requester": name_of(instance.started_by) if instance.started_by else "",
    }


def _mails(template: str, context: dict[str, Any], users: Iterable[Any]) -> Iterator[EmailMessage]:
    """Render a mail for each user who has an address. The template's first line is the subject."""
    for user in users:
        if address := getattr(user, get_user_model().get_email_field_name(), None):
            text = render_to_string(f"orchestra/mail/{template}.txt", context | {"user": user})
            title, _, body = text.strip().partition("\n")
            yield EmailMessage(" ".join(title.split()), body.strip(), to=[address])


def _deliver(mails: list[EmailMessage]) -> None:
    """Send each mail separately, and log those that fail.

    An error is raised, for the caller to retry, only if no mail was sent and the failure may pass.
    A retry therefore writes to nobody twice.
    """
    if not mails:
        return
    sent = 0
    transient_failure = None
    with closing(get_connection()) as connection:
        for mail in mails:
            try:
                # This does nothing if the connection is open, and reconnects after a failure.
                connection.open()
                connection.send_messages([mail])
                sent += 1
            except Exception as error:
                log.failure("mail_failed", f"the mail {mail.subject!r} to {mail.to[0]}")
                if not _is_permanent(error):
                    transient_failure = error
                    # The connection may be broken. Closing it makes the next mail open a new one,
                    # and a failure to close it must not stop that mail.
                    with suppress(Exception):
                        connection.close()
                    # The server is out of reach, so the other mails are left for the retry.
                    if not sent and isinstance(error, ConnectionError | TimeoutError):
                        break
    if transient_failure and not sent:
        raise transient_failure


def _is_permanent(error: Exception) -> bool:
    """Say whether the address, or this one mail, was refused for good."""
    if isinstance(error, SMTPRecipientsRefused):
        return all(code >= 500 for code, _ in error.recipients.values())
    if isinstance(error, SMTPDataError):
        return error.smtp_code >= 500
    # Django raises `ValueError` for a malformed address or header.
    return isinstance(error, ValueError)


def _url(name: str, id: Any) -> str:
    """Return a page's absolute URL, or "" without `SITE_URL` or the inbox's URLs.

    `SITE_URL` may or may not end with the script prefix. Either way, the link has the prefix once.
    """
    conf.use_script_prefix()
    with suppress(NoReverseMatch):
        if site := str(conf.get("SITE_URL")).rstrip("/"):
            address = urlsplit(site)
            path = address.path.removesuffix(get_script_prefix().rstrip("/"))
            return address._replace(path=path + reverse(name, args=[id])).geturl()
    return ""
