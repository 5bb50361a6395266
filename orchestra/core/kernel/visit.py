"""Taking one token through the stages of its visit to a node."""

from orchestra.core.graph.document import BEGIN, CLEANUP, begin_of
from orchestra.core.graph.fields import Function
from orchestra.core.graph.specs import ActivitySpec, NodeSpec, StepSpec
from orchestra.core.kernel import (
    approvals,
    calls,
    compensation,
    continuing,
    foreach,
    incidents,
    joins,
    own_values,
    partitions,
    routing,
    teardown,
)
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.nodes import ARM, GATHER, START, function
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, IncidentKind, InstanceStatus, Role, Wait

MAX_STREAK = 100_000
MAX_EVENTS_OF_A_DESIGN = 50_000  # For each instance. An author cannot make one grow without bound.


def advance(turn: Turn, token: TokenState) -> None:
    """Do the stage of its visit that a ready token is at. A fault stops the token there."""
    # Most tokens have an empty memo, which is quicker to test than any note in it.
    try:
        # The token stays ready and due, for `Resume` to pick up.
        if token.instance.status is InstanceStatus.SUSPENDED:
            token.due_at = turn.now
        elif token.instance.continues_at and continuing.stops(turn, token):
            teardown.withdraw(turn, [token])
        elif token.memo and token.duty:
            # A watcher with a duty is an approval's reminder or escalation, or a task's alert.
            approvals.do_duty(turn, token)
        elif token.memo and token.is_function and token.waits_for in (Wait.GATHER, Wait.START):
            function.go_on(turn, token)
        elif turn.offloads and not _only_passes(turn, token):
            token.line = partitions.OFFLOADED
            _leave_for_a_worker(turn, token)
        elif token.memo and token.compensates is not None:
            compensation.advance(turn, token)
        elif token.waits_for is Wait.ROUTE:
            if token.role is Role.ITEM:
                foreach.item_finished(turn, token)
            elif token.role is Role.CALL:
                calls.finish(turn, token, token.result)
            else:
                routing.leave(turn, token)
        elif token.waits_for is Wait.RESULT:
            result = token.result
            del token.result
            routing.finish(turn, token, result)
        elif token.waits_for is Wait.GATHER:
            # A loop through a subflow or a call may be endless too, so its count of visits carries
            # on.
            turn.take_streak(token)
            _work(turn, token, turn.node(token))
        elif turn.visits < turn.budget or _is_worth_overtime(turn, token):
            _visit(turn, token)
        else:
            _leave_for_a_worker(turn, token)
    except Fault as fault:
        # A retry arms every watcher again, so those that were armed before the fault must go.
        if token.waits_for is Wait.ARMING:
            teardown.disarm(turn, token)
            if token.node == token.instance.entry or token.node.endswith(BEGIN):
                watchers = turn.tree.children(turn.tree.scope(token), Role.WATCHER)
                teardown.withdraw(turn, [t for t in watchers if t.watches_scope])
        incidents.halt(turn, token, fault)


def _is_worth_overtime(turn: Turn, token: TokenState) -> bool:
    """Say whether a token is an item that the turn starts though it is out of visits.

    If one item is left for a worker, every item of its for-each needs a row, which costs more than
    a quick step does. An item of a step makes one visit, so it cannot be an endless loop.
    """
    is_a_steps_item = token.role is Role.ITEM and isinstance(turn.node(token), StepSpec)
    return is_a_steps_item and turn.has_time_for_items()


def _leave_for_a_worker(turn: Turn, token: TokenState) -> None:
    """Make a ready token due now, so that a worker leases it as a job and moves it on."""
    token.due_at = turn.now
    token.streak = max(token.streak, turn.streaks[token.cluster])


