"""A field that a design can read, and the values that an author types for one."""

import json
from contextlib import suppress
from datetime import date
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from orchestra.definition.context import Context
from orchestra.definition.facts import follow
from orchestra.designs.blueprint import ValueType
from orchestra.words import in_words

MAX_DIGITS = 15  # An expression reads a number with a point as a float, which keeps this many.


class Field(NamedTuple):
    """A fact or a variable."""

    path: str  # As an expression reads it.
    label: str
    type: ValueType
    choices: tuple[tuple[str, str], ...] = ()  # Each value as text, with its label.
    columns: tuple["Field", ...] = ()  # Of a list's rows.
    set_by: str = ""  # The id of the node that sets it. Blank for one that is always there.
    is_private: bool = False


def value_of(ctx: Context[Any], path: str) -> Any:
    """Return the value that a field has for an instance, or None if it has none."""
    name, _, member = path.partition(".")
    if name == "facts":
        return follow(ctx.subject, member)
    value = ctx.variables.get(name)
    return value.get(member) if member and isinstance(value, dict) else value


def parsed(type: str, text: str) -> Decimal | date | bool | str | None:
    """Read a value as a blueprint stores it. Return None if the text is no value of this type."""
    with suppress(InvalidOperation, ValueError):
        if type == "number":
            number = Decimal(text)
            digits = sum(map(str.isdigit, text))
            is_plain = text.lstrip("-").replace(".", "", 1).isdigit() and text.isascii()
            return number if is_plain and digits <= MAX_DIGITS else None
        if type == "date":
            return date.fromisoformat(text)
        if type == "boolean":
            return {"true": True, "false": False}.get(text)
        return text or None
    return None


def literal(type: str, text: str) -> str:
    """Write a stored value for an expression. Whatever the text holds, it stays a value."""
    value = parsed(type, text)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, date):
        return f"date('{value.isoformat()}')"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return json.dumps(value)


def spoken_value(type: str, text: str, choices: tuple[tuple[str, str], ...] = ()) -> str:
    """Write a stored value for a person to read."""
    return dict(choices).get(text) or in_words(parsed(type, text)) or "…"
