"""Elements do what they do in the engine that the file was drawn for."""

from datetime import UTC, datetime

import pytest
import time_machine

from orchestra import Workflow, engine
from orchestra.exceptions import StepError
from orchestra.testing import Driver
from tests.formats.bpmn.drawing import run, said, timer, zeebe
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import complete, events, fresh, incident, status, token_at, waiting

pytestmark = pytest.mark.django_db
NOW = datetime(2030, 1, 31, 12, tzinfo=UTC)
PAID = '<message id="m" name="paid"/>'


@pytest.fixture(autouse=True)
def workflows():
    with time_machine.travel(NOW, tick=False), Driver() as driver:
        yield driver


def flows(*paths):
    pairs = [path.split() for path in paths]
    return "".join(
        f'<sequenceFlow id="{a}-{b}" sourceRef="{a}" targetRef="{b}"/>' for a, b in pairs
    )


def test_a_signal_of_one_instance_is_heard_by_no_other(workflows):
    signal = '<signalEventDefinition signalRef="s"/>'
    body = f'<intermediateCatchEvent id="hear">{signal}</intermediateCatchEvent><userTask id="t"/>'
    body += f'<intermediateThrowEvent id="say">{signal}</intermediateThrowEvent>'
    Workflow.from_bpmn(file(body, "t say", '<signal id="s" name="go" c:scope="processInstance"/>'))
    thrower, other = engine.start("w"), engine.start("w")
    complete(thrower, "t")
    workflows.drain()
    assert status(thrower) == "completed"
    assert waiting(other) == ["hear", "t"]


def test_a_message_with_no_key_is_warned_of_and_can_be_matched_in_python(workflows):
    source = file('<receiveTask id="r" messageRef="m"/>', outside=PAID)
    assert "@flow.handler('r', role='match')" in said(source, "warnings")["r"]
    flow = Workflow.from_bpmn(source)
    flow.handler("r", role="match")(lambda ctx: ctx.variables["order"])
    older, newer = (engine.start(flow, variables={"order": n}) for n in (1, 2))
    engine.send("paid", key=2)
    workflows.drain()
    assert (status(older), status(newer)) == ("running", "completed")


@pytest.mark.parametrize(
    "start",
    ['intermediateCatchEvent id="e"', 'boundaryEvent id="e" attachedToRef="t"'],
    ids=["intermediate", "boundary"],
)
def test_an_event_with_outputs_keeps_only_those(start, workflows):
    maps = zeebe(("output", "=amount", "sum"), ("output", "=sum * 2", "twice.value"))
    event = f'<{start}>{maps}<messageEventDefinition messageRef="m"/></{start.split()[0]}>'
    instance = run(file(f'<userTask id="t"/>{event}', outside=PAID), state="ours")
    engine.send("paid", variables={"amount": 4, "state": "theirs"})
    workflows.drain()
    assert fresh(instance).variables == {"state": "ours", "sum": 4, "twice": {"value": 8}}


@pytest.mark.parametrize("last", ["reader", "writer"])
def test_a_subprocess_has_one_copy_of_its_input(last, workflows):
    maps = zeebe(("input", "=0", "n"), ("output", "=n", "result"))
    inner = '<userTask id="reader"/><userTask id="writer"/><task id="look"/><task id="ended"/>'
    inner += '<task id="job"/>' + flows("reader look")
    flow = Workflow.from_bpmn(file(f'<subProcess id="s">{maps}{inner}</subProcess>'))
    flow.handler("look")(lambda ctx: {"seen": ctx.variables["n"]})
    flow.handler("job", background=True)(lambda ctx: {"job saw": ctx.variables["n"]})
    instance = engine.start(flow)
    if last == "writer":
        complete(instance, "reader")
    complete(instance, "writer", n=1)
    if last == "reader":
        complete(instance, "reader")
    workflows.drain()
    seen = 1 if last == "reader" else 0
    assert fresh(instance).variables == {"result": 1, "seen": seen, "job saw": 1}


def test_a_compensation_leaves_a_running_subprocess_alone():
    def undoable(id):
        return (
            f'<task id="{id}"/><task id="undo_{id}" isForCompensation="true"/>'
            f'<boundaryEvent id="{id}_b" attachedToRef="{id}"><compensateEventDefinition/>'
            f'</boundaryEvent><association id="{id}_a" sourceRef="{id}_b" targetRef="undo_{id}"/>'
        )

    inner = undoable("inside") + '<userTask id="busy"/>' + flows("inside busy")
    body = f'<subProcess id="s">{inner}</subProcess>{undoable("outside")}<userTask id="ask"/>'
    body += '<intermediateThrowEvent id="c"><compensateEventDefinition/></intermediateThrowEvent>'
    instance = run(file(body, "outside ask c"))
    complete(instance, "ask")
    undone = [e.node for e in events(instance, "step_completed") if e.node.startswith("undo")]
    assert undone == ["undo_outside"]
    complete(instance, "busy")
    assert status(instance) == "completed"


