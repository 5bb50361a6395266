"""The decisions of some DMN files, and functions to find and evaluate them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any, Self

from orchestra.core.expressions.feel import to_python
from orchestra.core.expressions.feel.evaluation import (
    Invalid,
    check_result,
    current,
    evaluating,
    remark,
)
from orchestra.core.expressions.feel.scopes import Variables
from orchestra.core.expressions.feel.values import Value
from orchestra.core.values.mistakes import show, suggest
from orchestra.exceptions import DecisionError, DefinitionError, InvalidInput, NotFound
from orchestra.formats.dmn import files, reader, tables
from orchestra.formats.dmn.model import Decision, Service
from orchestra.formats.dmn.runner import Run, blaming
from orchestra.formats.xml import Source


class Decisions:
    """The decisions of one or more DMN files. It needs no database."""

    def __init__(self, decisions: Iterable[Decision]) -> None:
        self._decisions = list(decisions)

    @classmethod
    def from_dmn(cls, path_or_bytes: Source | Iterable[Source]) -> Self:
        """Read a file, a folder of files, or a list of either, and the files that they import."""
        return cls(reader.read(files.load(path_or_bytes)))

    def evaluate(self, name: str, variables: Mapping[str, Any]) -> Any:
        """Give the value of the decision with that id or name. FEEL's own errors give None."""
        return to_python(trace(self, name, variables).value)


@dataclass(frozen=True)
class Trace:
    """A decision's value, and how the value came about."""

    value: Value
    matches: dict[str, list[int]]  # For each table's decision, the numbers of its rules, from 1.
    remarks: list[str]
    untested: dict[str, dict[int, str]]  # As in `tables.Record`.
    errors: list[str]  # The remarks that put the value in doubt, as on a mistyped input.


def every(decisions: Decisions) -> list[Decision]:
    """Return all decisions and services, including those of imported files."""
    return list(decisions._decisions)


def find(decisions: Decisions, name: str) -> Decision | None:
    """Return the decision with that id or name, or None.

    A match by id wins over a match by name, and a file's own decision wins over an imported one.
    """

    def rank(decision: Decision) -> tuple[bool, ...]:
        # False sorts first. A decision also wins over a service.
        return decision.id != name, bool(decision.model.imported_as), isinstance(decision, Service)

    matches = sorted((d for d in decisions._decisions if name in (d.id, d.name)), key=rank)
    if len(matches) > 1 and rank(matches[0]) == rank(matches[1]):
        hint = "Load their files apart." if matches[0].id == matches[1].id else "Give an id."
        raise DefinitionError(f"Several decisions are called {show(name)}. {hint}")
    return matches[0] if matches else None


def trace(
    decisions: Decisions,
    name: str,
    variables: Mapping[str, Any],
    *,
    now: datetime | None = None,
    zone: tzinfo = UTC,
) -> Trace:
    """Evaluate a decision, and say how its value came about."""
    if (decision := find(decisions, name)) is None:
        known = {word for each in every(decisions) for word in (each.id, each.name)}
        raise NotFound(f"There is no decision {show(name)}. {suggest(name, known)}")
    if problems := decision.problems:
        raise DecisionError(f"The decision {decision.name!r} cannot be evaluated. {problems[0]}")
    if not isinstance(variables, Mapping):
        raise InvalidInput(f"Give the variables as a dict, not as a {type(variables).__name__}.")
    remarks: list[str] = []
    evaluation = evaluating(now, zone, remarks, camunda=decision.model.dialect.is_camunda)
    with blaming(decision), evaluation, tables.recording() as record:
        try:
            value = Run(Variables(variables), {}).result(decision)
        except Invalid as error:
            # As anywhere in FEEL, such an error makes the value null and does not stop the caller.
            remark(str(error))
            value = None
        check_result(value)
        errors = current().errors
    return Trace(value, record.matches, remarks, record.untested, errors)
