"""Storable values to plain JSON and back, keeping their types on every database.

A value that JSON lacks becomes `{"$type": text}`. A user's own key that starts with `$` gains a
second one, so the two never meet. Plain JSON stays as it is, and so can be queried.

In storage a time also names its zone, as in `2030-01-31T00:00:00-05:00[America/New_York]`.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic_core import PydanticSerializationError, from_json, to_json

from orchestra.core.values import clean_variables
from orchestra.core.values.mistakes import show
from orchestra.exceptions import InvalidInput

# Past this, PostgreSQL turns a float into an integer and MySQL an integer into a float.
EXACT = 10**15

_SHARED = "shared:"

# A list or a dict with this many members is first tried as plain JSON, with no walk in Python.
_MANY = 12
# Turns JSON into its outline, in which every digit is "0" and every number follows a ":".
_OUTLINE = bytes.maketrans(b"123456789,[-", b"000000000:::")
_INEXACT_DIGITS = b":" + b"0" * len(str(EXACT))
_EXPONENT = re.compile(rb":[0.]+e")


@dataclass(frozen=True)
class HeldBy:
    """Stands in a token's row for a large branch variable that another token's row holds.

    It is stored as `{"$uuid": "shared:<token id>"}`, which no value of a user can be encoded as.
    """

    token_id: UUID


def _read_uuid(text: str) -> UUID | HeldBy:
    """Read the text of a `$uuid`, which may be a stored `HeldBy`."""
    return HeldBy(UUID(text.removeprefix(_SHARED))) if text.startswith(_SHARED) else UUID(text)


def _write_datetime(moment: datetime) -> str:
    """Write a time in ISO 8601, with the name of its zone in brackets if it has one but UTC."""
    zone = moment.tzinfo
    has_rules = isinstance(zone, ZoneInfo) and zone.key not in (None, "UTC")
    return f"{moment.isoformat()}[{zone}]" if has_rules else moment.isoformat()


def _read_datetime(text: str) -> datetime:
    """Read what `_write_datetime` wrote, back in its named zone if that zone is known."""
    written, _, key = text.removesuffix("]").partition("[")
    moment = datetime.fromisoformat(written)
    if not key:
        return moment
    if moment.tzinfo is None:
        raise ValueError(f"{text} names a zone but has no offset.")
    try:
        zone = ZoneInfo(key)
        for fold in (0, 1):  # When the clocks go back, only the offset tells two times apart.
            if (local := moment.replace(tzinfo=zone, fold=fold)).utcoffset() == moment.utcoffset():
                return local
        return moment.astimezone(zone)  # The zone's rules have changed, and the instant stays.
    except (KeyError, ValueError, OSError, OverflowError):
        return moment  # This machine does not know the zone.


_READERS: dict[str, Callable[[Any], Any]] = {
    "$date": date.fromisoformat,
    "$datetime": _read_datetime,
    "$decimal": Decimal,
    "$float": float,
    "$int": int,
    "$timedelta": lambda text: timedelta(microseconds=int(text)),
    "$uuid": _read_uuid,
}


def for_storage(value: Any) -> Any:
    """Return the JSON that is stored in the database, in which times name their zones."""
    return _encode(value, _write_datetime)


def encode(value: Any) -> Any:
    """Return the JSON that the API gives and that a workflow's hash covers. It names no zones."""
    return _encode(value, datetime.isoformat)


