"""What modelling tools write, and a careless reader would get wrong in silence."""

import pytest

from orchestra import Workflow, engine
from orchestra.formats import bpmn
from tests.formats.bpmn.test_running import ext, file

pytestmark = pytest.mark.django_db


def mapping(*pairs):
    items = "".join(f'<z:{way} source="={source}" target="{name}"/>' for way, source, name in pairs)
    return ext(f"<z:ioMapping>{items}</z:ioMapping>")


def test_with_outputs_only_what_is_mapped_leaves_a_task_in_order():
    outputs = mapping(("output", "status", "http"), ("output", "http + 1", "next"))
    flow = Workflow.from_bpmn(file(f'<serviceTask id="s">{outputs}</serviceTask>'))
    flow.handler("s")(lambda ctx: {"status": 200})
    variables = engine.start(flow, variables={"status": "approved"}).variables
    assert variables == {"status": "approved", "http": 200, "next": 201}


def test_an_input_can_be_changed_inside_its_subprocess():
    maps = mapping(("input", "0", "n"), ("output", "n", "total"))
    inner = '<task id="a"/><task id="b"/><sequenceFlow id="f" sourceRef="a" targetRef="b"/>'
    flow = Workflow.from_bpmn(file(f'<subProcess id="s">{maps}{inner}</subProcess>'))
    for id in "ab":
        flow.handler(id)(lambda ctx: {"n": ctx.variables["n"] + 1})
    assert engine.start(flow).variables == {"total": 2}


def test_one_handler_compensates_two_activities():
    body = '<task id="a"/><task id="b"/><task id="undo" isForCompensation="true"/>'
    body += '<endEvent id="e"><compensateEventDefinition/></endEvent>'
    for id in "ab":
        body += f'<boundaryEvent id="{id}1" attachedToRef="{id}"><compensateEventDefinition/>'
        body += f'</boundaryEvent><association id="{id}2" sourceRef="{id}1" targetRef="undo"/>'
    instance = engine.start(Workflow.from_bpmn(file(body, "a b e")))
    assert instance.events.filter(kind="step_completed", node="undo").count() == 2


def test_a_cancel_is_no_error():
    inner = '<endEvent id="c"><cancelEventDefinition/></endEvent>'
    inner += '<subProcess id="w1" triggeredByEvent="true"><startEvent id="any">'
    inner += '<errorEventDefinition/></startEvent><task id="x"/>'
    inner += '<sequenceFlow id="f" sourceRef="any" targetRef="x"/></subProcess>'
    body = f'<transaction id="t">{inner}</transaction><endEvent id="cancelled"/>'
    body += '<boundaryEvent id="b" attachedToRef="t"><cancelEventDefinition/></boundaryEvent>'
    assert engine.start(Workflow.from_bpmn(file(body, "b cancelled"))).end_node == "cancelled"


@pytest.mark.parametrize("due", ["2030-01-02T00:00:00Z", "${day}"])
def test_a_due_date(due):
    flow = Workflow.from_bpmn(file(f'<userTask id="t" c:dueDate="{due}"/>'))
    assert engine.start(flow, variables={"day": "2030-01-02"}).tasks.get().due_at.year == 2030


@pytest.mark.parametrize(
    "body",
    [
        '<task id="a"/><task id="b"/><sequenceFlow id="x" sourceRef="a" targetRef="b">'
        '<conditionExpression c:resource="rule.groovy"/></sequenceFlow>',
        '<endEvent id="x"><signalEventDefinition>'
        '<extensionElements><c:in variables="all"/></extensionElements>'
        "</signalEventDefinition></endEvent>",
        '<endEvent id="x"><terminateEventDefinition c:terminateAll="true"/></endEvent>',
        '<startEvent id="x"><timerEventDefinition><timeCycle>0 0 9 ? * 2</timeCycle>'
        "</timerEventDefinition></startEvent>",
        f'<task id="x">{ext("<c:executionListener/>")}</task>',
    ],
)
def test_what_is_not_run_is_reported(body):
    [report] = bpmn.survey(file(body))
    found = report["problems"] + report["needs"] + report["warnings"]
    assert [one["element"] for one in found] == ["x"]
