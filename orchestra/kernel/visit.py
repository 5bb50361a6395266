"""Taking one token through the stages of its visit to a node."""

from orchestra.kernel import incidents, routing, teardown
from orchestra.kernel.host import Fault
from orchestra.kernel.nodes import ARM, START
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, IncidentKind, TokenStatus, Wait

MAX_VISITS = 5_000
MAX_STREAK = 100_000


def advance(turn: Turn, token: Token) -> None:
    try:
        if token.waits_for is Wait.ROUTE:
            routing.leave(turn, token)
        elif token.waits_for is Wait.RESULT:
            routing.finish(turn, token, token.forget("result"))
        elif turn.visits < MAX_VISITS:
            _visit(turn, token)
        else:
            token.due_at = turn.now
            token.remember(streak=turn.streaks[token.cluster])
    except Fault as fault:
        if token.waits_for is Wait.ARMING:
            teardown.disarm(turn, token)
        incidents.halt(turn, token, fault)


def _visit(turn: Turn, token: Token) -> None:
    graph, node = turn.graph(token.run), turn.node(token)
    _count(turn, token)
    if token.waits_for is Wait.ARRIVAL:
        if node.kind != "begin":
            turn.record(token, EventKind.NODE_ENTERED, flow=token.flow)
        if node.join != "each" and len(graph.incoming[node.id]) > 1:
            token.wait(TokenStatus.JOINING, Wait.JOIN)
            turn.stir(turn.tree.scope(token))
            return
        token.waits_for = Wait.ARMING
    if token.waits_for is Wait.ARMING:
        for boundary in graph.boundaries[node.id]:
            if boundary.kind in ARM:
                ARM[boundary.kind](turn, token, boundary)
        token.waits_for = Wait.START
    START[node.kind](turn, token, node)


def _count(turn: Turn, token: Token) -> None:
    turn.visits += 1
    turn.streaks[token.cluster] += 1
    if turn.streaks[token.cluster] > MAX_STREAK:
        turn.streaks[token.cluster] = 0
        message = f"{MAX_STREAK:,} nodes were visited with no wait, which is the limit."
        raise Fault(kind=IncidentKind.ENDLESS_LOOP, message=message)
