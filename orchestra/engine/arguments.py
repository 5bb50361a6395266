"""Checking what callers pass to verbs."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Final, TypeAlias
from uuid import UUID

from django.contrib.auth import get_user_model

from orchestra.core.kernel.delta import Author
from orchestra.core.kernel.partitions import HIGHEST_PRIORITY
from orchestra.core.values import UNSTORABLE_TEXT, storable_text
from orchestra.core.values.durations import parse_period
from orchestra.core.values.mistakes import Mistake, show
from orchestra.exceptions import InvalidInput

MAX_REASON = 2_000


class System(Enum):
    SYSTEM = "system"

    def __repr__(self) -> str:
        return "engine.SYSTEM"


SYSTEM: Final = System.SYSTEM

# A user, `SYSTEM` or None. The type of `request.user` differs from site to site.
By: TypeAlias = Any
Id: TypeAlias = UUID | str
Key: TypeAlias = str | int | UUID | None


def author(by: By, reason: str = "") -> Author:
    """Validate a verb's `by` and `reason`, and return them as the history records them."""
    reason = text("reason", reason, MAX_REASON)
    if by is None or by is SYSTEM or getattr(by, "is_anonymous", False):
        return Author(reason=reason)
    if not isinstance(by, get_user_model()) or by.pk is None:
        raise InvalidInput(f"Expected a saved user or engine.SYSTEM, but got {show(by)}.")
    return Author(key=storable_key(by.pk), name=storable_text(str(by), 200), reason=reason)


def storable_key(key: object) -> int | UUID | str:
    """Return a primary key as variables store it. A custom type, such as a hashid, becomes text."""
    return key if type(key) is int or isinstance(key, UUID) else str.__str__(str(key))


def text(name: str, value: object, limit: int) -> str:
    """Validate the argument `name` as storable text of at most `limit` characters."""
    if not isinstance(value, str):
        raise InvalidInput(f"{name} must be text, not {show(value)}.")
    if len(value) > limit:
        raise InvalidInput(f"{name} is longer than the limit of {limit:,} characters.")
    if UNSTORABLE_TEXT.search(value):
        raise InvalidInput(f"{name} contains NUL or a lone surrogate, which cannot be stored.")
    return str.__str__(value)


def key(name: str, value: object, limit: int = 255) -> str:
    """Read a key as text, so that 42 and "42" are the same."""
    if isinstance(value, int | Decimal | UUID) and not isinstance(value, bool):
        value = str(value)
    return text(name, "" if value is None else value, limit)


def priority(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or abs(value) > HIGHEST_PRIORITY:
        span = f"-{HIGHEST_PRIORITY} to {HIGHEST_PRIORITY}"
        raise InvalidInput(f"priority is a whole number from {span}, not {show(value)}.")
    return int(value)


def period(name: str, value: object) -> timedelta:
    try:
        return parse_period(value)
    except Mistake as mistake:
        raise InvalidInput(f"{name}: {mistake}. {mistake.hint}") from None


def moment(name: str, value: object) -> datetime:
    """Validate the argument `name` as an aware datetime, and return it in UTC."""
    if not isinstance(value, datetime):
        raise InvalidInput(f"{name} must be a datetime, not {show(value)}.")
    if value.tzinfo is None:
        raise InvalidInput(f"{name} needs a time zone.")
    if not 1900 <= value.year <= 9000:
        raise InvalidInput(f"{name} must be in the years 1900 to 9000.")
    return value.astimezone(UTC)
