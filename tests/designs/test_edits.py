"""Random edits of a draft: what they keep, and that what they can publish runs to an end."""

from contextlib import suppress
from functools import partial

import pytest
from hypothesis import event, given
from hypothesis import strategies as st

from orchestra import Toolbox, engine
from orchestra.core.kernel.delta import Author
from orchestra.designs import blueprint as parts
from orchestra.designs import drafts, edits, files
from orchestra.designs.blueprint import START, Time
from orchestra.designs.shape import Flow, Shape, branch_of
from orchestra.exceptions import InvalidInput, StepError
from orchestra.models import Instance
from tests.database import rolled_back
from tests.designs.helpers import MANAGERS, Sketch, only, question, when
from tests.generating import examples

pytestmark = pytest.mark.django_db

SETTINGS = {
    "approval": {"people": MANAGERS},
    "task": {"people": MANAGERS},
    "choice": {},
    "parallel": {},
    "timer": {"duration": Time(amount=1, unit="minutes")},
    "receive": {"message": "delivered"},
    "assign": {"variable": "Cost centre", "value": "7"},
    "notice": {"people": MANAGERS, "text": "For your information."},
    "step": {"tool": "book"},
    "end": {},
}
AN_HOUR = Time(amount=1, unit="hours")
MAX_MOVES = 80


@pytest.fixture
def refusals():
    """For each coming run of the toolbox's step, whether it reports an error."""
    return []


@pytest.fixture
def tools(refusals):
    tools = Toolbox("office")

    @tools.step
    def book(ctx):
        if refusals and refusals.pop():
            raise StepError("full")

    return tools


def edit_at_random(sketch, random):
    """Make one edit that the editor offers. Return the id of the node whose settings it is for."""
    shape = Shape(sketch.blueprint)
    node = random.choice([one for one in sketch.blueprint.nodes if one.exits])
    exit = random.choice(node.exits)
    flow = Flow(node.id, exit.name)
    kind = random.choice([*SETTINGS, "approval", "task", "parallel"])
    target = random.choice(shape.targets(branch_of(node, exit)))
    add = partial(sketch.add, kind, sketch.new_id(kind), on=flow, **SETTINGS[kind])
    offers = [add] * 8 + [
        lambda: sketch.send(node.id, exit.name, target.id),
        lambda: sketch.edit(edits.remove, node.id, sketch.new_id),
        lambda: sketch.edit(edits.add_exit, node.id, "Another"),
        lambda: sketch.edit(edits.remove_exit, flow),
        lambda: sketch.edit(edits.try_earlier, flow),
        lambda: sketch.change(node.id, label=f"“Step” <{random.randrange(99)}>", stage="open"),
    ]
    sides = [side for side in node.side_exits if side == "error"]
    for side in sides + ["on:send_back"] * (node.kind == "approval"):
        toggle = (Flow(node.id, side), not node.exit(side), sketch.new_id)
        offers += [partial(sketch.edit, edits.set_side_exit, *toggle)] * 3
    if "timeout" in node.side_exits:
        time = None if node.timeout else AN_HOUR
        offers += [partial(sketch.edit, edits.set_timeout, node.id, time, sketch.new_id)] * 2
    with suppress(InvalidInput):
        random.choice(offers)()
    return node.id


def drawn_at_random(tools, random):
    sketch = Sketch(toolbox=tools).ask(question("days", "number"))
    for _edit in range(random.randint(1, 16)):
        edit_at_random(sketch, random)
    for node in sketch.blueprint.nodes:
        for way in node.exits_of("way"):
            limit = str(random.randint(0, 9))
            sketch.test(node.id, when("days", "number", "above", limit), way.name)
    return sketch


def settings_of(node):
    labels = {exit.name: (exit.label, exit.condition) for exit in node.exits}
    return node.model_dump(exclude={"exits", "branch"}), labels


@examples(150)
@given(random=st.randoms(use_true_random=True))
def test_no_edit_loses_a_setting_elsewhere(random):
    sketch = Sketch()
    for _edit in range(20):
        before = sketch.blueprint
        edited = edit_at_random(sketch, random)
        Shape(sketch.blueprint).check()
        for node in before.nodes:
            now = sketch.blueprint.by_id.get(node.id)
            if node.id == edited:
                continue
            if now:
                assert settings_of(now) == settings_of(node)
            else:
                assert goes_by_itself(node, edited)


def goes_by_itself(node, edited):
    if isinstance(node, parts.Task):  # The correction that came with "send back", as it came.
        return node.corrects and node.label == "Correct the request"
    if isinstance(node, parts.Parallel):
        return edited.startswith("join")
    return isinstance(node, parts.End | parts.Merge | parts.Join)


