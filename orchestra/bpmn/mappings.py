"""Data that goes into an element and comes out of it."""

from xml.etree.ElementTree import Element

from orchestra.bpmn import elements
from orchestra.bpmn.elements import expression, extensions, flag, text, value_of
from orchestra.bpmn.reader import Reader
from orchestra.graph.fields import Raw


def inputs(reader: Reader, element: Element) -> dict[str, str]:
    return _mapping(reader, element, "zeebe:input", "camunda:inputParameter")


def outputs(reader: Reader, element: Element) -> dict[str, str]:
    return _mapping(reader, element, "zeebe:output", "camunda:outputParameter")


def before(reader: Reader, element: Element, scope: str | None) -> list[str]:
    return _assignments(reader, element, scope, inputs(reader, element), "in")


def after(reader: Reader, element: Element, scope: str | None) -> list[str]:
    return _assignments(reader, element, scope, outputs(reader, element), "out")


def _assignments(
    reader: Reader, element: Element, scope: str | None, values: dict[str, str], way: str
) -> list[str]:
    """Make a node for each, since a later mapping may read an earlier one."""
    nodes = [{"kind": "assign", "values": {n: v}, "local": way == "in"} for n, v in values.items()]
    return [reader.add(element, scope, node, f"{way}{n}") for n, node in enumerate(nodes, 1)]


def of_call(reader: Reader, element: Element) -> Raw:
    """A child gets and gives all variables, unless the file lists them."""
    called = next(iter(extensions(element, "zeebe:calledElement")), element)
    listed = bool(extensions(element, "camunda:in", "camunda:out"))
    node: Raw = {"inputs": inputs(reader, element), "outputs": outputs(reader, element)}
    for way, whose in (("in", "Parent"), ("out", "Child")):
        everything = not listed and flag(called, f"propagateAll{whose}Variables", True)
        for item in extensions(element, f"camunda:{way}"):
            everything |= item.get("variables") == "all"
            if target := item.get("target"):
                node[f"{way}puts"][target] = item.get("source") or value_of(
                    item.get("sourceExpression", "")
                )
        node[f"all_{way}puts"] = everything and not (way == "out" and outputs(reader, element))
    return node


def variable_name(reader: Reader, element: Element | None) -> str:
    """Name the variable that a data object, or a reference to one, stands for."""
    if element is not None and (target := reader.find(element.get("dataObjectRef"))) is not None:
        return elements.name_of(target) or elements.name_of(element) or reader.id(target)
    return "" if element is None else elements.name_of(element) or reader.id(element)


def _mapping(reader: Reader, element: Element, *tags: str) -> dict[str, str]:
    found = {}
    for item in extensions(element, *tags):
        name = item.get("target") or item.get("name", "")
        source = item.get("source") or text(item)
        if len(item) or "." in name:
            reader.complain(element, f"maps {name[:80]!r} in a nested way", "Do that in a handler.")
        else:
            found[name] = value_of(source) if source and expression(source) else "null"
    return found
