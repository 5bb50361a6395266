"""`condition` and `.on_condition`: parked, and read again whenever a variable is set."""

from uuid import UUID

from orchestra.core.expressions import FEEL, JUEL
from orchestra.core.expressions.operators import truth
from orchestra.core.graph.specs import ConditionalSpec, ConditionSpec
from orchestra.core.kernel import incidents, routing, watching
from orchestra.core.kernel.evaluation import evaluate, holds
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, Scope, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, InstanceStatus, Role, TokenStatus, Wait


def start(turn: Turn, token: TokenState, node: ConditionSpec | ConditionalSpec) -> None:
    """Park the token, and have the turn evaluate its instance's conditions."""
    _parked(turn, token.instance)[token.id] = token
    token.wait(TokenStatus.PARKED, Wait.CONDITION)
    token.instance.has_conditions = True
    turn.changed[token.instance.id] = token.instance


def arm(turn: Turn, holder: Scope, node: ConditionalSpec) -> None:
    """Park a conditional boundary's watcher under `holder`, the watched token or instance."""
    start(turn, watching.watch(turn, holder, node), node)


def pass_or_rearm(turn: Turn, token: TokenState, node: ConditionalSpec) -> None:
    """Handle a token at a conditional boundary: a branch leaves, and a watcher parks again.

    A watcher comes here only when its incident is retried.
    """
    if token.role is Role.WATCHER:
        start(turn, token, node)
    else:
        turn.push(token, Wait.ROUTE)


def reconsider(turn: Turn, instance: InstanceState) -> None:
    """Read each condition of the instance again, and go on from those that have come true."""
    parked = _parked(turn, instance)
    for token in list(parked.values()):
        # The list is kept for the whole turn, so a token in it may have moved on since.
        if (token.status, token.waits_for) != (TokenStatus.PARKED, Wait.CONDITION):
            del parked[token.id]
        elif instance.status is not InstanceStatus.SUSPENDED:
            try:
                _read(turn, token)
            except Fault as fault:
                incidents.halt(turn, token, fault)


def _read(turn: Turn, token: TokenState) -> None:
    """Evaluate a token's condition, and go on if it has changed from false to true.

    A watcher then starts its boundary's branch, and any other token leaves its node.
    """
    node = turn.node(token)
    assert isinstance(node, ConditionSpec | ConditionalSpec)
    if isinstance(node.holds, str) and node.holds.startswith(FEEL):
        # It is null until its variables are set, which is what it waits for.
        true = evaluate(turn, token, node.holds, lambda value: value is not None and truth(value))
    elif isinstance(node.holds, str) and node.holds.startswith(JUEL):
        true = holds(turn, token, node.holds, may_be_unset=True)
    else:
        true = holds(turn, token, node.holds)
    # The count is of failures in a row, and this evaluation has succeeded.
    del token.lock_failures
    if true == token.condition_held:  # A boundary fires again only after being false.
        return
    token.condition_held = true
    if true:
        turn.record(token, EventKind.CONDITION_MET)
        if token.role is Role.WATCHER:
            watching.fire_boundary(turn, token)
        else:
            routing.finish(turn, token)


def _parked(turn: Turn, instance: InstanceState) -> dict[UUID, TokenState]:
    """Return the instance's tokens that wait for a condition, by id, loaded once a turn."""
    if instance.id not in turn.conditions:
        where = TokenFilter(statuses=[TokenStatus.PARKED], waits_for=[Wait.CONDITION])
        tokens = turn.tree.load(instance, where) if instance.has_conditions else []
        turn.tree.load_clusters(instance, {token.cluster for token in tokens})
        turn.conditions[instance.id] = {token.id: token for token in tokens}
    return turn.conditions[instance.id]
