"""The file's own coordinates, as a picture."""

import math
from xml.etree.ElementTree import Element

from orchestra.core.graph.picture import Bounds, Figure, Stroke
from orchestra.formats.bpmn import elements
from orchestra.formats.bpmn.elements import child, flag, name_of
from orchestra.formats.bpmn.reader import Reader

GAP = 60
_LINES = ("sequenceFlow", "association")
_ICONS = {
    "userTask": "person",
    "serviceTask": "gear",
    "scriptTask": "code",
    "callActivity": "child",
}
_ICONS |= {"sendTask": "envelope", "receiveTask": "envelope", "businessRuleTask": "list"}
_ICONS |= {"exclusiveGateway": "first", "parallelGateway": "all", "inclusiveGateway": "reachable"}
_ICONS |= {"eventBasedGateway": "race", "complexGateway": "quorum", "subProcess": "child"}
_ICONS |= {"timer": "clock", "message": "envelope", "conditional": "list", "cancel": "first"}
_KINDS = {"startEvent": "begin", "endEvent": "end", "callActivity": "call"}


def read(reader: Reader) -> None:
    """Fill the reader's picture from the file's diagrams, placing each below the one before.

    If a top-level node has no shape, the picture gets no figures. A node with no shape inside a
    subprocess is recorded as hidden in the nearest subprocess that is drawn.
    """
    picture = reader.picture
    # The y coordinate at which the next diagram starts.
    floor = 0.0
    drawn: set[Element] = set()
    for plane in reader.root.iter("bpmndi:BPMNPlane"):
        shown = {
            element: part
            for part in plane
            if (element := reader.find(part.get("bpmnElement"))) is not None
            # An element that is in several diagrams is drawn where it first appears.
            if element not in drawn and _belongs(reader, element)
        }
        boxes = [box for part in shown.values() if (box := _bounds(part))]
        if not boxes:
            continue
        shift = floor - min(box[1] for box in boxes) if drawn else 0
        floor = max(box[1] + box[3] for box in boxes) + shift + GAP
        for element, part in shown.items():
            if element.tag in _LINES:
                _stroke(reader, element, part, shift)
            elif box := _bounds(part, shift):
                picture.figures.append(_figure(reader, element, part, box, shift, shown))
                drawn.add(element)
    for element, parent in reader.parents.items():
        if element.tag in elements.NODES and element not in drawn:
            if parent is reader.process:
                # With no figures, the workflow is laid out automatically, so no node is missing.
                picture.figures.clear()
            outer = parent.get("id", "")
            picture.hidden_in[element.get("id", "")] = picture.hidden_in.get(outer, outer)


def _belongs(reader: Reader, element: Element) -> bool:
    """Say whether an element is a lane, node, flow or association of the process being read."""
    if element.tag == "lane":
        return element in reader.process.iter("lane")
    return element in reader.parents and (element.tag in elements.NODES or element.tag in _LINES)


def _figure(
    reader: Reader,
    element: Element,
    part: Element,
    box: Bounds,
    shift: float,
    shown: dict[Element, Element],
) -> Figure:
    """Make the figure for an element, with the bounds `box`.

    `part` is the element's BPMNShape, and `shift` is how far its diagram is moved down.
    """
    tag = element.tag
    if tag == "lane":
        shape = "lane"
    # `shown` has the elements of this diagram, so this is an expanded subprocess.
    elif any(inner in shown for inner in element):
        shape = "scope"
    elif tag in elements.EVENTS:
        shape = "circle"
    elif tag in elements.GATEWAYS:
        shape = "diamond"
    else:
        shape = "box"
    definitions = [inner.tag for inner in element if inner.tag.endswith("EventDefinition")]
    trigger = definitions[0].removesuffix("EventDefinition") if definitions else None
    return Figure(
        id=element.get("id", ""),
        shape=shape,
        kind=_KINDS.get(tag, {"diamond": "gateway", "circle": "event"}.get(shape, shape)),
        bounds=box,
        name=name_of(element),
        icon=None if shape == "scope" else _ICONS.get(trigger or tag, trigger),
        name_bounds=_bounds(child(part, "bpmndi:BPMNLabel"), shift),
        # An event subprocess, or an event that does not interrupt.
        aside=flag(element, "triggeredByEvent")
        or not (flag(element, "cancelActivity", True) and flag(element, "isInterrupting", True)),
        repeats=any(inner.tag.endswith("LoopCharacteristics") for inner in element),
    )


def _stroke(reader: Reader, element: Element, part: Element, shift: float) -> None:
    """Add the line for a flow or association, if it has valid points and joins two nodes."""
    points = [_numbers(point, "x", "y") for point in elements.children(part, "di:waypoint")]
    ends = reader.ends(element)
    ids = [end.get("id", "") for end in ends if end is not None and end.tag in elements.NODES]
    if len(points) > 1 and all(points) and len(ids) == 2:
        shifted = [(point[0], point[1] + shift) for point in points]
        label = _bounds(child(part, "bpmndi:BPMNLabel"), shift)
        stroke = Stroke(
            source=ids[0], target=ids[1], points=shifted, name=name_of(element), name_bounds=label
        )
        reader.picture.strokes.append(stroke)


def _bounds(part: Element | None, shift: float = 0) -> Bounds | None:
    """Return a shape's x, y, width and height, moved down by `shift`, or None if invalid."""
    box = _numbers(child(part, "dc:Bounds"), "x", "y", "width", "height")
    return (box[0], box[1] + shift, box[2], box[3]) if box and min(box[2:]) > 0 else None


def _numbers(element: Element | None, *names: str) -> list[float]:
    """Read attributes as coordinates. Return an empty list if any is not a sensible number."""
    try:
        numbers = [] if element is None else [float(element.get(name, "0")) for name in names]
    except ValueError:
        return []
    return numbers if all(math.isfinite(n) and abs(n) < 1e7 for n in numbers) else []
