"""Registers Python functions as FEEL's built-in functions.

The Python signature defines the FEEL function. In its names, an underscore stands for a space, and
a trailing underscore avoids a name that Python has taken. The annotations are the types that FEEL
requires, so a function's body sees only arguments that fit. Several functions under one name are
overloads.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import DivisionByZero, InvalidOperation
from typing import Any, TypeVar, get_args, get_origin

from orchestra.core.expressions.feel.evaluation import (
    Invalid,
    as_in_camunda,
    check_characters,
    check_items,
    spend,
    spend_on,
)
from orchestra.core.expressions.feel.temporal import Date
from orchestra.core.expressions.feel.types import implicit_conversions
from orchestra.core.expressions.feel.values import Function, Value, describe

Implementation = TypeVar("Implementation", bound=Callable[..., Value])


@dataclass(frozen=True)
class _Overload:
    implementation: Callable[..., Value]
    parameters: dict[str, inspect.Parameter]
    gathers: bool  # Whether several arguments stand for one list, as in `max(1, 2, 3)`.
    only_in_camunda: bool  # In the standard such a call is null, or means something else.

    @property
    def takes_any_number(self) -> bool:
        kinds = (parameter.kind for parameter in self.parameters.values())
        return self.gathers or inspect.Parameter.VAR_POSITIONAL in kinds

    @property
    def spelling(self) -> str:
        """The parameters as a hint lists them, with an optional one in square brackets."""
        names = [
            name if p.default is p.empty else f"[{name}]" for name, p in self.parameters.items()
        ]
        return ", ".join([*names, "…"] if self.takes_any_number else names)

    def allows(self, count: int, names: Collection[str]) -> bool:
        """Whether a call with so many arguments, or else with these names, could give a value."""
        if not names:
            return self.arrange([None] * count, {}) is not None
        left_out = (p for name, p in self.parameters.items() if name not in names)
        return self.parameters.keys() >= set(names) and all(
            p.default is not p.empty or _fits(None, p.annotation) for p in left_out
        )

    def arrange(self, positional: Sequence[Value], named: Mapping[str, Value]) -> list[Any] | None:
        """Pair each argument with its parameter's annotation, in the parameters' order.

        Return None if the number or the names of the arguments do not fit this overload.
        """
        parameters = list(self.parameters.values())
        if named:
            if not named.keys() <= self.parameters.keys():
                return None
            return [
                # A required argument that is left out is null.
                (named.get(name, None if p.default is p.empty else p.default), p.annotation)
                for name, p in self.parameters.items()
            ]
        if self.gathers and len(positional) > 1:
            positional = [list(positional)]
        if parameters and parameters[0].kind is inspect.Parameter.VAR_POSITIONAL:
            # A `*args` parameter stands for each argument, of which there must be at least one.
            parameters *= max(len(positional), 1)
        if not sum(p.default is p.empty for p in parameters) <= len(positional) <= len(parameters):
            return None
        return [(value, p.annotation) for value, p in zip(positional, parameters, strict=False)]


@dataclass(eq=False)
class BuiltIn(Function):
    name: str
    overloads: list[_Overload] = field(default_factory=list)
    takes_a_function: bool = False

    def forms(self, *, camunda: bool) -> list[_Overload]:
        """Return the overloads that exist in Camunda's FEEL, or in the standard's."""
        return [each for each in self.overloads if camunda or not each.only_in_camunda]

    def takes(self, count: int) -> bool:
        return any(each.allows(count, ()) for each in self.overloads)

    def call(self, positional: Sequence[Value], named: Mapping[str, Value]) -> Value:
        spend(3)
        try:
            implementation, arguments = self._choose(positional, named)
            result = implementation(*arguments)
        except Invalid as error:
            raise Invalid(f"{self.name}(): {error}") from None
        except (DivisionByZero, InvalidOperation):
            raise Invalid(f"{self.name}(): there is no result for such a number") from None
        for value in (*arguments, result):
            spend_on(value)
        if isinstance(result, list):
            check_items(len(result))
        elif isinstance(result, str):
            check_characters(len(result))
        return result

    def _choose(
        self, positional: Sequence[Value], named: Mapping[str, Value]
    ) -> tuple[Callable[..., Value], list[Value]]:
        """Return the first overload's function that fits the arguments, and the arguments for it.

        Arguments are converted, as from a value to a list of one, only if no overload fits
        otherwise. Camunda makes a list of one only for a function that takes any number of values.
        """
        camunda = as_in_camunda()
        for converting in (False, True):
            for overload in self.forms(camunda=camunda):
                if (typed := overload.arrange(positional, named)) is None:
                    continue
                conversions = implicit_conversions if converting else _no_conversions
                if converting and camunda and not overload.takes_any_number:
                    conversions = _date_conversions
                if (arguments := _fit_arguments(typed, conversions)) is not None:
                    return overload.implementation, arguments
        given = [*map(describe, positional), *(f"{n}: {describe(v)}" for n, v in named.items())]
        raise Invalid(f"it cannot be called with {', '.join(given[:5]) or 'no arguments'}")


def _no_conversions(value: Value) -> list[Value]:
    return []


def _date_conversions(value: Value) -> list[Value]:
    return [value.at_midnight()] if isinstance(value, Date) else []


def _fit_arguments(
    typed: list[tuple[Value, Any]], conversions: Callable[[Value], list[Value]]
) -> list[Value] | None:
    """Return the arguments if each, or one of its `conversions`, fits its annotation, or None."""
    arguments = []
    for value, annotation in typed:
        for candidate in (value, *conversions(value)):
            if _fits(candidate, annotation):
                arguments.append(candidate)
                break
        else:
            return None
    return arguments


def _fits(value: Value, annotation: Any) -> bool:
    if annotation is Any:
        return True
    origin = get_origin(annotation)
    if origin is list:
        [item_type] = get_args(annotation)
        if not isinstance(value, list) or item_type is Any:
            return isinstance(value, list)
        spend(len(value) / 5)
        return all(_fits(item, item_type) for item in value)
    return isinstance(value, dict if origin is dict else annotation)


BUILT_IN: dict[str, BuiltIn] = {}


def built_in(
    *names: str, gathers: bool = False, only_in_camunda: bool = False
) -> Callable[[Implementation], Implementation]:
    """Register a function under the given names, or else under its own.

    With `gathers`, several arguments stand for one list, as in `max(1, 2, 3)`.
    """

    def register(implementation: Implementation) -> Implementation:
        parameters = inspect.signature(implementation).parameters.values()
        by_name = {_feel_name(p.name): p for p in parameters}
        overload = _Overload(implementation, by_name, gathers, only_in_camunda)
        for name in names or [_feel_name(implementation.__name__)]:
            function = BUILT_IN.setdefault(name, BuiltIn(name))
            function.overloads.append(overload)
            # In a call of such a function, a bare name such as `sum` may mean that built-in.
            function.takes_a_function |= any(p.annotation is Function for p in parameters)
        return implementation

    return register


def _feel_name(name: str) -> str:
    return name.replace("_", " ").strip()
