"""Input and output mappings, which set variables as a token enters or leaves an element.

The functions that add nodes return the ids, for the caller to join with flows. A context is FEEL's
dict.
"""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple
from xml.etree.ElementTree import Element

from orchestra.core.expressions import FEEL, JUEL, untagged
from orchestra.core.graph.fields import Raw
from orchestra.formats.bpmn import elements, formulas
from orchestra.formats.bpmn.elements import child, extensions, flag, text
from orchestra.formats.bpmn.formulas import Formula
from orchestra.formats.bpmn.reader import Reader

MAX_TARGET_DOTS = 10
_WORD = re.compile(r"\w+")
INPUTS = ("zeebe:input", "camunda:inputParameter")
OUTPUTS = ("zeebe:output", "camunda:outputParameter")


class Mapping(NamedTuple):
    name: str
    value: Formula


def as_independent_values(
    reader: Reader, element: Element, tags: tuple[str, ...]
) -> dict[str, Formula]:
    """Return an element's mappings by name, as expressions to be evaluated in any order.

    A mapping that reads an earlier one is rewritten to evaluate those before it too.
    """
    mappings = _in_order(reader, element, tags)
    values = dict(mappings)
    for end, (name, _) in enumerate(mappings, 1):
        if _reads_an_earlier(mappings[:end]) and (whole := _one_after_another(mappings[:end])):
            # `whole` gives a context of the mappings so far, from which this one is picked.
            values[name] = Formula(f"{FEEL}{whole}.`{name}`", values[name].original)
    return values


def add_inputs(reader: Reader, element: Element, scope: str | None) -> list[str]:
    """Add an assignment to a branch variable for each input mapping, and return the ids."""
    nodes = [_assign(mapping, local=True) for mapping in _in_order(reader, element, INPUTS)]
    return _add(reader, element, scope, nodes, "in")


def add_outputs(reader: Reader, element: Element, scope: str | None) -> list[str]:
    """Add an assignment for each output mapping of an element that has no scope of its own."""
    if element in reader.mapped:
        return []
    nodes = [_assign(mapping, local=False) for mapping in _in_order(reader, element, OUTPUTS)]
    return _add(reader, element, scope, nodes, "out")


def add_outputs_of_scope(reader: Reader, element: Element, scope: str, kept: str = "") -> list[str]:
    """Add the assignments that pass an element's outputs out of the scope around the element.

    The variable named `kept` is set only inside the scope.
    """
    mappings = _in_order(reader, element, OUTPUTS)
    if not _reads_an_earlier(mappings):
        nodes = [_assign(mapping, local=mapping.name == kept) for mapping in mappings]
    else:  # The scope may have a variable of the same name, which would hide the earlier output.
        nodes = [_assign(mapping, local=True) for mapping in mappings]
        if leaving := _by_name(name for name, _ in mappings if name != kept):
            # An assignment that is not local passes its variables out of the scope.
            nodes.append({"kind": "assign", "values": leaving})
    return _add(reader, element, scope, nodes, "out")


def _assign(mapping: Mapping, *, local: bool) -> Raw:
    """Return the node that applies one mapping. With `local`, it sets a branch variable."""
    return {"kind": "assign", "values": {mapping.name: mapping.value}, "local": local}


def _add(
    reader: Reader, element: Element, scope: str | None, nodes: list[Raw], way: str
) -> list[str]:
    """Add the nodes, numbered as in `task:in1`, and return their ids. `way` is "in" or "out"."""
    return [reader.add(element, scope, node, f"{way}{n}") for n, node in enumerate(nodes, 1)]


def _by_name(names: Iterable[str]) -> dict[str, Formula]:
    """Return mappings that pass each of these variables on under its own name."""
    return {name: Formula(f"{FEEL}`{name}`", name) for name in names}


def _reads_an_earlier(mappings: list[Mapping]) -> bool:
    """Say whether a FEEL mapping seems to read a variable that an earlier mapping sets."""
    earlier: set[str] = set()
    for name, value in mappings:
        if value.startswith(FEEL) and not earlier.isdisjoint(_WORD.findall(untagged(value))):
            return True
        earlier.update(_WORD.findall(name))
    return False


def _one_after_another(mappings: list[Mapping]) -> str | None:
    """Join mappings into one FEEL expression that evaluates them in order and gives a context.

    Return None if a mapping cannot be written in FEEL.
    """
    parts = [(name, formulas.as_feel(value)) for name, value in mappings]
    if any(part is None for _, part in parts):
        return None
    # FEEL has no `let`. A `for` over a list of one value binds a name for the parts after it: (for
    # a in [1], b in [a + 1] return {"a": a, "b": b})[1]. The loop has one round, and [1] takes that
    # round's result. A plain context would refuse a name that is mapped twice.
    steps = ", ".join(f"`{name}` in [{part}]" for name, part in parts)
    context = ", ".join(f"{json.dumps(name)}: `{name}`" for name in dict(mappings))
    return f"(for {steps} return {{{context}}})[1]"


