"""The page on which a decision table is edited."""

import pytest
from django.urls import reverse

from orchestra.designs import edits, tables
from orchestra.designs.setting import Setting
from tests.designs.helpers import Sketch, question, required

LEVELS = "Amount\tLevel\r\n< 500\tLow\r\n>= 500\tHigh\r\n"


class Page:
    """Posts what a browser would, from the page as it was last shown."""

    def __init__(self, client, design):
        self.client, self.design = client, design
        self.url = reverse("admin:orchestra_design_table", args=[design.pk, "table"])
        self.response = client.get(self.url)

    def press(self, action, typed=None):
        context = self.response.context
        sheet = context["sheet"]
        data = {"revision": context["design"].revision, "shown": context["shown"]}
        data |= {"do": action} if action else {}
        data |= {entry.name: entry.text for row in sheet.entries for entry in row}
        for number, heading in enumerate(sheet.headings, 1):
            data |= {f"name-{number}": heading.label, f"type-{number}": heading.type}
        self.response = self.client.post(self.url, data | (typed or {}), follow=True)
        return self.response

    @property
    def text(self):
        return self.response.content.decode()

    @property
    def cells(self):
        return [[entry.text for entry in row] for row in self.response.context["sheet"].entries]

    @property
    def stored(self):
        self.design.refresh_from_db()
        return tables.grid_of(Setting.of(self.design).blueprint.node("table"))


@pytest.fixture
def sketch(db):
    return Sketch().ask(required("amount", "number"), question("team")).add("table")


@pytest.fixture
def blank(client, log_in, sketch):
    log_in("change_design")
    return Page(client, sketch.save())


@pytest.fixture
def page(blank):
    blank.press("paste", {"pasted": LEVELS})
    return blank


def test_a_table_is_built_column_by_column_and_its_gap_shows_as_it_is_made(blank):
    blank.press("input", {"field": "amount"})
    blank.press("output", {"name": "Level", "type": "text"})
    blank.press("row", {"cell-1-1": "<500", "cell-1-2": "Low"})
    assert "No row fits “Amount: 500”" in blank.text
    blank.press("save", {"cell-2-2": "High"})
    assert blank.cells == [["< 500", "Low"], ["", "High"]]
    assert "No gaps and no overlaps." in blank.text


def test_a_refused_save_shows_no_remarks_on_cells_that_have_been_retyped(page):
    assert "gives no result yet" in page.press("save", {"cell-1-2": ""}).text
    assert "no result yet" not in page.press("save", {"cell-1-1": "some", "cell-1-2": "Low"}).text


def test_rows_and_columns_are_moved_and_removed_and_that_can_be_undone(page):
    page.press("up:2")
    assert page.cells == [[">= 500", "High"], ["< 500", "Low"]]
    page.press("remove:1", {"cell-1-1": "no number"})
    page.press("drop:1")
    assert page.cells == [["Low"]]
    page.press("undo")
    assert page.cells == [["< 500", "Low"]]


def test_a_renamed_result_keeps_its_variable_and_a_new_one_takes_nobody_elses(page):
    page.press("output", {"name-1": "Grade", "name": "Team", "type": "text"})
    assert [column[:2] for column in page.stored.outputs] == [
        ("level", "Grade"),
        ("team_2", "Team"),
    ]


def test_a_doubtful_number_is_told_of_until_a_button_is_pressed(page):
    page.press("done", {"cell-1-1": "< 1.125"})
    assert "“1.125” was read as" in page.text
    page.press(None, {"note": page.response.context["notes"], "cell-1-2": "Lower"})
    assert "“1.125” was read as" in page.text
    page.press("save", {"note": page.response.context["notes"]})
    assert "was read as" not in page.text


def test_text_stays_text_on_the_page_and_in_the_panel(page):
    page.press("save", {"cell-1-2": "<script>x", "name-1": '"><script>x'})
    assert "<script>x" not in page.text
    page.press("done")
    assert "&lt;script&gt;x" in page.text
    assert "<script>x" not in page.text


@pytest.mark.parametrize(
    ("action", "typed", "cause"),
    [
        ("save", {"cell-1-1": "cheap"}, "“cheap” is not a number"),
        ("save", {"cell-1-1": "1" * 2001}, "at most 2000 characters"),
        ("save", {"cell-3-1": "1"}, "does not have this table’s cells"),
        ("save", {"type-1": "number"}, "“Low” is not a number"),
        ("save", {"type-1": "person"}, "Nobody who can be chosen here"),
        ("save", {"type-1": "file"}, "Choose what kind"),
        ("save", {"name-1": " "}, "Give the result a name"),
        ("input", {"field": "facts.password"}, "fields that are offered"),
        ("input", {"field": "amount"}, "fields that are offered"),
        ("output", {"name": "LEVEL", "type": "text"}, "already"),
        ("remove:9", {}, "no such row"),
        ("explode", {}, "cannot be done"),
        ("paste", {"pasted": "1,000\tLow"}, "can mean 1000 or 1"),
        ("replace", {"pasted": "1\tLow\n" * 301}, "at most 300 rows"),
        ("paste", {"pasted": "x" * 200_001}, "At most 200000 characters"),
    ],
    ids=range(15),
)
def test_bad_input_is_refused_and_stays_on_the_page(page, action, typed, cause):
    before = page.stored
    assert page.press(action, {"cell-2-2": "Typed"} | typed).status_code == 400
    assert cause in page.text
    assert page.cells[1][1] == "Typed"
    assert typed.get("pasted", "") in page.text
    assert page.stored == before


def test_a_stale_save_keeps_its_typing_and_can_be_repeated_if_the_table_is_as_it_was(page, sketch):
    page.design.refresh_from_db()
    sketch.blueprint = Setting.of(page.design).blueprint
    sketch.add("timer").save()
    assert page.press("save", {"cell-1-2": "Mine"}).status_code == 400
    assert page.stored.rows[0].results == ("Low",)
    page.press("save")
    assert page.stored.rows[0].results == ("Mine",)


def test_a_stale_save_never_overwrites_another_authors_table(page, client):
    Page(client, page.design).press("remove:1")
    assert page.press("save", {"cell-1-2": "Mine"}).status_code == 400
    assert page.cells == [[">= 500", "High"]]
    assert "&lt; 500\tMine" in page.text


def test_the_typing_outlives_a_table_that_was_removed_meanwhile(page, sketch):
    sketch.edit(edits.remove, "table").save()
    assert page.press("save", {"cell-1-2": "Mine"}).status_code == 400
    assert "&lt; 500\tMine" in page.text
    assert page.client.get(page.url).status_code == 404


def test_the_largest_table_can_be_posted(blank):
    rows = "".join(f"{number}\tT{number}\tL{number}\n" for number in range(300))
    blank.press("paste", {"pasted": f"Amount\tTeam\tLevel\n{rows}"})
    assert "at most 300 rows" in blank.press("row").content.decode()


def test_a_viewer_sees_the_table_and_cannot_change_it(page, client, log_in):
    log_in("view_design")
    viewed = Page(client, page.design)
    assert viewed.cells == page.cells
    assert viewed.press("remove:1").status_code == 403
    log_in()
    assert client.get(page.url).status_code == 403


def test_dmn_that_cannot_be_read_is_kept_until_the_author_begins_again(client, log_in, sketch):
    log_in("change_design")
    page = Page(client, sketch.change("table", dmn="<broken").save())
    assert "The table cannot be read." in page.text
    data = {"revision": page.design.revision, "do": "clear"}
    assert "cannot be read" not in client.post(page.url, data, follow=True).content.decode()
