from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from orchestra.core.expressions import EvaluationError, Reading, parse
from orchestra.core.values.mistakes import Mistake

NOW = datetime(2030, 1, 2, tzinfo=UTC)
DATA = {
    "n": 5,
    "price": Decimal("0.10"),
    "name": "Ada",
    "none": None,
    "yes": True,
    "order": {"lines": [{"qty": 2}, {"qty": 3}], "in": 1},
    "votes": ["approve", "reject"],
    "day": date(2030, 1, 1),
    "notes": 1,
    "größe": 2,
}


def value(text):
    return Reading(DATA, NOW).evaluate(parse(text))


@pytest.mark.parametrize(
    "text",
    [
        "n == 5",
        "n = 5",
        "= n > 4",
        "${n >= 5 && !(n < 5)}",
        "#{n gt 4 || false}",
        "1 < n <= 5",
        "n == 5.0 and price == 0.1 and price < 1",
        "price * 3 == 0.3",
        "none == null and n != None and none is None and n is not None",
        "not(n == 4) and not n == 4",
        "order.lines[1].qty + order['lines'][0].qty == 5 and order.in == 1",
        "order.lines[-1].qty == 3",
        "'approve' in votes and 'x' not in votes and 'd' in name and 'lines' in order",
        'contains(name, "Ad") and len(votes) == count(votes)',
        "sum([1, 2.5]) == 3.5 and min(3, n) == 3 and max([3, n]) == 5 and sum([]) == 0",
        "defined(n) and defined(none) and !defined(missing) and !defined(order.x.y)",
        "day + duration('P1D') == date(now()) and date('2030-01-01') == day",
        "date('2030-01-01T23:00:00Z') < now()",
        "-n + 7 // 2 * 2 % 4 == -3 and 1_000 == 1e3",
        "yes or missing",
        "notes == 1 and größe == 2",
        r"'it\'s' == " + '"it\'s"',
    ],
)
def test_holds(text):
    assert value(text) is True


def test_dates_subtract_to_a_duration():
    assert value("date(now()) - day") == timedelta(days=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("missing > 1", "no variable 'missing'"),
        ("order.total", "order has no 'total'"),
        ("name == 5", "cannot compare the text 'Ada' with the number 5"),
        ("yes == 1", "cannot compare the boolean"),
        ("none < 1", "cannot compare null"),
        ("day < now()", "cannot compare the date"),
        ("5 in votes", "cannot look for"),
        ("n and yes", "expected true or false"),
        ("n / 0", "cannot work out"),
        ("name * 1000000000", "cannot work out"),
        ("name.upper", "name has no 'upper'"),
        ("name.__class__", "has no '__class__'"),
        ("date('soon')", "not an ISO 8601 date"),
        ("min([])", "empty list"),
    ],
)
def test_is_never_quietly_false(text, message):
    with pytest.raises(EvaluationError, match=message):
        value(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n >", "syntax error at its end"),
        ("n ? 1", r"syntax error at '\? 1'"),
        ("name.upper()", "syntax error"),
        ("n android", "syntax error"),
        ("lenn(votes)", "no function 'lenn'"),
        ("len()", "given 0 arguments"),
        ("-" * 500 + "1", "nested too deeply"),
        ("1" * 3000, "too long"),
    ],
)
def test_is_refused_when_parsed(text, message):
    with pytest.raises(Mistake, match=message):
        parse(text)
