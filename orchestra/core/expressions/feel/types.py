"""Types, for `instance of` and for the conversions that a declared type asks for.

A DMN file may limit a type to a list of allowed values. `constrained` says whether to check those.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from orchestra.core.expressions.feel.evaluation import Invalid, spend
from orchestra.core.expressions.feel.temporal import Date
from orchestra.core.expressions.feel.values import KINDS, Function, Range, Value, describe, kind_of


class Type(ABC):
    def accepts(self, value: Value, *, constrained: bool = True) -> bool:
        """Whether a value has this type. Null has every type.

        Unless `constrained`, a list of allowed values is ignored, as `instance of` requires.
        """
        spend(0.5)
        return value is None or self.describes(value, constrained)

    @abstractmethod
    def describes(self, value: Value, constrained: bool) -> bool:
        """Whether a value that is not null has this type."""

    def convert(self, value: Value, what: str) -> Value:
        """Return the value, or an implicit conversion of it that has this type.

        Otherwise raise `Invalid`, with a message that calls the value `what`.
        """
        for candidate in (value, *implicit_conversions(value)):
            if self.accepts(candidate):
                return candidate
        if self.accepts(value, constrained=False):
            raise Invalid(f"{what} is not one of its allowed values")
        raise Invalid(f"{what} is {describe(value)} that does not fit its type")


def implicit_conversions(value: Value) -> list[Value]:
    """Return the values that DMN allows in place of one that does not fit a type.

    A value may become a list of one, such a list may become its item, and a date may become
    midnight.
    """
    if value is None:
        return []
    if isinstance(value, list) and len(value) == 1:
        return [value[0], [value]]
    if isinstance(value, Date):
        return [[value], value.at_midnight()]
    return [[value]]


class Anything(Type):
    def describes(self, value: Value, constrained: bool) -> bool:
        return True


@dataclass(frozen=True)
class Kind(Type):
    """A built-in type. `names` are the results of `kind_of` that it accepts."""

    names: tuple[str, ...]

    def describes(self, value: Value, constrained: bool) -> bool:
        return kind_of(value) in self.names


@dataclass(frozen=True)
class ListOf(Type):
    item: Type

    def describes(self, value: Value, constrained: bool) -> bool:
        return isinstance(value, list) and all(
            self.item.accepts(item, constrained=constrained) for item in value
        )


@dataclass(frozen=True)
class RangeOf(Type):
    endpoint: Type

    def describes(self, value: Value, constrained: bool) -> bool:
        return isinstance(value, Range) and self.endpoint.accepts(value.endpoint)


@dataclass(frozen=True)
class ContextOf(Type):
    entries: Mapping[str, Type]

    def describes(self, value: Value, constrained: bool) -> bool:
        return isinstance(value, dict) and all(
            name in value and entry.accepts(value[name], constrained=constrained)
            for name, entry in self.entries.items()
        )


@dataclass(frozen=True)
class FunctionOf(Type):
    parameter_count: int

    def describes(self, value: Value, constrained: bool) -> bool:
        return isinstance(value, Function) and value.takes(self.parameter_count)


ANY = Anything()
BUILT_IN: dict[str, Type] = {name: Kind((name,)) for name in [*KINDS.values(), "function"]}
BUILT_IN |= {
    "Any": ANY,
    "Null": BUILT_IN["null"],
    "duration": Kind(("days and time duration", "years and months duration")),
    "dateTime": BUILT_IN["date and time"],
    "dayTimeDuration": BUILT_IN["days and time duration"],
    "yearMonthDuration": BUILT_IN["years and months duration"],
    # Camunda's names.
    "date time": BUILT_IN["date and time"],
    "day-time-duration": BUILT_IN["days and time duration"],
    "year-month-duration": BUILT_IN["years and months duration"],
}
