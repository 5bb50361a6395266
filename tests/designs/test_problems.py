"""What an author is told about a draft, and what blocks publishing."""

from typing import TypedDict

import pytest
from django.forms import modelform_factory

from orchestra import Toolbox, Workflow
from orchestra.designs import edits
from orchestra.designs.blueprint import START, Condition, People, Time
from orchestra.designs.patterns import PATTERNS
from orchestra.designs.shape import Flow
from orchestra.exceptions import DefinitionError
from orchestra.models import Release
from tests.designs.helpers import MANAGERS, Sketch, form, only, question, required, when
from tests.factories import UserFactory
from tests.testapp.models import Contract

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("manager")]


def test_an_error_blocks_publishing_and_names_its_step():
    with pytest.raises(DefinitionError, match="Approval: Choose who does this"):
        Sketch().add("approval").publish()
    assert not Release.objects.exists()


def test_a_warning_does_not_block_publishing():
    UserFactory(groups=["legal"], is_active=False)
    sketch = Sketch().add("task", people=People(groups=("legal",)))
    assert sketch.problems(errors=False) == [("task", "Nobody is in the group “legal”.")]
    assert sketch.publish().number == 1


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_lacks_only_its_people(name):
    sketch = Sketch()
    sketch.blueprint = PATTERNS[name].build(sketch.setting)
    assert {text for _node, text in sketch.problems()} <= {"Choose who does this."}


def test_a_variable_that_is_read_before_anything_can_set_it_is_marked():
    sketch = Sketch().add("choice")
    sketch.add("task", people=MANAGERS, form=form(required("cost", "number")))
    sketch.test("choice", when("cost", "number", "above", "5"))
    assert sketch.problems(errors=False) == [
        ("choice", "“Cost” is read here before anything can have set it.")
    ]


def test_a_condition_on_an_optional_question_is_marked_unless_a_path_provides_for_no_answer():
    sketch = Sketch().ask(question("days", "number")).add("choice")
    sketch.test("choice", when("days", "number", "above", "5"))
    [(_node, text)] = sketch.problems(errors=False)
    assert text.startswith("“Days” may be left empty")
    sketch.edit(edits.add_exit, "choice").test("choice", when("days", "number", "empty"), "way:2")
    assert sketch.problems(errors=False) == []


def test_a_condition_on_a_question_that_has_gone_is_an_error():
    sketch = Sketch().ask(question("days", "number")).add("choice")
    sketch.test("choice", when("days", "number", "above", "5")).ask()
    assert sketch.problems() == [
        ("choice", "It uses the field “days”, which is not in this design.")
    ]


def test_a_condition_on_a_question_of_another_type_is_an_error():
    sketch = Sketch().ask(question("days")).add("choice")
    sketch.test("choice", when("days", "number", "above", "5"))
    assert sketch.problems() == [
        ("choice", "“Days” now holds another kind of value. Choose it again.")
    ]


def test_a_loop_with_no_way_out_is_an_error():
    sketch = Sketch().add("task", "a", people=MANAGERS).add("task", "b", people=MANAGERS)
    assert sketch.send("b", "next", "a").problems() == [
        ("b", "A request that comes here can never end. Give this loop a way out.")
    ]


def test_a_loop_that_never_waits_is_an_error():
    sketch = Sketch().ask(question("days", "number")).add("choice")
    sketch.test("choice", when("days", "number", "above", "5")).send("choice", "way:1", START)
    assert [text for _node, text in sketch.problems()] == [
        "This loop never waits for anyone or anything. Add a task or a wait to it."
    ]


def test_a_wait_until_a_date_does_not_count_as_a_loops_wait():
    sketch = Sketch().ask(question("days", "number"), question("day", "datetime", subtype="date"))
    sketch.add("timer", until="day").add("choice")
    sketch.test("choice", when("days", "number", "above", "5")).send("choice", "way:1", "timer")
    assert "never waits" in sketch.problems()[0][1]
    assert not sketch.change("timer", until="", duration=Time(amount=1)).problems()


def test_a_path_back_over_a_step_of_the_sites_is_warned_of():
    tools = Toolbox("office")

    @tools.step
    def pay(ctx): ...

    sketch = Sketch(toolbox=tools).add("step", "pay", tool="pay").add("approval", people=MANAGERS)
    assert sketch.send("approval", "on:reject", START).problems(errors=False) == [
        ("approval", "A path from here goes back before “Pay”, which will then be done again.")
    ]


def test_a_step_that_the_toolbox_lacks_is_an_error():
    assert Sketch().add("step", tool="os.system").problems() == [
        ("step", "The site does not offer the step “os.system”.")
    ]


def test_a_later_form_cannot_overwrite_what_was_approved():
    sketch = Sketch().ask(question("days", "number")).add("approval", people=MANAGERS)
    sketch.add("assign", variable="Days", type="number", value="99")
    assert "would be overwritten" in dict(sketch.problems())["assign"]


