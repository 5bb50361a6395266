"""Taking one token through the stages of its visit to a node."""

from orchestra.graph.document import BEGIN, CLEANUP, begin_of
from orchestra.graph.specs import ActivitySpec
from orchestra.kernel import compensation, foreach, incidents, joins, routing, teardown
from orchestra.kernel.host import Fault
from orchestra.kernel.nodes import ARM, GATHER, START
from orchestra.kernel.state import TokenState
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, IncidentKind, InstanceStatus, Role, Wait

MAX_STREAK = 100_000


def advance(turn: Turn, token: TokenState) -> None:
    try:
        if token.instance.status is InstanceStatus.SUSPENDED:
            token.due_at = turn.now
        elif token.compensates is not None:
            compensation.advance(turn, token)
        elif token.waits_for is Wait.ROUTE:
            (foreach.item_finished if token.role is Role.ITEM else routing.leave)(turn, token)
        elif token.waits_for is Wait.RESULT:
            result = token.result
            del token.result
            routing.finish(turn, token, result)
        elif token.waits_for is Wait.GATHER:
            turn.take_streak(token)
            _work(turn, token)
        elif turn.visits < turn.budget:
            _visit(turn, token)
        else:
            token.due_at = turn.now
            token.streak = turn.streaks[token.cluster]
    except Fault as fault:
        if token.waits_for is Wait.ARMING:
            teardown.disarm(turn, token)
            if token.node == token.instance.entry or token.node.endswith(BEGIN):
                watchers = turn.tree.children(turn.tree.scope(token), Role.WATCHER)
                teardown.withdraw(turn, [t for t in watchers if t.watches_scope])
        incidents.halt(turn, token, fault)


def _visit(turn: Turn, token: TokenState) -> None:
    node = turn.node(token)
    _count(turn, token)
    if token.waits_for is Wait.ARRIVAL:
        if not node.traits.is_beginning:
            turn.record(token, EventKind.NODE_ENTERED, flow=token.flow)
        if joins.arrive(turn, token, node):
            return
        token.waits_for = Wait.ARMING
    if token.waits_for is Wait.ARMING:
        if node.traits.is_answered:
            # If it is skipped or times out, an earlier answer must not pass for its own.
            token.locals = {**token.locals, "outcome": None}
        opens = node.traits.is_beginning and node.id != CLEANUP
        for boundary in turn.graph(token.instance).boundaries[
            begin_of(node.scope) if opens else node.id
        ]:
            if boundary.kind in ARM:
                ARM[boundary.kind](turn, turn.tree.scope(token) if opens else token, boundary)
        token.waits_for = Wait.START
    _work(turn, token)


def _work(turn: Turn, token: TokenState) -> None:
    node, starting = turn.node(token), token.waits_for is Wait.START
    if isinstance(node, ActivitySpec) and node.for_each and token.role is not Role.ITEM:
        (foreach.start if starting else foreach.gather)(turn, token, node, node.for_each)
    else:
        (START if starting else GATHER)[node.kind](turn, token, node)


def _count(turn: Turn, token: TokenState) -> None:
    turn.visits += 1
    turn.streaks[token.cluster] += 1
    if turn.streaks[token.cluster] > MAX_STREAK:
        turn.streaks[token.cluster] = 0
        message = f"{MAX_STREAK:,} nodes were visited with no wait, which is the limit."
        raise Fault(kind=IncidentKind.ENDLESS_LOOP, message=message)
