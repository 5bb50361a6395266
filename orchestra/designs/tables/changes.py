"""What one table changes of another, in words."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest

from django.utils.translation import gettext as _
from django.utils.translation import ngettext, pgettext

from orchestra.designs.tables import grid_of
from orchestra.designs.tables.cells import Cells
from orchestra.designs.tables.grid import OUTPUT_TYPES, Grid, Row
from orchestra.words import labelled

MAX_TOLD = 25


def between(old: Cells, new: Cells) -> list[str]:
    was, now = old.relabelled(grid_of(old.node)), new.relabelled(grid_of(new.node))
    told = [*_of_columns(was, now), *_of_rows(old, was, new, now)]
    if (more := len(told) - MAX_TOLD) > 0:
        text = ngettext("The table has %d more change.", "The table has %d more changes.", more)
        told[MAX_TOLD:] = [text % more]
    return told


def row_in_words(cells: Cells, grid: Grid, row: Row) -> str:
    """Write a row as in "Amount: < 500 → Level: Low"."""
    texts = zip(grid.columns, cells.of_row(grid, row), strict=True)
    phrases = [text and labelled(column.label, text) for column, text in texts]
    tests, results = phrases[: len(grid.inputs)], phrases[len(grid.inputs) :]
    when = "; ".join(filter(None, tests)) or _("Anything")
    return f"{when} → {'; '.join(filter(None, results)) or '…'}"


def _of_columns(was: Grid, now: Grid) -> Iterator[str]:
    if was.is_unique != now.is_unique:
        yield _("Only one row may fit.") if now.is_unique else _("The first row that fits decides.")
    for old, new in ((was.inputs, now.inputs), (was.outputs, now.outputs)):
        before = {column.key: column for column in old}
        for column in new:
            if (earlier := before.pop(column.key, None)) is None:
                yield _("The column “%s” is added.") % column.label
                continue
            words = {"old": earlier.label, "new": column.label}
            if earlier.label != column.label:
                yield _("The column “%(old)s” is renamed “%(new)s”.") % words
            if earlier.type != column.type:
                words["type"] = str(
                    OUTPUT_TYPES.get(column.type) or pgettext("kind of question", "Choice")
                )
                yield _("The column “%(new)s” is now of the kind “%(type)s”.") % words
        for column in before.values():
            yield _("The column “%s” is removed.") % column.label


def _of_rows(old: Cells, was: Grid, new: Cells, now: Grid) -> Iterator[str]:
    before, after = ([_meaning(grid, row) for row in grid.rows] for grid in (was, now))
    opcodes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    for tag, old_start, old_stop, new_start, new_stop in opcodes:
        if tag == "equal":
            continue
        gone = [at for at in range(old_start, old_stop) if _has_more(before, after, before[at])]
        come = [at for at in range(new_start, new_stop) if _has_more(after, before, after[at])]
        for at in sorted(set(range(new_start, new_stop)) - set(come)):
            words = {"row": at + 1, "old": before.index(after[at]) + 1}
            yield _("Row %(old)d is moved, and is now row %(row)d.") % words
        for old_at, new_at in zip_longest(gone, come):
            texts = {
                "row": (old_at if new_at is None else new_at) + 1,
                "old": "" if old_at is None else row_in_words(old, was, was.rows[old_at]),
                "new": "" if new_at is None else row_in_words(new, now, now.rows[new_at]),
            }
            if old_at is None:
                yield _("Row %(row)d is added: “%(new)s”.") % texts
            elif new_at is None:
                yield _("Row %(row)d is removed: “%(old)s”.") % texts
            else:
                yield _("Row %(row)d changes from “%(old)s” to “%(new)s”.") % texts


def _has_more(these: list[object], those: list[object], row: object) -> bool:
    return these.count(row) > those.count(row)


def _meaning(grid: Grid, row: Row) -> object:
    """Return what a row says, whatever its columns are called and whichever of them are blank."""
    tests = zip(grid.inputs, row.tests, strict=True)
    results = zip(grid.outputs, row.results, strict=True)
    return (
        frozenset((column.key, test) for column, test in tests if not test.is_blank),
        frozenset((column.key, value) for column, value in results if value),
    )