def _encode(value: Any, write_datetime: Callable[[datetime], str]) -> Any:
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, (dict, list)) and len(value) >= _MANY and (copy := _plain_copy(value)):
        return copy
    if isinstance(value, dict):
        return {
            # A leading "$" is doubled, so that no key of the user's is read back as a type's tag.
            "$" + key if key.startswith("$") else key: _encode(item, write_datetime)
            for key, item in value.items()
        }
    if isinstance(value, (list, tuple)):
        return [_encode(item, write_datetime) for item in value]
    if isinstance(value, int):
        return value if abs(value) < EXACT else {"$int": str(value)}
    if isinstance(value, float):
        return value if abs(value) < EXACT else {"$float": repr(value)}
    if isinstance(value, datetime):
        return {"$datetime": write_datetime(value)}
    if isinstance(value, date):
        return {"$date": value.isoformat()}
    if isinstance(value, timedelta):
        return {"$timedelta": str(value // timedelta(microseconds=1))}
    if isinstance(value, Decimal):
        return {"$decimal": str(value)}
    if isinstance(value, UUID):
        return {"$uuid": str(value)}
    if isinstance(value, HeldBy):
        return {"$uuid": f"{_SHARED}{value.token_id}"}
    raise TypeError(f"A value of type {type(value).__name__} cannot be stored.")


def _plain_copy(value: Any) -> Any:
    """Return a copy of a list or a dict, or None if encoding might change any part of it."""
    try:
        text = to_json(value, inf_nan_mode="null")
        outline = text.translate(_OUTLINE)
        if b'"$' in text or _INEXACT_DIGITS in outline:
            return None
        if b"0e" in outline and _EXPONENT.search(outline):
            return None
        copy = from_json(text)
    except (PydanticSerializationError, ValueError, TypeError):
        return None
    # A value of a type that JSON lacks has come back as another, which is not equal to it.
    return copy if copy == value else None


def to_text(value: Any) -> str:
    """Write a clean value as the text that `from_text` reads."""
    return to_json(for_storage(value)).decode()


def from_text(text: str) -> Any:
    """Parse and decode stored JSON. Text with no `$` key is only parsed."""
    try:
        value = from_json(text)
    except (ValueError, TypeError):
        value = json.loads(text)  # It allows deeper nesting, and raises the error that is expected.
    # The search for one character comes first, because that is many times quicker.
    has_tags = ("$" in text and '"$' in text) or ("\\" in text and "\\u0024" in text)
    return decode(value) if has_tags else value


def decode(value: Any) -> Any:
    """Turn the JSON from `encode` or `for_storage` back into the values that it stands for."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and (tag := next(iter(value))) in _READERS:
        return _READERS[tag](value[tag])
    return {k[1:] if k.startswith("$$") else k: decode(v) for k, v in value.items()}


_EXAMPLES = {
    "$date": "2030-01-31",
    "$datetime": "2030-01-31T09:00:00+01:00",
    "$decimal": "12.50",
    "$float": "1e20",
    "$int": "10000000000000000",
    "$timedelta": "60000000",
    "$uuid": "12345678-1234-5678-1234-567812345678",
}
_OF_NUMBERS = ("$decimal", "$float", "$int", "$timedelta")


def _decode_written(value: Any, path: str) -> Any:
    """Do as `decode` does for JSON that a person wrote. An error names the value by its `path`."""
    if isinstance(value, list):
        return [_decode_written(item, f"{path}[{n}]") for n, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and (tag := next(iter(value))) in _READERS:
        return _read_written(tag, value[tag], path)
    return {
        key[1:] if key.startswith("$$") else key: _decode_written(
            item, f"{path}.{key}" if path else key
        )
        for key, item in value.items()
    }


def _read_written(tag: str, given: Any, path: str) -> Any:
    """Read what a tag holds: text, or a number that its type can hold just as it is written."""
    text = given
    if tag in _OF_NUMBERS and type(given) in (int, float):
        is_whole = tag != "$decimal" and type(given) is float and given.is_integer()
        text = str(int(given) if is_whole else given)
    if isinstance(text, str) and not text.startswith(_SHARED):
        with suppress(ValueError, ArithmeticError):
            return _READERS[tag](text)
    unit = ", in microseconds" if tag == "$timedelta" else ""
    raise InvalidInput(
        f"{show(path) if path else 'A value'} is no valid {tag}. "
        f"Write one as {json.dumps({tag: _EXAMPLES[tag]})}{unit}."
    )


def read_object(source: str | bytes) -> dict[str, Any]:
    """Read a JSON object that a person wrote. Bytes may be UTF-8 or UTF-16, and have a BOM."""
    return decode_object(read_json(source))


def read_json(source: str | bytes) -> Any:
    """Parse JSON that a person wrote, or raise `InvalidInput`."""
    try:
        return json.loads(source.lstrip("\ufeff") if isinstance(source, str) else source)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InvalidInput(f"This is not valid JSON at {where}: {error.msg}.") from None
    except UnicodeDecodeError:
        raise InvalidInput("This is neither UTF-8 nor UTF-16. Save it as UTF-8.") from None
    except RecursionError:
        raise InvalidInput("A value is nested too deeply.") from None
    except ValueError:
        raise InvalidInput("A number has too many digits.") from None


def decode_object(value: object) -> dict[str, Any]:
    """Decode a parsed JSON object from a user into storable variables, or raise `InvalidInput`."""
    try:
        value = _decode_written(value, "")
    except RecursionError:
        raise InvalidInput("A value is nested too deeply.") from None
    if not isinstance(value, dict):
        raise InvalidInput('Give a JSON object, such as {"name": "value"}.')
    return clean_variables(value)
