"""Codes, conditions, calls and counts are as in Camunda 7 and Operaton, or the check warns."""

import pytest
from django.urls import reverse

from orchestra import Workflow, engine
from orchestra.exceptions import InvalidInput
from tests.formats.bpmn.drawing import run, said
from tests.formats.bpmn.test_events import DECLARED, LATE, NO, call, catcher, define
from tests.formats.bpmn.test_meaning import flows
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import complete, waiting

pytestmark = pytest.mark.django_db
KEEPS_THE_ERROR = '<errorEventDefinition c:errorCodeVariable="code" c:errorMessageVariable="why"/>'
ERROR_END = f'<endEvent id="e">{NO}</endEvent>'
UNDO = "<compensateEventDefinition/>"
THROW = f'<intermediateThrowEvent id="throw">{UNDO}</intermediateThrowEvent>'
UNDOABLE = (
    '<task id="a"/><task id="undo" isForCompensation="true"/>'
    f'<boundaryEvent id="on" attachedToRef="a">{UNDO}</boundaryEvent>'
    '<association id="to" sourceRef="on" targetRef="undo"/>'
)


def when(condition):
    inner = f"<condition>{condition}</condition>"
    return f"<conditionalEventDefinition>{inner}</conditionalEventDefinition>"


def repeated(count, attributes="", inner=""):
    tag = "multiInstanceLoopCharacteristics"
    return f"<{tag} {attributes}><loopCardinality>{count}</loopCardinality>{inner}</{tag}>"


def handler(id, definition, end="", attributes=""):
    body = f'<startEvent id="{id}1" {attributes}>{definition}</startEvent>'
    body += f'<endEvent id="{id}2">{end}</endEvent>{flows(f"{id}1 {id}2")}'
    return f'<subProcess id="{id}" triggeredByEvent="true">{body}</subProcess>'


def thrower_at(depth, body, declared):
    """Return an activity "c" that runs `body` itself, or that many calls down."""
    if not depth:
        return f'<subProcess id="c">{body}</subProcess>'
    define("down1", body, outside=declared)
    define("down2", call("down1", '<c:in variables="all"/>'))
    return call(f"down{depth}", '<c:in variables="all"/>')


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize(
    ("attribute", "message"), [("", None), ('c:errorMessage="Only ${left} left"', "Only 3 left")]
)
def test_a_catcher_with_no_code_is_told_an_error_ends_code_and_message(depth, attribute, message):
    declared = f'<error id="no" errorCode="short-${{left}}" {attribute}/>'
    body = thrower_at(depth, ERROR_END, declared) + catcher("c", KEEPS_THE_ERROR)
    instance = engine.start(define("w", body, outside=declared), variables={"left": 3})
    assert instance.variables == {"left": 3, "code": "short-3", "why": message}


@pytest.mark.parametrize("depth", [0, 1])
def test_an_error_ends_message_gives_no_secret_away(depth):
    declared = '<error id="no" errorCode="no" c:errorMessage="Not ${password}"/>'
    body = thrower_at(depth, ERROR_END, declared) + catcher("c", KEEPS_THE_ERROR)
    instance = engine.start(define("w", body, outside=declared), variables={"password": "sesame"})
    assert instance.variables["why"].startswith("Not ***")


def test_a_python_caller_still_hears_that_its_child_failed():
    define("child", ERROR_END)
    flow = Workflow("caller")
    called = flow.call("c", "child")
    flow.begin.then(called)
    called.on_error().then(flow.step(lambda ctx: ctx.error.code, id="note", into="code"))
    assert engine.start(flow).variables == {"code": "child_failed"}


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("is_a_boundary", [True, False])
def test_a_catcher_is_told_an_escalations_code(depth, is_a_boundary):
    declared = '<escalation id="late" escalationCode="late-${days}"/>'
    keeps = '<escalationEventDefinition c:escalationCodeVariable="code"/>'
    body = thrower_at(depth, f'<endEvent id="e">{LATE}</endEvent>', declared)
    body += catcher("c", keeps) if is_a_boundary else handler("h", keeps)
    instance = engine.start(define("w", body, outside=declared), variables={"days": 2})
    assert instance.variables == {"days": 2, "code": "late-2"}


