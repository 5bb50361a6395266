"""Keeping a task's arguments and return value in variables, exactly as JSON would keep them.

A value is stored as itself where it can be, so that an operator can read and edit it, and its
secrets are masked by their names. Some databases sort the keys of JSON, so their order is stored
beside it. A value that no variable can hold, such as NaN or text with NUL, is stored as JSON text.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from django.utils.json import normalize_json

from orchestra.core.values import Variables, clean_variables
from orchestra.exceptions import InvalidInput

_ORDER = "{}_order"
_TEXT = "{}_as_secret_json"  # The name has it masked whole, since it may hold secrets.


def pack(name: str, value: Any) -> Variables:
    """Return the variables that hold a value. Raise `TypeError` if JSON cannot hold it."""
    if value is None:  # As most tasks return.
        return {name: None}
    text = json.dumps(normalize_json(value))
    value = json.loads(text)
    members = list(_members(value))
    # PostgreSQL would drop the sign of -0.0.
    if not any(map(_is_negative_zero, members)):
        orders = [_order_of(member) for member in members if _has_an_order(member)]
        with suppress(InvalidInput):
            return clean_variables(
                {name: value} | ({_ORDER.format(name): orders} if orders else {})
            )
    # This refuses a value that is too large.
    return clean_variables({_TEXT.format(name): text}, f"The task's {name}")


def unpack(name: str, variables: Mapping[str, Any], default: Any = None) -> Any:
    """Return a copy of the value that `pack` stored, or of what an operator has made of it."""
    if name not in variables:
        text = variables.get(_TEXT.format(name))
        return default if text is None else json.loads(text)
    value = _copy(variables[name])
    dicts = filter(_has_an_order, _members(value))
    for order, each in zip(variables.get(_ORDER.format(name), ()), dicts, strict=False):
        keys = sorted(each)
        # After an edit the order may not fit, and the keys then stay as the database has them.
        if sorted(order) == list(range(len(keys))):
            for rank in order:
                each[keys[rank]] = each.pop(keys[rank])
    return value


def _copy(value: Any) -> Any:
    """Copy a variable. A value that JSON lacks, such as a date from an operator, becomes text."""
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_copy(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _members(value: Any) -> Iterator[Any]:
    """Yield a value and all that is in it, in an order that does not depend on that of keys."""
    pending = [value]
    while pending:
        yield (member := pending.pop())
        if isinstance(member, dict):
            pending += [member[key] for key in sorted(member)]
        elif isinstance(member, list):
            pending += member


def _order_of(value: dict[str, Any]) -> list[int]:
    """Return each key's rank in sorted order. The keys themselves may be part of a secret."""
    ranks = {key: rank for rank, key in enumerate(sorted(value))}
    return [ranks[key] for key in value]


def _has_an_order(value: Any) -> bool:
    return isinstance(value, dict) and len(value) > 1


def _is_negative_zero(value: Any) -> bool:
    return isinstance(value, float) and repr(value) == "-0.0"
