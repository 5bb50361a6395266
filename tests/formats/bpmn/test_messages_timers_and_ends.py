"""Messages, timers, links and ends are as in Camunda 7 and Operaton, or the check warns."""

import pytest

from orchestra import engine
from tests.formats.bpmn.drawing import flow_if, run, said, timer
from tests.formats.bpmn.test_events import call, catcher, firings
from tests.formats.bpmn.test_like_camunda_7 import (
    BESIDE,
    OUTPUT,
    SIGNAL,
    TASK,
    UNDOABLE,
    handler,
    repeated,
    when,
)
from tests.formats.bpmn.test_meaning import flows, workflows  # noqa: F401
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import DAY, complete, fresh, waiting

pytestmark = pytest.mark.django_db
MESSAGES = '<message id="m" name="paid"/><message id="n" name="lost"/>'
PAID = '<messageEventDefinition messageRef="m"/>'
LOST = '<messageEventDefinition messageRef="n"/>'
TERMINATE = "<terminateEventDefinition/>"
STOP = f'<endEvent id="stop">{TERMINATE}</endEvent>'
ALONGSIDE = 'isInterrupting="false"'
END_LISTENER = ext('<c:executionListener event="end" class="a.B"/>')
LISTENS = f'<userTask id="t">{END_LISTENER}</userTask>'
MAPS = f'<userTask id="t">{OUTPUT}</userTask>'
IS_SET = when("${x == 1}")


def in_a_subprocess(body, beside=""):
    body = f'<subProcess id="s">{body}</subProcess><userTask id="after"/>{beside}'
    return file(body, "s after", MESSAGES)


def waiting_handler(id, definition, attributes=""):
    return handler(id, definition, attributes=attributes).replace("endEvent", "userTask")


def catch(id, definition):
    return f'<intermediateCatchEvent id="{id}">{definition}</intermediateCatchEvent>'


def test_a_terminate_end_completes_its_subprocess_with_its_outputs():
    instance = run(in_a_subprocess(OUTPUT + TASK + STOP))
    assert waiting(instance) == ["after"]
    assert instance.variables == {"x": "1"}


@pytest.mark.parametrize(("order", "left"), [("", ["t", "t"]), ('isSequential="true"', ["t"])])
def test_a_terminate_end_stops_only_its_own_item(order, left):
    body = '<exclusiveGateway id="g" default="g-t"/>' + TASK + STOP + flows("g t")
    body += flow_if("g", "stop", "${loopCounter == 0}")
    assert waiting(run(in_a_subprocess(repeated(3, order) + body))) == left


def test_a_terminate_end_in_an_event_subprocess_stops_only_that():
    instance = run(in_a_subprocess(TASK + handler("h", PAID, TERMINATE, ALONGSIDE)))
    engine.send("paid", to=instance)
    assert waiting(instance) == ["t"]


def test_a_subprocess_completes_with_its_outputs_after_its_interrupting_handler():
    instance = run(in_a_subprocess(OUTPUT + TASK + handler("h", PAID)))
    engine.send("paid", to=instance)
    assert waiting(instance) == ["after"]
    assert fresh(instance).variables == {"x": "1"}


def test_a_scope_takes_messages_while_a_handler_runs_and_until_it_is_interrupted():
    handlers = waiting_handler("h", PAID, ALONGSIDE) + waiting_handler("g", LOST)
    instance = run(in_a_subprocess(TASK + handlers))
    engine.send("paid", to=instance)
    complete(instance, "t")
    engine.send("paid", to=instance)
    assert waiting(instance) == ["h2", "h2"]
    engine.send("lost", to=instance)
    assert waiting(instance) == ["g2"]


def test_each_item_has_its_own_timer_for_an_event_subprocess(workflows):  # noqa: F811
    late = waiting_handler("h", timer("timeDuration", "PT1H"))
    instance = run(in_a_subprocess(repeated(2) + TASK + late))
    workflows.advance(DAY)
    assert firings(instance) == ["01-31 13:00", "01-31 13:00"]
    assert waiting(instance) == ["h2", "h2"]


def test_a_condition_on_a_subprocess_sees_the_result_of_its_last_task():
    instance = run(in_a_subprocess(TASK, catcher("s", IS_SET)))
    complete(instance, "t", x=1)
    assert waiting(instance) == ["caught"]


def cycle(text, attributes=BESIDE):
    return TASK + catcher("t", timer("timeCycle", text), attributes)


