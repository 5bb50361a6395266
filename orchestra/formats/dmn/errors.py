"""How the evaluation of a decision fails."""

from orchestra.core.expressions.feel import Stopped


class Failure(Stopped):
    """The cause of a `DecisionError`, raised by code that does not know the decision's name."""
