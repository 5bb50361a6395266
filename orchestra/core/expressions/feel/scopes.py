"""Scopes, in which names are looked up, and the functions that close over a scope."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestra.core.expressions.feel.conversion import from_python
from orchestra.core.expressions.feel.evaluation import Invalid, calling
from orchestra.core.expressions.feel.types import BUILT_IN, Type
from orchestra.core.expressions.feel.values import Function, Value

MISSING: Any = object()


class Variables(Mapping[str, Value]):
    """A caller's variables, each read and converted when it is first needed."""

    def __init__(self, source: Mapping[str, Any]) -> None:
        self._source = source
        self._converted: dict[str, Value] = {}

    def __getitem__(self, name: str) -> Value:
        if name not in self._converted:
            self._converted[name] = from_python(self._source[name], name)
        return self._converted[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._source)

    def __len__(self) -> int:
        return len(self._source)


@dataclass(frozen=True, slots=True)
class Scope:
    """Names and their values. A name that is not here is looked up in the outer scope."""

    names: Mapping[str, Value]
    types: Mapping[str, Type]
    outer: "Scope | None" = None

    def inner(self, names: Mapping[str, Value]) -> "Scope":
        """Return a nested scope, whose names hide those of this scope."""
        return Scope(names, self.types, self)

    def find(self, name: str) -> Value:
        """Give the innermost value of that name, or `MISSING`."""
        scope: Scope | None = self
        while scope:
            if (value := scope.names.get(name, MISSING)) is not MISSING:
                return value
            scope = scope.outer
        return MISSING

    def find_function(self, name: str) -> Function | None:
        """Return the innermost user-defined function of that name, or None.

        Other values are skipped, so that a variable called `date` does not hide `date()`.
        """
        scope: Scope | None = self
        while scope:
            # A caller's variables are skipped, since looking one up would convert it.
            if not isinstance(scope.names, Variables):
                value = scope.names.get(name)
                if isinstance(value, Function):
                    return value
            scope = scope.outer
        return None

    def find_type(self, name: str) -> Type:
        if type_ := self.types.get(name) or BUILT_IN.get(name):
            return type_
        raise Invalid(f"there is no type {name!r}")


@dataclass(frozen=True, eq=False)
class DefinedFunction(Function):
    """A function that an expression or a decision model defines."""

    parameters: Mapping[str, Type]
    body: Callable[[dict[str, Value]], Value]

    def takes(self, count: int) -> bool:
        return count == len(self.parameters)

    def call(self, positional: Sequence[Value], named: Mapping[str, Value]) -> Value:
        if unknown := named.keys() - self.parameters.keys():
            raise Invalid(f"the function has no parameter {min(unknown)!r}")
        if not named and not self.takes(len(positional)):
            wanted = len(self.parameters)
            raise Invalid(f"the function takes {wanted} argument(s), not {len(positional)}")
        given = named or dict(zip(self.parameters, positional, strict=True))
        arguments = {
            name: declared.convert(given.get(name), f"the argument {name!r}")
            for name, declared in self.parameters.items()
        }
        with calling():
            return self.body(arguments)
