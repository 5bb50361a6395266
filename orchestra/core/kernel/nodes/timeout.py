"""`.after`, `.at` and `.every`: a timer token that is parked under the token it watches.

The watcher carries all that firing needs, so a timer fires whatever has been deployed since. Only
the next repeat in working time needs code: its calendar.

A cycle is a cron line or an ISO 8601 repeating interval, such as R3/PT1H. An anchor is what a
timeout counts from: this arrival, the first arrival in a loop, or the instance's creation.
"""

from datetime import datetime, timedelta

from orchestra.core.expressions import EvaluationError
from orchestra.core.expressions.operators import describe
from orchestra.core.graph.specs import TimeoutSpec
from orchestra.core.kernel import incidents, teardown, times, watching
from orchestra.core.kernel.evaluation import evaluate, time_of
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.nodes import timer
from orchestra.core.kernel.state import Scope, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role, TokenStatus, Wait
from orchestra.core.values.cycles import Cycle, next_in, parse_cycle
from orchestra.core.values.mistakes import Mistake


def arm(turn: Turn, holder: Scope, node: TimeoutSpec) -> None:
    """Park a watcher for a timeout, unless it has fired and must not fire again in a loop."""
    # A loop may bring a new token to the node, so what must outlast a visit is noted on the scope.
    scope = (
        turn.tree.scope(holder) if isinstance(holder, TokenState) and not node.inside else holder
    )
    if node.id in scope.spent_timeouts:
        return
    watcher = watching.watch(turn, holder, node)
    if node.cycle:
        _start_cycle(turn, watcher, node)
        return
    note_options(watcher, node, fired=0)
    timer.park(turn, watcher, _due(turn, watcher, scope, node))


def _start_cycle(turn: Turn, watcher: TokenState, node: TimeoutSpec) -> None:
    """Park a watcher until a cycle's first firing, or end it if no firing is left."""
    cycle = _cut_short(turn, watcher, node, _read_cycle(turn, watcher, node))
    if cycle.times == 0:
        turn.tree.remove(watcher, TokenStatus.CONSUMED)
        return
    _note_cycle(watcher, node, cycle, fired=0)
    timer.park(turn, watcher, cycle.first)


def change_cycle(turn: Turn, watcher: TokenState, node: TimeoutSpec, fired: int) -> None:
    """Switch a migrated watcher to its new node's cycle, and keep the time that is pending.

    `fired` is how often it has fired so far, which counts against the new cycle's repeats.
    """
    new = _read_cycle(turn, watcher, node)
    left = None if new.times is None else max(0, new.times - fired)
    cycle = _cut_short(turn, watcher, node, Cycle(watcher.due_at or new.first, new.period, left))
    if cycle.times == 0:
        teardown.withdraw(turn, [watcher])
    else:
        _note_cycle(watcher, node, cycle, fired)


def _read_cycle(turn: Turn, watcher: TokenState, node: TimeoutSpec) -> Cycle:
    """Evaluate the node's `cycle` expression and parse its text, or raise `Fault`."""

    def as_cycle(value: object) -> Cycle:
        try:
            return parse_cycle(value, turn.now, turn.host.zone)
        except Mistake:
            raise EvaluationError(f"{describe(value)} is no cycle such as R3/PT1H") from None

    assert node.cycle
    cycle: Cycle = evaluate(turn, watcher, node.cycle, as_cycle)
    return cycle


def _cut_short(turn: Turn, watcher: TokenState, node: TimeoutSpec, cycle: Cycle) -> Cycle:
    """Return the cycle without the firings after the node's end time, if it has one."""
    return cycle.until(time_of(turn, watcher, node.cycle_ends)) if node.cycle_ends else cycle


def _note_cycle(watcher: TokenState, node: TimeoutSpec, cycle: Cycle, fired: int) -> None:
    """Note the period and the repeats on a watcher, unless it interrupts and so fires once."""
    if not node.interrupt:
        if isinstance(cycle.period, timedelta):
            watcher.period = cycle.period
        else:
            watcher.rhythm = cycle.period
        watcher.max_repeats = None if cycle.times is None else fired + cycle.times
        watcher.repeats = fired


