"""An assignment: sets variables, or branch variables, from expressions."""

from dataclasses import replace

from orchestra.core.graph.specs import AssignSpec
from orchestra.core.kernel import own_values, variables
from orchestra.core.kernel.evaluation import mapped
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Wait


def start(turn: Turn, token: TokenState, node: AssignSpec) -> None:
    """Evaluate the node's expressions, set the variables, and leave the node."""
    reader = token
    # `message.deliver` left the payload on the handler's owner. The innermost payload is laid over
    # a throwaway copy of the token, so that only the mapped values are stored.
    if node.reads_the_message:
        messages = [owner.message_to_map for owner in own_values.owners_of(turn.tree, token)]
        message = next((payload for payload in reversed(messages) if payload is not None), None)
        reader = replace(token, locals=token.locals | (message or {}))
    values = mapped(turn, reader, node.values, "values")
    if node.local:
        token.set_locals(values)
        scope = turn.tree.scope(token)
        # In a private scope, later writes to these names then stay inside the scope too.
        if isinstance(scope, TokenState) and scope.private_names is not None:
            scope.private_names = sorted({*scope.private_names, *values})
    else:
        variables.write(turn, token, values)
    turn.push(token, Wait.ROUTE)
