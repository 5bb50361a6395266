"""An end: of the branch, of its whole scope, or with an error."""

from orchestra.graph.specs import EndSpec
from orchestra.kernel import closing, errors, teardown
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import Role, RunStatus, TokenStatus, Wait


def start(turn: Turn, token: Token, node: EndSpec) -> None:
    if node.scope is None:
        token.run.end_node = node.id
    if node.error:
        turn.tree.remove(token, TokenStatus.CONSUMED)
        if not errors.catch(turn, token, node.error):
            token.run.end_node = node.id
            token.run.remember(error=node.error)
            closing.close(turn, token.run, RunStatus.FAILED, at=node.id, message=node.error)
        return
    if node.terminate:
        others = turn.tree.children(turn.tree.scope(token), Role.BRANCH)
        teardown.withdraw(turn, [other for other in others if other is not token])
    turn.push(token, Wait.ROUTE)
