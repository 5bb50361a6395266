"""The kinds of BPMN element, and helpers for reading one.

`children`, `child` and `extensions` note what they return as read, so that it is not reported as
ignored.
"""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from orchestra.formats.unread import note_read

SCOPES = {"subProcess", "transaction", "adHocSubProcess"}
TASKS = {"task", "manualTask", "userTask", "receiveTask", "sendTask", "callActivity"}
TASKS |= {"serviceTask", "scriptTask", "businessRuleTask"}
GATEWAYS = {f"{k}Gateway" for k in ("exclusive", "parallel", "inclusive", "eventBased", "complex")}
EVENTS = {
    f"{k}Event" for k in ("start", "end", "boundary", "intermediateCatch", "intermediateThrow")
}
NODES = SCOPES | TASKS | GATEWAYS | EVENTS
PLACEHOLDER = re.compile(r"[$#]\{[^{}]+\}")
_OTHER_OWNERS = {"process", "sequenceFlow", "message"}


def children(element: Element, *tags: str) -> list[Element]:
    return [note_read(child) for child in element if child.tag in tags]


def child(element: Element | None, *tags: str) -> Element | None:
    if element is None:
        return None
    return next((note_read(found) for found in element if found.tag in tags), None)


def extensions(element: Element | None, *tags: str) -> list[Element]:
    """List the elements with these tags at any depth in an element's `extensionElements`."""
    holder = child(element, "extensionElements")
    if holder is None:
        return []
    return [note_read(found) for found in holder.iter() if found.tag in tags]


def setting(element: Element | None, tag: str, name: str) -> str:
    """Return the attribute `name` of the first extension element with this tag, or ""."""
    return next((found.get(name, "").strip() for found in extensions(element, tag)), "")


def text(element: Element | None) -> str:
    """Return an element's own text, without the text inside its children."""
    if element is None:
        return ""
    return "".join([element.text or "", *(part.tail or "" for part in element)]).strip()


def flag(element: Element, name: str, default: bool = False) -> bool:
    value = element.get(name, "").strip().lower()
    return value in ("true", "1") if value else default


def ref(value: str | None) -> str:
    """Return the id in a reference, without any namespace prefix."""
    return (value or "").strip().rpartition(":")[2]


def name_of(element: Element | None) -> str:
    return " ".join(element.get("name", "").split()) if element is not None else ""


def mentions(element: Element, name: str) -> bool:
    """Say whether a name stands anywhere within an element, as in an expression."""
    texts = (text for part in element.iter() for text in (part.text, *part.attrib.values()))
    return any(name in (text or "") for text in texts)


def contents(process: Element) -> Iterator[tuple[Element, Element]]:
    """Yield everything in a process, at every depth, with the process or subprocess it is in."""
    containers = [process]
    for container in containers:
        for element in container:
            yield element, container
            if element.tag in SCOPES:
                containers.append(element)


def texts(element: Element, owner: Element | None = None) -> Iterator[tuple[Element, str]]:
    """Yield each attribute's value and each text, with the node, flow or message that has it."""
    if owner is None or element.tag in NODES or element.tag in _OTHER_OWNERS:
        owner = element
    for value in (element.text or "", *element.attrib.values()):
        yield owner, value.strip()
    for part in element:
        yield from texts(part, owner)
