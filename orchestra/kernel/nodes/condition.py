"""`condition` and `.on_condition`: parked, and read again whenever a variable is set."""

from uuid import UUID

from orchestra.graph.specs import ConditionalSpec, ConditionSpec
from orchestra.kernel import incidents, routing, watching
from orchestra.kernel.evaluation import holds
from orchestra.kernel.host import Fault, Where
from orchestra.kernel.state import Run, Scope, Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, Role, RunStatus, TokenStatus, Wait


def start(turn: Turn, token: Token, node: ConditionSpec | ConditionalSpec) -> None:
    _parked(turn, token.run)[token.id] = token
    token.wait(TokenStatus.PARKED, Wait.CONDITION)
    token.run.has_conditions = True
    turn.changed[token.run.id] = token.run


def arm(turn: Turn, holder: Scope, node: ConditionalSpec) -> None:
    start(turn, watching.watch(turn, holder, node), node)


def pass_or_rearm(turn: Turn, token: Token, node: ConditionalSpec) -> None:
    """A branch passes through the boundary. Its watcher comes here only on a retry."""
    start(turn, token, node) if token.role is Role.WATCHER else turn.push(token, Wait.ROUTE)


def reconsider(turn: Turn, run: Run) -> None:
    parked = _parked(turn, run)
    for token in list(parked.values()):
        if (token.status, token.waits_for) != (TokenStatus.PARKED, Wait.CONDITION):
            del parked[token.id]
        elif run.status is not RunStatus.SUSPENDED:
            try:
                _read(turn, token)
            except Fault as fault:
                incidents.halt(turn, token, fault)


def _read(turn: Turn, token: Token) -> None:
    node = turn.node(token)
    assert isinstance(node, ConditionSpec | ConditionalSpec)
    true = holds(turn, token, node.holds)
    if true == token.condition_held:  # One that does not interrupt fires on each change.
        return
    token.condition_held = true
    if true:
        turn.record(token, EventKind.CONDITION_MET)
        (watching.spring if token.role is Role.WATCHER else routing.finish)(turn, token)


def _parked(turn: Turn, run: Run) -> dict[UUID, Token]:
    if run.id not in turn.conditions:
        where = Where(statuses=[TokenStatus.PARKED], waits_for=[Wait.CONDITION])
        tokens = turn.tree.load(run, where) if run.has_conditions else []
        turn.tree.load_clusters(run, {token.cluster for token in tokens})
        turn.conditions[run.id] = {token.id: token for token in tokens}
    return turn.conditions[run.id]
