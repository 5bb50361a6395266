"""A table's columns and rows. Each value is text, as `values.parsed` reads it."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from orchestra.designs.blueprint import ValueType
from orchestra.exceptions import InvalidInput

MAX_ROWS = 300
MAX_COLUMNS = 12
MAX_CELLS = 900  # The page has an input for each, and Django takes 1,000 in one post.
MAX_CELL = 2_000  # Characters that can be typed into a cell.
MAX_OPTIONS = 100  # In one cell.
MAX_TEXT = 200  # Characters of one value, or of a column's name.

INPUT_TYPES = ("text", "number", "date", "boolean", "choice")
OUTPUT_TYPES = {
    "text": gettext_lazy("Text"),
    "number": gettext_lazy("Number"),
    "date": gettext_lazy("Date"),
    "boolean": gettext_lazy("Yes or no"),
    "person": gettext_lazy("Person"),
    "group": gettext_lazy("Group"),
}
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\ud800-\udfff\ufeff\ufffe\uffff]"
)


class Column(NamedTuple):
    key: str  # An input's path, or the variable that an output sets.
    label: str
    type: ValueType


class Span(NamedTuple):
    """The numbers or dates between two ends, of which one may be blank."""

    low: str = ""
    high: str = ""
    includes_low: bool = False
    includes_high: bool = False


class Test(NamedTuple):
    """An input's cell. An empty field passes only a blank cell, or the option None."""

    options: tuple[str | Span | None, ...] = ()
    is_negated: bool = False  # Any value passes that is none of the options.

    @property
    def is_blank(self) -> bool:
        return not (self.options or self.is_negated)


class Row(NamedTuple):
    tests: tuple[Test, ...]
    results: tuple[str, ...]

    @property
    def fits_anything(self) -> bool:
        return all(test.is_blank for test in self.tests)

    @property
    def is_blank(self) -> bool:
        return self.fits_anything and not any(self.results)


class Grid(NamedTuple):
    inputs: tuple[Column, ...] = ()
    outputs: tuple[Column, ...] = ()
    rows: tuple[Row, ...] = ()
    is_unique: bool = False  # Only one row may fit. Otherwise the first that fits decides.

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.inputs + self.outputs

    def named(self, type: str) -> list[str]:
        """List the distinct values in the outputs of a type, such as the people."""
        places = [place for place, column in enumerate(self.outputs) if column.type == type]
        found = (row.results[place] for row in self.rows for place in places)
        return list(dict.fromkeys(filter(None, found)))

    def with_columns(self, inputs: Sequence[Column], outputs: Sequence[Column]) -> "Grid":
        """Return a grid with other columns. Those that it had keep their cells."""
        rows = []
        for row in self.rows:
            tests = dict(zip(self.inputs, row.tests, strict=True))
            results = dict(zip(self.outputs, row.results, strict=True))
            rows.append(
                Row(
                    tuple(tests.get(column, Test()) for column in inputs),
                    tuple(results.get(column, "") for column in outputs),
                )
            )
        return Grid(tuple(inputs), tuple(outputs), tuple(rows), self.is_unique)

    def with_rows(self, added: Sequence[Row]) -> "Grid":
        """Add rows at the end, but above a last row that would leave nothing for them."""
        last = self.rows[-1] if self.rows and self.inputs else None
        place = len(self.rows) - bool(last and last.fits_anything and any(last.results))
        kept = self.rows[:place], self.rows[place:]
        return self._replace(rows=(*kept[0], *added, *kept[1]))

    def blank_row(self) -> Row:
        return Row((Test(),) * len(self.inputs), ("",) * len(self.outputs))


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        text = _("A table can have at most %(rows)d rows, %(columns)d columns and %(cells)d cells.")
        raise InvalidInput(text % {"rows": MAX_ROWS, "columns": MAX_COLUMNS, "cells": MAX_CELLS})


def tidy(text: str) -> str:
    """Return a text on one line, with plain single spaces and nothing invisible."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def folded(text: str) -> str:
    """Return what is left of a text when capitals and spacing do not count."""
    return tidy(text).casefold()
