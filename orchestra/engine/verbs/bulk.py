"""One verb on many rows, each in its own transaction."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Q
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from orchestra import log
from orchestra.core.kernel.triggers.base import Blocked
from orchestra.core.kernel.vocabulary import Role
from orchestra.core.values import storable_text
from orchestra.engine.verbs import incidents
from orchestra.exceptions import AlreadyRunning, Conflict, OrchestraError
from orchestra.models import Incident, Token
from orchestra.models.batch import BatchItem
from orchestra.store.database import RowGone, alias

Result = BatchItem.Result


@dataclass
class Outcome:
    """How many rows a verb was done to, had been dealt with already, or refused it."""

    done: int = 0
    handled: int = 0
    refused: int = 0
    again: int = 0  # Retries, skips and releases that were done, and failed again.
    causes: Counter[str] = field(default_factory=Counter)

    def add(self, result: str, cause: str = "", count: int = 1) -> None:
        self.done += count * (result in (Result.DONE, Result.AGAIN))
        self.again += count * (result == Result.AGAIN)
        self.handled += count * (result == Result.HANDLED)
        self.refused += count * (result == Result.REFUSED)
        if cause:
            self.causes[cause] += count

    def __str__(self) -> str:
        tally = _("%(done)d done, %(handled)d already handled, %(refused)d refused.") % vars(self)
        again = _("%d failed again:") % self.again
        return f"{tally} {again}" if self.again else tally


class Recurred(Exception):
    """An operator's repair was carried out, but the failure came back.

    After a retry or a skip, the token is stopped again. After a request to release a resource, the
    resource is still not released. `result_of` counts either as "failed again", not as refused.
    """


def retry(id: Any, **arguments: Any) -> None:
    """Retry an incident, and raise `Recurred` if its token has failed again."""
    incidents.retry(id, **arguments)
    raise_if_it_recurred(id)


def skip(id: Any, **arguments: Any) -> None:
    """Skip an incident's node, and raise `Recurred` if its token is still stopped there."""
    incidents.skip(id, **arguments)
    raise_if_it_stayed(id)


def raise_if_it_stayed(incident: Any) -> None:
    """Raise `Recurred` if a skipped incident's token has a new incident at the same node."""
    skipped = Incident.objects.using(alias()).filter(pk=incident)
    raise_if_it_recurred(incident, node__in=skipped.values("node"))


def raise_if_it_recurred(incident: Any, **where: Any) -> None:
    """Raise `Recurred` if an incident's token has an open incident again.

    A task's token and the alert under that token count as one.
    """
    incidents = Incident.objects.using(alias())
    stopped = Token.objects.using(alias()).filter(incidents=incident).only("parent_id", "memo")
    if (token := stopped.first()) is None:
        return
    id = token.parent_id if token._notes.duty == "alert" else token.pk
    alerts = Q(token__parent_id=id, token__role=Role.WATCHER, kind=Incident.Kind.NO_CANDIDATES)
    of_instance = incidents.open().filter(instance__in=stopped.values("instance"), **where)
    if new := of_instance.filter(Q(token__in=[token.pk, id]) | alerts).first():
        raise Recurred(Truncator(new.message).chars(200))


def result_of(error: Exception, id: Any) -> str:
    """Classify a verb's error as failed again, already handled or refused. Log any bug."""
    if isinstance(error, Recurred):
        return Result.AGAIN
    # A conflict or a missing row means that someone else got there first. `Blocked` and
    # `AlreadyRunning` are conflicts too, but leave the work undone.
    if isinstance(error, Conflict | RowGone) and not isinstance(error, Blocked | AlreadyRunning):
        return Result.HANDLED
    if not isinstance(error, OrchestraError | PermissionDenied):
        log.failure("repair_failed", str(id))
    return Result.REFUSED


def cause_of(error: Exception) -> str:
    """Return an error's text without the instance's id, so that equal causes add up."""
    cause = re.sub(
        r"^Instance [-0-9a-f]{36} of '.*?' (?=is|has|cannot)",
        "The instance ",
        log.masked(str(error), error),
    )
    return storable_text(cause, 300)


def each(
    verb: Callable[[Any], object],
    ids: Iterable[Any],
    progress: Callable[[Outcome], None] = lambda outcome: None,
) -> Outcome:
    """Call a verb on each id, carrying on after errors, and return the tally."""
    outcome = Outcome()
    for id in list(ids):
        try:
            verb(id)
            outcome.add(Result.DONE)
        except Exception as error:
            outcome.add(result_of(error, id), cause_of(error))
        progress(outcome)
    return outcome
