"""The ordinary turn: take the family's lock, decide in memory, write one delta."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError
from django.utils import timezone

from orchestra import log
from orchestra.core.kernel.decide import decide
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.triggers.base import Blocked, Overdue, Trigger
from orchestra.core.kernel.triggers.changes import DetectChanges
from orchestra.core.kernel.triggers.instances import EnforceDeadlines
from orchestra.core.kernel.turn import Turn
from orchestra.engine.facts import watching
from orchestra.engine.turn import offloading, stages
from orchestra.engine.turn.host import LockedHost
from orchestra.engine.turn.result import TurnResult
from orchestra.engine.turn.targets import Target
from orchestra.exceptions import Conflict, NotFound
from orchestra.store import locks, messages, pauses
from orchestra.store.database import GuardMissed, owns_transaction, transact
from orchestra.store.locks import LockWait
from orchestra.store.transitions import StatusTransitions

# A function is called under the lock, for checks and writes that must hold when the turn commits.
Prepared = Trigger | Callable[[], Trigger]

MAX_CHANGES_IN_A_ROW = 5


def take(
    target: Target, trigger: Prepared, lock_wait: LockWait = LockWait.FULL, **options: bool
) -> Iterator[TurnResult]:
    """Take a turn in a transaction of its own, or else in a savepoint of the caller's.

    Yield each turn's result. If a watched fact has changed, a turn that fires `on_change` comes
    first, and stands even if the trigger is then refused. `options` are those of `_take_one`.
    """
    for _ in range(MAX_CHANGES_IN_A_ROW):
        yield (result := _take_one(target, trigger, lock_wait, **options))
        if not result.came_first:
            return
    raise Blocked("A fact that on_change watches is different each time that it is read.")


def _take_one(
    target: Target,
    trigger: Prepared,
    lock_wait: LockWait,
    *,
    runs_code: bool = True,
    check_constraints: bool = False,
    is_unattended: bool = False,
) -> TurnResult:
    """Take the trigger's turn, or else one that must come first."""
    using = target.using
    owned = owns_transaction(using)

    def turn() -> TurnResult:
        is_at_a_token = target.token_id != target.instance_id == target.family.root_id
        root, subject, top_level = locks.lock_family(
            using, target.family, lock_wait, with_top_level=is_at_a_token
        )
        host = LockedHost(
            using,
            root,
            subject,
            owned=owned,
            check_constraints=check_constraints,
            is_unattended=is_unattended,
        )
        host.know(top_level or target.top_level_at.get(root.sequence))
        watchful: list[UUID] = []
        if root.watches_facts and runs_code and getattr(trigger, "detects_changes", True):
            watchful = watching.around(using, _ancestry(host, target.instance_id))
        if watchful:
            detection = DetectChanges(instance_id=root.id, watching=watchful)
            delta = decide(host, detection, timezone.now(), offloads=offloading.is_on())
            if delta.events:
                return replace(_write(host, delta), came_first=True)
        ready = trigger if isinstance(trigger, Trigger) else host.prepare(trigger)
        return decide_and_write(host, ready, watchful)

    return transact(using, turn)


def _ancestry(host: LockedHost, id: UUID) -> list[InstanceState]:
    instances = [host.instance(id)]
    while parent_id := instances[-1].parent_id:
        instances.append(host.instance(parent_id))
    return instances


def take_unattended(
    target: Target,
    trigger: Prepared,
    lock_wait: LockWait = LockWait.FULL,
) -> Iterator[TurnResult]:
    """Take a turn for a worker or a sweep, which have no caller to pass a failure to.

    Yield each turn's result. If a deadline has passed, a turn that enforces it comes first.
    """
    turn = partial(take, target, lock_wait=lock_wait, is_unattended=True)
    try:
        yield from turn(trigger)
    except Overdue:
        with suppress(Conflict):
            yield from turn(EnforceDeadlines(instance_id=target.instance_id))
        yield from turn(trigger)
    except IntegrityError:
        # Repeat the turn, checking deferred constraints after each step, so that the step at fault
        # gets an incident.
        yield from turn(trigger, check_constraints=True)


def decide_and_write(
    host: LockedHost, trigger: Trigger, watchful: Sequence[UUID] = ()
) -> TurnResult:
    """Run the kernel on a trigger, and write its delta. The caller holds the lock, and commits."""
    offloads = offloading.is_on()
    delta = decide(host, trigger, timezone.now(), offloads=offloads, watching=watchful)
    return _write(host, delta)


def _write(host: LockedHost, delta: Delta) -> TurnResult:
    log.hide(*delta.variables())
    stages.write(host.using, delta)
    if host.unchecked_start:
        pauses.commit_start(host.using, delta, host.unchecked_start)
    else:
        StatusTransitions(host.using).commit(delta)
    messages.post(host.using, delta)
    # In an owned transaction the site's commit hooks run before the caller sees the result, and may
    # call verbs that change the same rows.
    outdated = host.owned and host.added_commit_hooks
    return TurnResult(host.using, delta, committed=host.owned, outdated=outdated)


def lost_a_race(error: BaseException) -> bool:
    """Say whether an error only means that someone else had already done the turn's work."""
    return isinstance(error, Conflict | NotFound) and not isinstance(error, GuardMissed)


@dataclass(frozen=True, kw_only=True)
class PreparedLater(Trigger):
    """A background step's verb whose preparation writes rows, and so runs with its report."""

    prepare: Callable[[], Trigger]

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        """Prepare the verb's trigger and apply it, in a savepoint. A refusal is a `Conflict`."""
        host = turn.host
        assert isinstance(host, LockedHost)
        try:
            transact(host.using, lambda: host.prepare(self.prepare)(turn))
        except (PermissionDenied, ValidationError) as error:
            raise Conflict(str(error)) from None
