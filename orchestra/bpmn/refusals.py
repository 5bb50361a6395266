"""What would change behaviour and is not run, so that none of it is dropped in silence."""

from xml.etree.ElementTree import Element

from orchestra.bpmn import elements
from orchestra.bpmn.elements import child, text
from orchestra.bpmn.reader import Reader

_UNSUPPORTED = {
    "complexGateway": ("a complex gateway", "Use an inclusive gateway, or a Quorum in Python."),
    "adHocSubProcess": ("an ad hoc subprocess", "Use a subprocess with a parallel gateway."),
    "implicitThrowEvent": ("an implicit throw event", "Use an intermediate event."),
    "correlationSubscription": ("a correlation subscription", "Give the message a key."),
}
_CODE = (
    "camunda:executionListener",
    "camunda:taskListener",
    "camunda:errorEventDefinition",
    "zeebe:executionListener",
    "zeebe:taskListener",
)
_ATTRIBUTES = (
    "errorCodeVariable",
    "errorMessageVariable",
    "escalationCodeVariable",
    "skipExpression",
    "variableMappingClass",
    "initiator",
)


def check(reader: Reader, element: Element) -> None:
    if element.tag in _UNSUPPORTED:
        reader.refuse(element, *_UNSUPPORTED[element.tag])
    if element.get("eventGatewayType") == "Parallel":
        reader.refuse(element, "a parallel event-based gateway", "Use a parallel gateway.")
    for name in ("startQuantity", "completionQuantity"):
        quantity = element.get(name, "1").strip().lstrip("+0")
        if not quantity.isdecimal():
            reader.complain(element, f"has a {name} below 1", "Remove it.")
        elif quantity != "1":
            reader.refuse(element, f"a {name} above 1", "Use a parallel gateway.")
    for code in elements.extensions(element, *_CODE):
        reader.complain(element, f"has a {code.tag}", "Make it a service task with a handler.")
    for part in (element, *(part for part in element if part.tag.endswith("EventDefinition"))):
        if part is not element and elements.extensions(part, "camunda:in"):
            reader.complain(element, "has a payload of camunda:in", "Send it from a handler.")
        if elements.flag(part, "camunda:terminateAll"):
            reader.complain(element, "terminates more than its scope", "Use an error end.")
        for name in _ATTRIBUTES:
            if part.get(f"camunda:{name}"):
                reader.complain(element, f"has a camunda:{name}", "Set it from ctx in a handler.")
    conditions = elements.children(element, "conditionExpression")
    if any(condition.get("camunda:resource") for condition in conditions):
        reader.complain(element, "has a script file for a condition", "Write an expression.")
    for link in elements.children(element, "dataInputAssociation", "dataOutputAssociation"):
        if text(child(link, "transformation")) or text(child(child(link, "assignment"), "from")):
            reader.complain(element, "transforms its data", "Do that in a handler.")
