"""What a draft changes, in words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.designs import difference, edits
from orchestra.designs.blueprint import People, Time
from tests.designs.helpers import MANAGERS, Sketch, question, when
from tests.designs.test_edits import edit_at_random
from tests.generating import examples

pytestmark = pytest.mark.django_db


@pytest.fixture
def sketch():
    sketch = Sketch().ask(question("days", "number"))
    return sketch.add("approval", "first", label="Manager’s approval", people=MANAGERS)


@pytest.fixture
def told(sketch):
    published = sketch.setting
    return lambda: [change.text for change in difference.between(published, sketch.setting)]


def test_an_unchanged_draft_has_no_changes(told):
    assert told() == []


def test_a_new_step_is_told_with_its_place(sketch, told):
    sketch.add("approval", "legal", label="Legal review")
    assert told() == ["“Legal review” is added after “Manager’s approval”."]


def test_other_approvers_are_told_with_the_old_ones(sketch, told):
    sketch.change("first", people=People(groups=("directors",)))
    assert told() == ["Manager’s approval: “Who” changes from “Managers” to “Directors”."]


def test_a_renamed_step_is_not_told_as_a_new_one(sketch, told):
    sketch.change("first", label="Review")
    assert told() == ["“Manager’s approval” is renamed “Review”."]


def test_a_new_timeout_is_told_with_where_it_leads(sketch, told):
    sketch.edit(edits.set_timeout, "first", Time(amount=3), sketch.new_id)
    assert (
        "Manager’s approval: The path “After 3 working days” is added, to “End: Timed out”."
        in told()
    )


def test_a_changed_limit_is_told(sketch):
    sketch.add("choice").test("choice", when("days", "number", "above", "5"))
    published = sketch.setting
    sketch.test("choice", when("days", "number", "above", "50"))
    assert [change.text for change in difference.between(published, sketch.setting)] == [
        "Choice: The path “Days is more than 5” becomes “Days is more than 50”."
    ]


def test_a_new_question_is_told(sketch, told):
    sketch.ask(question("days", "number"), question("reason"))
    assert told() == ["Start: The question “Reason” is added."]


@examples(100)
@given(random=st.randoms(use_true_random=True))
def test_no_edit_goes_untold(random):
    sketch = Sketch()
    for _edit in range(12):
        before = sketch.setting
        edit_at_random(sketch, random)
        gone = before.blueprint.by_id.keys() ^ sketch.blueprint.by_id.keys()
        only_a_merge_went = gone and all(id.startswith("merge") for id in gone)
        if sketch.blueprint.by_id != before.blueprint.by_id and not only_a_merge_went:
            assert difference.between(before, sketch.setting)


def test_a_test_of_another_field_with_the_same_label_is_told(sketch):
    sketch.ask(question("days", "number"), question("days_2", "number", label="Days"))
    sketch.add("choice").test("choice", when("days", "number", "above", "5"))
    published = sketch.setting
    sketch.test("choice", when("days_2", "number", "above", "5"))
    assert [change.text for change in difference.between(published, sketch.setting)] == [
        "Choice: The condition of the path “Days is more than 5” is changed."
    ]
