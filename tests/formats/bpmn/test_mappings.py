"""Mappings are worked out in the file's order, and what is an element's own stays its own."""

import pytest

from orchestra import Workflow, engine
from orchestra.exceptions import InvalidInput
from orchestra.models import Instance
from tests.formats.bpmn.drawing import run, timer, zeebe
from tests.formats.bpmn.test_meaning import flows
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import complete, events, fresh, signal

pytestmark = pytest.mark.usefixtures("workflows")


def script(id, expression, into, inner=""):
    run = ext(f'<z:script expression="{expression}" resultVariable="{into}"/>')
    return f'<scriptTask id="{id}">{run}{inner}</scriptTask>'


def for_each(result="=r", attributes=""):
    options = (
        f'inputCollection="=xs" inputElement="n" outputCollection="out" outputElement="{result}"'
    )
    loop = ext(f"<z:loopCharacteristics {options}/>")
    return (
        f"<multiInstanceLoopCharacteristics {attributes}>{loop}</multiInstanceLoopCharacteristics>"
    )


def test_items_that_run_side_by_side_each_have_their_own_result():
    body = script("a", "=n * 2", "r") + '<userTask id="u"/>' + script("b", "=r + 100", "r")
    source = file(f'<subProcess id="s">{for_each()}{body}{flows("a u", "u b")}</subProcess>')
    instance = run(source, xs=[1, 2], r="mine")
    complete(instance, "u")
    complete(instance, "u")
    assert fresh(instance).variables == {"xs": [1, 2], "r": "mine", "out": [102, 104]}


@pytest.mark.parametrize(
    "activity",
    [
        script("t", "=n * 2", "r", for_each()),
        f'<task id="t">{zeebe(("output", "=n * 2", "r"))}{for_each()}</task>',
        f'<task id="t">{zeebe(("output", "=n", "r.a"), ("output", "=r.a * 2", "r.b"))}'
        f"{for_each('=r.b')}</task>",
    ],
)
def test_an_items_result_does_not_reach_the_process(activity):
    assert run(file(activity), xs=[1, 2]).variables == {"xs": [1, 2], "out": [2, 4]}


def test_writing_a_subprocesss_input_leaves_items_of_the_same_name_alone():
    each = for_each("=n", 'isSequential="true"')
    body = f'<userTask id="writer"/><userTask id="each">{each}</userTask>'
    source = file(f'<subProcess id="s">{zeebe(("input", "=0", "n"))}{body}</subProcess>')
    instance = run(source, xs=["a", "b", "c"])
    complete(instance, "writer", n=99)
    for _ in range(3):
        complete(instance, "each")
    assert fresh(instance).variables["out"] == ["a", "b", "c"]


CHAIN = [("output", "=1", "a.x"), ("output", "=a.x + 1", "b"), ("output", "=b + 1", "a.y")]
CHAINED = {"a": {"x": 1, "y": 3}, "b": 2}


def test_a_tasks_later_output_reads_an_earlier_one_and_not_what_the_task_gave():
    flow = Workflow.from_bpmn(file(f'<serviceTask id="t">{zeebe(*CHAIN)}</serviceTask>'))
    flow.handler("t")(lambda ctx: {"b": 50})
    assert engine.start(flow).variables == CHAINED


def test_a_messages_later_output_reads_an_earlier_one(workflows):
    caught = '<messageEventDefinition messageRef="m"/>'
    event = f'<intermediateCatchEvent id="e">{zeebe(*CHAIN)}{caught}</intermediateCatchEvent>'
    instance = run(file(event, outside='<message id="m" name="paid"/>'))
    engine.send("paid", variables={"b": 50})
    workflows.drain()
    assert fresh(instance).variables == CHAINED


def test_a_later_input_reads_an_earlier_member():
    mapped = zeebe(("input", "=1", "a.x"), ("input", "=a.x + 1", "a.y"), ("output", "=a", "r"))
    instance = run(file(f'<task id="t">{mapped}</task>'), a={"outer": True})
    assert instance.variables["r"] == {"x": 1, "y": 2}


def called(inner):
    """Run a call with these extensions. Give what the child got, and what the parent ends with."""
    child = Workflow("child", variables={"kind": "usual"})
    child.begin.then(child.wait("w"))
    parent = run(
        file(f'<callActivity id="c" calledElement="child">{ext(inner)}</callActivity>'), a=1
    )
    born = Instance.objects.get(parent=parent)
    signal(born, "w", r=5)
    return born.variables, fresh(parent).variables


