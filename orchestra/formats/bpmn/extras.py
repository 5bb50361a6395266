"""The `orchestra:` attributes, in which an export keeps what BPMN cannot say."""

import json
from math import inf
from xml.etree.ElementTree import Element

from orchestra.core.graph.fields import Raw
from orchestra.core.values import codec
from orchestra.exceptions import InvalidInput
from orchestra.formats.bpmn.elements import child, text
from orchestra.formats.bpmn.reader import Reader

CLOCKS = ("timeout", "run_timeout", "cleanup_allowance")
_STRUCTURE = ("id", "scope", "source", "target", "ordinal")
_EXPORT_AGAIN = "Export it again."


def apply(reader: Reader) -> None:
    """Apply the `orchestra:options` of the nodes and the process, and sort nodes and flows.

    The order is part of a version's hash, so it must not depend on how a modelling tool happens to
    save the file.
    """
    nodes = {node["id"]: node for node in reader.draft.nodes}
    for element in reader.parents:
        if element.tag != "sequenceFlow" and (node := nodes.get(reader.id(element))):
            _overlay(reader, element, node)
            if node["kind"] == "notify":
                reader.draft.descriptions[node["id"]] = text(child(element, "documentation"))
    for node in nodes.values():
        if "host" in node and not (isinstance(node["host"], str) and node["host"] in nodes):
            reader.draft.complain(node["id"], f"{node['id']!r} watches no node.", _EXPORT_AGAIN)
            # Reading goes on after the problem, with a host that at least exists.
            node["host"] = node["id"]
    reader.draft.nodes.sort(key=lambda node: (node.pop("order", inf), node["id"]))
    reader.draft.flows.sort(key=lambda flow: (flow.pop("order", inf), flow["source"]))
    options = _options(reader, reader.process)
    reader.options |= {name: options[name] for name in CLOCKS if name in options}
    try:
        reader.options["variables"] |= codec.decode_object(options.get("variables", {}))
    except InvalidInput as error:
        reader.complain(reader.process, "has bad variables", str(error))


def apply_to_flow(reader: Reader, element: Element) -> None:
    """Apply a sequence flow's `orchestra:options` to the flow that was added last."""
    flow = reader.draft.flows[-1]
    condition = flow.get("when")
    _overlay(reader, element, flow)
    # An export writes an outcome both as `on` and as a condition that an analyst can edit.
    if "on" in flow and condition != spell_outcome(flow["on"]):  # It has been edited since.
        del flow["on"]
        flow["when"] = condition


def spell_outcome(outcome: str) -> str:
    """Return the condition that an export writes for a flow that is taken on an outcome."""
    return f"outcome == {json.dumps(outcome, ensure_ascii=False)}"


def _overlay(reader: Reader, element: Element, raw: Raw) -> None:
    """Copy an element's `orchestra:options` into a raw node or flow. A null removes an option.

    Options that would change the graph's structure are left out, since the diagram decides that.
    """
    options = _options(reader, element)
    # `apply` sorts by the order, which would fail on a value that is no number.
    if type(options.get("order")) is not int:
        options.pop("order", None)
    kind = options.get("kind", "")
    if not isinstance(kind, str) or "scope" in (kind, raw.get("kind")):
        options.pop("kind", None)
    for name, value in options.items():
        if name not in _STRUCTURE:
            if value is None:
                raw.pop(name, None)
            else:
                raw[name] = value


def _options(reader: Reader, element: Element) -> Raw:
    """Parse an element's `orchestra:options`. If they are invalid, report that and return {}."""
    try:
        options = json.loads(element.get("orchestra:options", "{}"))
    except (ValueError, RecursionError):
        options = None
    if not isinstance(options, dict):
        reader.complain(element, "has orchestra:options that are no JSON object", _EXPORT_AGAIN)
        return {}
    return options
