"""Refusing the BPMN features that change behaviour too much to be ignored with a warning."""

from xml.etree.ElementTree import Element

from orchestra.formats.bpmn import elements
from orchestra.formats.bpmn.reader import Reader
from orchestra.formats.unread import note_all_read

_UNSUPPORTED = {
    "complexGateway": ("a complex gateway", "Use an inclusive gateway, or a Quorum in Python."),
    "implicitThrowEvent": ("an implicit throw event", "Use an intermediate event."),
    "correlationSubscription": ("a correlation subscription", "Give the message a key."),
}


def check(reader: Reader, element: Element) -> None:
    """Refuse an element whose type or attributes orchestra does not support."""
    if element.tag in _UNSUPPORTED:
        reader.refuse(element, *_UNSUPPORTED[element.tag])
        # The refusal covers the element's parts, so they are not also reported as ignored.
        note_all_read(element)
    if element.get("eventGatewayType") == "Parallel":
        reader.refuse(element, "a parallel event-based gateway", "Use a parallel gateway.")
    for name in ("startQuantity", "completionQuantity"):
        quantity = element.get(name, "1").strip().lstrip("+0")
        # Stripping leaves nothing of a zero, so a zero fails this test as a negative number does.
        if not quantity.isdecimal():
            reader.complain(element, f"has a {name} below 1", "Remove it.")
        elif quantity != "1":
            reader.refuse(element, f"a {name} above 1", "Use a parallel gateway.")
    for ending in elements.children(element, "terminateEventDefinition"):
        if elements.flag(ending, "camunda:terminateAll"):
            reader.complain(element, "terminates more than its scope", "Use an error end.")
