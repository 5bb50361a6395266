"""Columns that behave the same on every database."""

import hashlib
import json
import secrets
import threading
import time
from datetime import datetime
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.conf import settings
from django.db import models

from orchestra.core.values import codec
from orchestra.core.values.moments import within_the_calendar
from orchestra.models.base import UserKey

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

    _CharField = models.CharField[str, str]
    _DateTimeField = models.DateTimeField[datetime | None, datetime | None]
else:
    _CharField = models.CharField
    _DateTimeField = models.DateTimeField


class ExactField(_CharField):
    """Text that is compared exactly. MariaDB's default ignores case, accents and end spaces."""

    def db_parameters(self, connection: Any) -> Any:
        parameters = super().db_parameters(connection)
        if connection.vendor == "mysql":
            mariadb = connection.mysql_is_mariadb
            parameters["collation"] = "utf8mb4_nopad_bin" if mariadb else "utf8mb4_0900_bin"
        return parameters


class DueField(_DateTimeField):
    """A datetime that is read as the nearest time that every time zone can show.

    Earlier releases stored some due times on the calendar's first or last day.
    """

    def deconstruct(self) -> Any:
        # The column is a plain datetime's, so migrations need not know of this class.
        name, _, arguments, options = super().deconstruct()
        return name, "django.db.models.DateTimeField", arguments, options

    def from_db_value(self, value: datetime | None, *context: Any) -> datetime | None:
        """Return the stored time, moved if need be to one that every time zone can show."""
        return value and within_the_calendar(value)


class AsGiven(models.Func):
    """Makes a text column compare by the other side's collation, as a query parameter does.

    MariaDB and MySQL refuse to compare two columns whose collations differ.
    """

    template = "%(expressions)s"
    output_field = models.CharField()

    def as_mysql(self, compiler: Any, connection: Any, **options: Any) -> Any:
        """Compile to a round trip through JSON, which keeps the text and drops the collation."""
        template = "JSON_UNQUOTE(JSON_QUOTE(%(expressions)s))"
        return self.as_sql(compiler, connection, template=template, **options)


class _Decoder(json.JSONDecoder):
    def decode(self, s: str, *arguments: Any, **options: Any) -> Any:
        return codec.from_text(s)


class ValuesField(models.JSONField):
    """JSON that also holds decimals, dates, times, durations and UUIDs."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Django gives the decoder both what a query reads and what an XML fixture holds.
        self.decoder = _Decoder

    def deconstruct(self) -> Any:
        name, path, arguments, options = super().deconstruct()
        # `__init__` always sets the decoder, so migrations need not name that private class.
        del options["decoder"]
        return name, path, arguments, options

    def get_prep_value(self, value: Any) -> Any:
        return codec.for_storage(super().get_prep_value(value))

    def value_to_string(self, obj: models.Model) -> Any:
        """Return the value for a fixture: as JSON-safe data and not text, like `JSONField`."""
        return codec.for_storage(self.value_from_object(obj))

    def to_python(self, value: Any) -> Any:
        return codec.decode(value)


def user_field(label: "StrOrPromise") -> "models.ForeignKey[Any, Any]":
    """Make a foreign key to a user that becomes null when the user is deleted."""
    return UserKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=label,
    )


def loose_user_field(on_delete: Any, **options: Any) -> "models.ForeignKey[Any, Any]":
    """Make a foreign key to a user, with no constraint in the database.

    During an upgrade, the old release's code does not know of the table, and a constraint would
    keep that code from deleting a user.
    """
    return UserKey(
        settings.AUTH_USER_MODEL, on_delete, related_name="+", db_constraint=False, **options
    )


def converts_its_values(key: Any) -> bool:
    """Say whether a key's field has a conversion method that is not Django's own.

    Such a key may have one value in Python and another in SQL. A foreign key is judged by the field
    that it points to.
    """
    while key.is_relation:
        key = key.target_field
    methods = ("from_db_value", "get_db_prep_value", "get_prep_value")
    own = [getattr(type(key), name) for name in methods if hasattr(key, name)]
    return not all(method.__module__.startswith("django.") for method in own)


def status_constraint(model: str, statuses: type[models.TextChoices]) -> models.CheckConstraint:
    condition = models.Q(status__in=statuses.values)
    return models.CheckConstraint(condition=condition, name=f"orchestra_{model}_status")


def digest(*parts: str) -> str:
    """Hash several texts into one short key for an index."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


_clock = threading.Lock()
_last_tick = 0


def new_id() -> UUID:
    """Make a version 7 UUID. One process's ids are in order, even within a millisecond."""
    global _last_tick
    with _clock:
        # A tick is the time in milliseconds, followed by a counter of 12 bits.
        tick = _last_tick = max(time.time_ns() // 1_000_000 << 12, _last_tick + 1)
    # 0x7000 is the UUID's version, and `1 << 63` is its variant.
    high = (tick >> 12) << 16 | 0x7000 | tick & 0xFFF
    return UUID(int=high << 64 | 1 << 63 | secrets.randbits(62))