def payload_filter(reader: Reader, event: Element) -> Formula | None:
    """Return the expression that turns a message's payload into the event's outputs, if any.

    In Camunda 8, an event with output mappings sets only those, and drops the rest of the message.
    """
    if not extensions(event, "zeebe:output"):
        return None
    whole = _one_after_another(_in_order(reader, event, OUTPUTS))
    if whole is None or len(reader.definitions(event)) > 1:
        warn_of_the_payload(reader, event)
        return None
    # Stops `add_outputs` from applying the same mappings a second time.
    reader.mapped.add(event)
    return Formula(FEEL + whole, whole)


def add_outputs_of_event_subprocess(
    reader: Reader, event: Element, listener: Raw, scope: str | None
) -> list[str]:
    """Add a node for a start event's output mappings, if its event subprocess has input mappings.

    `listener` is the boundary node that catches the message, and would normally apply the output
    mappings. They would then run before the subprocess's inputs are set. So `listener` is changed
    to keep nothing of the message, and the new node reads the message instead.
    """
    if not (listener.get("keeps") and extensions(reader.parents[event], *INPUTS)):
        return []
    listener["keeps"] = Formula(FEEL + "{}", "{}")
    node = {
        "kind": "assign",
        "values": as_independent_values(reader, event, OUTPUTS),
        "reads_the_message": True,
    }
    return _add(reader, event, scope, [node], "out")


def warn_of_the_payload(reader: Reader, event: Element) -> None:
    """Warn that an event with output mappings stores the whole of its message all the same."""
    if extensions(event, "zeebe:output"):
        what = "keeps all of its message as variables, and not only its outputs"
        reader.warn(event, what, "Send only what it needs.")


def call_options(reader: Reader, element: Element) -> Raw:
    """Return the options that say which variables a call passes to its child and takes back.

    All variables go both ways, unless the file lists them or turns that off.
    """
    # Camunda 8 has its flags on `zeebe:calledElement`. Other files have no such element.
    called = next(iter(extensions(element, "zeebe:calledElement")), element)
    is_listed = _lists_variables(element)
    has_outputs = bool(extensions(element, *OUTPUTS))
    node: Raw = {}
    for way, whose in (("in", "Parent"), ("out", "Child")):
        items = extensions(element, f"camunda:{way}")
        local = [item for item in items if flag(item, "local")]
        # With no output mappings, nothing reads what stays local to the call.
        if way == "in" or not has_outputs:
            items = [item for item in items if item not in local]
        everything = flag(called, f"propagateAll{whose}Variables", True) and not is_listed
        node[f"all_{way}puts"] = everything or any(i.get("variables") == "all" for i in items)
        node[f"{way}puts"] = listed_variables(reader, items)
        if way == "in":
            node["inputs"] |= _from_local_variables(reader, element, local)
    # Camunda 7 maps them also when the child throws. Camunda 8, which lists none, does not.
    if (node["outputs"] or node["all_outputs"]) and is_listed and not reader.dialect.is_export:
        node["outputs_with_events"] = True
    outs = extensions(element, "camunda:out")
    kept_whole = any(flag(item, "local") and item.get("variables") == "all" for item in outs)
    if kept_whole and has_outputs and not lets_only_outputs_out(element, "call"):
        what = "keeps all of its child's variables local, and also takes some out"
        reader.complain(element, what, "Take those out with output mappings too.")
    if not is_mapped_around(reader, element):
        node["inputs"] = as_independent_values(reader, element, INPUTS) | node["inputs"]
        node["outputs"] = as_independent_values(reader, element, OUTPUTS) | node["outputs"]
        node["all_outputs"] &= not has_outputs
    elif not is_listed:
        node["inputs"] = _by_name(name for name, _ in _in_order(reader, element, INPUTS))
        node["all_outputs"] |= has_outputs  # The scope around the call lets only its outputs out.
    node["all_inputs"] |= flag(element, "camunda:inheritVariables")
    if called is element and reader.dialect.juel and not (is_listed or reader.dialect.is_export):
        what = "shares all variables with the process that it calls, where Camunda 7 shares none"
        reader.warn(element, what, "List the variables that go in and out.")
    return node


def _from_local_variables(
    reader: Reader, call: Element, items: list[Element]
) -> dict[str, Formula]:
    """Read the `in` elements with `local`, which see only the call's own variables."""
    names = [name for name, _ in _in_order(reader, call, INPUTS)]
    # Input mappings are a scope of their own, which the item of a loop lies outside.
    if not names and (loop := child(call, "multiInstanceLoopCharacteristics")) is not None:
        names = list(filter(None, [loop.get("camunda:elementVariable")]))
    values = _by_name(names) if any(item.get("variables") == "all" for item in items) else {}
    for item in items:
        source = item.get("source", "").strip()
        if source and source not in names:
            values[item.get("target", source)] = Formula("null", source)
        else:
            values |= listed_variables(reader, [item])
    return values


def add_local_outputs(reader: Reader, call: Element, scope: str) -> list[str]:
    """Keep in a call's scope the targets of its `out` elements with `local`. Return the new ids."""
    local = [item for item in extensions(call, "camunda:out") if flag(item, "local")]
    names = [target for item in local if (target := item.get("target"))]
    if not (names and extensions(call, *OUTPUTS)):
        return []
    # Setting a branch variable first makes its name private to the scope.
    values = _by_name(names)
    return _add(reader, call, scope, [{"kind": "assign", "values": values, "local": True}], "own")


