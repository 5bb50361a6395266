"""The kernel's main loop."""

from orchestra.kernel import closing, incidents, joins, visit
from orchestra.kernel.host import Fault
from orchestra.kernel.state import Run, Scope, Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import Role, TokenStatus


def drain(turn: Turn) -> None:
    """Work until every token waits for something outside this turn."""
    while turn.agenda or turn.unsettled:
        if not turn.agenda:
            _settle(turn, turn.unsettled.popitem()[1])
        elif not isinstance(work := turn.agenda.pop(), Token):
            _settle(turn, work.scope)
        elif work.status is TokenStatus.READY:
            visit.advance(turn, work)


def _settle(turn: Turn, scope: Scope) -> None:
    if not scope.live:
        return
    if any(turn.tree.children(scope, Role.BRANCH)):
        _decide_joins(turn, scope)
    elif isinstance(scope, Run):
        closing.run_dry(turn, scope)


def _decide_joins(turn: Turn, scope: Scope) -> None:
    try:
        joins.decide(turn, scope)
    except Fault as fault:
        for token in turn.tree.children(scope, Role.BRANCH):
            if token.status is TokenStatus.JOINING:
                incidents.halt(turn, token, fault)
