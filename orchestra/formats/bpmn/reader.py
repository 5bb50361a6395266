"""What is known while one process is read into a draft."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from xml.etree.ElementTree import Element

from orchestra.core.graph.document import begin_of
from orchestra.core.graph.draft import Draft
from orchestra.core.graph.fields import Raw
from orchestra.core.graph.picture import Picture
from orchestra.core.graph.problems import Gap, Problem, Urgency, handler_line
from orchestra.formats.bpmn import elements
from orchestra.formats.bpmn.dialects import Dialect
from orchestra.formats.bpmn.elements import name_of, ref
from orchestra.formats.bpmn.xml import File
from orchestra.formats.unread import note_read


@dataclass(frozen=True)
class DecisionUse:
    """A step that calls a decision, by the decision's id."""

    node: str
    reference: str
    shape: str  # Camunda 7's `mapDecisionResult`, "outputs" for Flowable, or "" for the value.


@dataclass(frozen=True)
class FormUse:
    """A user task or a start event that has a form."""

    element: Element
    node: str  # It is empty for the form that starts the process.
    reference: str
    embedded: str  # The form itself, if the file holds it as JSON.


class Reader:
    """The state that this package's modules share while they read one process into a draft.

    In the methods that report something, `what` continues a sentence that starts with the element's
    id.
    """

    def __init__(
        self, file: File, process: Element, dialect: Dialect, ids: Mapping[Element, str]
    ) -> None:
        self.file = file
        self._ids = ids
        self.root = root = file.root
        self.process = process
        self.dialect = dialect
        self.name = process.get("orchestra:id") or process.get("id", "")
        # BPMN's own elements by id. Extensions and the diagram's shapes have a prefix.
        self.index = {e.get("id", "").strip(): e for e in root.iter() if ":" not in e.tag}
        self.index.pop("", None)
        self.draft = Draft(self.name)
        self.draft.picture = self.picture = Picture()
        self.options: Raw = {"variables": {}, "label": name_of(process) or None}
        self.unsupported: list[Problem] = []
        self.cron: str | None = None  # When its timer start event fires, in UTC.
        self.needs_schedule: Problem | None = None  # Set if that timer is no cron line.
        # Every element of the process, with the process or subprocess that it is directly in.
        self.parents = dict(elements.contents(process))
        self.incoming: dict[Element | None, list[Element]] = defaultdict(list)
        self.boundaries: dict[Element | None, list[Element]] = defaultdict(list)
        for element in self.parents:
            if element.tag == "sequenceFlow":
                self.incoming[self.find(element.get("targetRef"))].append(element)
            elif element.tag == "boundaryEvent":
                host = self.find(element.get("attachedToRef"))
                self.boundaries[host].append(element)
                if host is self.parents[element] and host is not process:  # As some tools save it.
                    self.parents[element] = self.parents[host]
        # The name of each element's lane, by the element's id. An inner lane comes later and wins.
        self.lanes = {
            elements.text(member): name_of(lane)
            for lane in process.iter("lane")
            for member in elements.children(lane, "flowNodeRef")
            if name_of(lane)
        }
        # An element may become several nodes. Flows lead to the first, and leave the last.
        self.entries: dict[Element, str] = {}
        self.exits: dict[Element, str] = {}
        self.hosts: dict[Element, str] = {}  # The node that its boundaries watch.
        self.messages: set[str] = set()  # The names of the messages that are used.
        self.signals: dict[str, Element] = {}  # By name, the first element that uses each.
        self.mapped: set[Element] = set()  # Events whose outputs are in a payload filter.
        # What the file refers to, which `Companions` may supply later.
        self.decisions: list[DecisionUse] = []
        self.forms: list[FormUse] = []
        self.topics: dict[str, str] = {}  # By the id of the step.
        self.unless_external: list[Problem] = []  # Warnings of what only external workers read.
        self.starters: list[str] | None = None  # The groups that may start it; [] if unreadable.

    def find(self, reference: str | None) -> Element | None:
        """Return the element with this id, if there is one, and note it as read."""
        element = self.index.get((reference or "").strip(), self.index.get(ref(reference)))
        return None if element is None else note_read(element)

    def ends(self, flow: Element) -> tuple[Element | None, Element | None]:
        """Return the source and the target of a sequence flow or an association."""
        return self.find(flow.get("sourceRef")), self.find(flow.get("targetRef"))

    def races_before(self, element: Element) -> list[Element]:
        """List the event-based gateways from which a flow leads to an element."""
        sources = (self.find(flow.get("sourceRef")) for flow in self.incoming[element])
        return [node for node in sources if node is not None and node.tag == "eventBasedGateway"]

    def id(self, element: Element) -> str:
        """Return the id of the element's node. An export keeps the original in `orchestra:id`."""
        own = element.get("orchestra:id") or element.get("id", "").strip()
        return self._ids.get(element, own)

    def caption_of(self, id: str) -> str:
        """Return what the diagram calls a node or an element, or "" if it has no name.

        A flow without a name is described by the names of its two ends.
        """
        element = self.index.get(self.picture.origins.get(id, id))
        if element is None or element.tag != "sequenceFlow" or name_of(element):
            return name_of(element)
        ends = [name_of(end) for end in self.ends(element)]
        return " → ".join(end or "…" for end in ends) if any(ends) else ""

    def scope(self, element: Element) -> str | None:
        """Return the id of the subprocess that an element is in, or None at the top level."""
        parent = self.parents[element]
        return None if parent is self.process else self.id(parent)

    def add(self, element: Element, scope: str | None, node: Raw, suffix: str = "") -> str:
        """Add a node for an element, and return the node's id.

        The element's main node has the element's id. Any further node has `:suffix` after it.
        """
        id = self.id(element) + (suffix and f":{suffix}")
        label = name_of(element)
        if not self.dialect.is_export:  # Only a task has values for the placeholders in its name.
            label = elements.PLACEHOLDER.sub("…", label)
        self.draft.add_node(id=id, label=label or None, scope=scope, **node)
        # By this, a node's problems and tokens are shown at the element's shape.
        self.picture.origins[id] = element.get("id", "")
        if node["kind"] == "scope":
            self.draft.add_node("begin", begin_of(id), scope=id)
        return id

    def chain(self, *nodes: str) -> tuple[str, str]:
        """Join nodes with flows in the given order, and return the first and the last."""
        for source, target in pairwise(nodes):
            self.draft.add_flow(source, target)
        return nodes[0], nodes[-1]

    def place(self, element: Element, *nodes: str) -> None:
        """Chain an element's nodes, and record the first as its entry and the last as its exit."""
        self.entries[element], self.exits[element] = self.chain(*nodes)

    def problem(self, element: Element, what: str, hint: str) -> Problem:
        """Return a `Problem` about an element, without recording it."""
        id = element.get("id", "")
        return Problem(id, f"{id!r} {what}.", hint)

    def complain(self, element: Element, what: str, hint: str) -> None:
        """Report a mistake, which the system check will show as an error."""
        self.draft.problems.append(self.problem(element, what, hint))

    def warn(self, element: Element, what: str, hint: str) -> None:
        self.draft.from_a_file.warnings.append(self.problem(element, what, hint))

    def need(
        self, node: str, role: str, what: str, urgency: Urgency = Urgency.NEEDED, element: str = ""
    ) -> None:
        """Record a gap: that the site must, or may, bind a function for this node and role.

        `element` is the id to name in the message. By default it is that of the node's BPMN
        element.
        """
        element = element or self.picture.origins.get(node, node)
        problem = Problem(element, f"{element!r} {what}.", "", handler=handler_line(node, role))
        self.draft.from_a_file.gaps[node, role] = Gap(problem, urgency)

    def fault(self, node: str, what: str, hint: str) -> None:
        """Record a mistake in what a step is to run. Binding a handler to the step clears it."""
        element = self.picture.origins.get(node, node)
        message = f"{element!r} {what.rstrip('.')}."
        advice = f"{hint} A function can also take its place."
        problem = Problem(element, message, advice, handler=handler_line(node, "run"))
        self.draft.from_a_file.gaps[node, "run"] = Gap(problem, Urgency.FAULTY)

    def refuse(self, element: Element, what: str, hint: str) -> None:
        """Report something that orchestra does not support, so that loading the file will raise."""
        self.unsupported.append(self.problem(element, f"is unsupported: {what}", hint))

    def definitions(self, event: Element) -> list[Element]:
        """Return an event's definitions, both those inside it and those that it refers to."""
        references = elements.children(event, "eventDefinitionRef")
        referenced = [self.find(elements.text(reference)) for reference in references]
        if None in referenced:
            what = "refers to an event definition that is missing"
            self.complain(event, what, "Choose it again.")
        parts = [part for part in (*event, *referenced) if part is not None]
        return [note_read(part) for part in parts if part.tag.endswith("EventDefinition")]