def is_mapped_around(reader: Reader, element: Element) -> bool:
    """Say whether a call or a throw event gets a scope for its mappings, as a task does.

    In a file that orchestra exported, the node keeps its own `inputs` and `outputs` instead.
    """
    return not reader.dialect.is_export and has_any(element)


def has_any(element: Element) -> bool:
    return bool(extensions(element, *INPUTS, *OUTPUTS))


def lets_only_outputs_out(element: Element, kind: str) -> bool:
    """Say whether what an element sets stays in its scope, except for its output mappings."""
    if kind == "call":
        outs = extensions(element, "camunda:out")
        is_all_local = bool(outs) and all(flag(item, "local") for item in outs)
        return bool(extensions(element, *OUTPUTS)) and (
            is_all_local or not _lists_variables(element)
        )
    return kind != "scope" and bool(extensions(element, "zeebe:output"))


def _lists_variables(call: Element) -> bool:
    """Say whether a call activity names the variables that it passes, as Camunda 7 does."""
    return bool(extensions(call, "camunda:in", "camunda:out"))


def listed_variables(reader: Reader, items: list[Element]) -> dict[str, Formula]:
    """Read Camunda 7's `in` or `out` elements, as an expression for each target variable."""
    values = {}
    for item in items:
        if not (target := item.get("target")):
            continue
        if not (source := item.get("source", "").strip()):
            values[target] = formulas.value(reader, item.get("sourceExpression", ""))
        elif source.isidentifier():
            # A source variable that is not set gives null, where reading it plainly would fail.
            values[target] = Formula(f"{JUEL}defined({source}) ? {source} : null", source)
        else:
            values[target] = formulas.expression(reader, source)
    return values


def variable_name(reader: Reader, element: Element | None) -> str:
    """Name the variable that a data object, or a reference to one, stands for."""
    if element is not None and (target := reader.find(element.get("dataObjectRef"))) is not None:
        return elements.name_of(target) or elements.name_of(element) or reader.id(target)
    return "" if element is None else elements.name_of(element) or reader.id(element)


def _in_order(reader: Reader, element: Element, tags: tuple[str, ...]) -> list[Mapping]:
    """Read the mappings in the file's order, since a later one may read an earlier one."""
    mappings: list[Mapping] = []
    names = set()
    for item in extensions(element, *tags):
        target = item.get("target") or item.get("name", "")
        value = _value(reader, item)
        name, *path = target.split(".") if item.tag.startswith("zeebe:") else [target]
        if path:
            if (part := formulas.as_feel(value)) is None or len(path) > MAX_TARGET_DOTS:
                hint = "Write its source in FEEL."
                reader.complain(element, f"cannot map to {target[:80]!r}", hint)
                continue
            # An output is merged into the variable. An input starts from nothing.
            base = f"`{name}`" if item.tag == "zeebe:output" or name in names else None
            value = Formula(FEEL + _with_member(base, path, part), target)
        mappings.append(Mapping(name, value))
        names.add(name)
    return mappings


def _with_member(base: str | None, path: list[str], part: str) -> str:
    """Write FEEL that gives the context `base` with the member at `path` set to `part`."""
    if not path:
        return part
    whole = f"(if {base} instance of context then {base} else {{}})" if base else "{}"
    member = _with_member(base and f"{base}.`{path[0]}`", path[1:], part)
    return f"context put({whole}, {json.dumps(path[0])}, {member})"


def _value(reader: Reader, item: Element) -> Formula:
    """Read the value of a parameter, a map's entry or a list's item, which may be nested."""
    inner = item if item.tag in _NESTED else child(item, *_NESTED)
    if inner is None:
        source = item.get("source") or text(item)
        return (source and formulas.value(reader, source)) or Formula("null", "")
    if inner.tag == "camunda:script":
        language = inner.get("scriptFormat", "")
        script = inner.get("resource") or text(inner)
        if language.lower() in ("feel", "juel") and text(inner):
            return formulas.expression(reader, script, language)
        return formulas.code(script)
    if inner.tag == "camunda:list":
        members = elements.children(inner, "camunda:value", *_NESTED)
        parts = [_value(reader, member) for member in members]
        whole = f"[{', '.join(map(untagged, parts))}]"
    else:
        entries = elements.children(inner, "camunda:entry")
        parts = [_value(reader, entry) for entry in entries]
        keys = [formulas.value(reader, entry.get("key", "")) for entry in entries]
        pairs = (f"{untagged(k)}: {untagged(v)}" for k, v in zip(keys, parts, strict=True))
        whole = f"{{{', '.join(pairs)}}}"
        parts += keys
    is_code = any(part.is_code or part.startswith(FEEL) for part in parts)
    # The list or map is one JUEL expression, which cannot hold a part in FEEL or a script.
    return Formula(JUEL + whole, " ".join(inner.itertext()), is_code=is_code)


_NESTED = ("camunda:script", "camunda:list", "camunda:map")
