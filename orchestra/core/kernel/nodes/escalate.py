"""An escalation: tells the nearest catcher, here or in an ancestor. There need not be one."""

from itertools import chain

from orchestra.core.graph.specs import EscalateSpec
from orchestra.core.kernel import continuing, errors, outputs, variables, watching
from orchestra.core.kernel.evaluation import name_from
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, Wait


def start(turn: Turn, token: TokenState, node: EscalateSpec) -> None:
    """Start the branch of the nearest boundary that catches the escalation, and leave the node."""
    code = name_from(turn, token, node.coded) or node.code
    turn.record(token, EventKind.ESCALATED, code=code)
    turn.push(token, Wait.ROUTE)
    passed = []
    # In each instance, a catcher of this code wins over a catch-all, which None stands for.
    for here in chain([token], turn.tree.callers(token)):
        passed.append(here)
        if found := errors.nearest(turn, here, "escalation", [code, None]):
            holder, catcher = found
            if not continuing.bars(turn, here, catcher):
                outputs.take_with_an_event(turn, passed)
                name = getattr(catcher, "code_into", None)
                variables.write(turn, here, {name: code} if name else {})
                watching.start_branch(
                    turn, holder, catcher.id, interrupt=catcher.interrupt, inside=catcher.inside
                )
            return
    outputs.take_with_an_event(turn, passed)
