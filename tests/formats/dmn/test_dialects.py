from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from orchestra.formats import dmn
from orchestra.formats.dmn.analysis import analyse
from tests.formats.dmn.files import CAMUNDA_7, CAMUNDA_8, FLOWABLE, decision, literal, load, table

RISK = decision("risk-level", table("score", "risk", '>= 700 | "low"', '< 700 | "high"'))


def matches(cell, value, *, dialect, column="x", **options):
    logic = table(column, "y", f"{cell} | true", **options)
    return load(decision("d", logic), dialect=dialect).evaluate("d", {"x": value, "limit": 5})


def test_camunda_7_sees_the_outputs_of_decisions_before_it_by_their_names():
    decisions = load(
        RISK,
        decision("tags", table("score", "tag n", '- | "a" | 1', '- | "b" | 2', policy="COLLECT")),
        decision("middle", literal("1"), requires=["#risk-level", "#tags"]),
        decision("top", literal("[risk, tag]"), requires=["#middle"]),
        dialect=CAMUNDA_7,
    )
    assert decisions.evaluate("top", {"score": 710, "risk": "stale"}) == ["low", ["a", "b"]]


def test_camunda_8_sees_a_decision_by_its_id_and_leaves_variables_alone():
    top = decision("top", literal("[`risk-level`, risk]"), requires=["#risk-level"])
    decisions = load(RISK, top, dialect=CAMUNDA_8)
    assert decisions.evaluate("top", {"score": 710, "risk": "mine"}) == ["low", "mine"]


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        ("x:integer", "5", "5"),
        ("x:long", "> 4", 5.0),
        ("x:double", "[1..2]", "1.5"),
        ("x:boolean", "true", "true"),
        ("x:string", '"5"', 5),
        ("x:date", '> date and time("2030-01-01T12:00:00")', "2030-01-01T12:00:01"),
        ("x:date", '< date and time("2030-01-01T12:00:00")', date(2030, 1, 1)),
        ("x:date", 'date and time("2030-01-01T13:00:00+01:00")', "2030-01-01T12:00:00"),
        ("x:date", 'date("2030-01-01")', datetime(2030, 1, 1, 9, tzinfo=UTC)),
        ("x", "cellInput > 4", 5),
        ("x", "limit > 4", "anything"),
        ("x", "${cellInput == '5'}", 5),
        ("x.size()", "2", [7, 8]),
        ("x=='a'", "true", "a"),
    ],
)
def test_camunda_7_cells_and_types(column, cell, value):
    assert matches(cell, value, dialect=CAMUNDA_7, column=column) is True


def test_camunda_7_names_its_input():
    extra = 'camunda:inputVariable="it"'
    assert matches('starts with(it, "a")', "ab", dialect=CAMUNDA_7, input_extra=extra) is True


def test_camunda_7_reads_an_instant_on_the_sites_clock():
    logic = table("x:date", "y", 'date and time("2030-01-01T13:00:00") | true')
    decisions = load(decision("d", logic), dialect=CAMUNDA_7)
    variables = {"x": datetime(2030, 1, 1, 12, tzinfo=UTC)}
    assert dmn.trace(decisions, "d", variables, zone=ZoneInfo("Europe/Berlin")).value is True


def test_camunda_7_fails_on_a_value_that_it_cannot_convert():
    with pytest.raises(dmn.DecisionError, match="'x' is a number that is no valid integer"):
        matches("> 1", 1.5, dialect=CAMUNDA_7, column="x:integer")


def test_camunda_8_takes_no_notice_of_a_columns_type():
    logic = table("x:string", "y:string", "[1] | 2")
    assert load(decision("d", logic), dialect=CAMUNDA_8).evaluate("d", {"x": 1}) == 2


def test_a_function_from_a_plug_in_is_a_problem():
    with pytest.raises(dmn.DecisionError, match="no function 'custom'"):
        matches("custom(?)", 1, dialect=CAMUNDA_7)


@pytest.mark.parametrize(
    ("cell", "yes", "no"),
    [
        ('== "a"', "a", "b"),
        ('"a"', "a", None),
        ("!= 'a'", None, "a"),
        ("> 5", "6", None),
        ("> 1 && x < limit", 4, 5),
        ("== true", "true", False),
        ('.startsWith("a")', "ab", "ba"),
        ("${x % 2 == 0 and not(x gt 10)}", 4, 12),
        ("${empty x}", "", "a"),
        ("${x[0].a == 1 ? true : false}", [{"a": 1}], [{"a": 2}, {"a": 1}]),
        ("> date:toDate('2030-01-01')", date(2030, 1, 2), date(2030, 1, 1)),
        ("== date:addDate(fn_date('2030-01-31'), 0, 1, 1)", "2030-03-01", "2030-02-28"),
        ("""${collection:allOf('"a,b", "c"', x)}""", "c", "a"),
        ("${collection:anyOf(x, '1, 2')}", [2, 3], [3]),
        ("${collection:noneOf(x, 1)}", [2], [1, 2]),
    ],
)
def test_flowable_cells(cell, yes, no):
    assert matches(cell, yes, dialect=FLOWABLE) is True
    assert matches(cell, no, dialect=FLOWABLE) is None


def test_flowable_needs_an_input_only_when_a_cell_reads_it_and_then_a_boolean_is_false():
    logic = table("x flag:boolean y", "out", "1 | false | - | 1", "- | - | 1 | 2", policy="FIRST")
    decisions = load(decision("d", logic), dialect=FLOWABLE)
    assert decisions.evaluate("d", {"x": 1}) == 1
    with pytest.raises(dmn.DecisionError, match="no variable 'y'"):
        decisions.evaluate("d", {"x": 2})


def test_a_flowable_output_sees_those_before_it():
    logic = table("x", "total:number", "- | total + 1", "- | ${total + x}", policy="RULE ORDER")
    assert load(decision("d", logic), dialect=FLOWABLE).evaluate("d", {"x": 5}) == [1, 6]


def test_a_flowable_table_is_checked_for_gaps_and_for_forgotten_quotes():
    logic = table("x", "y", "< -5 | low", '> -5 && x != 0 | "high"')
    checked = dmn.find(load(decision("d", logic), dialect=FLOWABLE), "d")
    assert "variable named 'low'" in checked.warnings[0]
    logic = table("x", "y", "< -5 | 1", "> -5 | 2")
    checked = dmn.find(load(decision("d", logic), dialect=FLOWABLE), "d")
    assert analyse(checked).gaps == [{"x": -5}]
