"""The parameters and the result of a step or a function, and the values that pass through them.

A value that can be stored is stored unchanged. A dataclass or a pydantic model is **flattened** to
such a value, and restored by the type hint of its parameter or result.
"""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache
from types import GenericAlias, NoneType, SimpleNamespace
from typing import Any, NamedTuple, get_type_hints
from uuid import UUID

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from orchestra.core import values
from orchestra.exceptions import InvalidInput

RESULT = "return"  # Stands for the result among the names of parameters, as in `__annotations__`.

_Parameter = inspect.Parameter
_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)
_SCALARS = (NoneType, str, int, float, Decimal, date, timedelta, UUID)


class Plain(NamedTuple):
    """A value as it is stored."""

    value: Any
    is_flattened: bool


class Signature:
    """What a function takes after its context, and what it gives."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = inspect.unwrap(function)
        self._adapters: dict[str, TypeAdapter[Any] | None] = {}
        whole = inspect.Signature()
        with suppress(ValueError):  # Some built-ins have no signature.
            whole = inspect.signature(function)
        own = list(whole.parameters.values())
        if own and own[0].kind is not _Parameter.VAR_POSITIONAL:
            del own[0]
        self._signature = whole.replace(parameters=own)
        self._named = [parameter for parameter in own if parameter.kind not in _VARIADIC]
        self.required = [one.name for one in self._named if one.default is _Parameter.empty]

    def by_name(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments of a call by their parameters' names, or raise `InvalidInput`."""
        try:
            given = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidInput(f"The arguments do not fit: {error}.") from None
        parameters = self._signature.parameters
        return {
            name: list(value) if parameters[name].kind is _Parameter.VAR_POSITIONAL else value
            for name, value in given.items()
        }

    def call(self, function: Callable[..., Any], ctx: Any, arguments: dict[str, Any]) -> Any:
        """Call a function that has this signature, with arguments that are given by name."""
        bound = inspect.BoundArguments(self._signature, arguments)
        return function(ctx, *bound.args, **bound.kwargs)

    def check_names(self, arguments: Mapping[str, Any]) -> None:
        """Raise `InvalidInput` if arguments that earlier code gave do not fit the parameters."""
        if unknown := arguments.keys() - self._signature.parameters.keys():
            raise InvalidInput(f"It has no parameter {min(unknown)!r} any more.")
        if missing := [name for name in self.required if name not in arguments]:
            raise InvalidInput(f"It was called without {missing[0]!r}, which has no default.")

    def among(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Return the variables that have the names of parameters."""
        return {one.name: variables[one.name] for one in self._named if one.name in variables}

    def with_models_flattened(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Return variables in which the parameters hold no dataclass or model."""
        flat = {name: self.flatten_models(name, one) for name, one in self.among(variables).items()}
        return {**variables, **{name: plain.value for name, plain in flat.items() if plain}}

    def validated(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Read the parameters from variables, by their hints. Raises `InvalidInput`."""
        if missing := [name for name in self.required if name not in variables]:
            raise InvalidInput(f"There is no variable {missing[0]!r}, which is a parameter.")
        given = values.copy_of(self.among(variables))
        return {name: self.restore(name, value) for name, value in given.items()}

    @property
    def result_hint(self) -> Any:
        """The type hint of the result, or `inspect.Parameter.empty`."""
        return self._hint(RESULT)

    @cached_property
    def may_give_a_result(self) -> bool:
        """Whether it may give something other than None, as one with no hint may."""
        return self._hint(RESULT) is not NoneType

    def flatten(self, name: str, value: Any) -> Plain:
        """Return a storable copy of an argument or of the result, or raise `InvalidInput`."""
        try:
            return Plain(values.clean(value, _path(name)), is_flattened=False)
        except InvalidInput as error:
            if (plain := self.flatten_models(name, value)) is None:
                raise error from None
        return plain

    def flatten_models(self, name: str, value: Any) -> Plain | None:
        """Flatten a value, or return None if it holds no dataclass or model."""
        if (model := _model_in(value)) is None:
            return None
        path = _path(name)
        kind = type(model).__name__
        if self._adapter(name) is None:
            raise InvalidInput(f"{path} holds a {kind}, and needs a type hint to come back as one.")
        try:
            plain = values.clean(_flattened(value, is_in_a_model=False), path)
        except (ValueError, TypeError, RecursionError) as error:
            cause = type(error).__name__
            raise InvalidInput(f"{path} holds a {kind} that cannot be stored ({cause}).") from None
        if self.restore(name, values.copy_of(plain)) != value:
            hint = "Give it and its fields exact type hints."
            raise InvalidInput(f"{path} holds a {kind}, and would not come back equal. {hint}")
        return Plain(plain, is_flattened=True)

    def restore(self, name: str, value: Any) -> Any:
        """Turn a stored value into what its hint describes, or raise `InvalidInput`."""
        if (adapter := self._adapter(name)) is None:
            return value
        try:
            return adapter.validate_python(value)
        except ValidationError as error:
            [first, *_] = error.errors(include_input=False, include_url=False)
            path = ".".join([_path(name), *map(str, first["loc"])])
            raise InvalidInput(f"{path} does not fit its type hint: {first['msg']}.") from None

    def _adapter(self, name: str) -> TypeAdapter[Any] | None:
        """Return what validates a parameter or the result, or None if it has no usable hint."""
        if name not in self._adapters:
            adapter = None
            if (hint := self._hint(name)) is not _Parameter.empty:
                with suppress(TypeError, RuntimeError):  # Pydantic has no schema for it.
                    adapter = TypeAdapter(hint)
            self._adapters[name] = adapter
        return self._adapters[name]

    def _hint(self, name: str) -> Any:
        """Resolve one annotation. Another may name what is imported only for type checkers."""
        parameter = self._signature.parameters.get(name)
        written = parameter.annotation if parameter else self._signature.return_annotation
        if written is _Parameter.empty:
            return written
        namespace = getattr(self._function, "__globals__", {})
        try:
            holder = SimpleNamespace(__annotations__={name: written})
            hint = get_type_hints(holder, namespace, include_extras=True)[name]
        except (NameError, AttributeError):
            return _Parameter.empty
        if parameter and parameter.kind in _VARIADIC:
            is_a_list = parameter.kind is _Parameter.VAR_POSITIONAL
            return GenericAlias(list, hint) if is_a_list else GenericAlias(dict, (str, hint))
        return hint


def signature_of(function: Callable[..., Any]) -> Signature:
    try:
        return _cached(function)
    except TypeError:  # A callable object may have no hash.
        return Signature(function)


_cached = lru_cache(maxsize=2_000)(Signature)
_adapter_for: Callable[[type], TypeAdapter[Any]] = lru_cache(maxsize=2_000)(TypeAdapter)


def _path(name: str) -> str:
    return "result" if name == RESULT else name


def _is_a_model(value: Any) -> bool:
    is_a_dataclass = dataclasses.is_dataclass(value) and not isinstance(value, type)
    return is_a_dataclass or isinstance(value, BaseModel)


def _model_in(value: Any, depth: int = 0) -> Any:
    """Return the first dataclass or pydantic model in a value, or None."""
    if not isinstance(value, dict | list) or depth > values.MAX_DEPTH:
        return value if _is_a_model(value) else None
    members = dict.values(value) if isinstance(value, dict) else value
    found = (_model_in(member, depth + 1) for member in members)
    return next((model for model in found if model is not None), None)


def _flattened(value: Any, *, is_in_a_model: bool) -> Any:
    """Replace each model by its fields. Only a field may be of a type that cannot be stored."""
    if _is_a_model(value):
        adapter = _adapter_for(type(value))
        value = adapter.dump_python(value, by_alias=True, round_trip=True, warnings=False)
        is_in_a_model = True
    if isinstance(value, dict):
        return {
            str(to_jsonable_python(key)) if is_in_a_model else key: _flattened(
                member, is_in_a_model=is_in_a_model
            )
            for key, member in dict.items(value)
        }
    if isinstance(value, list) or (is_in_a_model and isinstance(value, tuple | set | frozenset)):
        members = [_flattened(member, is_in_a_model=is_in_a_model) for member in value]
        # The order of a set differs between processes, and a replay compares what is stored.
        return sorted(members, key=repr) if isinstance(value, set | frozenset) else members
    if is_in_a_model and (isinstance(value, Enum) or not isinstance(value, _SCALARS)):
        return to_jsonable_python(value)
    return value
