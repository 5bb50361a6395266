import pytest

from tests.formats.dmn.files import decision, literal, load


def value_of(expression, variables=None):
    return load(decision("d", literal(expression))).evaluate("d", variables or {})


def test_a_large_order_is_found_unless_the_rate_is_missing(page):
    expression, orders = page.read("some order"), {"orders": [{"total": 900}]}
    assert value_of(expression, orders | {"tax rate": 0.2}) is True
    assert value_of(expression, orders) is None
    page.assert_every_block_ran()


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("approvers[-1]", "bob"),
        ("0.1 + 0.2 = 0.3", True),
        ("1 / 0", None),
        ('"5" > 4', None),
        ("orders[total > 10].id", [2]),
        ("x in [1..10)", False),
    ],
)
def test_what_differs_from_python(page, expression, value):
    assert f"`{expression}`" in page.path.read_text(encoding="utf-8")
    orders = [{"id": 1, "total": 10}, {"id": 2, "total": 11}]
    assert value_of(expression, {"approvers": ["ann", "bob"], "orders": orders, "x": 10}) == value
