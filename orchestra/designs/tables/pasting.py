"""Rows that were copied from a spreadsheet, with or without a row of headings."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from django.utils.translation import gettext as _

from orchestra.designs import keys
from orchestra.designs.blueprint import ValueType
from orchestra.designs.tables import notation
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
from orchestra.designs.tables.notation import Notation
from orchestra.exceptions import InvalidInput

MAX_PASTE = 200_000  # Characters.
MAX_ERRORS = 5

# The `csv` module would drop the quotes that an author typed, which a spreadsheet copies as they
# are. A spreadsheet adds its own only around a cell that has a line break, a tab or a quote.
_CELL = re.compile(r'(?:"((?:[^"]|"")*+)"|([^\t\n]*))(\t|\n|\Z)')
_Line = tuple[int, list[str]]  # A pasted row, with its number.


def pasted(cells: Cells, grid: Grid, text: str, conventions: Collection[str] = ()) -> Grid:
    """Add pasted rows to a grid, and any columns that their headings name.

    A number or a date with two readings is read by `conventions`, or else as the others in the
    paste are written. If neither settles it, it is refused. `cells.notation` gets the notes.
    """
    if len(text) > MAX_PASTE:
        raise InvalidInput(_("At most %d characters can be pasted at once.") % MAX_PASTE)
    lines = [(number, line) for number, line in enumerate(_split(text), 1) if any(map(tidy, line))]
    if not lines:
        raise InvalidInput(_("Copy some cells in a spreadsheet, and paste them into the box."))
    grid = grid._replace(rows=tuple(row for row in grid.rows if not row.is_blank))
    notes = cells.notation.notes
    places: list[Column | None] = list(grid.columns)
    if (at := _place_of_headings(cells, grid, lines)) is not None:
        headings, lines = lines[at][1], lines[at + 1 :]
        check_size(len(lines), sum(bool(tidy(heading)) for heading in headings))
        grid, places = _with_headings(cells, grid, headings, lines)
    check_size(len(grid.rows) + len(lines), len(grid.columns))
    _check_widths(lines, places, has_headings=at is not None)
    cells.notation = Notation({".", "dmy"})
    with suppress(InvalidInput):
        _rows(cells, grid, places, lines)
    settled = set(conventions)
    for pair in map(set, (notation.MARKS, notation.ORDERS)):
        if not settled & pair and len(shown := cells.notation.evidence & pair) == 1:
            settled |= shown
    cells.notation = Notation(settled)
    cells.notation.notes = notes
    return grid.with_rows(_rows(cells, grid, places, lines))


def new_output(cells: Cells, grid: Grid, label: str, type: ValueType) -> Column:
    """Make an output whose variable nothing else in the design sets."""
    taken = {*cells.setting.fields.by_path, *cells.setting.shape.nodes}
    taken |= {column.key for column in grid.columns}
    return Column(keys.key_for(label, taken), label, type)


def _split(text: str) -> Iterator[list[str]]:
    line = []
    for found in _CELL.finditer(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))):
        quoted, bare, ending = found.groups()
        if quoted is None:
            line.append(bare)
        else:
            is_wrapped = re.search(r'[\t\n"]', quoted)
            line.append(quoted.replace('""', '"') if is_wrapped else f'"{quoted}"')
        if ending != "\t":
            yield line
            line = []


def _unquoted(text: str) -> str:
    return found[1] if (found := re.fullmatch(r'"([^"]*)"', text)) else text


def _heading(text: str) -> str:
    """Return what must be alike in a heading and a column's name. A unit does not count."""
    return re.sub(r" ?(\([^()]*\)|[:?])$", "", folded(_unquoted(text)))


def _place_of_headings(cells: Cells, grid: Grid, lines: Sequence[_Line]) -> int | None:
    """Find the row of headings, which may be under a title. Return None if there is none."""
    known = {_heading(column.label) for column in grid.columns or cells.offered.values()}
    for place, (_number, line) in enumerate(lines):
        filled = [text for text in line if tidy(text)]
        if len(filled) > 1 or len(lines) == 1 or len(line) == len(lines[-1][1]) == 1:
            if known.intersection(map(_heading, filled)):
                return place
            break
    if not grid.columns:
        names = ", ".join(column.label for column in list(cells.offered.values())[:12]) or "…"
        raise InvalidInput(_("The first row must name the columns. The fields are: %s.") % names)
    return None


