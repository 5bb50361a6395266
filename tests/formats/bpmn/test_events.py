"""Events reach the catcher that they reach in Camunda 7 and Operaton."""

import pytest

from orchestra import Workflow, engine
from orchestra.exceptions import DefinitionError, StepError
from tests.formats.bpmn.drawing import run, said, timer
from tests.formats.bpmn.test_meaning import NOW, flows, workflows  # noqa: F401
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import DAY, HOUR, complete, fresh, incident, status, waiting

pytestmark = pytest.mark.django_db
DECLARED = '<escalation id="late" escalationCode="late"/><error id="no" errorCode="no"/>'
LATE = '<escalationEventDefinition escalationRef="late"/>'
NO = '<errorEventDefinition errorRef="no"/>'
ANY_ERROR = "<errorEventDefinition/>"


def define(name, body, path="", outside=DECLARED):
    source = file(body, path, outside).replace(b'id="w"', f'id="{name}"'.encode())
    return Workflow.from_bpmn(source, replace=True)


def catcher(host, definition, attributes=""):
    event = (
        f'<boundaryEvent id="b" attachedToRef="{host}" {attributes}>{definition}</boundaryEvent>'
    )
    return f'{event}<userTask id="caught"/>{flows("b caught")}'


def call(process, *variables):
    return (
        f'<callActivity id="c" calledElement="{process}">{ext("".join(variables))}</callActivity>'
    )


@pytest.mark.parametrize("interrupts", ["true", "false"])
def test_a_handler_passes_on_the_escalation_that_it_throws_again(interrupts):
    handler = f'<startEvent id="hs" isInterrupting="{interrupts}">{LATE}</startEvent>'
    handler += f'<endEvent id="again">{LATE}</endEvent>{flows("hs again")}'
    inner = f'<intermediateThrowEvent id="throw">{LATE}</intermediateThrowEvent><userTask id="t"/>'
    inner += f'{flows("throw t")}<subProcess id="h" triggeredByEvent="true">{handler}</subProcess>'
    instance = engine.start(
        define("w", f'<subProcess id="s">{inner}</subProcess>{catcher("s", LATE)}')
    )
    assert waiting(instance) == ["caught"]
    assert instance.events.filter(kind="escalated").count() == 2


def test_an_escalation_with_no_code_catches_any():
    inner = f'<endEvent id="throw">{LATE}</endEvent>'
    any_code = '<escalationEventDefinition escalationRef="any"/>'
    body = f'<subProcess id="s">{inner}</subProcess>{catcher("s", any_code)}'
    flow = define("w", body, outside=DECLARED + '<escalation id="any" name="Anything"/>')
    assert waiting(engine.start(flow)) == ["caught"]


@pytest.mark.parametrize("definition", [LATE, NO], ids=["escalation", "error"])
@pytest.mark.parametrize("out", ['<c:out source="why" target="why"/>', '<c:out variables="all"/>'])
@pytest.mark.parametrize("depth", [1, 2])
def test_outputs_come_with_what_a_child_throws(definition, out, depth):
    define("child", f'<userTask id="t"/><endEvent id="e">{definition}</endEvent>', "t e")
    define("middle", call("child", out))
    unset = '<c:out sourceExpression="${never.set}" target="other"/>'
    called = call("middle" if depth == 2 else "child", out, unset)
    instance = engine.start(define("w", called + catcher("c", definition)))
    complete(
        instance.children.get() if depth == 1 else instance.children.get().children.get(),
        "t",
        why="rain",
    )
    assert waiting(instance) == ["caught"]
    assert fresh(instance).variables == {"why": "rain"}


@pytest.mark.parametrize("thrower", [f'<endEvent id="e">{NO}</endEvent>', '<serviceTask id="e"/>'])
def test_a_boundary_with_no_code_takes_an_error_from_two_calls_down(thrower):
    def refuse(ctx):
        raise StepError("no")

    child = define("child", thrower)
    if "serviceTask" in thrower:
        child.handler("e")(refuse)
    define("middle", call("child"))
    instance = engine.start(define("w", call("middle") + catcher("c", ANY_ERROR)))
    assert waiting(instance) == ["caught"]


