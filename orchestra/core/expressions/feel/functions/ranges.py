"""Functions that relate points and ranges, and `range()`, which reads one from text."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from orchestra.core.expressions.feel import iso
from orchestra.core.expressions.feel.evaluation import Invalid
from orchestra.core.expressions.feel.functions.numbers import number_from_plain_text
from orchestra.core.expressions.feel.functions.registry import built_in
from orchestra.core.expressions.feel.literals import STRING, unescape
from orchestra.core.expressions.feel.temporal import Temporal
from orchestra.core.expressions.feel.values import Range, Value, compare, positions

Point = Decimal | str | Temporal


class _Span(NamedTuple):
    """The two ends of a range, as sort keys.

    An excluded end sorts just inside its value. A point is a span that starts where it ends.
    """

    first: tuple[Any, ...]
    last: tuple[Any, ...]


def _spans(left: Value, right: Value) -> list[_Span]:
    """Convert two points or ranges to spans. Raise `Invalid` if they cannot be compared."""
    ranges = [v if isinstance(v, Range) else Range(v, v, True, True) for v in (left, right)]
    if any(each.sign == "!=" for each in ranges):
        raise Invalid("a test with != is not one range")
    if any(None in (each.start, each.end) and not each.sign for each in ranges):
        raise Invalid("an end of a range is null")
    # Called only to raise `Invalid` unless all the ends have one ordered type.
    positions([end for each in ranges for end in (each.start, each.end) if end is not None])
    return [
        _Span(
            _end_key(each.start, each.start_included, inwards=1),
            _end_key(each.end, each.end_included, inwards=-1),
        )
        for each in ranges
    ]


def _end_key(end: Value, included: bool, *, inwards: int) -> tuple[Any, ...]:
    """Return the sort key of a range's end. `inwards` is 1 for the start, and -1 for the end."""
    if end is None:
        return (-inwards,)  # Beyond every value.
    return (0, *positions([end]), 0 if included else inwards)


def _relation(name: str, forms: str, holds: Callable[[_Span, _Span], bool]) -> None:
    """Register a built-in function, such as `before`, with an overload for each of `forms`.

    A form names the two arguments: "pr" takes a point and then a range.
    """

    def points(point1: Point, point2: Point) -> bool:
        return holds(*_spans(point1, point2))

    def point_and_range(point: Point, range_: Range) -> bool:
        return holds(*_spans(point, range_))

    def range_and_point(range_: Range, point: Point) -> bool:
        return holds(*_spans(range_, point))

    def ranges(range1: Range, range2: Range) -> bool:
        return holds(*_spans(range1, range2))

    overloads: dict[str, Callable[..., bool]]
    overloads = {"pp": points, "pr": point_and_range, "rp": range_and_point, "rr": ranges}
    for form in forms.split():
        built_in(name)(overloads[form])


def _meets(a: _Span, b: _Span) -> bool:
    return a.last == b.first


def _overlaps_before(a: _Span, b: _Span) -> bool:
    return a.first < b.first <= a.last <= b.last


_relation("before", "pp pr rp rr", lambda a, b: a.last < b.first)
_relation("after", "pp pr rp rr", lambda a, b: a.first > b.last)
_relation("meets", "rr", _meets)
_relation("met by", "rr", lambda a, b: _meets(b, a))
_relation("overlaps", "rr", lambda a, b: a.first <= b.last and b.first <= a.last)
_relation("overlaps before", "rr", _overlaps_before)
_relation("overlaps after", "rr", lambda a, b: _overlaps_before(b, a))
_relation("finishes", "pr rr", lambda a, b: a.last == b.last and a.first >= b.first)
_relation("finished by", "rp rr", lambda a, b: a.last == b.last and a.first <= b.first)
_relation("includes", "rp rr", lambda a, b: a.first <= b.first and b.last <= a.last)
_relation("during", "pr rr", lambda a, b: b.first <= a.first and a.last <= b.last)
_relation("starts", "pr rr", lambda a, b: a.first == b.first and a.last <= b.last)
_relation("started by", "rp rr", lambda a, b: a.first == b.first and a.last >= b.last)
_relation("coincides", "pp rr", lambda a, b: a == b)

_READERS: dict[str, Callable[[str], Value]] = {
    "": str,
    "@": iso.read_any,
    "date": iso.read_date,
    "time": iso.read_time,
    "date and time": iso.read_date_time,
    "duration": iso.read_duration,
}
_ENDPOINT = rf"(-?[0-9]*+\.?[0-9]++|-?[0-9]++|@?{STRING}|[a-z][a-z ]{{3,15}}\(\s*+{STRING}\s*+\)|)"
_RANGE = re.compile(rf"([\[\](])\s*+{_ENDPOINT}\s*+\.\.\s*+{_ENDPOINT}\s*+([\[\])])", re.DOTALL)


@built_in()
def range_(from_: str) -> Range:
    if not (match := _RANGE.fullmatch(from_.strip())):
        raise Invalid("the text is not a range of two literals, such as [1..10]")
    start, end = _endpoint(match[2]), _endpoint(match[3])
    start_included, end_included = match[1] == "[", match[4] == "]"
    # A range with one end left out, as in (..10], is the comparison `<= 10`.
    if start is None and end is not None and not start_included:
        return Range.compared("<=" if end_included else "<", end)
    if end is None and start is not None and not end_included:
        return Range.compared(">=" if start_included else ">", start)
    if compare("<=", start, end) is not True:
        raise Invalid("the range does not go from a lower value to a higher one of its type")
    return Range(start, end, start_included, end_included)


def _endpoint(text: str) -> Value:
    """Read one end of a range's text: a number, a string, a temporal literal, or nothing."""
    if '"' not in text:
        return number_from_plain_text(text) if text else None
    opening, closing = text.index('"'), text.rindex('"')
    if not (read := _READERS.get(text[:opening].strip().removesuffix("(").strip())):
        raise Invalid("an end of the range is not a literal")
    return read(unescape(text[opening : closing + 1]))
