import re
from collections import ChainMap
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from orchestra.core.expressions import feel
from orchestra.core.values.mistakes import Mistake
from tests.core.expressions.feel.unary_tests import passes

VARIABLES = {
    "approvers": ["alice", "bob"],
    "orders": [{"id": 1, "total": 5}, {"id": 2, "total": 50}],
    "Applicant Age": 20,
    "reason for return": "size",
    "some value": 1,
    "net-price": 8,
    "date": "a variable",
}


def value_of(text, variables=VARIABLES, **options):
    return feel.parse(text).evaluate(variables, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("approvers[1]", "alice"),
        ("approvers[-1]", "bob"),
        ("approvers[0]", None),
        ("0.1 + 0.2 = 0.3", True),
        (r'"\d"', r"\d"),
        ("coupon != null", False),
        ("count = null", True),
        ("orders[total > 10].id", [2]),
        ("orders.total", [5, 50]),
        ('if is defined(coupon) then "yes" else "no"', "no"),
        ("{a: 1, b: {c: a + 1}}.b.c", 2),
        (r'matches("a1", "^a\d$")', True),
        ("Applicant Age > 18", True),
        ('reason for return = "size" and some value in (1, 2)', True),
        ("some value = 1 and some x in orders satisfies x.total > 10", True),
        ("`net-price` * 2 // twice\n /* and */ + 1", 17),
        ('date("2030-01-02").day', 2),
        ("{profit and loss: 2, twice: profit and loss * 2}.twice", 4),
        ("5 in (]1..5[, ? > 4)", True),
        ("1 in (2 > 1)", None),
        ("{f: function(n) if n = 0 then 0 else n + f(n - 1), r: f(n: 10)}.r", 55),
        ("for i in [1..3) return i", [1, 2]),
        ("null or true", True),
        ("null and true", None),
        ("1 / 0", None),
    ],
)
def test_an_expression(text, expected):
    assert value_of(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("get or else(null, 1)", "1"),
        ("assert(1, true)", "1"),
        (
            '[is blank(" "), is empty([]), and([true, false]), or(true, false)]',
            "[true, true, false, true]",
        ),
        ('trim(" a ")', "a"),
        (r'extract("a1 b22", "\d+")', '["1", "22"]'),
        ("string length(uuid())", "36"),
        ('[to base64("FEEL"), from base64("RkVFTA==")]', '["RkVFTA==", "FEEL"]'),
        ("partition([1, 2, 3], 2)", "[[1, 2], [3]]"),
        ("duplicate values([1, true, 1.0, 2])", "[1]"),
        ('last day of month(date("2028-02-01"))', "2028-02-29"),
        ("random number() in [0..1]", "true"),
        ('put all(put({}, "a", 1), {b: 2})', "{a: 1, b: 2}"),
        ('context put({}, ["a", "b"], 1)', "{a: {b: 1}}"),
        ('get value(context: {a: {b: 1}}, keys: ["a", "b"])', "1"),
        ('to json({a: [1.5, null, @"P1M"]})', '{"a":[1.5,null,"P1M"]}'),
        (r'from json("{\"a\": 0.1}").a + 0.2', "0.3"),
        (
            'date and time(@"2030-07-01T10:00:00Z", "Europe/Berlin")',
            "2030-07-01T12:00:00@Europe/Berlin",
        ),
        ('date and time("2030-07-01T12:00:00+02:00[Europe/Berlin]").hour', "12"),
        ('@"2030-03-31T01:30:00@Europe/Berlin" + @"PT1H"', "2030-03-31T03:30:00@Europe/Berlin"),
        ('string join(["a", "b"], ", ", "[", "]")', "[a, b]"),
        ('number("12.5") * 8', "100.0"),
        ("[decimal(2.5, 0), round up(-5.51, 1), decimal(1234, -2)]", "[2, -5.6, 1200]"),
        ("[product(2, 3), median([1, 4]), log(1), count([])]", "[6, 2.5, 0, 0]"),
        ('[substring after("a-b", "-"), starts with("ab", "a")]', '["b", true]'),
        ('years and months duration(@"2030-01-31", @"2031-03-30")', "P1Y1M"),
        ('[week of year(@"2027-01-01"), date(2030, 2, 30)]', "[53, null]"),
        ('context([{key: "a", value: 1}])', "{a: 1}"),
        ("sort([3, 1, 2], function(a, b) a > b)", "[3, 2, 1]"),
    ],
)
def test_a_function(text, expected):
    assert feel.to_text(value_of(text)) == expected