def test_local_variables_of_a_call_stay_with_the_call():
    define("child", '<userTask id="t"/>')
    mapping = '<c:inputParameter name="own">1</c:inputParameter>'
    mapping += '<c:outputParameter name="kept">${answer}</c:outputParameter>'
    parts = [f"<c:inputOutput>{mapping}</c:inputOutput>", '<c:in variables="all" local="true"/>']
    parts += ['<c:in source="shared" target="copy" local="true"/>']
    parts += [
        '<c:out source="answer" target="answer" local="true"/><c:out source="more" target="more"/>'
    ]
    instance = engine.start(define("w", call("child", *parts)), variables={"shared": 1})
    child = instance.children.get()
    assert child.variables == {"own": "1", "copy": None}
    complete(child, "t", answer=42, more=2)
    assert fresh(instance).variables == {"shared": 1, "kept": 42, "more": 2}


def test_all_local_outputs_are_only_for_the_output_mappings():
    define("child", '<userTask id="t"/>')
    mapping = '<c:outputParameter name="kept">${answer}</c:outputParameter>'
    mapping = f"<c:inputOutput>{mapping}</c:inputOutput>"
    instance = engine.start(
        define("w", call("child", mapping, '<c:out variables="all" local="true"/>'))
    )
    complete(instance.children.get(), "t", answer=42, more=2)
    assert fresh(instance).variables == {"kept": 42}


def test_a_tasks_name_is_filled_in_and_keeps_secrets():
    source = file('<userTask id="t" name="Approve order ${number} with ${password}"/>')
    instance = run(source, number=42, password="sesame")
    assert instance.tasks.get().label.startswith("Approve order 42 with ***")
    assert instance._node("t").label == "Approve order … with …"


def test_a_messages_name_may_be_computed(workflows):  # noqa: F811
    declared = '<message id="m" name="paid-${order}"/><signal id="s" name="done-${order}"/>'
    body = '<receiveTask id="r" messageRef="m"/>'
    body += '<endEvent id="e"><signalEventDefinition signalRef="s"/></endEvent>'
    one, other = (run(file(body, "r e", declared), order=order) for order in (1, 2))
    engine.send("paid-2")
    workflows.drain()
    assert (status(one), status(other)) == ("running", "completed")
    assert other.events.get(kind="message_sent").data["name"] == "done-2"


@pytest.mark.parametrize(("kind", "fixed"), [("error", NO), ("escalation", LATE)])
def test_a_code_may_be_computed_where_it_is_thrown(kind, fixed):
    declared = f'{DECLARED}<{kind} id="x" {kind}Code="=why"/>'
    computed = f'<{kind}EventDefinition {kind}Ref="x"/>'
    inner = f'<subProcess id="s"><endEvent id="e">{computed}</endEvent></subProcess>'
    source = file(inner + catcher("s", fixed), outside=declared)
    assert waiting(run(source, why="no" if kind == "error" else "late")) == ["caught"]
    assert waiting(run(source, why="other")) == []
    assert "expected a name" in incident(run(source, why=None)).message
    assert (
        "computed" in said(file(inner + catcher("s", computed), outside=declared), "problems")["b"]
    )


def firings(instance):
    fired = instance.events.filter(kind="timer_fired").order_by("sequence")
    return [f"{event.at:%m-%d %H:%M}" for event in fired]


@pytest.mark.parametrize(
    ("cycle", "expected"),
    [
        ("R3/P1M", ["02-28 12:00", "03-31 12:00", "04-30 12:00"]),
        ("R2/2030-03-30T09:00:00+01:00[Europe/Berlin]/P1D", ["03-30 08:00", "03-31 07:00"]),
        ("R2/2030-03-30T09:00:00+01:00[Europe/Berlin]/PT24H", ["03-30 08:00", "03-31 08:00"]),
        ("R4/2029-11-30T09:00Z/P1M", ["02-28 09:00"]),
        ("R/P1M/2030-04-01T00:00Z", ["02-28 12:00", "03-31 12:00"]),
        ("0 30 9 1 3,5 ?", ["03-01 09:30", "05-01 09:30"]),
        ("0 0 8 ? 2 FRI#1", ["02-01 08:00"]),
    ],
)
def test_a_cycle_follows_the_calendar(workflows, settings, cycle, expected):  # noqa: F811
    settings.TIME_ZONE = "UTC"
    body = '<userTask id="t"/>' + catcher("t", timer("timeCycle", cycle), 'cancelActivity="false"')
    instance = run(file(body))
    workflows.advance(120 * DAY)
    assert firings(instance) == expected