def note_options(watcher: TokenState, node: TimeoutSpec, fired: int) -> None:
    """Note on a watcher how a timeout that has no cycle repeats, and what it counts from."""
    if node.every:
        watcher.period = node.every
        watcher.max_repeats = node.times
        if node.working:
            watcher.follows_calendar = True
        watcher.repeats = fired
    # "park", the default, counts from each arrival, and leaves nothing to note.
    if node.anchor != "park":
        watcher.anchor = node.anchor


def pass_or_rearm(turn: Turn, token: TokenState, node: TimeoutSpec) -> None:
    """Handle a token at a timeout boundary: a branch leaves, and a watcher parks again.

    A watcher comes here only when its incident is retried. `fire` opens that incident if the
    calendar fails to give the next repeat of an `every`, so the watcher parks for one more period.
    The `stalled` sweep opens one on any watcher of the whole instance that has lost its due time,
    and that timeout is counted afresh. A failure to arm a timeout stops the watched token instead.
    """
    if token.role is not Role.WATCHER:
        turn.push(token, Wait.ROUTE)
    elif node.every:
        timer.park(turn, token, times.later(turn, token, node, "every", turn.now))
    elif node.cycle:
        _start_cycle(turn, token, node)
    else:
        timer.park(turn, token, _due(turn, token, token.instance, node))


def _due(turn: Turn, watcher: TokenState, scope: Scope, node: TimeoutSpec) -> datetime:
    """Return when a timeout first fires.

    Its anchor says what it counts from: the instance's creation, the first arrival at the node in a
    loop, or by default now.
    """
    since = watcher.instance.created_at if node.anchor == "instance" else turn.now
    if node.anchor == "node":
        # An anchor from an earlier arrival comes later in the dict, and so wins.
        scope.timeout_anchors = {node.id: since, **scope.timeout_anchors}
        since = scope.timeout_anchors[node.id]
    if node.at is not None:  # It may give a duration, as one in months does.
        return time_of(turn, watcher, node.at, since)
    return times.later(turn, watcher, node, "every" if node.every else "after", since)


def fire(turn: Turn, watcher: TokenState) -> None:
    """Start a timeout's branch, and set its watcher for the next repeat or else end the watcher."""
    # Only a timeout that counts from before this arrival has an anchor noted.
    if watcher.anchor is not None:
        _spend_anchor(turn.tree.scope(watcher), watcher)
    try:
        if not _rearm(turn, watcher):
            turn.tree.remove(watcher, TokenStatus.CONSUMED)
    except Fault as fault:  # Its calendar has failed. This repeat fires all the same.
        # `_rearm` raised before it could count this firing.
        watcher.repeats += 1
        incidents.halt(turn, watcher, fault)
    watching.fire_boundary(turn, watcher)


def _rearm(turn: Turn, watcher: TokenState) -> bool:
    """Move a watcher's due time to its next repeat, and say whether that repeat is to fire.

    Repeats that were missed in an outage all count towards the limit, though they fire as one.
    """
    if watcher.due_at is None:
        return False
    if rhythm := watcher.rhythm:
        repeats, due = next_in(rhythm, watcher.due_at, turn.now)
        if due is None:
            return False
    elif not (every := watcher.period):
        return False
    elif watcher.follows_calendar:
        repeats, due = times.next_repeat(turn, watcher, turn.node(watcher), "every", watcher.due_at)
    else:
        repeats, due = times.next_elapsed(turn, every, watcher.due_at)
    watcher.repeats += repeats
    watcher.due_at = due
    return bool(watcher.max_repeats is None or watcher.repeats < watcher.max_repeats)


def _spend_anchor(scope: Scope, watcher: TokenState) -> None:
    """Forget the time from which a fired timeout counted, and mark the timeout as spent.

    A spent timeout is not armed again, since it would fire as soon as a loop came back.
    """
    anchors = {id: at for id, at in scope.timeout_anchors.items() if id != watcher.node}
    scope.timeout_anchors = anchors
    # An interrupting timeout that counts from the node is not spent, and starts counting afresh.
    if watcher.anchor == "instance" or not watcher.interrupts:
        scope.spent_timeouts = [*scope.spent_timeouts, watcher.node]
