"""JUEL gives one value, whether it stands in a BPMN file or in a decision."""

import re
from datetime import UTC, date, datetime

import pytest

from orchestra.core.expressions import JUEL, EvaluationError, Reading, parse
from orchestra.core.expressions.equivalence import mean_the_same
from orchestra.formats.dmn import DecisionError
from tests.factories import people
from tests.formats.bpmn.drawing import choice, run, said
from tests.formats.bpmn.test_running import file
from tests.formats.dmn.files import FLOWABLE, decision, load, table

VARIABLES = {
    "items": [1, 2, 3],
    "name": "Ann",
    "nothing": None,
    "order": {"due": date(2030, 1, 31)},
    "one": 1,
}


def in_bpmn(text):
    return Reading(VARIABLES, datetime.now(UTC)).evaluate(parse(JUEL + text))


def in_dmn(text):
    logic = table("one", "out", f"- | ${{{text}}}")
    return load(decision("d", logic), dialect=FLOWABLE).evaluate("d", VARIABLES)


@pytest.mark.parametrize("evaluate", [in_bpmn, in_dmn])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("items[-1]", None),
        ("items[3]", None),
        ("items[one]", 2),
        ("items['0']", 1),
        ("items[nothing]", None),
        ("items.size()", 3),
        ("items.contains(2.0)", True),
        ("items.contains(true)", False),
        ("name.toUpperCase().startsWith('AN')", True),
        ("not name == 'Bob'", False),
        ("not (name == 'Bob')", True),
        ("1 < 2 == 3 < 4", True),
        ("1 == 1 == true", True),
        ("items == name", False),
        ("nothing <= nothing", True),
        ("-nothing", 0),
        ("nothing / nothing", 0),
        ("nothing mod nothing", 0),
        ("items[-0.5]", 1),
        ("items[1.9]", 2),
        ("one * .5", 0.5),
        ("'\u00a0a '.trim()", "\u00a0a"),
        ("'é\U0001f600'.length()", 3),
        ("'1' + ''", 1),
        ("name + '!'", "Ann!"),
        ("-7 mod 2", -1),
        ("one div 2", 0.5),
        ("empty unset", True),
        ("one == 1 ? one:len(items)", 1),
        ("order.due > '2030-01-30T12:00:00'", True),
        ("date:addDate(order.due, 0, 1, 0)", date(2030, 2, 28)),
        ("date:subtractDate('2030-03-01', 1, 0, 1)", date(2029, 2, 28)),
        ("collection:allOf(items, '1, 3')", True),
    ],
)
def test_an_expression_has_one_value(evaluate, text, expected):
    assert evaluate(text) == expected


@pytest.mark.parametrize("evaluate", [in_bpmn, in_dmn])
@pytest.mark.parametrize(
    "text",
    [
        "unset",
        "nothing.equals('a')",
        "items.size",
        "not one == 1",
        "name > 1",
        "date:addDate(order.due, 9000, 0, 0)",
    ],
)
def test_an_error_is_one_everywhere(evaluate, text):
    with pytest.raises((EvaluationError, DecisionError)):
        evaluate(text)


def test_a_cells_error_quotes_no_value():
    with pytest.raises(DecisionError, match="cannot compare") as raised:
        in_dmn("name > 1")
    assert "Ann" not in str(raised.value)


def test_the_cells_of_a_table_share_one_limit():
    logic = table("x", "y", *["${x.contains('b')} | 1"] * 100)
    with pytest.raises(DecisionError, match="limit"):
        load(decision("d", logic), dialect=FLOWABLE).evaluate("d", {"x": "a" * 1_000_000})


@pytest.mark.parametrize("text", ["not a == b", "a == b == c"])
def test_what_juel_groups_differently_is_not_taken_for_our_own_language(text):
    assert not mean_the_same(text, JUEL + text)


@pytest.mark.parametrize("evaluate", [in_bpmn, in_dmn])
@pytest.mark.parametrize("separator", [" ", "."])
def test_digits_that_are_joined_with_a_separator_are_not_added(evaluate, separator):
    assert evaluate(f"'5' + '{separator}' + '7'") == f"5{separator}7"


def test_a_variable_with_the_name_of_a_prefix_may_stand_before_the_colon_of_a_choice():
    reading = Reading({"date": "given"}, datetime.now(UTC))
    assert reading.evaluate(parse(JUEL + "true ? date:now()")) == "given"


def for_no_engine(source):
    return re.sub(rb' xmlns:[cz]="[^"]*"', b"", source)


@pytest.mark.parametrize("text", ["names[-1] == 'a'", "not done == 'x'"])
def test_what_juel_reads_otherwise_is_a_warning_in_a_file_that_names_no_engine(text):
    source = choice(f"${{{text}}}")
    assert "something else in JUEL" in said(for_no_engine(source), "warnings")["g-yes"]
    assert "g-yes" not in said(source, "warnings")
    assert "g-yes" not in said(for_no_engine(choice(text)), "warnings")


@pytest.mark.parametrize(
    ("text", "words"), [("lenn(a)", "no function 'lenn'"), ("names[-1]", "not read as JUEL")]
)
def test_documentation_that_will_not_show_its_value_is_a_warning(text, words):
    task = f'<userTask id="t"><documentation>Ask ${{{text}}}.</documentation></userTask>'
    assert words in said(file(task), "warnings")["t"]


@pytest.mark.django_db
def test_a_negative_index_gives_a_task_to_nobody():
    [person] = people("last")
    task = '<userTask id="t" c:assignee="${names[-1]}"/>'
    instance = run(file(task), names=[person.username])
    assert not instance.tasks.filter(assignee=person).exists()
    assert run(file(task.replace("-1", "0")), names=["last"]).tasks.get().assignee == person
