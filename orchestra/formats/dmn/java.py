"""The conversions that Camunda 7 and Flowable make for a column's type.

Where the standard would give null, those engines convert the value or fail.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from orchestra.core.expressions.feel import iso
from orchestra.core.expressions.feel.evaluation import Invalid, current, spend_on
from orchestra.core.expressions.feel.functions.general import string
from orchestra.core.expressions.feel.functions.numbers import number_from_plain_text
from orchestra.core.expressions.feel.nodes import Node
from orchestra.core.expressions.feel.scopes import Scope
from orchestra.core.expressions.feel.temporal import Date, DateTime, Time
from orchestra.core.expressions.feel.values import Value, describe
from orchestra.formats.dmn.errors import Failure

WHOLE_TYPES = ("integer", "long")


@dataclass
class Converted(Node):
    """Converts a value to one of Java's types. A value that does not fit fails the decision."""

    source: Node
    type_name: str
    conversion: Callable[[Value], Value]
    what: str

    def compute(self, scope: Scope) -> Value:
        if (value := self.source.evaluate(scope)) is None:
            return None
        try:
            return self.conversion(value)
        except Invalid:
            problem = f"{self.what} is {describe(value)} that is no valid {self.type_name}"
            raise Failure(problem) from None


def converted(source: Node, type_name: str, what: str) -> Node:
    """Wrap a node in the conversion to `type_name`, if Java's engines have such a type."""
    conversion = CONVERSIONS.get(type_name)
    return Converted(source, type_name, conversion, what) if conversion else source


def to_boolean(value: Value) -> bool:
    if isinstance(value, str) and value[:6].lower() in ("true", "false"):
        return value.lower() == "true"
    if not isinstance(value, bool):
        raise Invalid(f"{describe(value)} is not a boolean")
    return value


def to_number(value: Value) -> Decimal:
    spend_on(value)
    number = number_from_plain_text(value.strip()) if isinstance(value, str) else value
    if not isinstance(number, Decimal):
        raise Invalid(f"{describe(value)} is not a number")
    return number


def to_whole_number(value: Value) -> Decimal:
    number = to_number(value)
    if number != number.to_integral_value():
        raise Invalid("a number is not whole")
    return number


def to_date(value: Value) -> Date | DateTime:
    spend_on(value)
    moment = iso.read_any(value) if isinstance(value, str) else value
    if not isinstance(moment, Date | DateTime):
        raise Invalid(f"{describe(value)} is not a date")
    return moment


def to_instant(value: Value) -> DateTime:
    """Convert to a date and time in the site's zone, since Java's `Date` is an instant."""
    moment = to_date(value)
    zone = current().now.tzinfo
    assert zone is not None
    return iso.in_zone(DateTime(moment, Time(0)) if isinstance(moment, Date) else moment, zone)


def to_local_time(value: Value) -> DateTime:
    """Convert to the date and time that the site's clock shows, with no zone."""
    moment = to_instant(value)
    return DateTime(moment.date, Time(moment.time.nanoseconds))


def to_local_day(value: Value) -> Date:
    """Convert to the date in the site's zone."""
    return to_instant(value).date


CONVERSIONS: dict[str, Callable[[Value], Value]] = {
    "string": string,
    "boolean": to_boolean,
    "integer": to_whole_number,
    "long": to_whole_number,
    "double": to_number,
    "number": to_number,
    "date": to_date,
}
