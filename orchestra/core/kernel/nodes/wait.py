"""A wait: parked until `engine.signal` names its token."""

from collections.abc import Sequence
from typing import Any

from orchestra.core.graph.specs import WaitSpec
from orchestra.core.kernel import routing
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import TokenStatus, Wait
from orchestra.core.values.mistakes import show, suggest
from orchestra.exceptions import InvalidInput


def start(turn: Turn, token: TokenState, node: WaitSpec) -> None:
    token.wait(TokenStatus.PARKED, Wait.SIGNAL)
    token.outcomes = list(node.outcomes)


def answer(turn: Turn, token: TokenState, outcome: str | None, result: Any) -> None:
    """Finish a waiting node with an outcome and a result."""
    token.set_locals({"outcome": outcome})
    routing.finish(turn, token, result)


def check_outcome(where: str, outcome: object, outcomes: Sequence[str]) -> str | None:
    """Return the outcome to use: with only one declared, it need not be named."""
    if outcome is None and len(outcomes) <= 1:
        return outcomes[0] if outcomes else None
    if outcome is None:
        raise InvalidInput(f"{where} needs an outcome. {suggest('', outcomes)}")
    if outcome not in outcomes:
        raise InvalidInput(f"{where} has no outcome {show(outcome)}. {suggest(outcome, outcomes)}")
    # The declared string is plain text, where the caller's may be an equal member of an enum.
    return outcomes[outcomes.index(outcome)]
