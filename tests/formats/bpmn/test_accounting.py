"""All in a file is run, needs a function, is cosmetic, or is reported."""

import re

import pytest

from orchestra import Workflow, engine
from orchestra.checks import check_workflows
from orchestra.formats import bpmn
from orchestra.models import Task, Token
from tests.factories import people
from tests.formats.bpmn.drawing import choice, run, said
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import complete, incident, status

pytestmark = pytest.mark.django_db
SPIFF = 'xmlns:s="http://spiffworkflow.org/bpmn/schema/1.0/core"'


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('<task id="x" c:invented="7"/>', 'c:invented="7"'),
        ('<task id="x" z:invented="false"/>', 'z:invented="false"'),
        ('<task id="x" invented="7"/>', 'invented="7"'),
        ('<task id="x" xmlns:v="urn:v" v:invented="7"/>', 'v:invented="7"'),
        (f'<task id="x">{ext("<c:invented/>")}</task>', "<c:invented>"),
        ('<task id="x"><invented>7</invented></task>', "<invented>"),
        ('<task id="x" c:assignee="someone"/>', "c:assignee"),
        ('<task id="x" c:asyncBefore="true"/>', "background=True"),
        ('<task id="x" c:triggerable="true"/>', "does not wait"),
        ('<task id="x" c:resultVariableName="r"/>', "into="),
        ('<userTask id="x" c:priority="9"/>', "c:priority"),
        ('<userTask id="x" c:formKey="embedded:app:a.html"/>', "form 'embedded:app:a.html'"),
        (f'<task id="x">{ext("<z:taskHeaders><z:header/></z:taskHeaders>")}</task>', "taskHeaders"),
        (
            '<callActivity id="x" calledElement="y"><extensionElements><c:in businessKey="k"/>'
            "</extensionElements></callActivity>",
            'businessKey="k"',
        ),
        (
            '<task id="x"><extensionElements><z:ioMapping><z:input source="=1" target="a" new="2"/>'
            "</z:ioMapping></extensionElements></task>",
            'new="2"',
        ),
        (
            '<endEvent id="x"><terminateEventDefinition c:invented="7"/></endEvent>',
            "c:invented",
        ),
    ],
)
def test_what_is_not_read_is_reported_and_the_file_still_loads(body, words):
    assert words in said(file(body), "warnings")["x"]
    assert said(file(body), "problems") == {}


def test_and_so_it_is_on_the_process_and_on_what_it_refers_to():
    message = '<message id="m" name="paid" c:invented="7"/>'
    source = file('<receiveTask id="r" messageRef="m"/>', outside=message)
    source = source.replace(b'id="w"', b'id="w" c:candidateStarterGroups="hr" z:invented="7"')
    found = said(source, "warnings")
    assert "c:invented" in found["m"]
    assert "z:invented" in found["w"]
    assert "who may start it" in found["w"]


def test_what_is_cosmetic_or_usual_is_not_reported():
    colour = 'xmlns:b="http://bpmn.io/schema/bpmn/biocolor/1.0" b:fill="#fff"'
    body = f'<task id="t" name="T" {colour} c:asyncBefore="false" c:exclusive="true" c:other="">'
    body += '<documentation>Hello</documentation></task><textAnnotation id="a"><text>Note</text>'
    assert said(file(f"{body}</textAnnotation>"), "warnings") == {}


def test_the_system_check_says_in_one_warning_what_is_ignored():
    Workflow.from_bpmn(file('<task id="a" c:one="1"/><task id="b" c:two="2"/>'))
    [warning] = check_workflows()
    assert warning.id == "orchestra.W011"
    assert "c:one" in warning.msg
    assert "c:two" in warning.msg


def bind_all(source, function):
    """Write each line that the check asks for."""
    flow = Workflow.from_bpmn(source, replace=True)
    for need in bpmn.survey(source)[0]["needs"]:
        id, role = re.search(
            r"@flow.handler\('(.*?)'(?:, role='(.*?)')?\)", need["message"]
        ).groups()
        flow.handler(id, role=role or "run")(function(id))
    return flow


def listening(*events, tag="c:executionListener"):
    return "".join(f'<{tag} event="{event}" class="com.example.Audit"/>' for event in events)


def test_listeners_become_functions_that_run_in_camundas_order():
    both = ext(listening("start", "end"))
    of_a_task = ext(
        listening("end", "start") + listening("complete", "create", tag="c:taskListener")
    )
    body = f'{both}<startEvent id="s">{both}</startEvent><parallelGateway id="g">{both}'
    body += f'</parallelGateway><userTask id="t" c:candidateGroups="g">{of_a_task}</userTask>'
    body += f'<endEvent id="e">{both}</endEvent>'
    body += f'<sequenceFlow id="f" sourceRef="t" targetRef="e">{ext(listening("take"))}'
    source = file(f"{body}</sequenceFlow>", "s g t")
    assert said(source, "problems") == {}
    assert "com.example.Audit" in said(source, "needs")["t"]
    Workflow.from_bpmn(source)
    assert [error.id for error in check_workflows()].count("orchestra.E014") == 13

    ran = []
    people("clerk", groups=["g"])
    instance = engine.start(bind_all(source, lambda id: lambda ctx: ran.append(id)))
    assert ran[-2:] == ["t:on_start", "t:on_create"]
    complete(instance, "t")
    assert status(instance) == "completed"
    assert " ".join(ran).replace(":on_", " ") == (
        "s start s end s process_start g start g end t start t create t complete t end f take"
        " e process_end e start e end"
    )


