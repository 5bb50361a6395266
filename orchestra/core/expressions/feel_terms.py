"""A FEEL expression as a `Term`, whose value is one that a variable can hold.

FEEL in a diagram follows Camunda 8, the engine for which nearly all such diagrams are drawn.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestra.core.expressions import feel
from orchestra.core.expressions.errors import EvaluationError
from orchestra.core.expressions.terms import Reading, Term
from orchestra.core.values.mistakes import Mistake


class _RecordedVariables(Mapping[str, Any]):
    """The variables of a `Reading`. Each read is recorded, for an incident to show."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def __getitem__(self, name: str) -> Any:
        value = self._reading.read[name] = self._reading.variables[name]
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._reading.variables)

    def __len__(self) -> int:
        return len(self._reading.variables)


def parse(text: str) -> Term:
    expression = feel.parse(text)

    def value(reading: Reading) -> Any:
        try:
            result = expression.evaluate(
                _RecordedVariables(reading),
                now=reading.now,
                zone=reading.zone,
                remarks=reading.remarks,
                camunda=True,
            )
            return feel.to_variable(result)
        except (feel.Stopped, Mistake) as error:
            raise EvaluationError(str(error).rstrip(".")) from None

    term = Term(value)
    term.wrong_call = expression.wrong_call(camunda=True)
    return term