def test_a_calls_mappings_read_earlier_ones_the_parent_and_the_child():
    given, ended = called(
        '<z:calledElement processId="child" propagateAllParentVariables="false"/><z:ioMapping>'
        '<z:input source="=a" target="b"/><z:input source="=b + 1" target="c"/>'
        '<z:output source="=a + r" target="x"/><z:output source="=[x, kind]" target="y"/>'
        "</z:ioMapping>"
    )
    assert given == {"kind": "usual", "b": 1, "c": 2}
    assert ended == {"a": 1, "x": 6, "y": [6, "usual"]}


def test_camunda_7s_parameters_are_the_calls_own():
    given, ended = called(
        '<c:in source="own" target="x"/><c:out source="r" target="back"/><c:inputOutput>'
        '<c:inputParameter name="own">${a}</c:inputParameter>'
        '<c:outputParameter name="sum">${back + a}</c:outputParameter></c:inputOutput>'
    )
    assert given == {"kind": "usual", "x": 1}
    assert ended == {"a": 1, "back": 5, "sum": 6}


def test_a_throw_events_input_ends_with_it():
    mapped = zeebe(("input", "=1", "a"), ("output", "=a", "b"))
    event = (
        f'<intermediateThrowEvent id="e">{mapped}<messageEventDefinition/></intermediateThrowEvent>'
    )
    flow = Workflow.from_bpmn(file(event + script("s", "=a", "later"), "e s"))
    flow.handler("e")(lambda ctx: {"unasked": True})
    assert engine.start(flow, variables={"a": 7}).variables == {"a": 7, "b": 1, "later": 7}


def reminded(definition):
    boundary = f'<boundaryEvent id="b" attachedToRef="t" cancelActivity="false">{definition}'
    return file(f'<userTask id="t"/><task id="n"/>{boundary}</boundaryEvent>', "b n")


@pytest.mark.parametrize(
    ("before", "after", "times"),
    [
        (timer("timeDuration", "PT3H"), timer("timeCycle", "=cycle"), 5),
        (timer("timeCycle", "R/PT1H"), timer("timeCycle", "=cycle"), 5),
        (timer("timeCycle", "R/PT1H"), timer("timeCycle", "R/PT1H", 'c:endDate="2020-01-01"'), 2),
    ],
)
def test_after_a_migration_the_new_cycle_decides(before, after, times, workflows):
    instance = run(reminded(before), cycle="R5/PT1H")
    workflows.advance(hours=2)
    Workflow.from_bpmn(reminded(after), replace=True)
    engine.migrate(instance)
    workflows.advance(hours=12)
    assert len(events(instance, "step_completed")) == times


def test_items_that_have_begun_cannot_be_given_a_counter():
    def source(value):
        return file(f'<userTask id="t">{zeebe(("input", value, "p"))}{for_each("=n")}</userTask>')

    instance = run(source("=n"), xs=[7, 8])
    Workflow.from_bpmn(source("=loopCounter"), replace=True)
    with pytest.raises(InvalidInput, match="a counter for the items"):
        engine.migrate(instance)


def test_a_cycle_that_a_migration_leaves_alone_keeps_what_it_worked_out(workflows):
    source = reminded(timer("timeCycle", "=cycle"))
    instance = run(source, cycle="R5/PT1H")
    workflows.advance(hours=2)
    engine.set_variables(instance, {"cycle": "R1/PT1H"})
    added = '<endEvent id="e"/>' + flows("t e") + "</process>"
    Workflow.from_bpmn(source.replace(b"</process>", added.encode()), replace=True)
    engine.migrate(instance)
    workflows.advance(hours=12)
    assert len(events(instance, "step_completed")) == 5


def test_a_name_that_is_mapped_twice_has_each_value_in_turn():
    values = [("a", "${1}"), ("b", "${a}"), ("a", "${2}")]
    outputs = "".join(f'<c:outputParameter name="{n}">{v}</c:outputParameter>' for n, v in values)
    source = file(f'<task id="t">{ext(f"<c:inputOutput>{outputs}</c:inputOutput>")}</task>')
    assert run(source).variables == {"a": 2, "b": 1}
