import pytest

from orchestra.core.expressions import feel
from orchestra.core.values.mistakes import Mistake


def doubled(first, step, times=40):
    """A context in which each entry is twice the size of the one before it."""
    entries = [f"a{n + 1}: {step.replace('a', f'a{n}')}" for n in range(times)]
    return f"{{a0: {first}, {', '.join(entries)}}}.a{times}"


@pytest.mark.parametrize(
    "text", ["1" + " " * 20_000, "[" * 200 + "]" * 200, "1" + " + 1" * 200, "1e7000", "9" * 7000]
)
def test_an_expression_that_is_too_large_is_refused(text):
    with pytest.raises(Mistake) as caught:
        feel.parse(text)
    assert "The limit is" in caught.value.hint


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("for i in 1..1e30 return i", "100,000 items"),
        ('for i in @"0001-01-01"..@"9999-01-01" return i', "100,000 items"),
        ("some i in 1..9999, j in 1..9999 satisfies false", "500,000 steps"),
        (doubled('"x"', "a + a"), "1,000,000 characters"),
        (doubled("[1]", "[a, a]"), "500,000 steps"),
        (f"flatten({doubled('[1]', '[a, a]')})", "500,000 steps"),
        (f"string({doubled('[1]', '[a, a]')})", "500,000 steps"),
        (f"distinct values({doubled('[1]', '[a, a]')})", "500,000 steps"),
        ("for i in 1..200 return [partial[-1]]", "limit of 100"),
        ('replace(long, "a", long)', "1,000,000 characters"),
        ("string join(for i in 1..9999 return long)", "1,000,000 characters"),
        ("{f: function(n) f(n + 1), r: f(0)}", "limit of 64"),
        ("10 ** 10 ** 10 ** 10 ** 10", "6,145 digits"),
        ("for i in 1..9999 return 1e6000", "500,000 steps"),
        ("exp(1e30)", "6,145 digits"),
        ('number("1e99999")', "6,145 digits"),
        ("huge", "6,145 digits"),
        ("endless", "limit of 100"),
        (r'matches(long + "!", "^(a|aa)+\1$")', "seconds"),
        ('matches("a", "((a{999}){999}){999}")', "20,000 parts"),
        ('matches("a", long)', "1,000 characters"),
    ],
    ids=lambda text: text[:40],
)
def test_a_passed_limit_stops_the_evaluation_and_is_never_null(text, limit):
    endless = []
    endless.append(endless)
    variables = {"long": "a" * 5000, "huge": 10**7000, "endless": endless}
    with pytest.raises(feel.LimitExceeded, match=limit):
        feel.parse(f"get or else({text}, 0)").evaluate(variables)


@pytest.mark.parametrize("pattern", ["(?R)", "(?x)a{9 9}", "(a){e<=1}", "[[](a{99}){99}]"])
def test_a_pattern_has_no_way_round_the_limits(pattern):
    assert feel.parse('matches("a", p)').evaluate({"p": pattern}) is None


def test_ordinary_work_on_ten_thousand_items_is_within_the_limits():
    orders = [{"id": n, "total": n % 10} for n in range(10_000)]
    expression = feel.parse("sum(for order in orders[total > 4] return order.total * 2)")
    assert expression.evaluate({"orders": orders}) == 70_000
