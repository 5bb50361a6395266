"""A scope: a subflow whose tokens run under this one. Its result is what was set inside it."""

from orchestra.core.graph.document import begin_of
from orchestra.core.graph.specs import ScopeSpec
from orchestra.core.kernel import own_values, routing
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role, TokenStatus, Wait


def start(turn: Turn, token: TokenState, node: ScopeSpec) -> None:
    """Start a token at the subflow's beginning, under this token."""
    token.wait(TokenStatus.ACTIVE, Wait.SCOPE)
    # Any list marks the scope as private. Local assignments add names, and "*" stands for all.
    if node.private:
        token.private_names = ["*"] if node.sealed else []
    # `variables.write` collects what is set inside only for a scope whose `written` is not None.
    if node.into or node.for_each:
        token.written = {}
    if token.role is Role.ITEM and not node.private:
        own_values.begin_item(token)
    turn.push(turn.spawn(token, begin_of(node.id)))


def gather(turn: Turn, token: TokenState, node: ScopeSpec) -> None:
    """Finish a subflow whose branches have ended. Its result is the variables that they set."""
    before = token.locals
    # `routing.leave` has put here what each of the subflow's branches changed before it ended.
    after = token.final_locals
    written = token.written or {}
    del token.final_locals, token.written
    changed = {name: v for name, v in after.items() if name not in before or before[name] != v}
    if node.private and not node.for_each:  # An item's branch variables end with the item anyway.
        changed = {name: value for name, value in changed.items() if name == "outcome"}
    token.locals = {**before, **changed}
    routing.finish(turn, token, {**written, **changed})
