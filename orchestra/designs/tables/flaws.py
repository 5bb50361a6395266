"""A table's overlaps, gaps and unfinished rows, in an author's words."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from django.utils.translation import gettext as _

from orchestra.core.expressions import feel
from orchestra.designs import keys
from orchestra.designs.tables import running
from orchestra.designs.tables.cells import Cells
from orchestra.designs.tables.grid import Column, Grid, folded
from orchestra.formats import dmn
from orchestra.formats.dmn.analysis import Analysis, Example, analyse
from orchestra.words import labelled, quoted

_Allowed = tuple[tuple[str, tuple[str, ...]], ...]  # Each choice's key, with its values.


class Flaw(NamedTuple):
    text: str
    level: Literal["error", "warning", "note"] = "error"  # A note is shown only in the grid.
    rows: tuple[int, ...] = ()  # Counted from 1.


def of(cells: Cells, grid: Grid) -> list[Flaw]:
    grid = cells.relabelled(grid)
    if not (grid.inputs and grid.outputs and grid.rows):
        return [Flaw(_("The table needs a field to test, a result to give, and a row."))]
    return [*_of_columns(cells, grid), *_of_rows(cells, grid), *_Coverage(cells, grid).flaws()]


def _of_columns(cells: Cells, grid: Grid) -> Iterator[Flaw]:
    for column in grid.inputs:
        field = cells.setting.fields.find(cells.node, column.key)
        if field is None:
            yield Flaw(_("It uses the field “%s”, which is not in this design.") % column.label)
        elif field.type != column.type and (field.type, column.type) != ("choice", "text"):
            text = _("“%s” now holds another kind of value. Remove its column, and add it again.")
            yield Flaw(text % column.label)
        elif not cells.setting.fields.can_exist_at(cells.node, column.key):
            text = _("“%s” is read here before anything can have set it.")
            yield Flaw(text % column.label, "warning")
    for column in grid.outputs:
        if column.key in keys.RESERVED or column.key in cells.setting.shape.nodes:
            yield Flaw(_("“%s” has a name that cannot be used.") % column.label)


def _of_rows(cells: Cells, grid: Grid) -> Iterator[Flaw]:
    choices = {column: cells.choices(column) for column in grid.columns}
    for number, row in enumerate(grid.rows, 1):
        for column, test in zip(grid.inputs, row.tests, strict=True):
            if choices[column] and set(test.options) - {None, *choices[column]}:
                text = _("Row %(row)d tests an option that “%(column)s” no longer has.")
                yield Flaw(text % {"row": number, "column": column.label}, rows=(number,))
        if not any(row.results):
            yield Flaw(_("Row %d gives no result yet.") % number, rows=(number,))
            continue
        for column, value in zip(grid.outputs, row.results, strict=True):
            words = {"row": number, "column": column.label}
            known = cells.setting.named_users if column.type == "person" else choices[column]
            names_people = column.type in ("person", "group")
            if not value:
                text = _("Row %(row)d leaves “%(column)s” empty.") % words
                yield Flaw(text, "error" if names_people else "warning", (number,))
            elif names_people and value not in known:
                text = _("In row %(row)d, “%(column)s” names someone who cannot be chosen here.")
                yield Flaw(text % words, rows=(number,))


class _Coverage:
    """Finds the overlaps and gaps. A row that is still blank is left out."""

    def __init__(self, cells: Cells, grid: Grid) -> None:
        self._cells = cells
        self._grid = grid
        self._numbers = [number for number, row in enumerate(grid.rows, 1) if not row.is_blank]
        listed = ((column.key, tuple(cells.choices(column))) for column in grid.inputs)
        self._allowed = tuple((key, known) for key, known in listed if known)

    def flaws(self) -> Iterator[Flaw]:
        if not self._numbers:
            return
        analysis = self._analysis(self._numbers, "")
        hidden = set()
        for overlap in analysis.overlaps:
            first, second = (self._numbers[rule - 1] for rule in overlap.rules)
            words = {"first": first, "second": second, "example": self._in_words(overlap.example)}
            if overlap.breaks_hit_policy:
                text = _("Rows %(first)d and %(second)d both fit %(example)s, and only one may.")
                yield Flaw(text % words, "error", (first, second))
            elif second not in hidden:
                hidden.add(second)
                text = _("Row %(second)d never decides, since row %(first)d fits all that it does.")
                yield Flaw(text % words, "warning", (second,))
        for gap in filter(self._is_worth_telling, analysis.gaps):
            text = _("No row fits %s. Such a request would stop here, with an incident.")
            yield Flaw(text % self._in_words(gap), "warning")
        yield from self._unanswered()
        if analysis.incomplete:
            yield Flaw(_("There may be more overlaps or gaps than these."), "warning")
        if not self._grid.is_unique:
            yield from self._settled_by_order(hidden)

    def _unanswered(self) -> Iterator[Flaw]:
        """Tell of each optional question whose empty answer can leave a request without a row."""
        for place, column in enumerate(self._grid.inputs):
            tests = {number: self._grid.rows[number - 1].tests[place] for number in self._numbers}
            blank = [number for number, test in tests.items() if test.is_blank]
            if len(blank) == len(tests) or any(None in test.options for test in tests.values()):
                continue  # The gaps of the whole table include these.
            if self._cells.setting.fields.is_optional(column.key) and (
                not blank or any(map(self._is_worth_telling, self._analysis(blank, "").gaps))
            ):
                text = _("If “%s” is left empty, a request can stop here. Make it required.")
                yield Flaw(text % column.label, "warning")

    def _settled_by_order(self, hidden: set[int]) -> Iterator[Flaw]:
        """Tell of rows that overlap with other results. A row for all the rest is meant to."""
        rows = self._grid.rows
        numbers = [n for n in self._numbers if n not in hidden and not rows[n - 1].fits_anything]
        for overlap in self._analysis(numbers, "ANY").overlaps if len(numbers) > 1 else ():
            if overlap.breaks_hit_policy:
                first, second = (numbers[rule - 1] for rule in overlap.rules)
                text = _("Rows %(first)d and %(second)d both fit %(example)s. The upper decides.")
                example = self._in_words(overlap.example)
                words = {"first": first, "second": second, "example": example}
                yield Flaw(text % words, "note", (first, second))

    def _analysis(self, numbers: list[int], hit_policy: str) -> Analysis:
        rows = tuple(self._grid.rows[number - 1] for number in numbers)
        return _analysed(self._grid._replace(rows=rows), hit_policy, self._allowed)

    def _is_worth_telling(self, gap: Example) -> bool:
        """An empty field is a gap only in a column where some cell provides for one."""
        return all(
            gap[running.variable_for(place)] is not None
            or any(None in row.tests[place].options for row in self._grid.rows)
            for place in range(len(self._grid.inputs))
        )

    def _in_words(self, example: Example) -> str:
        phrases = []
        for place, column in enumerate(self._grid.inputs):
            tests = [row.tests[place] for row in self._grid.rows]
            if not all(test.is_blank for test in tests):
                options = {option for test in tests for option in test.options} - {None}
                value = feel.to_python(example[running.variable_for(place)])
                phrases.append(labelled(column.label, self._of_sample(column, value, options)))
        return quoted(", ".join(phrases)) if phrases else _("any request")

    def _of_sample(self, column: Column, value: object, options: Collection[object]) -> str:
        if value is None:
            return _("(empty)")
        if isinstance(value, str):
            known = {folded(str(option)) for option in (*options, *self._cells.choices(column))}
            if folded(value) not in known:
                return _("anything else")
        stored = str(value).lower() if isinstance(value, bool) else str(value)
        return self._cells.of_value(column, f"{value:f}" if column.type == "number" else stored)


@lru_cache(maxsize=64)
def _analysed(grid: Grid, hit_policy: str, allowed: _Allowed) -> Analysis:
    [decision] = dmn.every(running.decisions_for(grid, "Table", hit_policy, dict(allowed)))
    return analyse(decision)
