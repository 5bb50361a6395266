"""A turn: take one lock, decide in memory, commit one delta."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from django.db import IntegrityError
from django.utils import timezone

from orchestra.engine.after_commit import queue
from orchestra.engine.turn.deferred import inbox_for
from orchestra.engine.turn.host import DatabaseHost
from orchestra.engine.turn.targets import Target
from orchestra.exceptions import Conflict, NotFound
from orchestra.kernel.delta import Delta
from orchestra.kernel.triggers.base import Overdue, Trigger, decide
from orchestra.kernel.triggers.instances import Enforce
from orchestra.store import loading, locks, messages, rows
from orchestra.store.database import owns_transaction, transact
from orchestra.store.locks import Patience
from orchestra.store.transitions import GuardMissed, StatusTransitions

# A function is called under the lock, for checks and writes that must hold when the turn commits.
Prepared = Trigger | Callable[[], Trigger]


Amend = Callable[[Delta], None] | None  # Lets a worker claim its next job in the same commit.


def act(target: Target, trigger: Prepared, *, runs_code: bool = True) -> None:
    """Take a turn for a verb."""
    if inbox := inbox_for(target.family.root_id):
        # A background step has no transaction, and preparing may lock rows and save a form.
        inbox.post(trigger if isinstance(trigger, Trigger) else transact(target.using, trigger))
        return
    if not runs_code:
        target = replace(target, family=locks.Family(target.family.root_id))
    turns = queue.turns_taken()
    delta = _take(target, trigger, Patience.FULL)
    token = delta.tokens.get(target.id)
    if token and target.given and not token.live and queue.turns_taken() == turns + 1:
        loading.fill(target.using, target.given, rows.token_columns(token))  # It cannot change now.
    else:
        queue.refresh(target.using, target.refresh)


def act_unattended(
    target: Target, trigger: Prepared, patience: Patience = Patience.FULL, amend: Amend = None
) -> Delta:
    """Take a turn for a worker or a sweep, which have no caller to pass a failed commit to."""
    try:
        return _take(target, trigger, patience, amend)
    except Overdue:
        with suppress(Conflict):
            _take(target, Enforce(instance_id=target.instance_id), patience)
        return _take(target, trigger, patience)
    except IntegrityError:
        # Checking deferred constraints after each step finds the one to open an incident on.
        return _take(target, trigger, patience, careful=True)


def lost_a_race(error: BaseException) -> bool:
    """Say whether an unattended turn was refused only because its work had been dealt with."""
    return isinstance(error, Conflict | NotFound) and not isinstance(error, GuardMissed)


def _take(
    target: Target,
    trigger: Prepared,
    patience: Patience,
    amend: Amend = None,
    careful: bool = False,
) -> Delta:
    using = target.using
    owned = owns_transaction(using)

    def turn() -> Delta:
        root, subject = locks.lock_family(using, target.family, patience)
        host = DatabaseHost(using, root, subject, owned=owned, careful=careful)
        return play(host, trigger if isinstance(trigger, Trigger) else host.prepare(trigger), amend)

    return transact(using, turn)


def play(host: DatabaseHost, trigger: Trigger, amend: Amend = None) -> Delta:
    delta = decide(host, trigger, timezone.now())
    if amend:
        amend(delta)
    commit(host.using, delta)
    return delta


def commit(using: str, delta: Delta) -> None:
    StatusTransitions(using).commit(delta)
    messages.post(using, delta)
    queue.follow(using, delta)
