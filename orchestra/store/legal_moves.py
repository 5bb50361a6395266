"""The one table of legal moves. A status that is not a key here is final."""

from collections.abc import Collection, Mapping
from functools import cache

from django.db.models import Model

from orchestra.core.kernel.vocabulary import (
    LIVE_INSTANCE,
    LIVE_TOKEN,
    IncidentStatus,
    InstanceStatus,
    TaskStatus,
    TokenStatus,
)
from orchestra.models import Incident, Instance, Message, Resource, Task, Token

FINAL_INSTANCE = [status for status in InstanceStatus if status not in LIVE_INSTANCE]
# A turn can take a token through several stages, and only where it comes to rest is stored.
_ANY_BUT_LEASED = set(TokenStatus) - {TokenStatus.RUNNING}

LEGAL: dict[type[Model], Mapping[str, Collection[str]]] = {
    Instance: {
        InstanceStatus.QUEUED: {
            InstanceStatus.RUNNING,
            InstanceStatus.CANCELLED,
            InstanceStatus.TERMINATED,
            InstanceStatus.TIMED_OUT,
        },
        InstanceStatus.CLOSING: set(InstanceStatus)
        - {*LIVE_INSTANCE, InstanceStatus.COMPLETED, InstanceStatus.CONTINUED},
        InstanceStatus.RUNNING: set(InstanceStatus) - {InstanceStatus.QUEUED},
        InstanceStatus.SUSPENDED: set(InstanceStatus) - {InstanceStatus.QUEUED},
    },
    Resource: {
        Resource.Status.ACQUIRING: {Resource.Status.HELD, Resource.Status.RELEASING},
        Resource.Status.HELD: {Resource.Status.RELEASING},
        Resource.Status.RELEASING: {Resource.Status.RELEASED},
    },
    Message: {Message.Status.KEPT: {Message.Status.DELIVERED, Message.Status.EXPIRED}},
    Token: {
        **dict.fromkeys(LIVE_TOKEN, _ANY_BUT_LEASED),
        TokenStatus.READY: set(TokenStatus),
        TokenStatus.RUNNING: set(TokenStatus),
    },
    Task: {TaskStatus.OPEN: set(TaskStatus), TaskStatus.CLAIMED: set(TaskStatus)},
    Incident: {IncidentStatus.OPEN: {IncidentStatus.RESOLVED}},
}


class IllegalMove(Exception):
    """A bug in the engine: it asked for a move that the table does not have."""


@cache
def sources(model: type[Model], target: str) -> tuple[str, ...]:
    """Return the statuses from which a row of this model may move to `target`."""
    return tuple(source for source, targets in LEGAL[model].items() if target in targets)


def check(model: type[Model], origins: Collection[str], target: str) -> None:
    """Raise `IllegalMove` unless a row may go to `target` from every status in `origins`."""
    if not origins or not set(origins) <= set(sources(model, target)):
        raise IllegalMove(f"{model.__name__} cannot go from {', '.join(origins)} to {target}.")
