"""Short ways to write a file, and to see what it does."""

from html import escape

from orchestra import Workflow, engine
from orchestra.formats import bpmn
from tests.formats.bpmn.test_running import ext, file


def flow_if(source, target, condition, attributes=""):
    return (
        f'<sequenceFlow id="{source}-{target}" sourceRef="{source}" targetRef="{target}">'
        f"<conditionExpression {attributes}>{escape(condition)}</conditionExpression>"
        "</sequenceFlow>"
    )


def choice(condition, attributes=""):
    """Draw a gateway that leads to the end "yes" if the condition holds, and else to "no"."""
    body = '<exclusiveGateway id="g" default="g-no"/><endEvent id="yes"/><endEvent id="no"/>'
    return file(body + flow_if("g", "yes", condition, attributes), "g no")


def zeebe(*mappings):
    items = "".join(
        f'<z:{way} source="{escape(source)}" target="{target}"/>'
        for way, source, target in mappings
    )
    return ext(f"<z:ioMapping>{items}</z:ioMapping>")


def timer(kind, value, attributes=""):
    time = f"<{kind} {attributes}>{escape(value)}</{kind}>"
    return f"<timerEventDefinition>{time}</timerEventDefinition>"


def run(source, **variables):
    return engine.start(Workflow.from_bpmn(source, replace=True), variables=variables)


def said(source, kind):
    """Give the check's problems, needs or warnings, as one text for each element."""
    found = {}
    for one in bpmn.survey(source)[0][kind]:
        found[one["element"]] = f"{found.get(one['element'], '')} {one['message']}".strip()
    return found