def over(name, attributes="", tag="userTask"):
    loop = f'<multiInstanceLoopCharacteristics c:collection="xs" {attributes}/>'
    return f'<{tag} id="t" name="{name}">{loop}</{tag}>'


def link(name):
    return f'<linkEventDefinition name="{name}"/>'


def race(one, other):
    body = catch("a", one) + catch("b", other)
    return f'<eventBasedGateway id="g"/>{body}{flows("g a", "g b")}'


def starts(text):
    return f'<startEvent id="a">{timer("timeCycle", text)}</startEvent>{TASK}{flows("a t")}'


GIVES = call("child", '<c:out source="why" target="why"/>')
RECEIVE = '<receiveTask id="t" messageRef="m"/>'
SEND = f'<endEvent id="e">{PAID}</endEvent>'
FORK = '<parallelGateway id="g"/>' + flows("g t", "g stop")
DATE = "2030-02-01T09:00Z"


@pytest.mark.parametrize(
    ("element", "words", "notices", "does_not"),
    [
        ("undo", "instance is cancelled", UNDOABLE, '<task id="undo"/>'),
        ("t", "named item", over("${item.name}"), over("${order.item}")),
        ("t", "named item", over("${item}"), over("${item}", 'c:elementVariable="item"')),
        ("t", "named item", over("", tag="serviceTask"), over("Check the item")),
        (
            "b",
            "as it completes",
            TASK + catcher("t", IS_SET),
            f'<subProcess id="s">{TASK}</subProcess>{catcher("s", IS_SET)}',
        ),
        ("b", "mappings set x", MAPS + catcher("t", IS_SET), MAPS + catcher("t", when("${y}"))),
        ("t", "end listener", LISTENS + catcher("t", PAID), LISTENS + catcher("t", PAID, BESIDE)),
        ("t", "end listener", LISTENS + STOP + FORK, LISTENS + STOP + flows("t stop")),
        (
            "t",
            "do not run here",
            MAPS + handler("h", PAID),
            MAPS + handler("h", PAID, attributes=ALONGSIDE),
        ),
        (
            "t",
            "do not run here",
            f'<subProcess id="s">{MAPS}</subProcess>{catcher("s", PAID)}',
            f'<subProcess id="s">{MAPS}</subProcess>',
        ),
        ("b", "same message", RECEIVE + catcher("t", PAID), RECEIVE + catcher("t", LOST)),
        ("b", "same message", race(PAID, PAID), catch("a", PAID) + catch("b", PAID)),
        (
            "h1",
            "same message",
            TASK + handler("g", PAID) + handler("h", PAID),
            TASK + handler("g", LOST) + handler("h", PAID),
        ),
        ("e", "sends its message", SEND + RECEIVE, SEND + catch("a", LOST)),
        (
            "e",
            "sends its message",
            SEND + RECEIVE,
            SEND.replace("/>", ' c:class="a.B"/>') + RECEIVE,
        ),
        (
            "a",
            "only 'b' gets",
            TASK + catch("a", link("on")) + catch("b", link("on")),
            TASK + catch("a", link("on")) + catch("b", link("back")),
        ),
        ("b", "the start of its cycle", cycle(f"R2/{DATE}/PT1H"), cycle(f"R/{DATE}/PT1H")),
        ("b", "the start of its cycle", cycle(f"R2/{DATE}/PT1H"), cycle(f"R2/{DATE}/PT1H", "")),
        ("a", "in UTC", starts("0 0 9 * * ?"), starts("0 0/5 * * * ?")),
        ("c", "no outputs", GIVES + handler("h", SIGNAL), GIVES + catcher("c", SIGNAL, BESIDE)),
        ("b", "at the end date", cycle(f"R2/PT1H/{DATE}"), cycle("R2/PT1H")),
    ],
    ids=lambda value: value if "<" not in value else "",
)
def test_only_a_file_that_would_notice_a_difference_is_warned(element, words, notices, does_not):
    assert words in said(file(notices, outside=MESSAGES), "warnings")[element]
    assert words not in said(file(does_not, outside=MESSAGES), "warnings").get(element, "")


def test_flowables_cycle_with_an_end_is_not_warned_of():
    source = file(cycle(f"R2/PT1H/{DATE}"))
    source = source.replace(b"camunda.org/schema/1.0/bpmn", b"flowable.org/bpmn")
    assert "b" not in said(source, "warnings")
