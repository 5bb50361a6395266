"""The decision tables that an author fills in.

grid      a table's columns and rows, and their limits
storage   a grid as DMN, and back
notation  numbers, dates, yes and no, as people and spreadsheets write them
cells     a cell in an author's words, and back
pasting   rows that were copied from a spreadsheet
flaws     overlaps, gaps and unfinished rows
changes   what one table changes of another, in words
running   the step that decides by a table
"""

from collections.abc import Callable

from django.utils.translation import gettext as _

from orchestra.designs.blueprint import Blueprint, Node, Table
from orchestra.designs.tables import storage
from orchestra.designs.tables.grid import Grid
from orchestra.designs.values import Field
from orchestra.exceptions import InvalidInput


def grid_of(node: Node) -> Grid:
    """Return a node's table. It is empty for DMN that cannot be read, and for any other node."""
    try:
        return storage.read(node.dmn) if isinstance(node, Table) else Grid()
    except InvalidInput:
        return Grid()


def why_unreadable(node: Table) -> str:
    """Say why a node's DMN cannot be read, or return "" if it can."""
    try:
        storage.read(node.dmn)
    except InvalidInput as error:
        return _("The table cannot be read. %s") % error
    return ""


def outputs_of(node: Table) -> list[Field]:
    return [Field(column.key, column.label, column.type) for column in grid_of(node).outputs]


def group_fields(blueprint: Blueprint) -> frozenset[str]:
    """Return the variables in which a blueprint's tables put the name of a group."""
    outputs = (column for node in blueprint.nodes for column in grid_of(node).outputs)
    return frozenset(column.key for column in outputs if column.type == "group")


def with_users(node: Node, convert: Callable[[str], str | None]) -> Node:
    """Replace each user whom a table names. Where `convert` gives None, the cell is left blank."""
    if not (grid := grid_of(node)).named("person"):
        return node
    rows = []
    for row in grid.rows:
        results = (
            convert(value) or "" if value and column.type == "person" else value
            for column, value in zip(grid.outputs, row.results, strict=True)
        )
        rows.append(row._replace(results=tuple(results)))
    return node.changed(dmn=storage.write(grid._replace(rows=tuple(rows))))
