"""Variables as Camunda 7 writes them: each a dict of its value and the name of its type."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from orchestra.core.values import clean_variables, storable_text
from orchestra.core.values.mistakes import show
from orchestra.exceptions import InvalidInput

_INTEGER_BITS = {"short": 16, "integer": 32, "long": 64}
_TYPES = {*_INTEGER_BITS, "null", "string", "boolean", "double", "date", "json", "object", "xml"}
_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)


@extend_schema_field(OpenApiTypes.OBJECT)
class TypedValues(serializers.Field):
    def to_internal_value(self, data: Any) -> Any:
        try:
            if not isinstance(data, dict):
                raise InvalidInput('Give an object, such as {"name": {"value": 1}}.')
            return clean_variables({name: _read(name, typed) for name, typed in data.items()})
        except InvalidInput as error:
            raise serializers.ValidationError(storable_text(str(error), 2_000)) from None

    def to_representation(self, variables: Any) -> Any:
        return {name: {**_typed(value), "valueInfo": {}} for name, value in variables.items()}


def _read(name: str, typed: Any) -> Any:
    """Return the Python value of one Camunda variable, such as `{"value": 1, "type": "Long"}`."""
    if not isinstance(typed, dict) or typed.keys() - {"value", "type", "valueInfo"}:
        raise InvalidInput(f'{show(name)} must be wrapped, as in {{"value": 1}}.')
    value, info = typed.get("value"), typed.get("valueInfo") or {}
    kind = str(typed.get("type") or "").lower()
    if kind and kind not in _TYPES:
        raise InvalidInput(
            f"{show(name)} has the type {show(typed['type'])}, which cannot be stored."
        )
    _check_info(name, info, kind)
    if not kind or value is None:
        return value
    try:
        return _converted(value, kind, info)
    except (TypeError, ValueError, ArithmeticError):
        raise InvalidInput(f"{show(name)} is not valid as {show(typed['type'])}.") from None


def _check_info(name: str, info: Any, kind: str) -> None:
    """Raise `InvalidInput` if a variable's `valueInfo` asks for what cannot be done."""
    if not isinstance(info, dict):
        raise InvalidInput(f"The valueInfo of {show(name)} must be an object.")
    # The nodes that follow may run in a later transaction, and could not read an unstored value.
    if info.get("transient") not in (None, False, "false"):
        raise InvalidInput(f"{show(name)} cannot be transient, since every variable is stored.")
    format = info.get("serializationDataFormat")
    if kind == "object" and format and format != "application/json":
        raise InvalidInput(
            f"{show(name)} has the serializationDataFormat {show(format)}. Use 'application/json'."
        )


def _converted(value: Any, kind: str, info: dict[str, Any]) -> Any:
    """Return a value as the type that it is said to have, or raise `ValueError`."""
    match kind, value:
        case "string" | "xml", str():
            return value
        case "string", bool() | int() | float():
            return json.dumps(value)
        case "boolean", bool() | str() if str(value).strip().lower() in ("true", "false"):
            return str(value).strip().lower() == "true"
        case "double", int() | float() | str() if _NUMBER.fullmatch(str(value)):
            return float(value)
        case _, int() | float() | str() if kind in _INTEGER_BITS and _NUMBER.fullmatch(str(value)):
            number, bound = Decimal(value), 2 ** (_INTEGER_BITS[kind] - 1)
            if -bound <= number < bound and number == int(number):
                return int(number)
        case "date", str():
            moment = datetime.fromisoformat(value)
            return moment if moment.tzinfo else timezone.make_aware(moment)
        case "json" | "object", str():
            is_exact = info.get("objectTypeName") == "java.math.BigDecimal"
            return json.loads(value, parse_float=Decimal if is_exact else float)
        case "json" | "object", _:
            return value
    raise ValueError


def _typed(value: Any) -> dict[str, Any]:
    """Return a Python value as Camunda's `type` and `value`."""
    match value:
        case None:
            return {"type": "Null", "value": None}
        case bool():
            return {"type": "Boolean", "value": value}
        case int() if abs(value) < 2**31:
            return {"type": "Integer", "value": value}
        case int() if abs(value) <= 2**53:  # Past this, JavaScript would round it.
            return {"type": "Long", "value": value}
        case float():
            return {"type": "Double", "value": value}
        case datetime():
            return {"type": "Date", "value": date_text(value)}
        case list() | dict():
            return {"type": "Json", "value": json.dumps(value, cls=DjangoJSONEncoder)}
        case str() | int():
            return {"type": "String", "value": str(value)}
    # A decimal goes as text, so that it stays exact. So do a date, a duration and a UUID.
    return {"type": "String", "value": DjangoJSONEncoder().default(value)}


def date_text(moment: datetime) -> str:
    """Format a time as Camunda does, in UTC unless that would leave years 1 to 9999."""
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=timezone.get_default_timezone())
    with suppress(OverflowError):
        moment = moment.astimezone(UTC)
    clock = moment.replace(tzinfo=None).isoformat(timespec="milliseconds")
    return clock + moment.strftime("%z")[:5]