@pytest.mark.parametrize(
    ("loop", "source", "expected"),
    [
        ('><extensionElements><z:loopCharacteristics inputCollection="=xs"/></extensionElements>',
         "=loopCounter", [1, 2]),
        (' c:collection="${xs}">', "${loopCounter}", [0, 1]),
        (' c:collection="xs" c:elementIndexVariable="at">', "${at}", [0, 1]),
    ],
)  # fmt: skip
def test_items_are_counted_as_each_engine_counts_them(loop, source, expected):
    seen = []
    each = f"<multiInstanceLoopCharacteristics{loop}</multiInstanceLoopCharacteristics>"
    flow = Workflow.from_bpmn(file(f'<task id="t">{zeebe(("input", source, "n"))}{each}</task>'))
    flow.handler("t")(lambda ctx: seen.append(ctx.variables["n"]))
    engine.start(flow, variables={"xs": ["a", "b"]})
    assert seen == expected


@pytest.mark.parametrize(
    ("kind", "value", "due"),
    [
        ("timeDate", "2030-06-01T09:00:00+02:00[Europe/Berlin]", "2030-06-01T07:00"),
        ("timeDate", "2030-06-01T09:00:00[Europe/Berlin]", "2030-06-01T07:00"),
        ("timeDate", '=date and time("2030-06-01T09:00:00@Europe/Berlin")', "2030-06-01T07:00"),
        ("timeDuration", "P1M", "2030-02-28T12:00"),
        ("timeDuration", '=duration("P1Y")', "2031-01-31T12:00"),
        ("timeDuration", "PT${minutes}M", "2030-01-31T12:05"),
        ("timeDuration", "${ago}", "2030-01-31T11:00"),
        ("timeDuration", '=-duration("PT1H")', "2030-01-31T11:00"),
    ],
)
def test_timers(kind, value, due):
    event = f'<intermediateCatchEvent id="e">{timer(kind, value)}</intermediateCatchEvent>'
    instance = run(file(event), minutes=5, ago="-PT1H")
    assert f"{token_at(instance, 'e').due_at:%Y-%m-%dT%H:%M}" == due


def test_a_date_that_does_not_exist_is_found_by_the_check():
    event = f'<intermediateCatchEvent id="e">{timer("timeDate", "2030-02-30")}'
    assert "has a bad time" in said(file(f"{event}</intermediateCatchEvent>"), "problems")["e"]


@pytest.mark.parametrize(
    ("cycle", "attributes", "times"),
    [
        ("R/PT1H", 'c:endDate="2030-01-31T15:30:00Z"', 3),
        ("R/PT1H/2030-01-31T14:00:00Z", "", 2),
        ("R5/2030-01-31T10:30:00Z/PT1H", "", 3),
        ("R9/PT1H", 'c:endDate="${over}"', 0),
        ("${cycle}", "", 4),
        ("=cycle", "", 4),
        ('=cycle(2, duration("PT1H"))', "", 2),
    ],
)
def test_cycles(cycle, attributes, times, workflows):
    body = '<userTask id="t"/><task id="n"/><boundaryEvent id="b" attachedToRef="t"'
    body += f' cancelActivity="false">{timer("timeCycle", cycle, attributes)}</boundaryEvent>'
    instance = run(file(body, "b n"), cycle="R4/PT1H", over="2029-01-01")
    workflows.advance(hours=12)
    assert len(events(instance, "step_completed")) == times
    assert waiting(instance) == ["t"]
    assert not instance.incidents.exists()


def test_an_error_with_no_code_catches_any_and_is_left_in_variables():
    def refuse(ctx):
        raise StepError("declined", "No funds")

    body = '<task id="t"/><boundaryEvent id="b" attachedToRef="t"><errorEventDefinition'
    body += ' errorRef="e" c:errorCodeVariable="code" c:errorMessageVariable="why"/>'
    flow = Workflow.from_bpmn(file(f"{body}</boundaryEvent>", outside='<error id="e" name="Any"/>'))
    flow.handler("t")(refuse)
    assert engine.start(flow).variables == {"code": "declined", "why": "No funds"}


@pytest.mark.parametrize("assignee", ["${starter}", "$INITIATOR"])
def test_whoever_started_it_gets_its_task(assignee, user):
    body = f'<startEvent id="s" c:initiator="starter"/><userTask id="t" c:assignee="{assignee}"/>'
    instance = engine.start(Workflow.from_bpmn(file(body, "s t")), by=user)
    assert instance.variables == {"starter": user.get_username()}
    assert instance.tasks.get().assignee == user


def test_a_call_works_out_its_target_and_gives_null_for_what_is_not_set():
    child = Workflow("child")
    child.begin.then(child.assign("a", {"got": "given"}))
    listed = ext('<c:in source="unset" target="given"/><c:out source="got" target="back"/>')
    source = file(f'<callActivity id="c" calledElement="${{which}}">{listed}</callActivity>')
    assert run(source, which="child").variables == {"which": "child", "back": None}
    assert "name of a workflow" in incident(run(source, which=7)).message


def test_a_call_that_lists_no_variables_is_warned_of():
    source = file('<callActivity id="c" calledElement="child"/>')
    assert "shares all variables" in said(source, "warnings")["c"]


def test_what_nothing_leads_to_is_a_warning_in_an_analysts_words():
    source = file('<startEvent id="s"/><endEvent id="e"/><task id="old"/>', "s e")
    assert said(source, "warnings") == {
        "old": "'old' is unreachable. Draw a flow to it, or delete it."
    }
    assert run(source).end_node == "e"
