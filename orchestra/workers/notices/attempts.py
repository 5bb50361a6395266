"""One attempt to give one notice to one notifier, for each recipient who has not been told."""

import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta
from typing import Any, Protocol

from asgiref.sync import async_to_sync, iscoroutinefunction
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.module_loading import import_string

from orchestra import conf, log
from orchestra.core.values import storable_text
from orchestra.definition.notices import Notice
from orchestra.exceptions import Fatal
from orchestra.locales import speaking_to
from orchestra.models.notice import PendingNotice
from orchestra.store import notices, recipients
from orchestra.store.database import owns_transaction

# After so many recipients or seconds, other notices get a turn, and the recipients are read again.
MAX_RECIPIENTS = 500
MAX_SECONDS = 10
# A notifier seems to be down after so many failures in a row, or after one that took so long.
MAX_FAILURES = 3
SLOW_FAILURE = 5
BACKOFF = timedelta(seconds=10)
MAX_BACKOFF = timedelta(hours=1)
# A refusal may come from a wrong setting, so it is tried again too, but seldom and not for ever.
REFUSAL_BACKOFF = timedelta(days=1)
REFUSALS_KEPT_FOR = timedelta(days=7)


class News(Protocol):
    """What a row has to say, as of now."""

    @property
    def recipients(self) -> set[str]:
        """The keys of the users to tell. There are none if the notice has lapsed."""

    @property
    def tenant(self) -> str | None:
        """The tenant to which a recipient must belong, or None if the news is of no instance."""

    def notice_for(self, user: Any) -> Notice:
        """Word the notice for one user, in the language and the time zone that are active."""


_read: Callable[[PendingNotice], News]
_mail: Callable[[Notice], None]


def use(read: Callable[[PendingNotice], News], mail: Callable[[Notice], None]) -> None:
    """Take, from a higher layer, the function that reads a row and the notifier that mails."""
    global _read, _mail
    _read = read
    _mail = mail


def deliver(rows: QuerySet[PendingNotice], goes_on: Callable[[], bool] = lambda: True) -> None:
    """Make attempts at one notifier's notices until none is due, or the notifier seems to hang.

    `goes_on` is asked before each notice and each recipient.
    """
    conf.use_script_prefix()
    began = timezone.now()
    while goes_on():
        # What fails now is left for the next call, so that this one ends.
        is_due = Q(due_at__lte=began) | Q(due_at__lte=timezone.now(), attempts=0)
        row = rows.filter(is_due).order_by("due_at", "pk").first()
        if row is None:
            return
        if notices.lease(rows.db, row):
            attempt = Attempt(rows.db, row, goes_on)
            attempt.run()
            if attempt.has_hung:
                return


class Attempt:
    """An attempt at a row that has been leased."""

    def __init__(self, using: str, row: PendingNotice, goes_on: Callable[[], bool]) -> None:
        self._using = using
        self._row = row
        self._goes_on = goes_on
        self._missed: list[str] = list(row.missed)
        self._error = row.error
        self._has_told = False
        self._has_given_up = False
        self._has_failed = False  # Other than by a refusal.
        self._failures_in_a_row = 0
        self.has_hung = False

    def run(self) -> None:
        """Tell the recipients, and then delete the row or set when it is next due."""
        row = self._row
        with log.hiding():
            try:
                news = _read(row)
                keys = news.recipients
                untried = sorted(key for key in keys if key > row.tried_up_to)
                self._missed = [key for key in self._missed if key in keys]
                # Those who were missed come last, so that they hold up nobody else.
                waiting = untried + self._missed
                tried = self._tell_each(news, waiting[:MAX_RECIPIENTS])
            except Exception as error:
                self._note(error)
                self._end(self._backoff())
                return
        is_through = tried == len(waiting)
        has_got_on = self._has_told or self._has_given_up or untried or not tried
        if is_through and not self._missed:
            notices.erase(self._using, [row.pk])
        elif not is_through and not self._seems_down and has_got_on:
            self._end(timedelta())
        else:
            self._end(self._backoff() if self._has_failed else REFUSAL_BACKOFF)

    def _tell_each(self, news: News, keys: list[str]) -> int:
        """Try these recipients in order, until there is cause to stop. Count those tried."""
        row = self._row
        tenant = news.tenant if keys else None
        users = {str(user.pk): user for user in recipients.users(tenant, keys)}
        until = time.monotonic() + MAX_SECONDS
        for tried, key in enumerate(keys):
            if self._seems_down or time.monotonic() > until or not self._goes_on():
                return tried
            # The recipient counts as missed until the call returns, in case it never does.
            others = [missed for missed in self._missed if missed != key]
            self._missed = [*others, key]
            progress = {"tried_up_to": max(key, row.tried_up_to), "missed": self._missed}
            if not notices.save(self._using, row, None, **progress):
                return tried
            if key not in users or self._tell(news, users[key]):
                self._missed = others
        return len(keys)

    def _tell(self, news: News, user: Any) -> bool:
        """Call the notifier for one recipient, and say whether that recipient is done with."""
        began = time.monotonic()
        # A notifier's failed query must not spoil the transaction of a test.
        savepoint = nullcontext if owns_transaction(self._using) else transaction.atomic
        try:
            with savepoint(self._using), speaking_to(user):
                _notifier(self._row.notifier)(news.notice_for(user))
        except Exception as error:
            self._note(error)
            if isinstance(error, Fatal):
                self._has_given_up = self._row.created_at <= timezone.now() - REFUSALS_KEPT_FOR
                return self._has_given_up
            self._has_failed = True
            self._failures_in_a_row += 1
            self.has_hung = time.monotonic() - began >= SLOW_FAILURE
            return False
        self._has_told = True
        self._failures_in_a_row = 0
        return True

    @property
    def _seems_down(self) -> bool:
        return self.has_hung or self._failures_in_a_row >= MAX_FAILURES

    def _note(self, error: Exception) -> None:
        """Log the exception that is being handled, and keep it for the row."""
        row = self._row
        event = "mail_failed" if row.notifier == conf.MAIL else "notice_failed"
        log.failure(event, f"{row.notifier} on a notice of {row.kind}", row.instance_id or "")
        summary = "".join(traceback.format_exception_only(error)).strip()
        self._error = storable_text(log.masked(summary, error), 2_000)

    def _backoff(self) -> timedelta:
        doublings = 0 if self._has_told else min(self._row.attempts - 1, 20)
        backoff: timedelta = min(BACKOFF * 2**doublings, MAX_BACKOFF)
        return backoff

    def _end(self, wait: timedelta) -> None:
        """Give up the lease. Once somebody has been told, the count of attempts begins again."""
        attempts = 1 if self._has_told else self._row.attempts
        if not wait:  # It has not failed, and only makes way for other notices.
            attempts = 0
        changes = {"missed": self._missed, "attempts": attempts, "error": self._error}
        notices.save(self._using, self._row, wait, **changes)


def _notifier(name: str) -> Callable[[Notice], object]:
    function: Callable[[Notice], Any] = _mail if name == conf.MAIL else import_string(name)
    return async_to_sync(function) if iscoroutinefunction(function) else function
