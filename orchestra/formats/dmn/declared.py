"""Nodes that check a value against the type that a file declares for it."""

from contextlib import suppress
from dataclasses import dataclass

from orchestra.core.expressions.feel import iso
from orchestra.core.expressions.feel.evaluation import Invalid, remark, spend
from orchestra.core.expressions.feel.nodes import Node
from orchestra.core.expressions.feel.scopes import Scope
from orchestra.core.expressions.feel.types import ContextOf, Kind, ListOf, Type
from orchestra.core.expressions.feel.values import Value, kind_of
from orchestra.formats.dmn.itemtypes import unwrap


@dataclass
class Typed(Node):
    """Converts a value to its declared type. One that does not fit is null, as DMN says."""

    source: Node
    type: Type
    what: str

    def compute(self, scope: Scope) -> Value:
        return self.type.convert(self.source.evaluate(scope), self.what)


@dataclass
class Expected(Node):
    """Converts a table's input to its declared type.

    The type only describes the input, so a value that does not fit is kept, with a remark.
    """

    source: Node
    type: Type
    what: str

    def compute(self, scope: Scope) -> Value:
        """Return the converted input, or else the input as it is, recording why it does not fit."""
        value = self.source.evaluate(scope)
        try:
            return self.type.convert(from_outside(value, self.type), self.what)
        except Invalid as error:
            remark(str(error))
            return value


def from_outside(value: Value, declared: Type) -> Value:
    """Adapt a caller's value, which may have come from JSON, to its declared type.

    Text becomes a date, a time or a duration where one is declared. Missing entries become null.
    """
    spend(0.5)
    match value, unwrap(declared)[0]:
        case str(), Kind(names) if "string" not in names:
            with suppress(Invalid):
                if kind_of(temporal := iso.read_any(value)) in names:
                    return temporal
        case list(), ListOf(item):
            return [from_outside(each, item) for each in value]
        case dict(), ContextOf(entries):
            return value | {key: from_outside(value.get(key), entries[key]) for key in entries}
    return value
