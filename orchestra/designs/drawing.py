"""A blueprint's diagram as its author sees it: a shape for each node, and a flow for each exit."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, ClassVar
from xml.etree.ElementTree import Element, tostring

from cachetools import LRUCache, cached
from django.utils import translation
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _

from orchestra.core.diagram import Marks, svg
from orchestra.core.diagram.captions import Captions
from orchestra.core.diagram.geometry import Layout
from orchestra.core.diagram.layout import lay_out
from orchestra.core.diagram.shapes import add
from orchestra.core.graph import document, specs
from orchestra.core.graph.graph import Graph
from orchestra.designs.assembly import Assembly, origin_of
from orchestra.designs.setting import Setting
from orchestra.designs.shape import Flow
from orchestra.designs.uploads import drawing as uploaded
from orchestra.designs.wording import Wording, name_of_node
from orchestra.models import Release
from orchestra.store.database import alias

# For each kind of node: the kind of the engine's whose shape it has, and its icon.
_LOOKS: dict[str, tuple[type[specs.NodeSpec], str, str | None]] = {
    "start": (specs.StartSpec, "begin", None),
    "approval": (specs.TaskSpec, "task", "tick"),
    "task": (specs.TaskSpec, "task", "person"),
    "choice": (specs.GatewaySpec, "gateway", "first"),
    "merge": (specs.GatewaySpec, "gateway", None),
    "parallel": (specs.GatewaySpec, "gateway", "all"),
    "join": (specs.GatewaySpec, "gateway", "all"),
    "timer": (specs.WaitSpec, "wait", "clock"),
    "receive": (specs.WaitSpec, "wait", "signal"),
    "table": (specs.StepSpec, "step", "table"),
    "assign": (specs.StepSpec, "step", "code"),
    "notice": (specs.StepSpec, "step", "envelope"),
    "step": (specs.StepSpec, "step", "gear"),
    "call": (specs.CallSpec, "call", "child"),
    "end": (specs.EndSpec, "end", None),
}
_BUTTON = 22


@dataclass(frozen=True)
class _Captions(Captions):
    """Captions that have been worked out already, by the ids of nodes and flows."""

    remarks: Mapping[str, str]
    icons: Mapping[str, str | None]

    def of_node(self, node: specs.NodeSpec) -> str:
        return self.labels[node.id]

    def of_flow(self, flow: document.Flow) -> str:
        return self.labels[flow.id]

    def icon_of(self, node: specs.NodeSpec) -> str | None:
        return self.icons[node.id]

    def under(self, node: specs.NodeSpec) -> str:
        return self.remarks[node.id] if node.traits.shape == "box" else ""


@dataclass(frozen=True)
class _CaptionsWithButtons(_Captions):
    button_size: ClassVar[float] = _BUTTON


def _what_takes_room(graph: Graph, captions: _Captions) -> Hashable:
    """Return all on which a layout depends. A box has one size, whatever its name is."""
    nodes = tuple(
        (id, node.kind, captions.under(node) if node.traits.shape == "box" else captions.labels[id])
        for id, node in graph.nodes.items()
    )
    flows = tuple((flow.id, captions.of_flow(flow)) for flow in graph.document.flows)
    return nodes, flows, captions.button_size


@cached(LRUCache(16), key=_what_takes_room, lock=Lock())
def _layout(graph: Graph, captions: _Captions) -> Layout:
    """Lay a diagram out. Opening a step moves nothing, and neither do most changes to one."""
    return lay_out(graph, captions)


class Drawing:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._flow_ids: dict[Flow, str] = {}
        self._labels: dict[str, str] = {}
        self._remarks: dict[str, str] = {}
        self._is_uploaded = setting.blueprint.upload is not None
        self._graph = self._graph_to_draw()

    def draw(
        self, marks: Marks, buttons: Mapping[Flow, str] | None = None, chosen: Flow | None = None
    ) -> SafeString:
        """Return the SVG, in which all text is escaped. `buttons` has the link of each flow's +."""
        if self._is_uploaded:
            return uploaded.draw(self._setting, marks)
        nodes = self._setting.shape.nodes
        icons = {id: _LOOKS[node.kind][2] for id, node in nodes.items()}
        kind = _CaptionsWithButtons if buttons else _Captions
        captions = kind(self._graph, self._labels, translation, self._remarks, icons)
        layout = _layout(self._graph, captions)
        canvas = svg.render(self._graph, captions, layout, marks)
        for group in canvas.iterfind("g[@data-node]"):  # A merge or a join has no caption.
            next(group.iter("title")).text = name_of_node(nodes[group.attrib["data-node"]])
        for flow, link in (buttons or {}).items():
            self._add_button(canvas, layout, flow, link, is_chosen=flow == chosen)
        return mark_safe(tostring(canvas, encoding="unicode"))

    def of_an_instance(self, marks: Marks) -> Marks:
        """Translate marks from the nodes and flows of the graph that runs, to those drawn here."""
        if self._is_uploaded:
            return marks
        setting = self._setting
        exits = Assembly(setting.name, setting.blueprint, setting.toolbox).flows
        visited = {origin_of(id) for id in marks.visited if "->" not in id}
        visited |= {self._flow_ids[exits[id]] for id in marks.visited if id in exits}

        def moved(by_node: Mapping[str, Any]) -> dict[str, Any]:
            # A node's own mark comes last, and so wins over that of a node that was added for it.
            ids = sorted(by_node, key=lambda id: id == origin_of(id))
            return {origin_of(id): by_node[id] for id in ids}

        # The token of parallel branches only waits for those inside them.
        live = {id: count for id, count in marks.live.items() if id not in setting.shape.joins}
        return replace(
            marks,
            visited=visited,
            live=moved(live),
            stopped=moved(marks.stopped),
            links=moved(marks.links),
            links_to_stopped=moved(marks.links_to_stopped),
            heat=moved(marks.heat),
            captions={},
        )

    def _graph_to_draw(self) -> Graph:
        words = Wording(self._setting)
        nodes = []
        flows = []
        for node in () if self._is_uploaded else self._setting.shape.in_order:
            spec, kind, _icon = _LOOKS[node.kind]
            repeats: dict[str, Any] = {"for_each": True} if getattr(node, "each", "") else {}
            nodes.append(spec.model_construct(None, kind=kind, id=node.id, **repeats))
            is_unnamed = node.kind in ("merge", "join")
            self._labels[node.id] = node.label if is_unnamed else name_of_node(node)
            self._remarks[node.id] = words.remark_on(node)
            for ordinal, exit in enumerate(node.exits, 1):
                # With `on`, every flow gets a port of its own.
                flow = document.Flow.model_construct(
                    source=node.id, target=exit.to, ordinal=ordinal, on=exit.name
                )
                flows.append(flow)
                self._flow_ids[Flow(node.id, exit.name)] = flow.id
                self._labels[flow.id] = words.of_exit(node, exit)
        name = self._setting.blueprint.label
        whole: dict[str, Any] = {"name": name, "nodes": tuple(nodes), "flows": tuple(flows)}
        return Graph(document.Document.model_construct(format=document.FORMAT, **whole))

    def _add_button(
        self, canvas: Element, layout: Layout, flow: Flow, link: str, *, is_chosen: bool
    ) -> None:
        id = self._flow_ids[flow]
        x, y = layout.buttons[id]
        names = {"step": name_of_node(self._setting.shape.nodes[flow.source])}
        names["path"] = self._labels[id]
        text = _("Add a step after “%(step)s”")
        if names["path"]:
            text = _("Add a step after “%(step)s”, on the path “%(path)s”")
        button = add(canvas, "a", "add chosen" if is_chosen else "add", href=link)
        button.set("aria-label", text % names)
        add(button, "title").text = text % names
        add(button, "circle", cx=x, cy=y, r=_BUTTON / 2)
        add(button, "path", d=f"M{x - 5:.1f} {y:.1f}h10M{x:.1f} {y - 5:.1f}v10")


def of_a_release(version: str, marks: Marks) -> SafeString:
    """Draw a release as its author saw it, with marks that are by the nodes of its graph."""
    release = Release.objects.using(alias()).select_related("design").get(version=version)
    drawing = Drawing(Setting.of_release(release))
    return drawing.draw(drawing.of_an_instance(marks))