def test_a_failed_assertion_is_never_null():
    with pytest.raises(feel.AssertionFailed, match="no total"):
        value_of('get or else(assert(x, x != null, "no total"), 1)')


@pytest.mark.parametrize(
    ("text", "yes", "no"),
    [
        ("< 5, [10..20]", 10, 5),
        ('not("a", "b")', None, "a"),
        ("not(< 5)", 5, None),
        ("approvers", "bob", "eve"),
        ("null", None, 0),
        ("false", False, None),
        ('contains(?, "a")', "ab", "b"),
    ],
)
def test_unary_tests(text, yes, no):
    assert passes(yes, text, VARIABLES) is True
    assert passes(no, text, VARIABLES) is False


def test_a_name_with_a_keyword_or_a_symbol_can_be_declared():
    variables = {"days in stock": 3, "net-price": 2}
    expression = feel.parse("days in stock * net-price", names=frozenset(variables))
    assert expression.evaluate(variables) == 6


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("a == 1", "single ="),
        ("a && b", "'and'"),
        ("a = 'x'", "double quotes"),
        ("${a}", "JUEL"),
        ("a not in [1]", "not(…)"),
        ("not a", "not(…)"),
        ("a gt 5", "backticks"),
        ("a is null", "backticks"),
        ("if a then b", "'else'"),
        ("1 /* a", "*/"),
        ("f(a: 1, a: 2)", "rename"),
    ],
)
def test_bad_syntax_gets_a_hint(text, hint):
    with pytest.raises(Mistake) as caught:
        feel.parse(text)
    assert hint in caught.value.hint


def test_unknown_functions():
    expression = feel.parse("{f: function(g) g(1), r: f(abs) + price(count(x))}")
    assert str(expression.wrong_call()) == "there is no function 'price'"


@pytest.mark.parametrize(
    "text", ["pin + 1", "date(pin)", "number(pin)", "pin.x", "[1][pin]", 'matches("", pin)', "-pin"]
)
def test_a_remark_gives_a_reason_and_no_value(text):
    remarks = []
    assert value_of(text, {"pin": "(hunter2"}, remarks=remarks) is None
    [remark] = remarks
    assert "hunter2" not in remark


def test_only_the_variables_that_are_needed_are_read():
    read = []

    class Recording(ChainMap):
        def __getitem__(self, key):
            read.append(key)
            return super().__getitem__(key)

    assert value_of("if a then count([b]) else c", Recording({"a": True, "b": 1, "c": 2})) == 1
    assert read == ["a", "b"]


@pytest.mark.parametrize("text", ["x", "x.pattern", "x.__class__", "s.upper()", "x.sub(s, s)"])
def test_pythons_objects_are_out_of_reach(text):
    assert value_of(text, {"x": re.compile("a"), "s": "a"}) is None


def test_the_clock_is_the_callers():
    options = {"now": datetime(2030, 1, 1, 23, tzinfo=UTC), "zone": ZoneInfo("Asia/Tokyo")}
    assert feel.to_text(value_of("[today(), now().hour]", **options)) == "[2030-01-02, 8]"


@pytest.mark.parametrize(
    "value",
    [
        date.min,
        datetime.max.replace(tzinfo=UTC),
        datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
        time(1, 2, 3, 4),
        timedelta(days=-1, microseconds=1),
        {"a": [Decimal("1.10"), None, True]},
    ],
)
def test_a_python_value_comes_back_as_it_was(value):
    assert repr(feel.to_python(value_of("x", {"x": value}))) == repr(value)


def test_floats_and_uuids_are_read_as_they_are_written():
    value = value_of("[x, y]", {"x": 0.1, "y": UUID(int=0)})
    assert value == [Decimal("0.1"), "00000000-0000-0000-0000-000000000000"]


def test_a_value_becomes_a_variable():
    value = feel.to_variable(value_of('{a: [4 / 2.0, 0.5, @"10:00:00", @"P14M", @"P1D"]}'))
    assert repr(value) == repr({"a": [2, Decimal("0.5"), "10:00:00", "P1Y2M", timedelta(days=1)]})
    for text in ("[[1..2]]", "function() 1"):
        with pytest.raises(Mistake, match="cannot be kept in a variable"):
            feel.to_variable(value_of(text))