def test_a_task_for_someone_who_has_left_is_an_error():
    sketch = Sketch().add("task", people=only(UserFactory(is_active=False)))
    assert "someone who has left" in dict(sketch.problems())["task"]


def test_a_design_cannot_take_a_message_that_code_waits_for():
    flow = Workflow("order")
    flow.begin.then(flow.receive("paid", "payment arrived"))
    sketch = Sketch().add("receive", message="payment arrived")
    assert "site’s own workflows wait for" in dict(sketch.problems())["receive"]


@pytest.mark.parametrize("typed", ["subject.owner.password == ''", "feel: 1 = 1", "days >"])
def test_a_typed_expression_reaches_only_the_designs_fields(typed):
    sketch = Sketch().ask(question("days", "number")).add("choice")
    sketch.test("choice", Condition(expression=typed))
    assert sketch.problems() or sketch.problems(errors=False)


def test_a_schedule_has_no_seconds():
    sketch = Sketch().add("task", people=MANAGERS).change(START, cron="* * * * * *", zone="UTC")
    assert "schedule cannot be read" in dict(sketch.problems())[START]


def test_an_approval_whose_two_answers_lead_the_same_way_is_warned_of():
    sketch = Sketch().add("approval", people=MANAGERS).send("approval", "on:reject", "end_1")
    assert "whether it is approved or rejected" in dict(sketch.problems(errors=False))["approval"]


def test_whoever_did_a_later_step_cannot_be_named():
    sketch = Sketch().add("task", "a", people=People(answerers=("b",)))
    sketch.add("task", "b", people=MANAGERS)
    assert sketch.problems() == [("a", "“B” does not come before this step.")]


def test_a_correction_needs_no_settings():
    sketch = Sketch().add("approval", people=MANAGERS)
    sketch.edit(edits.set_side_exit, Flow("approval", "on:send_back"), True)
    assert sketch.problems() == []


class Quote(TypedDict):
    amount: int


def test_a_step_cannot_overwrite_an_answer():
    tools = Toolbox("tools")

    @tools.step
    def quote(ctx) -> Quote:
        return {"amount": 9}

    sketch = Sketch(toolbox=tools).ask(question("amount", "number")).add("step", tool="quote")
    [(node, text)] = sketch.problems()
    assert node == "step"
    assert "overwrite the answer to “Amount”" in text


def test_two_names_that_are_one_variable_are_warned_of():
    sketch = Sketch().add("assign", "a", variable="Limit €", value="1")
    sketch.add("assign", "b", variable="limit €", value="2")
    assert sketch.problems(errors=False) == []
    sketch.change("b", variable="Limit $")
    assert ("b", "“Limit $” and “Limit €” are one variable.") in sketch.problems(errors=False)


def test_the_answers_of_a_private_task_that_is_repeated_cannot_be_shown():
    rows = {"type": "dynamiclist", "path": "rows", "label": "Rows", "components": [question("a")]}
    sketch = Sketch().ask(rows)
    sketch.add("task", people=MANAGERS, each="rows", is_private=True, form=form(question("pay")))
    sketch.add("notice", people=MANAGERS, text="${task[0].data.pay}")
    assert sketch.problems() == [
        ("notice", "“task” is private. It can be tested, but not copied or shown.")
    ]


@pytest.fixture
def risky():
    start_form = modelform_factory(Contract, fields=["amount", "risk"])
    return Sketch(toolbox=Toolbox("c", start_form=start_form, private_facts=["risk"]))


def test_a_private_fact_cannot_be_shown_as_the_variable_that_its_form_sets(risky):
    risky.add("notice", people=MANAGERS, text="${risk}")
    assert risky.problems() == [
        ("notice", "“risk” is private. It can be tested, but not copied or shown.")
    ]


def test_only_the_requester_corrects_a_form_that_has_a_private_fact(risky):
    assert risky.add("task", people=People(requester=True), corrects=True).problems() == []
    [(_node, text)] = risky.change("task", people=MANAGERS).problems()
    assert "only the requester can correct it" in text


def test_an_approval_that_a_corrected_request_passes_by_is_warned_of():
    tools = Toolbox("tools")

    @tools.step
    def reserve(ctx): ...

    sketch = Sketch(toolbox=tools).add("approval", "first", people=MANAGERS)
    sketch.add("step", tool="reserve").add("approval", "second", people=MANAGERS)
    for id in ("first", "second"):
        sketch.edit(edits.set_side_exit, Flow(id, "on:send_back"), True, sketch.new_id)
    correction = sketch.blueprint.node("second").exit("on:send_back").to
    assert sketch.problems(errors=False) == [
        (correction, "“First” is not asked again after the request is changed here.")
    ]
