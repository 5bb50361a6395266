"""What all kinds of notice share."""

from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid5

from django.template.loader import render_to_string
from django.urls import NoReverseMatch, get_script_prefix, reverse
from django.utils import timezone, translation

from orchestra import conf, log
from orchestra.definition.notices import Notice
from orchestra.models import Event, Instance, Task
from orchestra.models.notice import PendingNotice
from orchestra.reading.narration import subjects
from orchestra.store.database import alias
from orchestra.store.news import Details
from orchestra.store.subjects import load_subjects
from orchestra.words import name_of

Context = dict[str, Any]


class News(ABC):
    """One notice's row, read for one attempt at delivering it."""

    template: str  # In `orchestra/mail/`. Its first line is the title.

    def __init__(self, row: PendingNotice) -> None:
        self.row = row
        self.details: Details = row.data
        self._contexts: dict[tuple[str, str], Context] = {}

    @abstractmethod
    def audience(self) -> set[str]:
        """Return the keys of the users whom the news concerns, and who may read it now."""

    @abstractmethod
    def context(self) -> Context:
        """Return what the template needs, with the `url` of the page to open."""

    @property
    def recipients(self) -> set[str]:
        """The audience, but for whoever caused the news. Nobody is told of what was purged."""
        try:
            if self.row.instance_id:
                log.hide(self.instance.variables)
            return self.audience() - {self.details.get("actor", "")}
        except (Instance.DoesNotExist, Task.DoesNotExist, Event.DoesNotExist):
            return set()

    def notice_for(self, user: Any) -> Notice:
        """Word the notice in the language and the time zone that are active."""
        context = self.context_for(user) | {"user": user}
        text = render_to_string(f"orchestra/mail/{self.template}.txt", context)
        title, _, body = text.strip().partition("\n")
        return Notice(
            id=uuid5(self.row.news_id, str(user.pk)),
            kind=self.row.kind,
            recipient=user,
            instance=context.get("instance"),
            task=context.get("task"),
            url=context.get("url", ""),
            title=" ".join(title.split()),
            body=body.strip(),
        )

    def context_for(self, user: Any) -> Context:
        """Return the context, which is made once for each language and time zone."""
        locale = (translation.get_language(), timezone.get_current_timezone_name())
        if locale not in self._contexts:
            self._contexts[locale] = self.context()
        return self._contexts[locale]

    @cached_property
    def instance(self) -> Instance:
        assert self.row.instance_id
        return Instance.objects.using(alias()).get(pk=self.row.instance_id)

    @property
    def tenant(self) -> str | None:
        return self.instance.tenant if self.row.instance_id else None

    @cached_property
    def event(self) -> Event:
        events = Event.objects.using(alias()).filter(instance=self.instance)
        return events.get(sequence=self.row.sequence or 0)


def about(instance: Instance) -> Context:
    """Return the context that says which request a notice is about."""
    load_subjects([instance])
    return {
        "instance": instance,
        "subject": instance.subject,
        "title": " ".join(subjects.title_of(instance).split()),
        "requester": name_of(instance.started_by) if instance.started_by else "",
    }


def url_of(name: str, *arguments: Any) -> str:
    """Return a page's absolute URL, or "" without `SITE_URL` or that page.

    `SITE_URL` may or may not end with the script prefix. Either way, the link has the prefix once.
    """
    with suppress(NoReverseMatch):
        if site := str(conf.get("SITE_URL")).rstrip("/"):
            address = urlsplit(site)
            path = address.path.removesuffix(get_script_prefix().rstrip("/"))
            return address._replace(path=path + reverse(name, args=arguments)).geturl()
    return ""
