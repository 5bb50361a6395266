"""The step that decides by a table."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from orchestra.core.expressions import feel
from orchestra.core.values.decided import Decided
from orchestra.core.values.masking import is_secret
from orchestra.definition.context import Context
from orchestra.designs import values
from orchestra.designs.blueprint import Table
from orchestra.designs.tables import storage
from orchestra.designs.tables.grid import Column, Grid, folded
from orchestra.exceptions import Fatal, InvalidInput
from orchestra.formats import dmn
from orchestra.formats.deciding import Decider
from orchestra.formats.forms.conversions import as_text
from orchestra.words import as_the_site, in_words


def function_for(
    node: Table, facts: Collection[str], private: Collection[str]
) -> Callable[[Context[Any]], Decided]:
    """Return a table's step. It may read `facts`, and never shows a field that is in `private`."""
    try:
        grid = storage.read(node.dmn)
    except InvalidInput as error:
        cause = str(error)

        def refuse(ctx: Context[Any]) -> Decided:
            raise Fatal(f"The table {node.label!r} cannot be read. {cause}")

        return refuse
    decisions = decisions_for(grid, node.label or "Table")
    [decision] = dmn.every(decisions)
    return _TableDecider(decisions, decision, "outputs", grid, facts, private)


def decisions_for(
    grid: Grid, name: str, hit_policy: str = "", allowed: Mapping[str, Sequence[str]] | None = None
) -> dmn.Decisions:
    """Read a grid as a decision, whose inputs have the names that `variable_for` gives."""
    spellings = [_spellings(grid, place) for place in range(len(grid.inputs))]
    rows = []
    for row in grid.rows:
        tests = (
            test._replace(options=tuple(_respelled(option, known) for option in test.options))
            for test, known in zip(row.tests, spellings, strict=True)
        )
        rows.append(row._replace(tests=tuple(tests)))
    # A field's own name may be a word of FEEL.
    names = {column.key: variable_for(place) for place, column in enumerate(grid.inputs)}
    inputs = tuple(column._replace(key=names[column.key]) for column in grid.inputs)
    listed = {names[key]: known for key, known in (allowed or {}).items()}
    text = storage.write(grid._replace(inputs=inputs, rows=tuple(rows)), name, hit_policy, listed)
    return dmn.Decisions.from_dmn(text.encode())


def variable_for(place: int) -> str:
    return f"input_{place + 1}"


def _spellings(grid: Grid, place: int) -> dict[str, str]:
    """Give one spelling for each text in an input's cells, since capitals do not count."""
    if grid.inputs[place].type != "text":
        return {}
    options = (option for row in reversed(grid.rows) for option in row.tests[place].options)
    return {folded(option): option for option in options if isinstance(option, str)}


def _respelled(value: Any, spellings: Mapping[str, str]) -> Any:
    return spellings.get(folded(value), value) if isinstance(value, str) else value


@dataclass(frozen=True, eq=False)
class _TableDecider(Decider):
    grid: Grid = Grid()  # noqa: RUF009
    facts: Collection[str] = ()
    private: Collection[str] = ()

    def __call__(self, ctx: Context[Any]) -> Decided:
        """Set each output by the row that fits. Raise `Fatal` unless one row decides."""
        given = [self._input(ctx, column) for column in self.grid.inputs]
        variables = {
            variable_for(place): _respelled(value, _spellings(self.grid, place))
            for place, value in enumerate(given)
        }
        try:
            trace = dmn.trace(self.decisions, self.decision.id, variables)
        except dmn.DecisionError as error:
            raise Fatal(f"{error} {self._in_words(given)}") from None
        if not trace.matches.get(self.decision.id):
            with as_the_site():
                text = _("No row of the table “%s” fits.") % self.decision.name
            raise Fatal(f"{text} {self._in_words(given)}")
        if trace.errors:
            raise Fatal(f"The table {self.decision.name!r} cannot decide: {trace.errors[0]}.")
        return Decided(self._shaped(feel.to_variable(trace.value), trace), self._history(trace))

    def _input(self, ctx: Context[Any], column: Column) -> Any:
        """Return a field's value as its column's type, or None if the field is empty."""
        names = {"table": self.decision.name, "field": column.label}
        if column.key.startswith("facts.") and column.key.removeprefix("facts.") not in self.facts:
            with as_the_site():
                text = _("The table “%(table)s” tests “%(field)s”, which the site does not offer.")
            raise Fatal(text % names)
        value = values.value_of(ctx, column.key)
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        if (converted := _as_type(column.type, value)) is None:
            with as_the_site():
                text = _("The table “%(table)s” cannot test “%(field)s”: it is of another kind.")
            raise Fatal(text % names)
        return converted

    def _in_words(self, given: Sequence[Any]) -> str:
        sentences = []
        with as_the_site():
            for column, value in zip(self.grid.inputs, given, strict=True):
                if column.key in self.private or is_secret(column.key):
                    shown = _("(private)")
                else:
                    shown = Truncator(in_words(value)).chars(100) or _("(empty)")
                sentences.append(f"{column.label}: {shown}.")
        return " ".join(sentences)


def _as_type(type: str, value: Any) -> Any:
    """Convert a value that is not empty. Return None if it is of another type."""
    if type == "choice" and isinstance(value, int | float | Decimal):  # An imported option.
        return as_text(value)
    if isinstance(value, bool) or type == "boolean":
        return value if isinstance(value, bool) and type == "boolean" else None
    if type == "number":
        is_a_number = isinstance(value, int | float | Decimal)
        return value if is_a_number and Decimal(value).is_finite() else None
    if type != "date":
        return str(value) if isinstance(value, str | int | UUID) else None
    if isinstance(value, str):  # A form stores a date as text.
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        zone = timezone.get_default_timezone()
        return (value.astimezone(zone) if value.tzinfo else value).date()
    return value if isinstance(value, date) else None
