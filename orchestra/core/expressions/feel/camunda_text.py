"""Values as Camunda writes them, in `string()` and in `to json()`."""

import re
from decimal import Decimal
from zoneinfo import ZoneInfo

from orchestra.core.expressions.feel import conversion, iso
from orchestra.core.expressions.feel.scopes import DefinedFunction
from orchestra.core.expressions.feel.temporal import HOUR, DateTime, Duration, Months, Time
from orchestra.core.expressions.feel.values import Value


def to_literal(value: Value) -> str:
    """Write a value as it appears inside a list or a context, with quotes around a text."""
    match value:
        case str():
            return f'"{value}"'
        case list():
            return "[" + ", ".join(map(to_literal, value)) + "]"
        case dict():
            return "{" + ", ".join(f"{key}:{to_literal(item)}" for key, item in value.items()) + "}"
        case Duration(0):
            return "P0D"
        case Months(0):
            return "P0Y"
        case DefinedFunction():
            return f"function({', '.join(value.parameters)})"
    return conversion.to_literal(value)


def to_json(value: Value) -> str:
    match value:
        case None | bool() | str() | Decimal():
            return conversion.to_literal(value)
        case list():
            return "[" + ",".join(map(to_json, value)) + "]"
        case dict():
            return "{" + ",".join(f"{to_json(k)}:{to_json(v)}" for k, v in value.items()) + "}"
    return to_json(_as_java_writes(value))


def _as_java_writes(value: Value) -> str:
    """Write a value that JSON has no type for. Java gives a zone's offset, and counts no days."""
    match value:
        case Time(zone=ZoneInfo()):
            return str(Time(value.nanoseconds, iso.fixed_zone(Duration(value.offset))))
        case DateTime(zone=ZoneInfo(key=key)):
            return f"{iso.in_zone(value, iso.fixed_zone(Duration(value.offset)))}[{key}]"
        case Duration(nanoseconds) if nanoseconds < 0:
            return re.sub(r"[0-9.]+", r"-\g<0>", _as_java_writes(Duration(-nanoseconds)))
        case Duration(nanoseconds) if nanoseconds >= HOUR:
            hours, rest = divmod(nanoseconds, HOUR)
            return f"PT{hours}H{str(Duration(rest)).removeprefix('PT') if rest else ''}"
        case Duration():
            return str(value)
    return to_literal(value)
