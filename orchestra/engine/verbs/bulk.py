"""One verb on many rows, each in its own transaction."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import PermissionDenied
from django.utils.translation import gettext as _

from orchestra import log
from orchestra.engine.verbs import incidents
from orchestra.exceptions import Conflict, NotFound, OrchestraError
from orchestra.kernel.triggers.base import Blocked
from orchestra.models import Incident
from orchestra.store.database import alias


@dataclass
class Outcome:
    """How many rows a verb was done to, had been dealt with already, or refused it."""

    done: int = 0
    handled: int = 0
    refused: int = 0
    again: int = 0  # Retries that were done, and failed again.
    causes: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        tally = _("%(done)d done, %(handled)d already handled, %(refused)d refused.") % vars(self)
        return f"{tally} {_('%d failed again:') % self.again}" if self.again else tally


class Recurred(Exception):
    """A retry was made, and its token is stopped again."""


def retry(id: Any, **arguments: Any) -> None:
    incidents.retry(id, **arguments)
    if new := Incident.objects.using(alias()).open().filter(token__incidents=id).first():
        raise Recurred(new.message[:200])


def each(
    verb: Callable[[Any], object],
    ids: Iterable[Any],
    progress: Callable[[Outcome], None] = lambda outcome: None,
) -> Outcome:
    outcome = Outcome()
    for id in list(ids):
        try:
            verb(id)
            outcome.done += 1
        except Exception as error:
            outcome.causes[str(error)] += 1
            if isinstance(error, Recurred):
                outcome.done += 1
                outcome.again += 1
            elif isinstance(error, Conflict | NotFound) and not isinstance(error, Blocked):
                outcome.handled += 1
            else:
                outcome.refused += 1
                if not isinstance(error, OrchestraError | PermissionDenied):
                    log.failure("repair_failed", str(id))
        progress(outcome)
    return outcome
