"""Plain values, as they come from variables and files."""

from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Any

from django.utils.duration import duration_iso_string

from orchestra.formats.forms.limits import MAX_DIGITS

Path = tuple[str | int, ...]  # To a value among the variables: keys, and positions in lists.
MISSING: Any = object()


def to_number(value: Any) -> Decimal | None:
    """Return a number or numeric text as a `Decimal`, or None if it is neither or is too long."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    try:
        number = Decimal(str(value) if isinstance(value, float) else value)
    except InvalidOperation:
        return None
    _, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):  # It is infinite, or not a number.
        return None
    return number if max(len(digits), abs(exponent)) <= MAX_DIGITS else None


def as_text(value: Any) -> str:
    """Write a value in a way that does not depend on the reader's language."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    if isinstance(value, dict):
        return ", ".join(f"{name}: {as_text(member)}" for name, member in value.items())
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return duration_iso_string(value)
    if isinstance(value, float | Decimal) and (number := to_number(value)) is not None:
        return format(number, "f")
    return str(value)


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def value_at(whole: Any, path: Path) -> Any:
    """Give the value at a path, or `MISSING`."""
    for part in path:
        if isinstance(part, str):
            is_there = isinstance(whole, Mapping) and part in whole
        else:
            is_there = isinstance(whole, list) and part < len(whole)
        if not is_there:
            return MISSING
        whole = whole[part]
    return whole


def set_at(whole: dict[str, Any], path: Path, value: Any) -> None:
    """Set the value at a path, making any dicts on the way. Lists on it must be there already."""
    holder: Any = whole
    for part, following in pairwise(path):
        if isinstance(part, str) and isinstance(following, str):
            is_a_dict = isinstance(holder.get(part), dict)
            holder[part] = holder[part] if is_a_dict else {}
        holder = holder[part]
    holder[path[-1]] = value
