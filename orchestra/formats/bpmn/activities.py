"""Tasks, calls and subprocesses. Mappings, listeners and loops become scopes around them."""

from xml.etree.ElementTree import Element

from orchestra.core.graph.document import begin_of
from orchestra.core.graph.fields import Raw
from orchestra.formats.bpmn import (
    elements,
    forms,
    formulas,
    hooks,
    implementations,
    loops,
    mappings,
    people,
    triggers,
)
from orchestra.formats.bpmn.elements import child, ref
from orchestra.formats.bpmn.reader import Reader

_GLOBALS = {
    f"global{kind}Task": f"{kind[:1].lower()}{kind[1:]}Task"
    for kind in ("User", "Manual", "Script", "BusinessRule")
}
_GLOBALS["globalTask"] = "task"


def read(reader: Reader, element: Element) -> None:
    scope = reader.scope(element)
    node = _work(reader, element)
    loop = child(element, "multiInstanceLoopCharacteristics", "standardLoopCharacteristics")
    maps = _has_mappings_around(reader, element, node["kind"])
    code_before, code_after = hooks.of(reader, element)
    exported = "orchestra:id" in element.attrib  # Its options say exactly how it repeats.
    if exported and loop is not None and loop.tag.startswith("multi"):
        node = node | {"for_each": loops.for_each(reader, element, loop)}
        loop = None
    # No token stays at these, so a boundary needs something else to watch.
    is_watched = node["kind"] in ("send", "assign") and reader.boundaries[element]
    if loop is None and not (maps or code_before or code_after or is_watched):
        whole = reader.add(element, scope, node)
    else:
        many = loop is not None and loop.tag.startswith("multi")
        around = loops.wrapper(reader, element, loop) if many and loop is not None else {}
        if maps and mappings.lets_only_outputs_out(element, node["kind"]):
            around["sealed"] = True
        whole = reader.add(element, scope, {"kind": "scope", "private": True, **around}, "all")
        before = []
        if own := loops.result_variable(reader, loop) if many and loop is not None else "":
            unset = {"kind": "assign", "values": {own: "null"}, "local": True}
            before.append(reader.add(element, whole, unset, "result"))
            if node["kind"] == "assign" and own in node["values"]:
                node["local"] = True
        before += mappings.before(reader, element, whole) if maps else []
        before += hooks.add(reader, element, whole, code_before)
        after = hooks.add(reader, element, whole, code_after)
        after += mappings.out_of(reader, element, whole, kept=own) if maps else []
        first, last = reader.chain(*before, reader.add(element, whole, node), *after)
        if loop is None or many:
            reader.chain(begin_of(whole), first)
        else:
            loops.repeat(reader, element, loop, whole, first, last)
    reader.place(element, whole)
    reader.hosts[element] = whole


def _has_mappings_around(reader: Reader, element: Element, kind: str) -> bool:
    if kind == "call":
        return mappings.is_mapped_around(reader, element)
    return kind != "send" and bool(
        elements.extensions(element, *mappings.INPUTS, *mappings.OUTPUTS)
    )


def _work(reader: Reader, element: Element) -> Raw:
    tag = element.tag
    id = reader.id(element)
    target = None
    if tag == "callActivity":
        called = elements.setting(element, "zeebe:calledElement", "processId")
        called = called or element.get("calledElement", "")
        target = reader.find(called)
        if target is None or target.tag not in _GLOBALS:
            return _call(reader, element, called)
        tag = _GLOBALS[target.tag]
    if tag in elements.SCOPES:
        return {"kind": "scope"}
    if tag == "userTask":
        if documentation := elements.text(child(element, "documentation")):
            reader.draft.descriptions[id] = documentation
        forms.note(reader, element, id)
        return {"kind": "task", **people.of_task(reader, element, target)}
    if tag == "receiveTask":
        return {"kind": "receive", **triggers.message(reader, element, element)}
    if tag == "sendTask":
        reader.draft.from_a_file.replaceable[id] = {}
        return triggers.sender(reader, element, element)
    has_outputs = bool(elements.extensions(element, "zeebe:output"))
    is_plain = tag in ("task", "manualTask")
    return implementations.read(reader, element, is_plain=is_plain, stays_local=has_outputs)


def _call(reader: Reader, element: Element, called: str) -> Raw:
    if not called:
        reader.complain(element, "names no process to call", "Give the process's id.")
    fixed = formulas.constant(called)
    chooses = formulas.expression(reader, called) if fixed is None else None
    node = {"kind": "call", "workflow": ref(fixed) or reader.id(element), "chooses": chooses}
    return node | mappings.of_call(reader, element)
