"""The ordinary turn: take the family's lock, decide in memory, write one delta."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError
from django.utils import timezone

from orchestra.engine.turn.host import LockedHost
from orchestra.engine.turn.result import ClaimNext, TurnResult
from orchestra.engine.turn.targets import Target
from orchestra.exceptions import Conflict, NotFound
from orchestra.kernel.delta import Delta
from orchestra.kernel.state import InstanceState
from orchestra.kernel.triggers.base import Overdue, Trigger, decide
from orchestra.kernel.triggers.instances import Enforce
from orchestra.kernel.turn import Turn
from orchestra.store import locks, messages
from orchestra.store.database import GuardMissed, owns_transaction, transact
from orchestra.store.locks import Patience
from orchestra.store.transitions import StatusTransitions

# A function is called under the lock, for checks and writes that must hold when the turn commits.
Prepared = Trigger | Callable[[], Trigger]


def take(
    target: Target,
    trigger: Prepared,
    patience: Patience = Patience.FULL,
    claim_next: ClaimNext | None = None,
    *,
    careful: bool = False,
) -> TurnResult:
    """Take a turn in a transaction of its own, or else in a savepoint of the caller's."""
    using = target.using
    owned = owns_transaction(using)

    def turn() -> TurnResult:
        root, subject = locks.lock_family(using, target.family, patience)
        host = LockedHost(using, root, subject, owned=owned, careful=careful)
        ready = trigger if isinstance(trigger, Trigger) else host.prepare(trigger)
        return play(host, ready, claim_next)

    return transact(using, turn)


def take_unattended(
    target: Target,
    trigger: Prepared,
    patience: Patience = Patience.FULL,
    claim_next: ClaimNext | None = None,
) -> Iterator[TurnResult]:
    """Take a turn for a worker or a sweep, which have no caller to pass a failure to.

    The trigger's turn comes last. Before it may come one in which a deadline takes effect.
    """
    try:
        yield take(target, trigger, patience, claim_next)
    except Overdue:
        with suppress(Conflict):
            yield take(target, Enforce(instance_id=target.instance_id), patience)
        yield take(target, trigger, patience)
    except IntegrityError:
        # Checking deferred constraints after each step finds the one to open an incident on.
        yield take(target, trigger, patience, careful=True)


def play(host: LockedHost, trigger: Trigger, claim_next: ClaimNext | None = None) -> TurnResult:
    """Decide and write. The caller has the lock, and commits before it uses the result."""
    delta = decide(host, trigger, timezone.now())
    claimed = claim_next(delta) if claim_next else None
    write(host.using, delta)
    outdated = host.owned and host.added_commit_hooks
    return TurnResult(host.using, delta, committed=host.owned, outdated=outdated, claimed=claimed)


def write(using: str, delta: Delta) -> None:
    StatusTransitions(using).commit(delta)
    messages.post(using, delta)


def lost_a_race(error: BaseException) -> bool:
    """Say whether an unattended turn was refused only because its work had been dealt with."""
    return isinstance(error, Conflict | NotFound) and not isinstance(error, GuardMissed)


@dataclass(frozen=True, kw_only=True)
class PreparedLater(Trigger):
    """A background step's verb whose preparation writes, and so waits for the step's report."""

    prepare: Callable[[], Trigger]

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        host = turn.host
        assert isinstance(host, LockedHost)
        try:
            transact(host.using, lambda: host.prepare(self.prepare)(turn))
        except (PermissionDenied, ValidationError) as error:
            raise Conflict(str(error)) from None
