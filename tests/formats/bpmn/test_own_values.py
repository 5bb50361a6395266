"""In a file, a handler keeps its own message, and all else is shared as in its engine."""

from itertools import pairwise

import pytest

from orchestra import Workflow, engine
from tests.formats.bpmn.drawing import zeebe
from tests.formats.bpmn.test_running import file
from tests.helpers import fresh

pytestmark = pytest.mark.django_db(transaction=True)

MESSAGE = '<message id="m" name="change"/>'


def flows(*path):
    pairs = pairwise(path)
    return "".join(
        f'<sequenceFlow id="{a}-{b}" sourceRef="{a}" targetRef="{b}"/>' for a, b in pairs
    )


def with_a_handler(seen, name, inputs="", outputs=""):
    handler = (
        f'<subProcess id="handler" triggeredByEvent="true">{inputs}'
        f'<startEvent id="start" isInterrupting="false">{outputs}'
        '<messageEventDefinition messageRef="m"/></startEvent>'
        '<userTask id="hold"/><serviceTask id="read"/>'
        f"{flows('start', 'hold', 'read')}</subProcess>"
    )
    main = '<userTask id="main"/><serviceTask id="reset"/><userTask id="stay"/>'
    flow = Workflow.from_bpmn(file(main + handler, "main reset stay", MESSAGE))
    flow.handler("read")(lambda ctx: seen.append(ctx.variables[name]))
    flow.handler("reset")(lambda ctx: {name: "reset"})
    instance = engine.start(flow)
    for text in ("first", "second"):
        engine.send("change", variables={"text": text})
    return instance


def complete_all(instance, node):
    for task in instance.tasks.open().filter(node=node).order_by("pk"):
        engine.complete(task, by=engine.SYSTEM)


def test_a_start_events_output_fills_its_subprocesss_input():
    mappings = zeebe(("input", "=null", "mine")), zeebe(("output", "=text", "mine"))
    instance = with_a_handler(seen := [], "mine", *mappings)
    complete_all(instance, "hold")
    assert seen == ["first", "second"]
    assert fresh(instance).variables == {}


def test_such_an_output_can_read_the_input_and_set_a_variable_of_the_process():
    mappings = zeebe(("input", '="re: "', "prefix")), zeebe(("output", "=prefix + text", "title"))
    instance = with_a_handler(seen := [], "title", *mappings)
    complete_all(instance, "hold")
    assert seen == ["re: first", "re: second"]
    assert fresh(instance).variables == {"title": "re: second"}


def test_a_handler_keeps_its_message_when_another_comes():
    complete_all(with_a_handler(seen := [], "text"), "hold")
    assert seen == ["first", "second"]


def test_a_handler_reads_what_any_task_has_set_since():
    instance = with_a_handler(seen := [], "text")
    complete_all(instance, "main")
    complete_all(instance, "hold")
    assert seen == ["reset", "reset"]


def test_the_items_of_a_multi_instance_share_their_variables():
    loop = (
        "<multiInstanceLoopCharacteristics><loopCardinality>2</loopCardinality>"
        "</multiInstanceLoopCharacteristics>"
    )
    inside = '<serviceTask id="count"/><userTask id="hold"/><serviceTask id="read"/>'
    body = f'<subProcess id="each">{loop}{inside}{flows("count", "hold", "read")}</subProcess>'
    flow, seen = Workflow.from_bpmn(file(body)), []
    flow.handler("count")(lambda ctx: {"n": ctx.variables["n"] + 1})
    flow.handler("read")(lambda ctx: seen.append(ctx.variables["n"]))
    complete_all(engine.start(flow, variables={"n": 0}), "hold")
    assert seen == [2, 2]
