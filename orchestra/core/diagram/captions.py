"""The words and the shape of each part of a diagram."""

import math
from collections.abc import Mapping
from datetime import timedelta

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from orchestra.core.expressions import untagged
from orchestra.core.graph import specs
from orchestra.core.graph.document import CLEANUP, Flow
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs import ConditionalSpec, EscalationSpec

Labels = Mapping[str, str]  # By node id.


def shape_of(graph: Graph, node: specs.NodeSpec) -> str:
    if graph.boundaries[node.id] and not node.traits.is_scope:
        return "box"  # Its boundaries need an edge to sit on.
    return node.traits.shape


def node_caption(graph: Graph, labels: Labels, node: specs.NodeSpec) -> str:
    if (label := labels.get(node.id, node.id)) != node.id:
        return label
    if node.traits.is_beginning:
        watched = _("at any time") if graph.boundaries[node.id] else ""
        return _("cleanup") if node.id == CLEANUP else getattr(node, "message", "") or watched
    if isinstance(node, ConditionalSpec) and isinstance(node.holds, str):
        return untagged(node.holds)
    if isinstance(node, EscalationSpec):
        return node.code or _("any escalation")
    if isinstance(node, specs.CompensationSpec):
        return _("undo")
    if isinstance(node, specs.TimeoutSpec) and (span := node.every or node.after):
        unit = next((working.unit for working in node.working.values()), None)
        return (_("every %s") if node.every else _("after %s")) % spell_duration(span, unit)
    if isinstance(node, specs.TimeoutSpec):
        return _("at %s") % untagged(node.at) if isinstance(node.at, str) else _("at a set time")
    if isinstance(node, specs.CatchSpec):
        return (node.code or "").replace("_", " ") or _("any error")
    return node.message if isinstance(node, specs.ListenerSpec) else node.id.replace("_", " ")


def flow_caption(graph: Graph, labels: Labels, flow: Flow) -> str:
    if flow.default:
        return _("otherwise")
    if flow.when is not None:
        return untagged(flow.when) if isinstance(flow.when, str) else _("if …")
    source = graph.nodes[flow.source]
    return (flow.on or "").replace("_", " ") or (
        node_caption(graph, labels, source) if isinstance(source, specs.BoundarySpec) else ""
    )


def spell_duration(span: timedelta, working_unit: str | None = None) -> str:
    if working_unit == "days":
        days = span / timedelta(days=1)
        return ngettext("%g working day", "%g working days", math.ceil(days)) % days
    if working_unit == "hours":
        hours = span / timedelta(hours=1)
        return ngettext("%g working hour", "%g working hours", math.ceil(hours)) % hours
    seconds = round(span.total_seconds())
    if seconds and seconds % 86_400 == 0:
        return ngettext("%d day", "%d days", seconds // 86_400) % (seconds // 86_400)
    if seconds and seconds % 3_600 == 0:
        return ngettext("%d hour", "%d hours", seconds // 3_600) % (seconds // 3_600)
    if seconds and seconds % 60 == 0:
        return ngettext("%d minute", "%d minutes", seconds // 60) % (seconds // 60)
    return ngettext("%d second", "%d seconds", seconds) % seconds
