"""Leaving a node: storing its result, choosing flows and following them."""

from typing import Any

from orchestra.core.expressions import Reading
from orchestra.core.graph.document import Flow
from orchestra.core.graph.graph import Graph
from orchestra.core.kernel import calls, compensation, incidents, teardown, variables
from orchestra.core.kernel.evaluation import holds, quote
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import IncidentKind, Role, TokenStatus, Wait


def finish(turn: Turn, token: TokenState, result: Any = None) -> None:
    """End a node's work: withdraw its rivals and watchers, store its result, and queue it to leave.

    If the result cannot be stored, it stays on the token for a retry, and an incident opens.
    """
    if token.role is Role.CALL:
        calls.finish(turn, token, result)
        return
    teardown.win_race(turn, token)
    teardown.disarm(turn, token)
    # The work is done, so any wait for newer code is over. A token that comes back only to store
    # its result is still in that wait, and keeps the time at which the wait began.
    if token.waits_for is not Wait.RESULT:
        del token.left_for_newer_code_at
    try:
        node = turn.node(token)
        if not token.is_for_each:  # The items of a for-each are compensated one by one.
            compensation.note_finished(turn, token, result)
        # An item sets no variable by its result. The for-each gathers the results of all its items.
        if token.role is Role.ITEM:
            token.result = result
            if token.repeats_a_debt:
                calls.clear_earlier_debts(turn, token)
        elif kept := variables.kept_of(turn, token, node, result):
            variables.write(turn, token, kept)
    except Fault as fault:
        token.result = result
        token.waits_for = Wait.RESULT
        incidents.halt(turn, token, fault)
    else:
        turn.push(token, Wait.ROUTE)


def leave(turn: Turn, token: TokenState) -> None:
    """Send a token down each flow that is taken from its node. With no flow, its branch ends."""
    if token.detached:  # Its branch has gone on without it.
        turn.tree.remove(token, TokenStatus.CONSUMED)
        turn.settle_later(turn.tree.scope(token))
        return
    teardown.win_race(turn, token)
    graph = turn.graph(token.instance)
    scope = turn.tree.scope(token)
    flows = graph.outgoing[token.node]
    # Most nodes have one plain flow or none, which leaves nothing to choose.
    if flows and (len(flows) > 1 or flows[0].conditional or flows[0].default):
        flows = choose(turn, token, flows)
    if not flows:
        # `branch_ended` tells a scope that has finished from one whose branches were all dropped.
        scope.branch_ended = True
        if isinstance(scope, TokenState):
            _leave_to_the_scope(token, scope)
        turn.tree.remove(token, TokenStatus.CONSUMED)
    elif len(flows) == 1 and _can_move_in_place(graph, token, flows[0]):
        token.node = flows[0].target
        token.flow = flows[0].id
        token.attempts = 0
        # The count is a part of the idempotency key, which must differ at each node.
        token.visits += 1
        token.queue = "default"
        if token.memo:
            token.keep_only_the_trail()
        turn.push(token)
    else:
        successors = [turn.spawn(scope, flow.target, like=token, flow=flow.id) for flow in flows]
        turn.tree.remove(token, TokenStatus.CONSUMED)
        # The agenda is a stack, so the first flow's token is pushed last.
        for successor in reversed(successors):
            turn.push(successor)
    turn.settle_later(scope)


def _leave_to_the_scope(token: TokenState, scope: TokenState) -> None:
    """Pass the branch variables that an ending branch has changed up to its scope.

    Those that it only inherited are left out, as they would undo another branch's change.
    """
    inherited = scope.locals
    changed = {
        name: value
        for name, value in token.locals.items()
        if name not in inherited or (value is not inherited[name] and value != inherited[name])
    }
    scope.final_locals = {**scope.final_locals, **changed}
    # If the branch took a message, what follows the scope is that message's handler too.
    scope.copy_from(token, TokenState.message_taken_by)
    if scope.no_vote_at:  # An outcome that was given inside is a vote.
        scope.no_vote_at = [join for join in scope.no_vote_at if join in token.no_vote_at]


def _can_move_in_place(graph: Graph, token: TokenState, flow: Flow) -> bool:
    """Say whether the same token can go on to the next node, which saves a row.

    A node that waits gets a new token, so that a link to an earlier wait cannot answer it.
    """
    # The row of a debt stays behind, and the items of a for-each keep the id of their parent.
    if token.memo and (token.has(TokenState.result_to_undo) or token.is_for_each):
        return False
    if token.role is Role.WATCHER:
        return False
    return (
        graph.nodes[token.node].traits.reuses_token and graph.nodes[flow.target].traits.reuses_token
    )


def choose(turn: Turn, token: TokenState, flows: list[Flow]) -> list[Flow]:
    """Return the flows to take, or raise `Fault` if they have conditions and none can be taken."""
    if not any(flow.conditional or flow.default for flow in flows):
        return flows[:1] if turn.node(token).split == "first" else flows
    reading = Reading({}, turn.now, turn.host.zone)
    taken = []
    try:
        for flow in flows:
            if not flow.default and _is_open(turn, token, flow, reading):
                if turn.node(token).split == "first":
                    return [flow]
                taken.append(flow)
    except Fault as fault:
        fault.message += f" The conditions: {_conditions(flows)}."
        raise
    # A default flow is taken when no condition held, even if plain flows are taken too.
    if not any(flow.conditional for flow in taken):
        taken = [flow for flow in flows if flow.default or flow in taken]
    if not taken:
        read = f" They read {reading}." if reading.read else ""
        message = f"No flow from {token.node!r} can be taken: {_conditions(flows)}.{read}"
        raise Fault(kind=IncidentKind.DEAD_END, message=message)
    return taken


def _is_open(turn: Turn, token: TokenState, flow: Flow, reading: Reading) -> bool:
    """Say whether a flow's condition holds, or its outcome matches. A plain flow is always open."""
    if flow.when is not None:
        return holds(turn, token, flow.when, reading=reading)
    return flow.on is None or holds(turn, token, f"outcome == {flow.on!r}", reading=reading)


def _conditions(flows: list[Flow]) -> str:
    """Describe the flows' conditions for an error message."""
    return "; ".join(
        f"to {flow.target!r} " + (f"if {quote(flow.when)}" if flow.when else f"on {flow.on!r}")
        for flow in flows
        if flow.conditional
    )
