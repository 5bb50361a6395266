"""The decision tables that an author fills in. They are stored as DMN."""

from orchestra.designs.blueprint import Table
from orchestra.designs.values import Field


def outputs_of(node: Table) -> list[Field]:
    return []