def test_outputs_come_with_an_escalation_that_nothing_catches():
    body = f'<intermediateThrowEvent id="e">{LATE}</intermediateThrowEvent><userTask id="t"/>'
    define("child", body, "e t")
    called = call("child", '<c:in source="a" target="b"/><c:out source="b" target="c"/>')
    assert engine.start(define("w", called), variables={"a": 1}).variables == {"a": 1, "c": 1}


def test_all_outputs_include_what_the_child_was_given_by_name():
    define("child", '<task id="t"/>')
    called = call("child", '<c:in source="a" target="b"/><c:out variables="all"/>')
    assert engine.start(define("w", called), variables={"a": 1}).variables == {"a": 1, "b": 1}


def test_all_outputs_leave_an_items_own_variable_with_the_item():
    define("child", '<task id="t"/>')
    called = call("child", '<c:in source="x" target="x"/><c:out variables="all"/>')
    loop = '<multiInstanceLoopCharacteristics c:collection="xs" c:elementVariable="x"/>'
    flow = define("w", called.replace("</callActivity>", f"{loop}</callActivity>"))
    assert engine.start(flow, variables={"xs": [1], "x": 0}).variables == {"xs": [1], "x": 0}


def test_a_conditional_event_waits_for_a_variable_that_is_not_set():
    body = '<userTask id="t"/><userTask id="u"/>' + catcher("t", when("${level == 1}"))
    instance = run(file(body))
    assert not instance.incidents.exists()
    complete(instance, "u", level=1)
    assert waiting(instance) == ["caught"]


@pytest.mark.parametrize(("count", "n"), [("${n}", "2"), ("${n / 2}", 4)])
def test_a_cardinality_may_be_text_or_a_quotient(count, n):
    instance = run(file(f'<userTask id="t">{repeated(count)}</userTask>'), n=n)
    assert waiting(instance) == ["t", "t"]


def test_an_item_knows_how_many_there_are():
    name = "${loopCounter + 1} of ${nrOfInstances}"
    instance = run(file(f'<userTask id="t" name="{name}">{repeated(2)}</userTask>'))
    assert sorted(task.label for task in instance.tasks.all()) == ["1 of 2", "2 of 2"]


def test_items_that_have_begun_cannot_be_migrated_to_read_their_number():
    instance = run(file(f'<userTask id="t">{repeated(2)}</userTask>'))
    define("w", f'<userTask id="t" name="${{nrOfInstances}}">{repeated(2)}</userTask>')
    with pytest.raises(InvalidInput, match="a counter for the items"):
        engine.migrate(instance)


@pytest.mark.parametrize("holds", ["${nrOfActiveInstances == 1}", "=numberOfActiveInstances = 0"])
def test_the_items_to_come_of_a_sequence_are_not_active(holds):
    until = f"<completionCondition>{holds}</completionCondition>"
    loop = repeated(4, 'isSequential="true"', until)
    instance = run(file(f'<userTask id="t">{loop}</userTask><userTask id="after"/>', "t after"))
    complete(instance, "t")
    assert waiting(instance) == ["after"]


@pytest.mark.parametrize("placeholder", ["${unset}", "${orders.describe(1)}"])
def test_a_name_that_cannot_be_filled_in_holds_up_no_task(placeholder):
    source = file(f'<userTask id="t" name="Approve {placeholder}"/>')
    assert run(source).tasks.get().label == "Approve …"
    assert ("t" in said(source, "warnings")) == ("describe" in placeholder)


