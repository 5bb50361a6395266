"""Decision tables: their cells, pasting, DMN, problems, and what they do to a request."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from django.contrib.auth import get_user_model
from django.utils import translation
from hypothesis import given
from hypothesis import strategies as st

from orchestra import Toolbox, engine
from orchestra.designs import difference, files, needs, tables
from orchestra.designs.blueprint import People
from orchestra.designs.tables import flaws, pasting, running, storage
from orchestra.designs.tables import grid as grids
from orchestra.designs.tables.cells import Cells
from orchestra.designs.tables.grid import Column, Grid, Row, Span, tidy
from orchestra.exceptions import DefinitionError, Fatal, InvalidInput
from orchestra.formats import dmn
from orchestra.reading.narration import decisions
from tests.designs.helpers import (
    MANAGERS,
    Sketch,
    ending,
    form,
    open_tasks,
    question,
    required,
    when,
)
from tests.factories import UserFactory
from tests.generating import examples

pytestmark = pytest.mark.django_db

SIZES = [{"value": "s", "label": "Small"}, {"value": "n", "label": "Not sure, really"}]
YES_OR_NO = [{"value": True, "label": "Yes"}, {"value": False, "label": "No"}]
LEVELS = "Amount\tLevel\n< 500\tLow\n>= 500\tHigh"


def asking(**options):
    return Sketch(**options).ask(
        required("amount", "number"),
        question("team"),
        question("day", "datetime", subtype="date"),
        question("size", "select", values=SIZES),
        question("urgent", "radio", values=YES_OR_NO),
    )


def cells_of(sketch):
    return Cells(sketch.setting, sketch.blueprint.node("table"))


def with_table(text, sketch=None, *, conventions=(), **options):
    sketch = (sketch or asking()).add("table")
    grid = pasting.pasted(cells_of(sketch), Grid(**options), text, conventions)
    return sketch.change("table", dmn=storage.write(grid))


def grid_of(sketch):
    return tables.grid_of(sketch.blueprint.node("table"))


def shown(sketch):
    grid = grid_of(sketch)
    return [cells_of(sketch).of_row(grid, row) for row in grid.rows]


def flaws_of(sketch):
    return [tuple(flaw) for flaw in flaws.of(cells_of(sketch), grid_of(sketch))]


def start(**variables):
    return engine.start("leave", variables=variables)


TEXTS = st.text(max_size=8) | st.sampled_from(
    ['", "', "\\", "${x}", "not a", "-", "(empty)", "]]>&<", "“a”", "a;b", "\\u0041", "null", "not"]
)
VALUES = {
    "text": TEXTS.map(tidy).filter(bool),
    "number": st.integers(-(10**9), 10**9).map(lambda number: f"{Decimal(number) / 1000:f}"),
    "date": st.dates().map(str),
    "boolean": st.sampled_from(["true", "false"]),
    "choice": st.sampled_from(["s", "n"]),
}
KEYS = {"text": "team", "number": "amount", "date": "day", "boolean": "urgent", "choice": "size"}


@st.composite
def spans(draw, type):
    ends = draw(st.lists(VALUES[type], min_size=2, max_size=2, unique=True))
    low, high = sorted(ends, key=Decimal if type == "number" else str)
    includes = draw(st.booleans()), draw(st.booleans())
    open_ended = [Span(low, "", includes[0], False), Span("", high, False, includes[1])]
    return draw(st.sampled_from([Span(low, high, *includes), *open_ended]))


@st.composite
def input_cells(draw, type):
    options = VALUES[type] | spans(type) if type in ("number", "date") else VALUES[type]
    is_negated = draw(st.booleans())
    options = options if is_negated else options | st.none()
    return grids.Test(tuple(draw(st.lists(options, max_size=3, unique=True))), is_negated)


@st.composite
def any_grid(draw):
    tested = draw(st.lists(st.sampled_from(list(KEYS)), min_size=1, unique=True))
    given = draw(st.lists(st.sampled_from(list(KEYS)[:4]), min_size=1, max_size=3))
    label = VALUES["text"]
    results = st.tuples(*(VALUES[type] | st.just("") for type in given))
    rows = st.builds(Row, st.tuples(*map(input_cells, tested)), results)
    return Grid(
        tuple(Column(KEYS[type], draw(label), type) for type in tested),
        tuple(Column(f"out_{place}", draw(label), type) for place, type in enumerate(given)),
        tuple(draw(st.lists(rows, min_size=1, max_size=3))),
        draw(st.booleans()),
    )


@examples(200)
@given(any_grid())
def test_a_grid_comes_back_from_its_dmn_which_runs_and_can_be_analysed(grid):
    assert storage.read(storage.write(grid)) == grid
    [decision] = dmn.every(dmn.Decisions.from_dmn(storage.write(grid).encode()))
    assert decision.problems == []
    assert "not checked" not in flaws.analyse(decision).incomplete


@examples(200)
@given(any_grid(), st.sampled_from(["en", "de"]))
def test_a_cell_is_read_back_from_the_words_that_show_it(grid, language):
    with translation.override(language):
        cells = cells_of(asking().add("table"))
        for row in grid.rows:
            for column, test in zip(grid.inputs, row.tests, strict=True):
                assert cells.test(column, cells.of_test(column, test)) == test
            for column, value in zip(grid.outputs, row.results, strict=True):
                assert cells.value(column, cells.of_value(column, value)) == value


@examples(100)
@given(VALUES["text"])
def test_any_text_fits_only_itself_and_is_given_as_it_is(text):
    row = Row((grids.Test((text,)),), (text,))
    grid = Grid((Column("team", text, "text"),), (Column("out", text, "text"),), (row,))
    table = running.decisions_for(grid, text)
    assert table.evaluate("table", {"input_1": text}) == text
    assert table.evaluate("table", {"input_1": text + "!"}) is None


@pytest.mark.parametrize(
    ("field", "typed", "expected"),
    [
        ("amount", "≤500", "<= 500"),
        ("amount", "500 - 5000", "500..5000"),
        ("amount", "-5--1", "-5..-1"),
        ("amount", "$500 to $5,000.50", "500..5000.5"),
        ("amount", ">=1 <2", ">= 1 and < 2"),
        ("amount", "5000+", ">= 5000"),
        ("amount", "1, 2;3", "1; 2; 3"),
        ("amount", "<> 0", "anything but 0"),
        ("amount", "any", ""),
        ("amount", "empty, < 5", "(empty); < 5"),
        ("day", "before", None),
        ("day", "< Jan 31, 2030", "< 2030-01-31"),
        ("day", "1.2.2030 - 28.2.30", "2030-02-01..2030-02-28"),
        ("team", 'Sales;  "Smith, Jones"', 'Sales, "Smith, Jones"'),
        ("size", "not sure, really", '"Not sure, really"'),
        ("size", "not small", "anything but Small"),
        ("size", "Huge", None),
        ("urgent", "WAHR", "Yes"),
        *(("amount", bad, None) for bad in ["5..1", "5k", "5 MIO", "15%", "1e5", "< 1 < 2", "<"]),
        *(("amount", bad, None) for bad in ["1,23,4", "amount + 1", "1" * 16, "--5", ";"]),
    ],
)
def test_a_cell_is_read_as_people_write_it_or_else_refused(field, typed, expected):
    cells = cells_of(asking().add("table"))
    column = cells.offered[field]
    if expected is None:
        with pytest.raises(InvalidInput):
            cells.test(column, typed)
    else:
        assert cells.of_test(column, cells.test(column, typed)) == expected


@pytest.mark.parametrize(
    ("field", "typed", "meaning"),
    [
        ("amount", "1,000", "1000"),
        ("amount", "1.500", "1.5"),
        ("amount", "1,5", "1.5"),
        ("day", "01/02/2030", "Jan. 2, 2030"),
        ("team", "Not known", "anything but known"),
    ],
)
def test_a_typed_cell_with_two_meanings_is_never_read_in_silence(field, typed, meaning):
    cells = cells_of(asking().add("table"))
    cells.test(cells.offered[field], typed)
    assert cells.notation.notes == [f"“{typed}” was read as “{meaning}”."]


@pytest.mark.parametrize(
    "text",
    [
        'Amount\tDay\tUrgent\tFee\tRemark\n< 1234.5\t2030-12-31\tyes\t1000\tSee "A" first',
        'amount ($)\tDay\tUrgent?\tFee\tRemark\r\n< $1,234.50\t12/31/2030\tTRUE\t1,000\t"See ""A""'
        '\nfirst"\r\n',
        "\ufeffFees\t\t\t\t\n\t\t\t\t\nAmount\tDay\tUrgent\tFee\tRemark\t\n"
        '<1.234,50\xa0€\t31.12.30\tWAHR\t1.000 €\tSee "A" first\t\n\n',
        "\tAmount\tDay\tUrgent\tFee\tRemark\r"
        '\t< 1\u202f234,5\t31/12/2030\tVRAI\t1\xa0000\tSee "A" first',
        'Fee\tAmount\tDay\tUrgent\tRemark\nCHF 1’000\t< 1\'234.50\t31-Dec-30\tja\tSee  "A" first ',
    ],
    ids=["clean", "american", "german", "french", "swiss"],
)
def test_a_table_is_the_same_however_a_spreadsheet_copies_it(text):
    assert shown(with_table(text)) == [["< 1234.5", "2030-12-31", "Yes", "1000", 'See "A" first']]


@pytest.mark.parametrize(
    ("text", "convention", "expected"),
    [
        ("Amount\tLevel\n1.500\tLow", ",", "1500"),
        ("Amount\tLevel\n1.500\tLow\n1,5\tA\n2.5\tB", ".", "1.5"),
        ("Day\tLevel\n01/02/2030\tLow", "dmy", "2030-02-01"),
    ],
)
def test_a_pasted_value_with_two_meanings_is_asked_about(text, convention, expected):
    with pytest.raises(InvalidInput, match=r"row 2.* can mean .* or "):
        with_table(text)
    assert shown(with_table(text, conventions=[convention]))[0][0] == expected


def test_a_pasted_result_gets_the_type_of_its_cells(manager):
    text = f"Team\tA\tB\tC\tD\tE\nSales\tManagers\t{manager.username}\t0042\tFALSE\t7"
    types = [column.type for column in grid_of(with_table(text)).outputs]
    assert types == ["group", "person", "text", "boolean", "number"]


def test_a_person_is_found_by_a_whole_name_that_only_they_have():
    ann = UserFactory(first_name="Joanne", last_name="Lee")
    cells, column = cells_of(asking().add("table")), Column("boss", "Boss", "person")
    assert cells.value(column, "joanne  lee") == str(ann.pk)
    with pytest.raises(InvalidInput, match="Nobody"):
        cells.value(column, "Anne Lee")
    UserFactory(first_name="Joanne", last_name="Lee")
    with pytest.raises(InvalidInput, match="Several people"):
        cells.value(column, "Joanne Lee")


def test_rows_without_headings_go_above_the_row_for_all_the_rest():
    sketch = with_table("Amount\tLevel\n< 5\tLow\n\tHigh")
    grid = pasting.pasted(cells_of(sketch), grid_of(sketch), "< 9\tMiddle\n")
    assert [row.results for row in grid.rows] == [("Low",), ("Middle",), ("High",)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\tLow\tExtra", "row 1 does not have one cell for each of: Amount, Level"),
        ("1\tLow\n2", "row 2 does not have one cell"),
        ("Amount\tGrade\n1\tLow", "no column “Level”"),
        ("Amount\tAmount\tLevel\n1\t2\tLow", "Two pasted columns"),
        ("1\tLow\n" * 300, "at most 300 rows"),
        ("x" * 200_001, "At most 200000 characters"),
    ],
    ids=range(6),
)
def test_a_paste_that_does_not_fit_is_refused_with_its_cause(text, cause):
    sketch = with_table(LEVELS)
    with pytest.raises(InvalidInput, match=cause):
        pasting.pasted(cells_of(sketch), grid_of(sketch), text)


def test_a_gap_is_a_warning_with_an_example():
    sketch = with_table("Amount\tTeam\tLevel\n< -5\t\tLow\n> -5\t\tHigh\n-5\tSales\tLow")
    sketch.ask(required("amount", "number"), required("team"))
    [(node, text)] = sketch.problems(errors=False)
    assert node == "table"
    assert text.startswith("No row fits “Amount: -5, Team: anything else”.")


def test_a_choice_has_no_gap_once_all_its_values_have_a_row():
    sketch = Sketch().ask(required("size", "select", values=SIZES))
    assert flaws_of(with_table("Size\tLevel\nSmall\tLow\nNot sure, really\tHigh", sketch)) == []


def test_an_overlap_is_an_error_only_if_one_row_may_fit():
    text = "Amount\tLevel\n<= 500\tLow\n>= 500\tHigh"
    both = "Rows 1 and 2 both fit “Amount: 500”"
    assert flaws_of(with_table(text)) == [(f"{both}. The upper decides.", "note", (1, 2))]
    assert with_table(text, is_unique=True).problems() == [("table", f"{both}, and only one may.")]


def test_a_row_that_never_decides_is_marked():
    [(_text, level, rows)] = flaws_of(with_table("Amount\tLevel\n\tLow\n> 5\tHigh"))
    assert (level, rows) == ("warning", (2,))


def test_an_empty_table_and_a_field_that_has_gone_block_publishing():
    assert "needs a field" in asking().add("table").problems()[0][1]
    assert "not in this design" in with_table(LEVELS).ask(question("team")).problems()[0][1]
    assert "another kind" in with_table(LEVELS).ask(question("amount")).problems()[0][1]


def test_a_result_is_a_field_for_a_later_condition():
    sketch = with_table(LEVELS).add("choice").test("choice", when("level", "text", "is", "High"))
    sketch.add("end", "dear", on=("choice", "way:1")).publish()
    assert ending(start(amount=500)) == "Dear"
    assert ending(start(amount=499.99)) == "Done"


def test_each_type_is_tested_and_given_as_a_request_holds_it():
    text = "Team\tDay\tSize\tUrgent\tFee\tDue\n"
    text += "Sales\t<= 2030-01-31\tSmall\tYes\t0.1\t2031-01-01\nSALES\t\t\t\t2\t2032-01-01"
    with_table(text).publish()
    given = {"team": " sales", "size": "s", "urgent": True}
    first = start(day="2030-01-31", **given).variables
    assert (first["fee"], str(first["due"])) == (Decimal("0.1"), "2031-01-01")
    assert start(day=datetime(2030, 2, 2, tzinfo=UTC), **given).variables["fee"] == 2


def test_an_empty_field_fits_only_a_blank_cell_or_one_that_says_so():
    text = "Team\tAmount\tLevel\nnot Sales\t\tA\n\t< 5\tB\n(empty)\t\tC"
    with_table(text).publish()
    assert start(team="").variables["level"] == "C"


@pytest.mark.parametrize(
    ("amount", "message"),
    [
        (7, "No row of the table “Table” fits. Amount: 7."),
        (None, "No row of the table “Table” fits. Amount: (empty)."),
        ("3", "The table “Table” cannot test “Amount”"),
    ],
)
def test_a_request_that_no_row_fits_stops_with_an_incident(amount, message):
    with_table("Amount\tLevel\n< 5\tLow").publish()
    instance = start(amount=amount)
    assert message in instance.incidents.get().message
    assert "level" not in instance.variables


def test_a_table_reads_facts_and_its_incident_keeps_a_private_one_to_itself():
    names = {"facts": ["first_name", "last_name"], "private_facts": ["last_name"]}
    tools = Toolbox("staff", subject=get_user_model(), **names)
    with_table("First name\tLast name\tLevel\nAda\t\tLow", Sketch(toolbox=tools)).publish()
    fits, stops = (UserFactory(first_name=name, last_name="Hidden") for name in ("Ada", "Bo"))
    assert engine.start("leave", subject=fits).variables["level"] == "Low"
    message = engine.start("leave", subject=stops).incidents.get().message
    assert "First name: Bo. Last name: (private)." in message


def test_a_table_picks_the_person_or_the_group_who_approves(manager, user):
    clerk = UserFactory(groups=["clerks"])
    text = f"Amount\tBoss\tUnit\n< 5\t{manager.username}\tclerks\n\t{user.username}\tmanagers"
    sketch = with_table(text).add("approval", people=People(fields=("boss", "unit")))
    sketch.publish()
    assert set(start(amount=1).tasks.get().candidates()) == {manager, clerk}
    sketch.change("approval", need="all").publish()
    instance = engine.start("leave", variables={"amount": 9}, by=clerk)
    assert {one for task in instance.tasks.all() for one in task.candidates()} == {manager, user}


def test_a_person_is_exported_by_login_and_one_who_has_left_blocks_publishing(manager):
    sketch = with_table(f"Amount\tBoss\n\t{manager.username}")
    exported = files.export(sketch.setting)
    assert manager.username in exported
    assert files.read(exported.encode(), "").blueprint.nodes == sketch.blueprint.nodes
    with pytest.raises(InvalidInput, match="cannot be chosen here"):
        files.read(exported.replace(manager.username, "stranger").encode(), "")
    manager.delete()
    assert "cannot be chosen here" in sketch.problems()[0][1]


def test_a_live_instance_keeps_its_table_and_the_console_shows_the_row(manager):
    sketch = with_table(LEVELS, asking().add("task", people=MANAGERS))
    sketch.publish()
    instance = start(amount=600)
    sketch.change("table", dmn=sketch.blueprint.node("table").dmn.replace("500", "900")).publish()
    engine.complete(instance.tasks.get(), by=manager)
    instance.refresh_from_db()
    assert instance.variables["level"] == "High"
    [table] = decisions.tables_of(instance, list(instance.events.all()))
    assert [rule.inputs for _number, rule, matched in table.rows if matched] == [(">= 500",)]
    assert open_tasks(instance) == []


def test_the_difference_says_what_changed_in_a_table():
    old = with_table("Amount\tLevel\n1\tA\n2\tB\n3\tC\n4\tD\n5\tE\n6\tF")
    new = with_table("Amount\tTeam\tLevel\n1\t\tZ\n2\t\tB\n4\t\tD\n5\t\tE\n3\t\tC\n")
    assert [change.text for change in difference.between(old.setting, new.setting)] == [
        "Table: The column “Team” is added.",
        "Table: Row 1 changes from “Amount: 1 → Level: A” to “Amount: 1 → Level: Z”.",
        "Table: Row 3 is moved, and is now row 5.",
        "Table: Row 6 is removed: “Amount: 6 → Level: F”.",
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("</definitions>", "", "not well-formed"),
        ("<definitions", "<!DOCTYPE a><definitions", "DTD"),
        ("</definitions>", f"<!--{'x' * 400_000}--></definitions>", "at most 400000 characters"),
        ("FIRST", "COLLECT", "hit policy"),
        (">amount<", ">amount * 2<", "no formula"),
        (">amount<", ">facts.password<", "not in this design"),
        ("&lt; 500", "&lt; team", "Row 1 must have"),
        ('"Low"', "team", "Row 1 must have"),
        ('"Low"', '"a" + team + "b"', "Row 1 must have"),
        ('name="level"', 'name="answered_by"', "name that cannot be used"),
        ('name="level"', 'name="table"', "name that cannot be used"),
        ('name="level"', 'name="team"', "would be overwritten"),
    ],
    ids=range(12),
)
def test_imported_dmn_that_is_more_than_a_grid_blocks_publishing(old, new, cause):
    sketch = with_table(LEVELS)
    sketch.change("table", dmn=sketch.blueprint.node("table").dmn.replace(old, new))
    assert cause in sketch.problems()[0][1]
    with pytest.raises(DefinitionError):
        sketch.publish()


def test_a_table_may_not_overwrite_what_a_later_task_asks_for():
    sketch = with_table(LEVELS).add("task", people=MANAGERS, form=form(question("level")))
    assert "would be overwritten" in sketch.problems()[0][1]


def test_a_fact_that_the_toolbox_stops_offering_is_named_and_not_read(user):
    tools = Toolbox("staff", subject=get_user_model(), facts=["first_name"])
    sketch = with_table("First name\tLevel\n\tLow", Sketch(toolbox=tools))
    node = sketch.blueprint.node("table")
    sketch.change("table", dmn=node.dmn.replace("first_name", "password"))
    assert needs.lacking_facts(sketch.setting) == ["password"]
    with pytest.raises(Fatal, match="does not offer"):
        running.function_for(node, facts=(), private=())(None)


@pytest.mark.parametrize(
    ("typed", "read"),
    [("More than 50", "> 50"), ("up to 5", "<= 5"), ("at least 1 and under 9", ">= 1 and < 9")],
)
def test_a_comparison_can_be_typed_in_words(typed, read):
    cells, column = cells_of(asking().add("table")), Column("amount", "Amount", "number")
    assert cells.of_test(column, cells.test(column, typed)) == read


def test_an_optional_question_that_no_row_provides_for_is_a_gap():
    [(_node, text)] = with_table(LEVELS).ask(question("amount", "number")).problems(errors=False)
    assert text.startswith("If “Amount” is left empty")
    sketch = with_table(LEVELS + "\n\tUnknown").ask(question("amount", "number"))
    assert not any("left empty" in text for _node, text in sketch.problems(errors=False))


def test_a_condition_on_a_result_that_no_row_gives_is_marked():
    sketch = with_table(LEVELS).add("choice").test("choice", when("level", "text", "is", "high"))
    assert sketch.problems(errors=False) == []
    sketch.test("choice", when("level", "text", "is", "Dear"))
    assert sketch.problems(errors=False) == [
        ("choice", "No row of the table gives “Dear” as “Level”.")
    ]


def test_a_choice_whose_options_are_numbers_decides():
    sizes = [{"value": 1, "label": "Whole"}, {"value": 0.5, "label": "Half"}]
    sketch = Sketch().ask(required("size", "select", values=sizes))
    with_table("Size\tLevel\nWhole\tHigh\nHalf\tLow", sketch).publish()
    levels = [start(size=size).variables.get("level") for size in (1, 0.5, Decimal("0.5"))]
    assert levels == ["High", "Low", "Low"]
