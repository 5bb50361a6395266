"""The words and the shape of each part of a diagram."""

from datetime import timedelta

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from orchestra.definition import bindings
from orchestra.graph import specs
from orchestra.graph.document import CLEANUP, Flow
from orchestra.graph.graph import Graph
from orchestra.graph.specs import ConditionalSpec, EscalationSpec


def shape_of(graph: Graph, node: specs.NodeSpec) -> str:
    if node.kind == "scope":
        return "scope"
    if isinstance(node, specs.ActivitySpec) or node.kind == "assign" or graph.boundaries[node.id]:
        return "box"
    return "diamond" if node.kind in ("gateway", "race") else "circle"


def node_caption(graph: Graph, node: specs.NodeSpec) -> str:
    if (label := bindings.label(graph, node.id)) != node.id:
        return label
    if node.kind == "begin":
        watched = _("at any time") if graph.boundaries[node.id] else ""
        return _("cleanup") if node.id == CLEANUP else getattr(node, "message", "") or watched
    if isinstance(node, ConditionalSpec) and isinstance(node.holds, str):
        return node.holds
    if isinstance(node, EscalationSpec):
        return node.code or _("any escalation")
    if node.kind == "compensation":
        return _("undo")
    if isinstance(node, specs.TimeoutSpec) and (span := node.every or node.after):
        return (_("every %s") if node.every else _("after %s")) % spell_duration(span)
    if isinstance(node, specs.CatchSpec):
        return node.code or _("any error")
    return node.message if isinstance(node, specs.ListenerSpec) else node.id.replace("_", " ")


def flow_caption(graph: Graph, flow: Flow) -> str:
    if flow.default:
        return _("otherwise")
    if flow.when is not None:
        return flow.when if isinstance(flow.when, str) else _("if …")
    source = graph.nodes[flow.source]
    return flow.on or (
        node_caption(graph, source) if isinstance(source, specs.BoundarySpec) else ""
    )


def spell_duration(span: timedelta) -> str:
    seconds = round(span.total_seconds())
    if seconds and seconds % 86_400 == 0:
        return ngettext("%d day", "%d days", seconds // 86_400) % (seconds // 86_400)
    if seconds and seconds % 3_600 == 0:
        return ngettext("%d hour", "%d hours", seconds // 3_600) % (seconds // 3_600)
    if seconds and seconds % 60 == 0:
        return ngettext("%d minute", "%d minutes", seconds // 60) % (seconds // 60)
    return ngettext("%d second", "%d seconds", seconds) % seconds
