"""An assignment: sets variables, or branch variables, from expressions."""

from orchestra.graph.specs import AssignSpec
from orchestra.kernel import variables
from orchestra.kernel.evaluation import mapped
from orchestra.kernel.state import TokenState
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import Wait


def start(turn: Turn, token: TokenState, node: AssignSpec) -> None:
    values = mapped(turn, token, node.values, "values")
    if node.local:
        token.locals = {**token.locals, **values}
        scope = turn.tree.scope(token)
        if isinstance(scope, TokenState) and scope.private_names is not None:
            scope.private_names = sorted({*scope.private_names, *values})
    else:
        variables.write(turn, token, values)
    turn.push(token, Wait.ROUTE)
