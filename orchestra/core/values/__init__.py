"""Which values a workflow may store."""

import math
import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from datetime import date, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic_core import PydanticSerializationError, to_json

from orchestra.exceptions import InvalidInput

MAX_DEPTH = 20
MAX_BYTES = 4 * 1024 * 1024
MAX_INTEGER = 10**1000
UNSTORABLE_TEXT = re.compile("[\x00\ud800-\udfff]")
STORABLE = "JSON values, Decimal, date, datetime, timedelta or UUID"

Variables = dict[str, Any]

_CONTAINERS = (dict, list, Mapping)  # `dict` is a `Mapping`, but is far quicker to test for.
_KEPT_AS_THEY_ARE = (bool, date, timedelta, UUID)
_JSON_SCALARS = frozenset([str, int, float, bool, type(None)])


def clean(value: Any, path: str) -> Any:
    """Return a copy made of plain types, or refuse the value, naming where the bad part is."""
    return None if value is None else _Cleaner(path).copy(value, path, 0)


def clean_variables(variables: object, path: str = "variables") -> Variables:
    """Return a plain copy of a dict of variables, or raise `InvalidInput`. None gives `{}`."""
    if variables is None:
        return {}
    if not isinstance(variables, Mapping):
        raise InvalidInput(f"{path} must be a dict, not {type(variables).__name__}.")
    cleaned: Variables = clean(variables, path)
    return cleaned


def clean_each(named: Iterable[tuple[str, Any]], path: str) -> Variables:
    """Return plain copies of (name, value) pairs as a dict, or raise `InvalidInput`.

    Pairs are read one at a time, so a total above `MAX_BYTES` is refused before the remaining
    values are computed. `path` names the dict in error messages.
    """
    cleaner = _Cleaner(path)
    cleaned: Variables = {}
    for name, value in named:
        cleaned |= cleaner.copy({name: value}, path, 0)
    return cleaned


def copy_of(value: Any) -> Any:
    """Return a deep copy of a value that is clean already. It is quicker than `deepcopy`."""
    kind = type(value)
    if kind in _JSON_SCALARS:
        return value
    if kind is dict:
        return {name: copy_of(item) for name, item in value.items()}
    return [copy_of(item) for item in value] if kind is list else deepcopy(value)


def size(name: str, value: Any) -> int:
    """Count the bytes that one variable takes, and refuse it as `clean_variables` would."""
    cleaner = _Cleaner("variables")
    cleaner.copy({name: value}, "variables", 0)
    return cleaner.bytes


def size_bound(variables: Variables) -> int:
    """Return a number that the sizes of stored variables do not exceed in all.

    This is far quicker than `size`, since no Python runs for each value.
    """
    try:
        # No value counts for four times its JSON. A negative duration comes nearest.
        return 4 * len(to_json(variables))
    except (PydanticSerializationError, ValueError):
        return MAX_BYTES


def storable_text(text: str, limit: int) -> str:
    """Make any text storable. Its middle is cut, since both ends of a traceback matter."""
    if len(text) > limit:
        half = (limit - 3) // 2
        text = f"{text[:half]} … {text[-half:]}"
    return UNSTORABLE_TEXT.sub("\ufffd", text)


class _Cleaner:
    """Copies values as plain types, and counts about how many bytes they take as JSON."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.bytes = 0

    def copy(self, value: Any, path: str, depth: int) -> Any:
        """Return a plain copy of a value, or raise `InvalidInput`. `path` names it in errors."""
        if isinstance(value, str):
            return self._text(value, path)
        if isinstance(value, int) or not isinstance(value, _CONTAINERS):
            scalar = _scalar(value, path)
            self._count(len(str(scalar)) + 1)
            return scalar
        if depth > MAX_DEPTH:
            raise InvalidInput(f"{path} is nested more than {MAX_DEPTH} deep.")
        self._count(2)
        if isinstance(value, list):
            return [self.copy(item, f"{path}[{i}]", depth + 1) for i, item in enumerate(value)]
        copied = {}
        # A function's `Answer` has its fields as attributes, and one may be named "items".
        for key, item in type(value).items(value):
            if not isinstance(key, str):
                raise InvalidInput(f"{path} has a key of type {type(key).__name__}; keys are text.")
            name = self._text(key, f"A key of {path}")
            copied[name] = self.copy(item, f"{path}.{name[:80]}", depth + 1)
        return copied

    def _text(self, text: str, path: str) -> str:
        is_ascii = text.isascii()  # Then it has no surrogate, and the slow search is not needed.
        if ("\0" in text) if is_ascii else UNSTORABLE_TEXT.search(text):
            raise InvalidInput(f"{path} contains NUL or a lone surrogate, which cannot be stored.")
        self._count((len(text) if is_ascii else len(text.encode())) + 3)
        return str.__str__(text)  # The plain text of a subclass, such as a TextChoices member.

    def _count(self, added: int) -> None:
        """Add bytes to the total, and raise `InvalidInput` once that is past the limit."""
        self.bytes += added
        if self.bytes > MAX_BYTES:
            raise InvalidInput(f"{self.root} would take more than the limit of 4 MiB.")


def _scalar(value: Any, path: str) -> Any:
    """Return a storable value that is neither text, list nor dict, or raise `InvalidInput`."""
    if value is None or isinstance(value, _KEPT_AS_THEY_ARE):
        return value
    if isinstance(value, int):
        if abs(value) >= MAX_INTEGER:
            raise InvalidInput(f"{path} has more than the limit of 1,000 digits.")
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, Decimal) and value.is_finite():
        return value
    if isinstance(value, float | Decimal):
        raise InvalidInput(f"{path} is {value}, which cannot be stored.")
    raise InvalidInput(f"{path} is of type {type(value).__name__}; use {STORABLE}.")
