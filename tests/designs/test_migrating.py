"""A request is not moved to a release that relies on an answer which it can no longer get."""

import pytest

from orchestra import engine
from orchestra.designs import edits
from orchestra.designs.blueprint import Condition, People
from orchestra.designs.shape import Flow
from orchestra.exceptions import InvalidInput
from tests.designs.drawn import REVIEW, Uploaded
from tests.designs.helpers import MANAGERS, Sketch, form, open_tasks, question, when
from tests.designs.test_tables import LEVELS, with_table
from tests.formats.bpmn.drawing import flow_if
from tests.formats.bpmn.test_running import file
from tests.helpers import fresh

pytestmark = pytest.mark.django_db

AMOUNT = question("amount", "number")
LARGE = when("amount", "number", "above", "5")


def answer(instance, manager, node, **data):
    engine.complete(instance.tasks.open().get(node=node), data=data, by=manager)


def with_a_test(sketch, condition=LARGE):
    sketch.add("choice", "large").test("large", condition)
    return sketch.add("task", "audit", on=("large", "way:1"), people=MANAGERS)


def assert_is_refused(instance, words="“Amount”"):
    version = fresh(instance).version_id
    with pytest.raises(InvalidInput, match=words):
        engine.migrate(instance)
    assert fresh(instance).version_id == version


@pytest.fixture
def sketch(manager):
    return Sketch().add("task", "first", people=MANAGERS).add("task", "second", people=MANAGERS)


@pytest.fixture
def instance(sketch, manager):
    """Give a request that is at the second task."""
    sketch.publish()
    answer(instance := engine.start("leave"), manager, "first")
    return instance


@pytest.mark.parametrize("asker", ["start", "first"])
def test_a_question_that_lies_behind_is_refused_until_it_is_set(sketch, instance, manager, asker):
    with_a_test(sketch.change(asker, form=form(AMOUNT))).publish()
    with pytest.raises(InvalidInput, match=r"“Large” needs “Amount”.*variable 'amount'"):
        engine.migrate(instance, dry_run=True)
    assert_is_refused(instance)
    engine.set_variables(instance, {"amount": 9})
    engine.migrate(instance)
    answer(instance, manager, "second")
    assert open_tasks(instance) == ["Audit"]


@pytest.mark.parametrize(
    "use",
    [
        lambda sketch: with_a_test(sketch, Condition(expression="defined(amount)")),
        lambda sketch: with_table(LEVELS, sketch),
        lambda sketch: sketch.add("task", people=MANAGERS, excluded=People(fields=("boss",))),
        lambda sketch: sketch.add("task", people=MANAGERS, each="rows"),
        lambda sketch: sketch.change(
            "second", form=form(question("why", conditional={"hide": "=amount = null"}))
        ),
    ],
    ids=["expression", "table", "people", "repetition", "shown only if"],
)
def test_every_use_of_the_answer_counts(sketch, instance, use):
    boss = question("boss", "select", properties={"orchestra": "person"})
    rows = {"type": "dynamiclist", "path": "rows", "label": "Rows", "components": [question("a")]}
    use(sketch.ask(AMOUNT, boss, rows)).publish()
    assert_is_refused(instance, "has no value")


def test_a_value_that_a_new_step_would_have_set_is_refused(sketch, instance):
    with_a_test(sketch)
    sketch.add("assign", on=("start", "next"), variable="Amount", type="number", value="9")
    sketch.publish()
    assert_is_refused(instance)


def test_a_question_that_is_still_to_be_asked_is_no_obstacle(sketch, instance, manager):
    with_a_test(sketch.change("second", form=form(AMOUNT))).publish()
    engine.migrate(instance)
    answer(instance, manager, "second", amount="9")
    assert open_tasks(instance) == ["Audit"]


def test_a_test_that_lies_behind_too_is_no_obstacle(sketch, instance):
    sketch.ask(AMOUNT).add("choice", on=("start", "next")).test("choice", LARGE)
    release = sketch.publish()
    engine.migrate(instance)
    assert fresh(instance).version_id == release.version_id


def test_a_question_that_was_left_empty_has_been_asked(sketch, manager):
    sketch.change("first", form=form(AMOUNT)).publish()
    answer(instance := engine.start("leave"), manager, "first")
    release = with_a_test(sketch).publish()
    engine.migrate(instance)
    assert fresh(instance).version_id == release.version_id


def test_a_question_in_a_branch_that_is_still_at_work_is_no_obstacle(manager):
    sketch = Sketch().add("parallel")
    sketch.add("task", "after", people=MANAGERS)
    sketch.add("task", "slow", on=("parallel", "branch:1"), people=MANAGERS).publish()
    instance = engine.start("leave")
    sketch.change("slow", form=form(AMOUNT))
    sketch.add("choice", on=("after", "next")).test("choice", LARGE)
    release = sketch.publish()
    engine.migrate(instance)
    assert fresh(instance).version_id == release.version_id


@pytest.mark.parametrize("was_there", [True, False])
def test_a_question_on_a_side_path_must_have_been_there_all_along(manager, was_there):
    sketch = Sketch().ask(question("why")).add("choice").add("task", "second", people=MANAGERS)
    sketch.test("choice", when("why", "text", "filled"))
    own = {"people": MANAGERS, "form": form(AMOUNT) if was_there else None}
    sketch.add("task", "first", on=("choice", "way:1"), **own).publish()
    instance = engine.start("leave", variables={"why": "" if was_there else "Rest"})
    if not was_there:
        answer(instance, manager, "first")
        sketch.change("first", form=form(AMOUNT)).publish()
        engine.migrate(instance)  # Nothing tests it yet.
    release = sketch.add("choice", "large", on=("second", "next")).test("large", LARGE).publish()
    if was_there:
        engine.migrate(instance)
    else:
        assert_is_refused(instance)
    assert (fresh(instance).version_id == release.version_id) == was_there


def test_a_path_back_to_the_start_asks_nothing_again(sketch, instance):
    sketch.ask(AMOUNT).add("choice", on=("start", "next")).test("choice", LARGE)
    sketch.add("approval", on=("second", "next"), people=MANAGERS)
    sketch.edit(edits.redirect, "approval", {"on:reject": "start"}).publish()
    assert_is_refused(instance)
    sketch.send("approval", "on:reject", "end_1")
    release = sketch.edit(edits.set_side_exit, Flow("approval", "on:send_back"), True).publish()
    engine.migrate(instance)  # A correction asks the start's questions.
    assert fresh(instance).version_id == release.version_id


def test_an_uploaded_release_is_checked_too(manager):
    first = '<userTask id="first" c:candidateGroups="managers"/>'
    draft = Uploaded(file(first + REVIEW, "first review"))
    draft.publish()
    answer(instance := engine.start("claim"), manager, "first")
    choice = '<exclusiveGateway id="g" default="g-no"/><endEvent id="no"/><endEvent id="yes"/>'
    choice += flow_if("g", "yes", "${amount != null}")
    draft.upload(file(first + REVIEW + choice, "first review g no"))
    draft.change("first", form=form(AMOUNT)).publish()
    assert_is_refused(instance)
