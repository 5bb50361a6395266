"""The inputs of a decision table's page, and the grid that a post of them makes."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from orchestra.designs import tables
from orchestra.designs.blueprint import Table
from orchestra.designs.setting import Setting
from orchestra.designs.tables import notation, pasting
from orchestra.designs.tables.cells import Cells
from orchestra.designs.tables.grid import (
    MAX_TEXT,
    OUTPUT_TYPES,
    Column,
    Grid,
    Row,
    check_size,
    folded,
    tidy,
)
from orchestra.exceptions import InvalidInput

Posted = Mapping[str, Any]


@dataclass
class Entry:
    """The input for one cell."""

    name: str
    column: Column
    is_result: bool
    text: str
    error: str = ""


@dataclass
class Heading:
    """The inputs for an output's name and type."""

    label: str
    type: str
    error: str = ""


class Sheet:
    def __init__(self, setting: Setting, node: Table) -> None:
        self.node = node
        self.cells = cells = Cells(setting, node)
        self.grid = grid = cells.relabelled(tables.grid_of(node))
        self.is_unique = grid.is_unique
        self.headings = [Heading(column.label, column.type) for column in grid.outputs]
        self.entries = [
            [
                Entry(f"cell-{number}-{at + 1}", grid.columns[at], at >= len(grid.inputs), text)
                for at, text in enumerate(cells.of_row(grid, row))
            ]
            for number, row in enumerate(grid.rows, 1)
        ]

    def take(self, posted: Posted) -> Grid:
        """Put what was posted into the inputs, each with its error, and return the grid so far."""
        self.is_unique = "unique" in posted
        outputs = [self._output(place, posted) for place in range(len(self.headings))]
        rows = (
            self._row(row, entries, outputs, posted)
            for row, entries in zip(self.grid.rows, self.entries, strict=True)
        )
        return Grid(self.grid.inputs, tuple(outputs), tuple(rows), self.is_unique)

    def apply(self, posted: Posted, action: str) -> Grid:
        """Return the posted grid after an action, or raise `InvalidInput`."""
        if action == "clear":
            return Grid()
        names = {entry.name for row in self.entries for entry in row}
        if names != {name for name in posted if name.startswith("cell-")}:
            raise InvalidInput(_("What was sent does not have this table’s cells."))
        grid = self.take(posted)
        edited = self._after(grid, action, posted)
        # A cell that cannot be read does not keep its own row or column from being removed.
        for number, row in enumerate(self.entries, 1):
            for place, entry in enumerate(row, 1):
                if entry.error and action not in (f"remove:{number}", f"drop:{place}"):
                    raise InvalidInput(_("Nothing was saved. Correct the marked cells."))
        if errors := [heading.error for heading in self.headings if heading.error]:
            raise InvalidInput(errors[0])
        check_size(len(edited.rows), len(edited.columns))
        return edited

    def _output(self, place: int, posted: Posted) -> Column:
        heading, column = self.headings[place], self.grid.outputs[place]
        heading.label = posted.get(f"name-{place + 1}", "")
        heading.type = posted.get(f"type-{place + 1}", "")
        others = [other.label for other in self.headings[:place]]
        try:
            label, type = _named(heading.label, heading.type, others)
        except InvalidInput as error:
            heading.error = str(error)
            return column
        return Column(column.key, label, type)

    def _row(self, row: Row, entries: list[Entry], outputs: list[Column], posted: Posted) -> Row:
        """Read a row's cells. One that is as it was shown keeps its value without being read."""
        values: list[Any] = [*row.tests, *row.results]
        columns = [*self.grid.inputs, *outputs]
        for place, (entry, column) in enumerate(zip(entries, columns, strict=True)):
            shown, entry.text = entry.text, posted.get(entry.name, entry.text)
            if entry.text != shown or column.type != entry.column.type:
                read = self.cells.value if entry.is_result else self.cells.test
                try:
                    values[place] = read(column, entry.text)
                except InvalidInput as error:
                    entry.error = str(error)
        return Row(tuple(values[: len(row.tests)]), tuple(values[len(row.tests) :]))

    def _after(self, grid: Grid, action: str, posted: Posted) -> Grid:
        if found := re.fullmatch(r"(up|down|remove|drop):([0-9]{1,4})", action):
            return _rearranged(grid, found[1], int(found[2]) - 1)
        if action not in ("save", "done", "row", "input", "output", "paste", "replace"):
            raise InvalidInput(_("That cannot be done to a table."))
        # What is chosen or typed for a new column counts, whichever button was pressed.
        if action == "input" or posted.get("field"):
            column = self.cells.offered.get(posted.get("field", ""))
            if column is None or column.key in {one.key for one in grid.inputs}:
                raise InvalidInput(_("Choose one of the fields that are offered."))
            grid = grid.with_columns([*grid.inputs, column], grid.outputs)
        if action == "output" or posted.get("name"):
            others = [column.label for column in grid.outputs]
            label, type = _named(posted.get("name", ""), posted.get("type", ""), others)
            added = pasting.new_output(self.cells, grid, label, type)
            grid = grid.with_columns(grid.inputs, [*grid.outputs, added])
        if action in ("paste", "replace") or posted.get("pasted", "").strip():
            conventions = {posted.get("mark"), posted.get("order")}
            known = [one for one in (*notation.MARKS, *notation.ORDERS) if one in conventions]
            grid = grid._replace(rows=()) if action == "replace" else grid
            grid = pasting.pasted(self.cells, grid, posted.get("pasted", ""), known)
        is_new = (
            grid.inputs and grid.outputs and not grid.rows and grid.columns != self.grid.columns
        )
        return grid.with_rows([grid.blank_row()]) if action == "row" or is_new else grid


def typed_rows(posted: Posted) -> str:
    """Give the posted cells as a spreadsheet would copy them."""
    rows = defaultdict(list)
    for name in posted:
        if found := re.fullmatch(r"cell-([0-9]+)-[0-9]+", name):
            rows[found[1]].append(tidy(posted[name]))
    return "\n".join("\t".join(texts) for texts in rows.values())


def _named(typed: str, type: Any, others: list[str]) -> tuple[str, Any]:
    """Check the name and the type of an output."""
    if not 0 < len(label := tidy(typed)) <= MAX_TEXT:
        raise InvalidInput(_("Give the result a name, of up to %d characters.") % MAX_TEXT)
    if folded(label) in map(folded, others):
        raise InvalidInput(_("The table has a result called “%s” already.") % label)
    if type not in OUTPUT_TYPES:
        raise InvalidInput(_("Choose what kind of value “%s” is.") % label)
    return label, type


def _rearranged(grid: Grid, verb: str, place: int) -> Grid:
    """Move or remove a row, or with "drop" remove a column."""
    if not 0 <= place < len(grid.columns if verb == "drop" else grid.rows):
        raise InvalidInput(_("The table has no such row or column."))
    if verb == "drop":
        inputs = [column for at, column in enumerate(grid.inputs) if at != place]
        outputs = [one for at, one in enumerate(grid.outputs, len(grid.inputs)) if at != place]
        return grid.with_columns(inputs, outputs)
    rows = list(grid.rows)
    row = rows.pop(place)
    if verb != "remove":
        rows.insert(max(place - 1, 0) if verb == "up" else place + 1, row)
    return grid._replace(rows=tuple(rows))
