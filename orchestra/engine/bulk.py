"""One verb on many rows, each in its own transaction."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import PermissionDenied
from django.utils.translation import gettext as _

from orchestra import log
from orchestra.exceptions import Conflict, NotFound, OrchestraError


@dataclass
class Outcome:
    done: int = 0
    handled: int = 0
    refused: int = 0
    causes: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        return _("%(done)d done, %(handled)d already handled, %(refused)d refused.") % vars(self)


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
        except (Conflict, NotFound) as error:
            outcome.handled += 1
            outcome.causes[str(error)] += 1
        except Exception as error:
            if not isinstance(error, OrchestraError | PermissionDenied):
                log.failure("repair_failed", str(id))
            outcome.refused += 1
            outcome.causes[str(error)] += 1
        progress(outcome)
    return outcome
