"""Variables as Camunda 7 writes them: each a dict of its value and the name of its type."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from orchestra.core.values import clean_variables, storable_text
from orchestra.core.values.mistakes import show
from orchestra.exceptions import InvalidInput

_PLAIN_TYPES = ("", "null", "string", "boolean", "short", "integer", "long", "double", "xml")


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
    value = typed.get("value")
    kind = str(typed.get("type") or "").lower()
    try:
        if kind in _PLAIN_TYPES or value is None:
            return value
        if kind in ("json", "object"):
            return json.loads(value) if isinstance(value, str) else value
        if kind == "date":
            moment = datetime.fromisoformat(value)
            return moment if moment.tzinfo else timezone.make_aware(moment)
    except (TypeError, ValueError):
        raise InvalidInput(f"{show(name)} is not valid as {show(typed['type'])}.") from None
    raise InvalidInput(f"{show(name)} has the type {show(typed['type'])}, which cannot be stored.")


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