def test_the_story_tells_of_a_task_by_its_computed_name(client, user):
    flow = Workflow.from_bpmn(file('<userTask id="t" name="Approve order ${number}"/>'))
    instance = engine.start(flow, variables={"number": 42}, by=user)
    client.force_login(user)
    page = client.get(reverse("orchestra:request", args=[instance.pk])).content.decode()
    assert "“Approve order 42” opened" in page
    assert "order …" not in page


OUTPUT = ext('<c:inputOutput><c:outputParameter name="x">1</c:outputParameter></c:inputOutput>')
INPUT = OUTPUT.replace("outputParameter", "inputParameter")
SIGNAL = "<signalEventDefinition/>"
COUNTS = "<userTask id='t' name='${loopCounter}'>%s</userTask>"
SCOPE = f'<subProcess id="s">{UNDOABLE}</subProcess>'
JAVA = '<errorEventDefinition errorRef="java"/>'
BESIDE = 'cancelActivity="false"'
TASK = '<userTask id="t"/>'


def transaction(*paths):
    cancel = '<endEvent id="cancel"><cancelEventDefinition/></endEvent>'
    return f'<transaction id="x"><task id="g"/>{SCOPE}{cancel}{flows(*paths)}</transaction>'


@pytest.mark.parametrize(
    ("element", "words", "notices", "does_not"),
    [
        ("s", "all the same", SCOPE + THROW + catcher("s", NO), SCOPE + THROW),
        ("s", "all the same", SCOPE + handler("h", NO, UNDO), SCOPE + handler("h", NO)),
        ("s", "all the same", transaction("g s", "g cancel"), transaction("g s", "s cancel")),
        ("e", "runs its compensations", UNDOABLE + ERROR_END, ERROR_END),
        (
            "e",
            "the whole instance",
            f'<subProcess id="s">{ERROR_END}</subProcess>',
            f'<subProcess id="s">{ERROR_END}</subProcess>{catcher("s", NO)}',
        ),
        (
            "g2",
            "no event subprocess there",
            TASK + handler("g", LATE, NO) + handler("h", NO),
            TASK + handler("g", LATE, NO, 'isInterrupting="false"') + handler("h", NO),
        ),
        (
            "b",
            "while it stays true",
            TASK + catcher("t", when("${x}"), BESIDE),
            TASK + catcher("t", when("${x}")),
        ),
        (
            "b",
            "set only later",
            f'<userTask id="t">{INPUT}</userTask>{catcher("t", when("${x == 1}"))}',
            f'<userTask id="t">{INPUT}</userTask>{catcher("t", when("${y.x == 1}"))}',
        ),
        (
            "e",
            "sends its input mappings",
            f'<endEvent id="e">{INPUT}{SIGNAL}</endEvent>',
            f'<endEvent id="e">{SIGNAL}</endEvent>',
        ),
        ("t", "only if it names it", COUNTS % "", COUNTS % repeated(2)),
        ("b", "a Java class", TASK + catcher("t", JAVA), TASK + catcher("t", NO)),
        (
            "t",
            "do not run here",
            f'<userTask id="t">{OUTPUT}</userTask>{catcher("t", LATE)}',
            f'<userTask id="t">{OUTPUT}</userTask>{catcher("t", LATE, BESIDE)}',
        ),
        (
            "t",
            "only its completion condition",
            f'<userTask id="t" name="${{nrOfCompletedInstances}}">{repeated(2)}</userTask>',
            f'<userTask id="t" name="${{nrOfInstances}}">{repeated(2)}</userTask>',
        ),
    ],
    ids=lambda value: value if "<" not in value else "",
)
def test_only_a_file_that_would_notice_a_difference_is_warned(element, words, notices, does_not):
    declared = DECLARED + '<error id="java" errorCode="java.io.IOException"/>'
    assert words in said(file(notices, outside=declared), "warnings")[element]
    assert words not in said(file(does_not, outside=declared), "warnings").get(element, "")
