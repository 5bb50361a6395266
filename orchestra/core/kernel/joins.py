"""Joins: arriving at one, firing it, and noticing that it never can fire.

`rounds.Round.fires` decides when a join fires.

A quorum is a join that fires once enough branches count towards it, or once enough no longer can. A
join's fork is the node at which its branches parted.
"""

from typing import Any

from orchestra.core.graph.specs import NodeSpec
from orchestra.core.graph.specs.policies import QuorumSpec
from orchestra.core.kernel import ballots, incidents, own_values, teardown, variables
from orchestra.core.kernel.evaluation import holds
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.rounds import Round, branches, marks_at, open_rounds
from orchestra.core.kernel.state import Scope, TokenState
from orchestra.core.kernel.turn import Settle, Turn
from orchestra.core.kernel.vocabulary import IncidentKind, Resolution, Role, TokenStatus, Wait


def arrive(turn: Turn, token: TokenState, node: NodeSpec) -> bool:
    """Bring a token to its node's join, if it has one, and say whether the token stops there."""
    graph = turn.graph(token.instance)
    # `late_for` names the quorums that fired without this token. The token loses a mark on leaving
    # that quorum's branches, and ends if it reaches the quorum itself.
    if token.late_for:
        token.late_for = marks_at(graph, token, node.id)
    # A boundary's token has come by no flow, so the boundary's id is the key.
    entered = graph.votes_after_forks.get(token.flow or node.id)
    if entered and token.locals.get("outcome") is not None:
        # The token has just passed a fork, so its outcome is no vote at that fork's joins.
        token.no_vote_at = sorted({*token.no_vote_at, *entered})
    if not graph.merges(node.id):
        return False
    scope = turn.tree.scope(token)
    if node.id in token.late_for:
        turn.tree.remove(token, TokenStatus.CONSUMED)
    else:
        if node.quorum:
            token.counts_for_quorum = counts(turn, token, node.quorum)
            turn.agenda.append(Settle(scope))  # Before any other branch goes on.
        token.wait(TokenStatus.JOINING, Wait.JOIN)
    turn.settle_later(scope)
    return True


def counts(turn: Turn, token: TokenState, quorum: QuorumSpec, **extra: Any) -> bool:
    """Say whether a token's outcome and variables count as a vote towards the quorum."""
    if quorum.outcome is not None and token.vote != quorum.outcome:
        return False
    # The outcome was given before the join's fork, so the quorum's `when` must not see it.
    if token.node in token.no_vote_at:
        extra["outcome"] = None
    return quorum.when is None or holds(turn, token, quorum.when, extra=extra)


def fire_or_report(turn: Turn, scope: Scope) -> None:
    """Fire one join of the scope that is ready, or else open incidents on joins that are stuck."""
    if not (waiting := open_rounds(turn, scope)):
        return
    tokens = branches(turn, scope)
    if ready := next((round for round in waiting if round.fires(tokens)), None):
        fire(turn, scope, ready)
    elif scope.instance.was_stopped or not scope.instance.continues_at:
        # An instance that waits to continue as new withdraws its idle joins instead.
        _report_stuck(turn, waiting, [t for t in tokens if t.waits_for is not Wait.JOIN])


def fire(turn: Turn, scope: Scope, round: Round) -> None:
    """Merge a round's tokens into one new token, which goes on from the join.

    Their branch variables are lost, except those that the node collects into lists.
    """
    node = round.node
    incoming = round.graph.incoming[round.node.id]
    came = [round.arrivals[flow.id] for flow in incoming if flow.id in round.arrivals]
    collected = {
        into: [token.locals[name] for token in came if _brings(token, name)]
        for name, into in node.collect.items()
    }
    # The collected lists are noted only on the items and handlers that all the branches are in.
    if round.first.owner_ids:
        round.first.owner_ids = own_values.common_owners(came)
    variables.write(turn, round.first, collected)
    for token in came:
        # A token may have a stuck join's incident, which is over now that the join fires.
        incidents.resolve(turn, token, Resolution.WITHDRAWN)
        turn.tree.remove(token, TokenStatus.CONSUMED)
    if node.quorum:
        _dismiss_the_rest(turn, scope, round, node.quorum)
        ballots.end_round(scope, node.id)
    merged = turn.spawn(scope, node.id)
    # The new token has the scope's trail, but is late only for the quorums that its round was.
    del merged.late_for
    if round.first.late_for:
        merged.late_for = round.first.late_for
    merged.copy_from(round.first, TokenState.owner_ids, TokenState.undoing)
    for token in came:
        merged.copy_from(token, TokenState.side_branch, TokenState.message_taken_by)
    if merged.locals.get("outcome") is not None:
        # The outcome is inherited from the scope, so it must not count as a vote at later joins.
        merged.no_vote_at = sorted({*merged.no_vote_at, *round.graph.joins_that_count(node.id)})
    if node.quorum:
        # With no tokens still to come, the verdict is "met" or "failed", and never None.
        merged.set_locals({"outcome": round.verdict([])})
    turn.push(merged, Wait.ARMING)
    turn.settle_later(scope)


def _brings(token: TokenState, name: str) -> bool:
    """Say whether a token has this branch variable to collect.

    An outcome that was given before the fork does not count.
    """
    return name in token.locals and not (name == "outcome" and token.node in token.no_vote_at)


def _dismiss_the_rest(turn: Turn, scope: Scope, round: Round, quorum: QuorumSpec) -> None:
    """Withdraw the branches that a quorum did not wait for, or mark them as late for it."""
    join = round.node.id
    # The mark tells this round's stragglers from the tokens of a later round, in a loop.
    mark = turn.host.new_id()
    between = round.graph.branches_of(join)
    for token in round.peers(branches(turn, scope)):
        at_join = token.node == join and token.waits_for in (Wait.ARRIVAL, Wait.JOIN)
        if not (at_join or token.node in between):
            continue
        if quorum.rest == "cancel" or (at_join and token.waits_for is Wait.JOIN):
            teardown.withdraw(turn, [token])
            continue
        for late in (token, *turn.tree.children(token, Role.CONTENDER)):
            late.late_for = {**late.late_for, join: mark}


def _report_stuck(turn: Turn, waiting: list[Round], others: list[TokenState]) -> None:
    """Open an incident on each join that can never fire, unless another stuck join is the cause.

    `others` are the scope's tokens that are not waiting at a join.
    """
    while waiting:
        # A join that may fire, or that an operator may skip, can feed the others.
        may_go_on = [round for round in waiting if _reported(round) or round.may_fire(others)]
        if not may_go_on:
            may_go_on = [max(waiting, key=_likely_cause)]
            _open_incident(turn, may_go_on[0], others)
        others += [round.first for round in may_go_on]
        waiting = [round for round in waiting if round not in may_go_on]


def _reported(round: Round) -> bool:
    """Say whether the round has an incident already."""
    return any(token.status is TokenStatus.ERROR for token in round.arrivals.values())


def _likely_cause(round: Round) -> tuple[bool, int]:
    """Return a sort key for joins that block each other. The greatest gets the incident.

    That is the earliest join that needs all its branches.
    """
    return round.node.join == "all", len(round.graph.downstream([round.node.id]))


def _open_incident(turn: Turn, round: Round, others: list[TokenState]) -> None:
    """Stop a stuck round's first token on an incident that names the branches it will never get."""
    expected = round.expected(others)
    sources = ", ".join(repr(flow.source) for flow in round.missing if flow not in expected)
    message = f"{round.node.id!r} never gets a token from {sources}."
    incidents.halt(turn, round.first, Fault(kind=IncidentKind.STUCK_JOIN, message=message))