@pytest.mark.parametrize("step", ["P1D", "P1DT0H"])
def test_a_daily_cycle_with_no_offset_keeps_to_the_sites_clock(workflows, settings, step):  # noqa: F811
    settings.TIME_ZONE = "Europe/Berlin"
    daily = timer("timeCycle", f"R2/2030-03-30T09:00/{step}")
    instance = run(file('<userTask id="t"/>' + catcher("t", daily, 'cancelActivity="false"')))
    workflows.advance(70 * DAY)
    assert firings(instance) == ["03-30 08:00", "03-31 07:00"]


@pytest.mark.parametrize("cycle", ["0 0 9 ? * 2", "0 0 9 1 * MON", "0 0 25 * * ?"])
def test_a_cron_line_that_tools_read_differently_is_a_problem(cycle):
    body = '<userTask id="t"/>' + catcher("t", timer("timeCycle", cycle))
    assert "has a bad time" in said(file(body), "problems")["b"]


@pytest.mark.parametrize("cycle", ["R3/PT1H", "R/2030-01-31T13:00Z/P1D", "0 0 * * * ?"])
def test_an_engines_intermediate_timer_goes_on_once_at_its_cycles_first_firing(workflows, cycle):  # noqa: F811
    wait = f'<intermediateCatchEvent id="e">{timer("timeCycle", cycle)}</intermediateCatchEvent>'
    instance = run(file(wait + '<userTask id="t"/>', "e t"))
    workflows.advance(3 * DAY)
    assert firings(instance) == [f"{NOW + HOUR:%m-%d %H:%M}"]


def ad_hoc(inner="", attributes=""):
    tasks = '<userTask id="a"/><userTask id="b"/><userTask id="c"/>'
    body = f'<adHocSubProcess id="s" {attributes}>{inner}{tasks}</adHocSubProcess>'
    return file(body + '<userTask id="after"/>', "s after")


def test_an_ad_hoc_subprocess_starts_what_is_chosen():
    source = ad_hoc(ext('<z:adHoc activeElementsCollection="=chosen"/>'))
    instance = run(source, chosen=["a", "c"])
    assert waiting(instance) == ["a", "c"]
    complete(instance, "a")
    complete(instance, "c")
    assert waiting(instance) == ["after"]
    assert "s" not in said(source, "warnings")
    assert "each of its activities once" in said(ad_hoc(), "warnings")["s"]


@pytest.mark.parametrize(
    ("attributes", "after_the_first", "after_the_second"),
    [
        ("", ["b", "c"], ["after"]),
        ('cancelRemainingInstances="false"', ["b", "c"], ["c"]),
        ('ordering="Sequential"', ["b"], ["after"]),
    ],
)
def test_an_ad_hoc_subprocess_ends_once_it_is_complete(
    attributes, after_the_first, after_the_second
):
    instance = run(ad_hoc("<completionCondition>${enough}</completionCondition>", attributes))
    complete(instance, "a", enough=False)
    assert waiting(instance) == after_the_first
    complete(instance, "b", enough=True)
    assert waiting(instance) == after_the_second


@pytest.mark.parametrize("chosen", [["a", "misspelt"], None])
def test_an_ad_hoc_subprocess_stops_at_a_choice_that_it_does_not_have(chosen):
    instance = run(ad_hoc(ext('<z:adHoc activeElementsCollection="=chosen"/>')), chosen=chosen)
    assert "chosen" in incident(instance).message
    assert not instance.tasks.exists()


def test_an_ad_hoc_subprocess_that_a_worker_directs_is_refused():
    with pytest.raises(DefinitionError, match="a job worker directs"):
        run(ad_hoc(ext('<z:taskDefinition type="agent"/>')))


def test_compensations_that_would_wait_side_by_side_are_warned_of():
    body = ""
    for id in "ab":
        body += f'<task id="{id}"/><userTask id="undo{id}" isForCompensation="true"/>'
        body += f'<boundaryEvent id="on{id}" attachedToRef="{id}">'
        body += "<compensateEventDefinition/></boundaryEvent>"
        body += f'<association id="to{id}" sourceRef="on{id}" targetRef="undo{id}"/>'
    assert "one at a time" in said(file(body, "a b"), "warnings")["undoa"]


def test_a_cycle_of_no_rounds_interrupts_nothing(workflows):  # noqa: F811
    instance = run(file('<userTask id="t"/>' + catcher("t", timer("timeCycle", "R0/PT1H"))))
    workflows.advance(DAY)
    assert waiting(instance) == ["t"]