def _with_headings(
    cells: Cells, grid: Grid, headings: Sequence[str], lines: Sequence[_Line]
) -> tuple[Grid, list[Column | None]]:
    """Return a grid that has a column for each heading, and those columns in the pasted order."""
    places: list[Column | None] = []
    for place, heading in enumerate(headings):
        if not (label := tidy(_unquoted(heading))[:MAX_TEXT]):
            places.append(None)
            continue
        column = _called(label, grid.columns) or _called(label, list(cells.offered.values()))
        if column is None:
            below = [tidy(_unquoted(line[place])) for _number, line in lines if place < len(line)]
            column = new_output(cells, grid, label, _type_of(cells, list(filter(None, below))))
            grid = grid.with_columns(grid.inputs, [*grid.outputs, column])
            note = _("“%(name)s” is no field, so it became a result of the kind “%(type)s”.")
            cells.notation.notes.append(note % {"name": label, "type": OUTPUT_TYPES[column.type]})
        elif column in places:
            raise InvalidInput(_("Two pasted columns are called “%s”.") % column.label)
        elif column not in grid.columns:
            grid = grid.with_columns([*grid.inputs, column], grid.outputs)
        places.append(column)
    if lacking := [column for column in grid.columns if column not in places]:
        text = _("The pasted rows have no column “%s”. Add it to them, or remove it here.")
        raise InvalidInput(text % lacking[0].label)
    return grid, places


def _called(label: str, columns: Sequence[Column]) -> Column | None:
    found = [column for column in columns if folded(column.label) == folded(label)]
    found = found or [column for column in columns if _heading(column.label) == _heading(label)]
    if len(found) > 1:
        raise InvalidInput(_("Several fields are called “%s”. Rename one of them.") % label)
    return found[0] if found else None


def _type_of(cells: Cells, texts: Sequence[str]) -> ValueType:
    """Return the type that all of a new output's cells have. A code such as 0042 is text."""
    if not texts or any(re.fullmatch(r"0[0-9]+", text) for text in texts):
        return "text"
    plain: tuple[ValueType, ...] = ("number", "boolean", "date")
    for type in plain:
        if all(notation.readings(type, text) for text in texts):
            return type
    named: tuple[ValueType, ...] = ("group", "person")
    for type in named:
        with suppress(InvalidInput):
            if all(cells.value(Column("", "", type), text) for text in texts):
                return type
    return "text"


def _check_widths(
    lines: Sequence[_Line], places: Sequence[Column | None], *, has_headings: bool
) -> None:
    for number, line in lines:
        spare = (text for at, text in enumerate(line) if at >= len(places) or not places[at])
        if any(map(tidy, spare)) or (len(line) < len(places) and not has_headings):
            text = _("Pasted row %(number)d does not have one cell for each of: %(columns)s.")
            names = ", ".join(column.label for column in places if column)
            raise InvalidInput(text % {"number": number, "columns": names})


def _rows(
    cells: Cells, grid: Grid, places: Sequence[Column | None], lines: Sequence[_Line]
) -> list[Row]:
    rows, errors = [], []
    for number, line in lines:
        texts = dict(zip(places, line, strict=False))
        tests, results = [], []
        for column in grid.columns:
            text = texts.get(column, "")
            try:
                if column in grid.outputs:
                    results.append(cells.value(column, _unquoted(text)))
                else:
                    is_quotable = column.type in ("text", "choice")
                    tests.append(cells.test(column, text if is_quotable else _unquoted(text)))
            except InvalidInput as error:
                words = {"number": number, "column": column.label, "cause": error}
                errors.append(_("Pasted row %(number)d, “%(column)s”: %(cause)s") % words)
        rows.append(Row(tuple(tests), tuple(results)))
    if errors:
        raise InvalidInput("\n".join(errors[:MAX_ERRORS]))
    return rows
