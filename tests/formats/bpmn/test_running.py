from itertools import pairwise

import pytest

from orchestra import Workflow, engine
from orchestra.checks import check_workflows
from orchestra.exceptions import DefinitionError
from orchestra.models import Task
from tests.factories import UserFactory
from tests.helpers import complete, fresh, incident, status, waiting

pytestmark = pytest.mark.django_db


def file(body, path="", outside=""):
    """Make a file, with flows along `path`."""
    for a, b in pairwise(path.split()):
        body += f'<sequenceFlow id="{a}-{b}" sourceRef="{a}" targetRef="{b}"/>'
    return (
        '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"'
        ' xmlns:c="http://camunda.org/schema/1.0/bpmn" xmlns:z="http://camunda.org/schema/zeebe/1.0">'
        f'{outside}<process id="w">{body}</process></definitions>'
    ).encode()


def ext(inner):
    return f"<extensionElements>{inner}</extensionElements>"


def test_a_script_is_never_evaluated_and_an_unbound_task_fails_the_check():
    source = file('<scriptTask id="s"><script>1 / 0</script></scriptTask>')
    Workflow.from_bpmn(source)
    assert [(error.id, error.hint) for error in check_workflows()] == [
        ("orchestra.E014", "Bind one with @flow.handler('s').")
    ]
    Workflow.from_bpmn(source.replace(b'id="s"', b'id="s" name="Add up"'), replace=True)
    assert check_workflows()[0].msg == "'s' (Add up) has no function."
    flow = Workflow.from_bpmn(source, replace=True)
    flow.handler("s", into="n")(lambda ctx: 1)
    assert check_workflows() == []
    assert engine.start(flow).variables == {"n": 1}


def test_all_that_is_unsupported_is_refused_in_one_report():
    body = '<complexGateway id="a"/><task id="c" startQuantity="2"/>'
    body += '<eventBasedGateway id="b" eventGatewayType="Parallel"/>'
    body += '<task id="d"><multiInstanceLoopCharacteristics behavior="One"/></task>'
    with pytest.raises(DefinitionError) as raised:
        Workflow.from_bpmn(file(body))
    assert all(f"'{id}' is unsupported" in str(raised.value) for id in "abcd")


@pytest.mark.parametrize(
    ("attributes", "inner", "lane"),
    [
        ('c:assignee="boss"', "", ""),
        ('c:assignee="${who}"', "", ""),
        ('c:candidateUsers="gone, boss"', "", ""),
        ('c:candidateGroups="none, managers"', "", "others"),
        ("", ext('<z:assignmentDefinition assignee="=who"/>'), ""),
        ("", ext("""<z:assignmentDefinition candidateGroups='=["managers"]'/>"""), ""),
        ("", "", "managers"),
    ],
)
def test_who_a_user_task_is_for(attributes, inner, lane):
    boss, other = UserFactory(username="boss", groups=["managers"]), UserFactory(groups=["others"])
    lanes = f'<laneSet><lane name="{lane}"><flowNodeRef>t</flowNodeRef></lane></laneSet>'
    Workflow.from_bpmn(file(f'{lanes}<userTask id="t" {attributes}>{inner}</userTask>'))
    task = engine.start("w", variables={"who": "boss"}).tasks.get()
    assert [Task.objects.actionable_by(user).count() for user in (boss, other)] == [1, 0]
    assert (task.assignee == boss) == ("assignee" in attributes + inner)


def test_a_collection_with_mappings_and_a_completion_condition():
    loop = '<z:loopCharacteristics inputCollection="=ns" inputElement="n"'
    loop += ' outputCollection="out" outputElement="=twice + 1"/>'
    mapping = '<z:ioMapping><z:input source="=n * 2" target="twice"/></z:ioMapping>'
    body = f'<serviceTask id="s">{ext(mapping)}<multiInstanceLoopCharacteristics>{ext(loop)}'
    body += "<completionCondition>=numberOfCompletedInstances = numberOfInstances - 1"
    body += '</completionCondition></multiInstanceLoopCharacteristics></serviceTask><task id="t"/>'
    flow = Workflow.from_bpmn(file(body, "s t"))
    flow.handler("s")(lambda ctx: {"last": ctx.variables["twice"]})
    flow.handler("t")(lambda ctx: {"leaked": "twice" in ctx.variables})
    variables = engine.start(flow, variables={"ns": [1, 2, 3]}).variables
    assert variables == {"ns": [1, 2, 3], "out": [3, 5], "last": 4, "leaked": False}


def test_links_a_correlation_key_and_a_call(workflows):
    child = Workflow("child")
    child.begin.then(child.assign("a", {"total": "paid * 2"}))
    link = '<linkEventDefinition name="over"/>'
    body = f'<startEvent id="s"/><intermediateThrowEvent id="a">{link}</intermediateThrowEvent>'
    body += f'<intermediateCatchEvent id="b">{link}</intermediateCatchEvent>'
    body += '<receiveTask id="r" messageRef="m"/><callActivity id="c" calledElement="child"/>'
    body += '<sequenceFlow id="f" sourceRef="s" targetRef="a"/>'
    key = ext('<z:subscription correlationKey="=order"/>')
    Workflow.from_bpmn(file(body, "b r c", f'<message id="m" name="paid">{key}</message>'))
    instance = engine.start("w", variables={"order": 7})
    engine.send("paid", key=8, variables={"paid": 1})
    engine.send("paid", key=7, variables={"paid": 2})
    workflows.drain()
    assert status(instance) == "completed"
    assert fresh(instance).variables["total"] == 4


def test_a_timer_start_is_a_schedule(workflows):
    timer = "<timerEventDefinition><timeCycle>R/PT6H</timeCycle></timerEventDefinition>"
    Workflow.from_bpmn(file(f'<startEvent id="s">{timer}</startEvent><userTask id="t"/>', "s t"))
    workflows.advance(days=1)
    assert Task.objects.count() in (4, 5)  # A slot in the last minute counts too.


def test_a_loop_that_waits_keeps_its_count():
    loop = '<standardLoopCharacteristics loopMaximum="2"/>'
    instance = engine.start(Workflow.from_bpmn(file(f'<userTask id="t">{loop}</userTask>')))
    for _ in range(2):
        assert waiting(instance) == ["t"]
        complete(instance, "t")
    assert status(instance) == "completed"


def test_an_unknown_assignee_is_an_incident():
    flow = Workflow.from_bpmn(file('<userTask id="t" c:assignee="gone"/>'))
    assert "'gone', is no active user" in incident(engine.start(flow)).message
