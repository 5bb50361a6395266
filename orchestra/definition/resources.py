"""Kinds of outside things that a step can acquire, and that the engine releases."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from orchestra.core.values.mistakes import show
from orchestra.exceptions import DefinitionError, InvalidInput

Kind = TypeVar("Kind", bound=type)

kinds: dict[str, type[Any]] = {}


def resource(name: str) -> Callable[[Kind], Kind]:
    """Register a class with `acquire(key, **params) -> handle` and `release(key, handle)`."""
    if not (isinstance(name, str) and re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII)):
        raise DefinitionError(f"{show(name)} cannot name a resource. Write @resource('sandbox').")

    def register(kind: Kind) -> Kind:
        if not all(callable(getattr(kind, method, None)) for method in ("acquire", "release")):
            raise DefinitionError(f"The resource {name!r} needs acquire() and release() methods.")
        # The same class may register again, as when its module is imported a second time.
        if name in kinds and _path(kinds[name]) != _path(kind):
            raise DefinitionError(f"{_path(kinds[name])} is the resource {name!r} already.")
        kinds[name] = kind
        return kind

    return register


def name_of(kind: object) -> str:
    """Return the name under which `@resource` registered a class."""
    for name, registered in kinds.items():
        if registered is kind:
            return name
    raise InvalidInput(f"{show(kind)} is no resource. Decorate the class with @resource(name).")


def _path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