@examples(15)
@given(random=st.randoms(use_true_random=True))
def test_undo_and_redo_bring_back_each_draft(tools, random):
    with rolled_back():
        sketch = Sketch(toolbox=tools)
        design = sketch.save()
        saved = [design.draft]
        for _edit in range(8):
            edit_at_random(sketch, random)
            drafts.save(design, sketch.blueprint, Author())
            saved += [design.draft] * (design.draft != saved[-1])
        for earlier in reversed(saved[:-1]):
            drafts.undo(design, Author())
            design.refresh_from_db()
            assert design.draft == earlier
        for later in saved[1:]:
            drafts.undo(design, Author(), redo=True)
            design.refresh_from_db()
            assert design.draft == later


@examples(50)
@given(random=st.randoms(use_true_random=True))
def test_an_export_is_imported_as_the_same_draft(tools, manager, random):
    sketch = drawn_at_random(tools, random)
    sketch.add("task", "last", on=(START, "next"), people=only(manager))
    imported = files.read(files.export(sketch.setting).encode(), "")
    assert imported.blueprint.as_text() == sketch.blueprint.as_text()


@examples(80)
@given(random=st.randoms(use_true_random=True))
def test_whatever_can_be_published_runs_to_an_end(
    tools, refusals, workflows, manager, user, random
):
    sketch = drawn_at_random(tools, random)
    if sketch.problems():
        event("refused")
        return
    refusals[:] = [random.random() < 0.3 for _run in range(10)]
    with rolled_back():
        sketch.publish()
        instance = engine.start("leave", by=user, variables={"days": random.randint(0, 10)})
        for _move in range(MAX_MOVES):
            workflows.drain()
            if not Instance.objects.live().exists():
                break
            move(instance, workflows, random)
        else:
            # Only a condition on an answer that never changes can hold a request in a loop.
            assert any(node.kind == "choice" for node in sketch.blueprint.nodes)
            event("held by a condition")
        workflows.assert_consistent()


def move(instance, workflows, random):
    """Do one of the things that a request waits for."""
    for incident in instance.incidents.open():
        assert incident.kind == "uncaught_error", incident.message
        engine.retry(incident)
        return
    moves = [partial(workflows.advance, hours=1)]
    for task in instance.tasks.open().order_by("node"):
        by = task.candidates().first()
        outcomes = [*task.outcomes, *["approve"] * 4 * ("approve" in task.outcomes)] or [None]
        moves += [partial(engine.complete, task, one, by=by) for one in outcomes] * 2
    if instance.tokens.live().filter(node__startswith="receive").exists():
        moves += [partial(engine.send, "delivered")] * 2
    random.choice(moves)()


def test_removing_a_node_closes_the_gap():
    sketch = Sketch().add("task", "a").add("task", "b").add("task", "c").edit(edits.remove, "b")
    assert sketch.blueprint.node("a").exit("next").to == "c"


def test_removing_parallel_branches_keeps_their_steps_in_a_row():
    sketch = Sketch().add("parallel")
    sketch.add("task", "a", on=("parallel", "branch:1"))
    sketch.add("task", "b", on=("parallel", "branch:2")).edit(edits.remove, "parallel")
    assert [node.id for node in sketch.setting.shape.in_order] == [START, "a", "b", "end_1"]


def test_a_node_that_a_removed_choice_led_to_stays_and_is_marked():
    sketch = Sketch().add("choice").add("task", on=("choice", "way:1"), people=MANAGERS)
    sketch.edit(edits.remove, "choice")
    assert sketch.problems() == [
        ("task", "No path leads here. Send one here, or remove this step.")
    ]


def test_no_flow_can_lead_into_a_branch():
    sketch = Sketch().add("parallel").add("task", "after")
    sketch.add("task", "inside", on=("parallel", "branch:1"))
    with pytest.raises(InvalidInput, match="into a parallel branch"):
        sketch.send("after", "next", "inside")


def test_a_design_has_at_most_500_nodes():
    sketch = Sketch()
    ids = [f"t{number}" for number in range(498)]
    onward = zip([START, *ids], [*ids, "end_1"], strict=True)
    exits = {id: (parts.Exit(name="next", to=to),) for id, to in onward}
    tasks = [parts.Task(kind="task", id=id, exits=exits[id]) for id in ids]
    start, end = sketch.blueprint.nodes
    sketch.blueprint = sketch.blueprint.changed(
        nodes=(start.changed(exits=exits[START]), end, *tasks)
    )
    with pytest.raises(InvalidInput, match="at most 500 steps"):
        sketch.add("task", "one_more")
