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
    """Add the nodes for a task, a call activity or a subprocess.

    A plain activity is one node. One with mappings, listeners or a loop becomes a private scope, in
    which the input mappings, the listeners, the activity's own node and the output mappings run in
    a row.
    """
    scope = reader.scope(element)
    node = _main_node(reader, element)
    loop = child(element, "multiInstanceLoopCharacteristics", "standardLoopCharacteristics")
    has_mappings = _has_mappings_around(reader, element, node["kind"])
    code_before, code_after = hooks.before_and_after(reader, element)
    exported = "orchestra:id" in element.attrib  # Its options say exactly how it repeats.
    if exported and loop is not None and loop.tag.startswith("multi"):
        node = node | {"for_each": loops.for_each(reader, element, loop)}
        loop = None
    # No token stays at a send or an assignment, so its boundaries need a scope to watch.
    is_watched = node["kind"] in ("send", "assign") and reader.boundaries[element]
    if loop is None and not (has_mappings or code_before or code_after or is_watched):
        outer = reader.add(element, scope, node)
    else:
        is_multi_instance = loop is not None and loop.tag.startswith("multi")
        around: Raw = {"kind": "scope", "private": True}
        # The variable from which a multi-instance activity collects each item's result, if any.
        result_name = ""
        if loop is not None and is_multi_instance:
            around |= loops.scope_options(reader, element, loop)
            result_name = loops.result_variable(loop)
        if has_mappings and mappings.lets_only_outputs_out(element, node["kind"]):
            # Every variable set in a sealed scope ends with it, but for the output mappings.
            around["sealed"] = True
        outer = reader.add(element, scope, around, "all")
        before = []
        if result_name:
            # Setting a branch variable first makes the name private to the item's scope. A step's
            # later write then stays in the item, where parallel items cannot overwrite it.
            unset = {"kind": "assign", "values": {result_name: "null"}, "local": True}
            before.append(reader.add(element, outer, unset, "result"))
            if node["kind"] == "assign" and result_name in node["values"]:
                # Unlike a step, an assignment writes past its own scope unless it is local.
                node["local"] = True
        before += mappings.add_inputs(reader, element, outer) if has_mappings else []
        before += mappings.add_local_outputs(reader, element, outer) if has_mappings else []
        before += hooks.add_steps(reader, element, outer, code_before)
        after = hooks.add_steps(reader, element, outer, code_after)
        if has_mappings:
            after += mappings.add_outputs_of_scope(reader, element, outer, kept=result_name)
        first, last = reader.chain(*before, reader.add(element, outer, node), *after)
        if loop is None or is_multi_instance:
            reader.chain(begin_of(outer), first)
        else:
            loops.repeat(reader, element, loop, outer, first, last)
    reader.place(element, outer)
    # Boundary events watch the outermost node, so they cover the mappings and the whole loop.
    reader.hosts[element] = outer


def _has_mappings_around(reader: Reader, element: Element, kind: str) -> bool:
    """Say whether an activity's mappings need nodes of their own, before and after its node.

    `kind` is that of the activity's node. A send node holds its input mappings itself.
    """
    if kind == "call":
        return mappings.is_mapped_around(reader, element)
    return kind != "send" and mappings.has_any(element)


def _main_node(reader: Reader, element: Element) -> Raw:
    """Return the kind and options of the node that does the activity's own work.

    A call activity that refers to a global task is read as a task of that type.
    """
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
        return {
            "kind": "task",
            **people.task_options(reader, element, target),
            **_title(reader, element),
        }
    if tag == "receiveTask":
        return {"kind": "receive", **triggers.message(reader, element, element)}
    if tag == "sendTask":
        # Binding a handler turns the send node into a step, with no further options.
        reader.draft.from_a_file.replaceable[id] = {}
        return triggers.sender(reader, element, element)
    # With Camunda 8's output mappings, a script's result is only for those mappings to read.
    has_outputs = bool(elements.extensions(element, "zeebe:output"))
    is_plain = tag in ("task", "manualTask")
    return implementations.read(reader, element, is_plain=is_plain, stays_local=has_outputs)


def _title(reader: Reader, task: Element) -> Raw:
    """Return the option that fills in a task's name, if that has placeholders."""
    name = elements.name_of(task)
    if reader.dialect.is_export or not elements.PLACEHOLDER.search(name):
        return {}
    return {"title": formulas.wording(reader, task, name)}


def _call(reader: Reader, element: Element, called: str) -> Raw:
    """Return the node for a call activity. An expression may choose the process that it calls."""
    if not called:
        reader.complain(element, "names no process to call", "Give the process's id.")
    fixed = formulas.constant(called)
    chooses = formulas.expression(reader, called) if fixed is None else None
    # A call always names a workflow. With `chooses`, the element's id fills that place.
    node = {"kind": "call", "workflow": ref(fixed) or reader.id(element), "chooses": chooses}
    return node | mappings.call_options(reader, element)