def test_one_function_is_the_listener_at_every_end():
    source = choice("${ok}").replace(b'"w">', f'"w">{ext(listening("end"))}'.encode())
    flow = bind_all(source, lambda id: lambda ctx: {"heard": True})
    for ok in (True, False):
        assert engine.start(flow, variables={"ok": ok}).variables["heard"]


@pytest.mark.parametrize(
    ("condition", "attributes"),
    [
        ("${orders.isUrgent(execution)}", ""),
        ("${directory.knows(name)}", ""),
        ("return order.total > 5;", 'language="groovy"'),
        ("", 'c:resource="rule.groovy"'),
    ],
)
@pytest.mark.parametrize("holds", [True, False])
def test_a_condition_that_is_code_becomes_a_function(condition, attributes, holds):
    source = choice(condition, attributes)
    assert said(source, "problems") == {}
    assert "@flow.handler('g', role='condition:g-yes')" in said(source, "needs")["g-yes"]
    instance = engine.start(bind_all(source, lambda id: lambda ctx: holds))
    assert instance.end_node == ("yes" if holds else "no")


def test_a_condition_in_another_language_that_reads_as_ours_runs_until_it_is_replaced():
    source = choice("total > 5", 'language="javascript"')
    assert "is in javascript" in said(source, "needs")["g-yes"]
    assert run(source, total=6).end_node == "yes"
    assert engine.start(bind_all(source, lambda id: lambda ctx: False)).end_node == "no"


def test_a_script_in_a_mapping_and_a_connector_become_functions():
    script = '<c:script scriptFormat="groovy">a.b()</c:script>'
    maps = (
        f'<c:inputOutput><c:outputParameter name="n">{script}</c:outputParameter></c:inputOutput>'
    )
    body = ext(f"<c:connector>{maps}<c:connectorId>http</c:connectorId></c:connector>")
    source = file(f'<serviceTask id="s">{body}</serviceTask>')
    assert "connector http" in said(source, "needs")["s"]
    assert said(source, "warnings") == {}
    assert engine.start(bind_all(source, lambda id: lambda ctx: 7)).variables == {"n": 7}


def test_a_script_before_or_after_a_task_is_asked_for_but_not_required():
    source = file(f'<task id="t" {SPIFF}>{ext("<s:postScript>n = 1</s:postScript>")}</task>')
    assert "n = 1" in said(source, "needs")["t"]
    assert run(source).status == "completed"
    assert [message.id for message in check_workflows()] == ["orchestra.W011"]
    assert engine.start(bind_all(source, lambda id: lambda ctx: {"n": 1})).variables == {"n": 1}
    assert check_workflows() == []


@pytest.mark.parametrize(
    ("attributes", "inner"),
    [
        ('c:assignee="${people.find(order)}"', ""),
        ('c:candidateUsers="${people.find(order)}"', ""),
        ('c:candidateRoles="auditor"', ""),
        ("", ext(listening("create", tag="c:taskListener"))),
        ("", ext('<z:taskListeners><z:taskListener eventType="assigning"/></z:taskListeners>')),
        ("", ext('<c:customResource name="manager"/>')),
        ("", "<performer><resourceRef>r</resourceRef></performer>"),
        ("", '<potentialOwner><resourceParameterBinding parameterRef="p"/></potentialOwner>'),
    ],
)
def test_a_task_whose_restriction_cannot_be_read_is_open_to_nobody(attributes, inner):
    clerk, other = people("clerk other")
    source = file(f'<userTask id="t" {attributes}>{inner}</userTask>')
    assert incident(run(source)).kind == "deployment"
    assert not Task.objects.exists()
    instance = engine.start(bind_all(source, lambda id: lambda ctx: clerk if id == "t" else None))
    assert list(instance.tasks.get().candidates()) == [clerk]
    assert not Task.objects.actionable_by(other).exists()


@pytest.mark.parametrize(
    "task",
    [
        '<serviceTask id="s" c:type="external" c:topic="print"/>',
        f"""<serviceTask id="s">{ext('<z:taskDefinition type="print"/>')}</serviceTask>""",
    ],
)
def test_a_topic_is_an_external_step_on_request_and_a_handler_wins(task):
    assert "external=True" in said(file(task), "needs")["s"]
    flow = Workflow.from_bpmn(file(task), external=True)
    assert check_workflows() == []
    engine.start(flow, variables={"pages": 2})
    notes = Token.objects.live().get()._notes
    assert (notes.topic, notes.inputs) == ("print", {"pages": 2})
    flow = Workflow.from_bpmn(file(task), external=True, name="own")
    flow.handler("s")(lambda ctx: None)
    assert engine.start(flow).status == "completed"
