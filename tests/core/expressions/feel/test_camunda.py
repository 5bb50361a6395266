"""Where Camunda's FEEL departs from the standard, a diagram and a file for Camunda follow it."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from orchestra.core.expressions import FEEL, Reading, parse
from tests.formats.dmn.files import CAMUNDA_7, CAMUNDA_8, STANDARD, decision, literal, load, table


def in_a_diagram(text):
    return Reading({}, datetime.now(UTC)).evaluate(parse(FEEL + text))


def in_a_decision(text, dialect=CAMUNDA_8):
    return load(decision("d", literal(text)), dialect=dialect).evaluate("d", {})


EVERYWHERE = [
    ('decimal(2.345, 2, "HALF_UP")', Decimal("2.35")),
    ('decimal(2.355, 2, "half_down")', Decimal("2.35")),
    ('decimal(n: -2.341, scale: 2, mode: "FLOOR")', Decimal("-2.35")),
    ('decimal(2.341, 2, "UP") + decimal(2.349, 2, "DOWN")', Decimal("4.69")),
    ('decimal(2.3, 2, "UNNECESSARY")', Decimal("2.3")),
    ('decimal(2.345, 2, "UNNECESSARY")', None),
    ('decimal(2.345, 2, "NEAREST")', None),
    ('number("12,000", ",")', 12_000),
    ('number("12 000.25", " ")', Decimal("12000.25")),
    ('duration("PT-30M")', timedelta(minutes=-30)),
    ('duration("P1DT-1H")', timedelta(hours=23)),
    ('duration("-PT-0.5S")', timedelta(seconds=0.5)),
    ('string(@"P-2Y-1M")', "-P2Y1M"),
    ('[duration("P"), duration("PT"), duration("P-"), duration("P1DT")]', [None] * 4),
    ("sublist(list: [5, 6, 7], start: 2, length: 1)", [6]),
    ("append(list: [5], items: [6, 7])", [5, 6, 7]),
    ('extract(input: "a7", pattern: "[0-9]")', ["7"]),
    ('string join(["a", "b"], "-", null, null)', "a-b"),
    ('put({}, ["a", "b"], 1)', {"a": {"b": 1}}),
    ('cycle(3, @"P1M")', "R3/P1M"),
    (r'is blank("\f")', True),
    ("4 + 1 instance of number", True),
    ("-1 instance of number = true", True),
    ("now() instance of date time", True),
    ('@"P1Y" instance of year-month-duration', True),
    ('@"P1Y" instance of day-time-duration', False),
    ("{net  price: 4}.`net  price`", 4),
    ('to json(@"2030-01-05T09:00:00@Europe/Rome")', '"2030-01-05T09:00:00+01:00[Europe/Rome]"'),
    ('to json([@"P2DT5M", @"-PT90M", @"PT0S"])', '["PT48H5M","PT-1H-30M","PT0S"]'),
    ("to json([[2..3), function(a) a])", '["[2..3)","function(a)"]'),
]
# An expression, its value in Camunda, and its value by the standard.
DEPARTURES = [
    ("abs(number: -4)", 4, None),
    ("union(lists: [[5], [5, 6]])", [5, 6], None),
    ("concatenate([[5], [6]])", [5, 6], [[5], [6]]),
    ("concatenate([5], null)", [5, None], None),
    ("sublist([], 1, 3)", [], None),
    ("sublist([5, 6], -3)", [5, 6], None),
    ("insert before([5], 2, 6)", [5, 6], None),
    ("remove([5], 2)", [5], None),
    ("{a: 1, a: 2}", {"a": 2}, None),
    ('context([{key: "a", value: 1}, {key: "a", value: 2}])', {"a": 2}, None),
    ('context put({a: 1}, ["a", "b"], 2)', {"a": {"b": 2}}, None),
    ('[5, 6][if item = 5 then "no" else true]', [6], None),
    ("for x in 5 return x", None, [5]),
    ("every x in 5 satisfies x > 1", None, True),
    ('"a"[1]', None, "a"),
    ('count("abc")', None, 1),
    ('upper case(["a"])', None, "A"),
    ("5 instance of integer", False, None),
    ("5 in (2 > 1)", True, None),
    ('string({"a-b": ["x"], c: 1})', '{a-b:["x"], c:1}', '{"a-b": ["x"], c: 1}'),
    ('string([@"PT0S", @"P0M"])', "[P0D, P0Y]", "[PT0S, P0M]"),
    ('@"09:00:00Z" = @"10:00:00+01:00"', False, True),
    ('@"09:00:01.5".second', 1, Decimal("1.5")),
    ('date and time("2030-01-05T09:00:00+01:00@Europe/Rome").hour', 9, None),
    ("sqrt(2) = 1.4142135623730951", True, False),
    (r'matches("é", "^\w$")', False, True),
    (r'replace("a.é-1", "[^\w-]", "")', "a-1", "aé-1"),
    (r'split("a.b", "\Q.\E")', ["a", "b"], None),
]


@pytest.mark.parametrize("evaluate", [in_a_diagram, in_a_decision])
@pytest.mark.parametrize(("text", "expected"), EVERYWHERE + [row[:2] for row in DEPARTURES])
def test_an_expression_has_camundas_value(evaluate, text, expected):
    assert evaluate(text) == expected


@pytest.mark.parametrize(("text", "expected"), EVERYWHERE + [row[::2] for row in DEPARTURES])
def test_a_standard_file_has_the_additions_and_none_of_the_departures(text, expected):
    assert in_a_decision(text, STANDARD) == expected


@pytest.mark.parametrize("text", ["sublist([5], 0)", "remove([5], 0)", "insert before([5], 0, 1)"])
def test_there_is_no_position_zero(text):
    assert in_a_diagram(text) is None


@pytest.mark.parametrize("dialect", [CAMUNDA_7, CAMUNDA_8])
@pytest.mark.parametrize(
    ("cell", "value", "matches"),
    [
        ("customer.vip", 5, True),
        ("customer.vip", None, True),
        ("customer.vip", False, True),
        ("customer.barred", 5, False),
        ("customer.barred", False, True),
        ("not(customer.barred)", 5, True),
        ("not(customer.vip)", 5, False),
        ("1, customer.vip", 5, True),
        ("if customer.vip then true else false", "a", True),
        ("[true][1]", 5, True),
        ("true", 5, False),
        ("true", False, False),
        ("not(true)", 5, False),
        ("abs(?)", 5, False),
        ("abs(?) = 5", 5, True),
        ("abs(unset)", None, True),
        ("not(abs(unset))", 5, True),
    ],
)
def test_a_cell_matches_as_it_does_in_camunda(dialect, cell, value, matches):
    logic = table("x", "out", f"{cell} | true", "- | false", policy="FIRST")
    variables = {"x": value, "customer": {"vip": True, "barred": False}}
    assert load(decision("d", logic), dialect=dialect).evaluate("d", variables) is matches
