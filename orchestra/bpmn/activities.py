"""Tasks, calls and subprocesses. Mappings and loops become scopes around them."""

from xml.etree.ElementTree import Element

from orchestra.bpmn import elements, loops, mappings, people, triggers
from orchestra.bpmn.elements import child, ref
from orchestra.bpmn.reader import Reader
from orchestra.graph.document import begin_of
from orchestra.graph.fields import Raw

_GLOBALS = {
    f"global{kind}Task": f"{kind[:1].lower()}{kind[1:]}Task"
    for kind in ("User", "Manual", "Script", "BusinessRule")
}
_GLOBALS["globalTask"] = "task"


def nothing(ctx: object) -> None:
    """What a plain or manual task does until a handler is bound to it."""


def read(reader: Reader, element: Element) -> None:
    scope = reader.scope(element)
    node = _work(reader, element)
    loop = child(element, "multiInstanceLoopCharacteristics", "standardLoopCharacteristics")
    maps = node["kind"] not in ("call", "send") and elements.extensions(
        element, "zeebe:input", "zeebe:output", "camunda:inputParameter", "camunda:outputParameter"
    )
    exported = "orchestra:id" in element.attrib  # Its options say exactly how it repeats.
    if exported and loop is not None and loop.tag.startswith("multi"):
        node = node | {"for_each": loops.for_each(reader, element, loop)}
        loop = None
    if loop is None and not maps and not (node["kind"] == "send" and reader.boundaries[element]):
        whole = reader.add(element, scope, node)
    else:
        many = loop is not None and loop.tag.startswith("multi")
        around = loops.wrapper(reader, element, loop) if many and loop is not None else {}
        if maps and node["kind"] != "scope" and elements.extensions(element, "zeebe:output"):
            around["sealed"] = True
        whole = reader.add(element, scope, {"kind": "scope", "private": True, **around}, "all")
        before = mappings.before(reader, element, whole) if maps else []
        after = mappings.after(reader, element, whole) if maps else []
        first, last = reader.chain(*before, reader.add(element, whole, node), *after)
        if loop is None or many:
            reader.chain(begin_of(whole), first)
        else:
            loops.repeat(reader, element, loop, whole, first, last)
    reader.place(element, whole)
    reader.hosts[element] = whole


def _work(reader: Reader, element: Element) -> Raw:
    tag = element.tag
    id = reader.id(element)
    called = elements.setting(element, "zeebe:calledElement", "processId") or element.get(
        "calledElement", ""
    )
    if (target := reader.find(called)) is not None and tag == "callActivity":
        tag = _GLOBALS.get(target.tag, tag)
    if tag in elements.SCOPES:
        return {"kind": "scope"}
    if tag == "userTask":
        if documentation := elements.text(child(element, "documentation")):
            reader.draft.descriptions[id] = documentation
        return {"kind": "task", **people.of_task(reader, element)}
    if tag == "receiveTask":
        return {"kind": "receive", **triggers.message(reader, element, element)}
    if tag == "callActivity":
        if elements.is_expression(called) or not called:
            reader.complain(element, "names no fixed process to call", "Give the process's id.")
        return {"kind": "call", "workflow": ref(called) or id, **mappings.of_call(reader, element)}
    reader.draft.replaceable.add(id)
    if tag == "sendTask":
        return triggers.sender(reader, element, element)
    if tag in ("task", "manualTask"):
        reader.draft.bind(id, "run", nothing)
    into = element.get("camunda:resultVariable") or "".join(
        elements.setting(element, f"zeebe:{name}", "resultVariable")
        for name in ("script", "calledDecision")
    )
    return {"kind": "step", "into": into or None}