def _only_passes(turn: Turn, token: TokenState) -> bool:
    """Say whether a token's next stage runs no code, and just takes it to the next node.

    A turn that offloads still does such stages itself. If a worker then fails, the incident names
    the node whose code is to blame, and not the node before.
    """
    if token.role is not Role.BRANCH or token.compensates is not None:
        return False
    if token.waits_for is Wait.ROUTE:
        flows = turn.graph(token.instance).outgoing[token.node]
        return not any(isinstance(flow.when, Function) for flow in flows)
    if token.waits_for is not Wait.ARRIVAL:
        return False
    traits = turn.node(token).traits
    has_boundaries = bool(turn.graph(token.instance).boundaries[token.node])
    return traits.is_origin and not (has_boundaries or traits.is_beginning)


def _visit(turn: Turn, token: TokenState) -> None:
    """Take a token through arrival, its join and the arming of its watchers, and start its work."""
    graph = turn.graph_of(token)
    node = graph.nodes[token.node]
    _count_visit(turn, token)
    if token.instance.sequence > MAX_EVENTS_OF_A_DESIGN and graph.document.release:
        message = f"Its history has {MAX_EVENTS_OF_A_DESIGN:,} events, which is a design's limit."
        raise Fault(kind=IncidentKind.ENDLESS_LOOP, message=message)
    if token.waits_for is Wait.ARRIVAL:
        if not node.traits.is_beginning:
            turn.record(token, EventKind.NODE_ENTERED, flow=token.flow)
        is_a_call = token.role is Role.CALL  # No flow led here, so it leaves and joins nothing.
        # Both calls only drop notes from the trail, so a token with no trail needs neither.
        if has_trail := bool(token.memo and token.trail and not is_a_call):
            own_values.leave_those_that_are_over(turn.tree, graph, token)
            continuing.note_arrival(token, node)
        if (graph.has_joins or has_trail) and not is_a_call and joins.arrive(turn, token, node):
            return
        token.waits_for = Wait.ARMING
    if token.waits_for is Wait.ARMING:
        if node.traits.is_answered:
            # If it is skipped or times out, an earlier answer must not pass for its own.
            token.set_locals({"outcome": None})
        if graph.has_boundaries:
            _arm(turn, token, node)
        token.waits_for = Wait.START
    _work(turn, token, node)


def _arm(turn: Turn, token: TokenState, node: NodeSpec) -> None:
    """Start the node's watchers. Those of a beginning watch its whole scope."""
    # All the beginnings of a scope share the boundaries of its plain one. The cleanup does not.
    opens_scope = node.traits.is_beginning and node.id != CLEANUP
    host = begin_of(node.scope) if opens_scope else node.id
    for boundary in turn.graph_of(token).boundaries[host]:
        if boundary.kind in ARM and not continuing.bars(turn, token, boundary):
            ARM[boundary.kind](turn, turn.tree.scope(token) if opens_scope else token, boundary)


def _work(turn: Turn, token: TokenState, node: NodeSpec) -> None:
    """Start the node's work, or gather its result, with the function for that kind of node."""
    starting = token.waits_for is Wait.START
    if isinstance(node, ActivitySpec) and node.for_each and _stands_for_all_items(token):
        if starting:
            foreach.start(turn, token, node, node.for_each)
        else:
            foreach.gather(turn, token, node, node.for_each)
    else:
        behaviours = START if starting else GATHER
        behaviours[node.kind](turn, token, node)


def _stands_for_all_items(token: TokenState) -> bool:
    return token.role is not Role.ITEM and token.has_a_node and not token.only_continues


def _count_visit(turn: Turn, token: TokenState) -> None:
    """Count a visit, and raise `Fault` if so many have had no wait that the loop seems endless."""
    turn.visits += 1
    streak = turn.streaks[token.cluster] = turn.streaks[token.cluster] + 1
    if streak > MAX_STREAK:
        turn.streaks[token.cluster] = 0
        message = f"{MAX_STREAK:,} nodes were visited with no wait, which is the limit."
        raise Fault(kind=IncidentKind.ENDLESS_LOOP, message=message)
