"""The form builder, used as a browser with no JavaScript uses it."""

import pytest
from django import forms as django_forms
from django.urls import reverse

from orchestra.designs import blueprint, questions
from orchestra.designs.blueprint import People
from tests.designs.helpers import MANAGERS, Sketch, question, when
from tests.factories import UserFactory


class Builder:
    def __init__(self, client, design, node="start"):
        self.client, self.design, self.node = client, design, node
        self.url = reverse("admin:orchestra_design_form", args=[design.pk, node])
        self.open()

    def open(self, name=""):
        self.page = self.client.get(self.url, {"question": name} if name else {})

    def post(self, do="save", **typed):
        """Send the page as it is shown, with some inputs changed."""
        panel = self.page.context["panel"]
        data = {"revision": self.page.context["design"].revision, "shown": panel.shown, "do": do}
        for field in panel:
            is_unticked = isinstance(field.field, django_forms.BooleanField) and not field.value()
            if field.value() is not None and not is_unticked:
                data[field.name] = field.value()
        address = f"{self.url}?{self.page.request['QUERY_STRING']}"
        self.page = self.client.post(address, data | typed, follow=True)
        return self.page

    def add(self, label, kind="text"):
        self.post("add new", new_label=label, new_kind=kind)

    @property
    def questions(self):
        self.design.refresh_from_db()
        form = blueprint.read(self.design.draft).node(self.node).form
        return [questions.read(component) for _, component in questions.each_in(form)]

    @property
    def labels(self):
        return [one.label for one in self.questions]

    def preview(self, **answers):
        url = f"{self.url}?preview"
        return self.client.post(url, answers) if answers else self.client.get(url)


@pytest.fixture
def builder(client, log_in):
    log_in("change_design")
    sketch = Sketch().ask(question("days", "number"), question("reason"))
    return Builder(client, sketch.add("approval", people=MANAGERS).save())


def test_every_kind_of_question_can_be_added_opened_and_previewed(builder):
    for kind in questions.KINDS:
        builder.add(f"A {kind}", kind)
        assert builder.post("done").status_code == 200
    assert [one.kind for one in builder.questions[2:]] == list(questions.KINDS)
    preview = builder.preview()
    assert all(f"A {kind}" in preview.text for kind in questions.KINDS)
    assert preview["X-Frame-Options"] == "SAMEORIGIN"


def test_a_new_number_must_be_answered_and_a_new_text_need_not(builder):
    builder.add("Cost", "number")
    builder.add("Remarks")
    assert [one.is_required for one in builder.questions[2:]] == [True, False]


def test_a_renamed_question_keeps_its_key_and_the_preview_checks_its_limits(builder):
    builder.open("days")
    builder.post(label="How long?", help="In days", is_required="on", least="0.5", most="30")
    assert builder.questions[0].key == "days"
    assert "greater than or equal to 0.5" in builder.preview(days="0.25").text
    assert "This field is required" in builder.preview(reason="x").text
    assert "would be accepted" in builder.preview(days="3").text


def test_questions_are_moved_and_removed_and_that_can_be_undone(builder):
    builder.post("up reason")
    assert builder.labels == ["Reason", "Days"]
    builder.post("remove reason")
    builder.post("remove reason")  # As after a double click.
    assert builder.labels == ["Days"]
    builder.post("undo")
    assert builder.labels == ["Reason", "Days"]


def test_a_list_gets_columns_of_which_one_depends_on_another(builder):
    builder.add("Lines", "list")
    builder.post("add column", column_label="Price", column_kind="number")
    builder.post("add column", column_label="Why so dear?")
    builder.post(if_new="this.price")
    builder.post(if_1_value="100")
    assert "Why so dear?" not in builder.preview(**{"lines.0.price": "5"}).text
    assert "Why so dear?" in builder.preview(**{"lines.0.price": "500"}).text


def test_a_condition_survives_the_renaming_of_its_option_and_not_its_removal(builder):
    builder.add("Kind", "choice")
    builder.post("add options", new_options="Paid\r\n\r\n Unpaid \r\nPaid")
    builder.add("Why unpaid?")
    builder.post(if_new="kind")
    builder.post(if_1_value="unpaid")
    builder.open("kind")
    assert "only if Kind is Without pay" in builder.post(option_1="Without pay").text
    assert "Why unpaid?" in builder.preview(kind="unpaid").text
    assert "Why unpaid?" not in builder.preview(kind="paid").text
    assert "an option that has been removed" in builder.post("drop unpaid").text


def test_a_key_is_unique_over_the_whole_design(builder):
    other = Builder(builder.client, builder.design, "approval")
    other.add("Days")
    assert other.questions[0].key == "days_2"


def test_the_builder_says_which_other_steps_an_edit_has_broken(client, log_in):
    log_in("change_design")
    boss = question("boss", "select", properties=questions.PERSON)
    sketch = Sketch().ask(question("days", "number"), boss).add("choice")
    sketch.test("choice", when("days", "number", "above", "5"))
    builder = Builder(client, sketch.add("task", people=People(fields=("boss",))).save())
    builder.open("boss")
    assert "“Boss” now holds another kind of value" in builder.post(kind="text").text
    assert "It uses the field “days”" in builder.post("remove days").text


@pytest.mark.parametrize(
    ("posted", "error"),
    [
        ({"do": "remove 7"}, "no such button"),
        ({"do": "add new"}, "Type the question first"),
        ({"kind": "iframe"}, "Select a valid choice"),
        ({"new_label": "X", "new_kind": "expression"}, "Select a valid choice"),
        ({"if_new": "facts.salary"}, "Select a valid choice"),
        ({"label": "a\0b"}, "Null characters"),
        ({"least": "9", "most": "2"}, "lower limit is above"),
        ({"label": "Why?", "revision": "99"}, "changed meanwhile"),
    ],
)
def test_a_forged_or_stale_post_is_refused_and_changes_nothing(builder, posted, error):
    builder.open("reason")
    before = builder.questions
    page = builder.post(**posted)
    assert page.status_code == 400
    assert error in page.text
    assert builder.questions == before


def test_a_stale_page_keeps_what_was_typed_if_only_another_step_changed(builder):
    builder.open("days")
    Builder(builder.client, builder.design, "approval").add("Remark")
    assert 'value="How long?"' in builder.post(label="How long?").text
    builder.post()
    assert builder.labels == ["How long?", "Reason"]


def test_a_viewer_sees_the_form_and_cannot_change_it(builder, log_in):
    log_in("view_design")
    builder.open("days")
    assert "Add a question" not in builder.page.text
    assert builder.post("remove days").status_code == 403


def test_the_preview_is_for_those_who_may_see_the_design(builder):
    builder.client.force_login(UserFactory(is_staff=True))
    assert builder.preview().status_code == 403


def test_a_misshapen_imported_form_opens_and_its_parts_can_be_removed(client, log_in):
    log_in("change_design")
    parts = (5, {"type": ["x"], "validate": 1}, question("a", "select", values=7, properties=[]))
    builder = Builder(client, Sketch().ask(*parts).save())
    builder.post("remove #0")
    builder.post("remove #0")
    assert builder.labels == ["A"]
