"""The words and the shape of each part of a diagram."""

import math
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar, Protocol

from orchestra.core.diagram.shapes import icon_of
from orchestra.core.expressions import untagged
from orchestra.core.graph import specs
from orchestra.core.graph.document import CLEANUP, Flow
from orchestra.core.graph.graph import Graph

Labels = Mapping[str, str]  # By the id of a node, or of a flow that a BPMN file names.
# A duration or a cycle in months has no fixed length, so a document holds it as a text literal.
_IN_MONTHS = re.compile(r'"(R\d*/)?P(?=\d)((?P<years>\d+)Y)?((?P<months>\d+)M)?"')


class Translator(Hashable, Protocol):
    """Callers pass the module `django.utils.translation`, which the core may not import.

    The methods keep gettext's names, so that `makemessages` finds the text that they are given.
    """

    def gettext(self, message: str, /) -> str: ...

    def ngettext(self, singular: str, plural: str, number: int, /) -> str: ...

    def get_language(self) -> str | None: ...


def shape_of(graph: Graph, node: specs.NodeSpec) -> str:
    """Return the shape in which a node is drawn: "box", "circle", "diamond" or "scope"."""
    if graph.boundaries[node.id] and not node.traits.is_scope:
        return "box"  # Its boundaries need an edge to sit on.
    return node.traits.shape


@dataclass(frozen=True)
class Captions:
    """The text that is written on the nodes and flows of one graph."""

    graph: Graph
    labels: Labels
    translator: Translator

    # The size of a button that is drawn on each flow, for which the layout leaves room.
    button_size: ClassVar[float] = 0

    def icon_of(self, node: specs.NodeSpec) -> str | None:
        return icon_of(node)

    def under(self, node: specs.NodeSpec) -> str:
        """Return a remark to write under a box, or ""."""
        return ""

    def of_node(self, node: specs.NodeSpec) -> str:
        """Return the node's label. A node without one is described by what it does."""
        _ = self.translator.gettext
        if (label := self.labels.get(node.id, node.id)) != node.id:
            return label
        if node.traits.is_beginning:
            watched = _("at any time") if self.graph.boundaries[node.id] else ""
            return _("cleanup") if node.id == CLEANUP else getattr(node, "message", "") or watched
        if isinstance(node, specs.ConditionalSpec) and isinstance(node.holds, str):
            return untagged(node.holds)
        if isinstance(node, specs.ChangeSpec):
            names = ", ".join(node.facts).replace("__", " ").replace("_", " ")
            return _("%s changed") % names if names else _("any change")
        if isinstance(node, specs.EscalationSpec):
            return node.code or _("any escalation")
        if isinstance(node, specs.CompensationSpec):
            return _("undo")
        if isinstance(node, specs.TimeoutSpec) and (span := node.every or node.after):
            unit = next((working.unit for working in node.working.values()), None)
            duration = spell_duration(self.translator, span, unit)
            return (_("every %s") if node.every else _("after %s")) % duration
        if isinstance(node, specs.TimeoutSpec):
            if in_months := _IN_MONTHS.fullmatch(str(node.at or node.cycle)):
                months = 12 * int(in_months["years"] or 0) + int(in_months["months"] or 0)
                duration = _spell_months(self.translator, months)
                return (_("every %s") if node.cycle else _("after %s")) % duration
            at = node.at
            return _("at %s") % untagged(at) if isinstance(at, str) else _("at a set time")
        if isinstance(node, specs.CatchSpec):
            return (node.code or "").replace("_", " ") or _("any error")
        return node.message if isinstance(node, specs.ListenerSpec) else node.id.replace("_", " ")

    def of_called(self) -> str:
        """Return the heading of the nodes that functions call."""
        _ = self.translator.gettext
        match [node for node in self.graph.nodes.values() if node.kind == "function"]:
            case [function]:
                return _("Called by “%s”") % self.of_node(function)
        return _("Called by the functions")

    def of_flow(self, flow: Flow) -> str:
        """Return the flow's condition or outcome, or the caption of the boundary that it leaves."""
        _ = self.translator.gettext
        if name := self.labels.get(flow.id):
            return name
        if flow.default:
            return _("otherwise")
        if flow.when is not None:
            return untagged(flow.when) if isinstance(flow.when, str) else _("if …")
        source = self.graph.nodes[flow.source]
        return (flow.on or "").replace("_", " ") or (
            self.of_node(source) if isinstance(source, specs.BoundarySpec) else ""
        )


def _spell_months(translator: Translator, months: int) -> str:
    ngettext = translator.ngettext
    if months % 12 == 0:
        return ngettext("%d year", "%d years", months // 12) % (months // 12)
    return ngettext("%d month", "%d months", months) % months


def _spell_number(translator: Translator, number: float) -> str:
    whole, _point, fraction = f"{number:g}".partition(".")
    # Translators: A number with decimals, such as 2.5.
    text = translator.gettext("%(whole)s.%(fraction)s")
    return text % {"whole": whole, "fraction": fraction} if fraction else whole


def spell_duration(translator: Translator, span: timedelta, working_unit: str | None = None) -> str:
    """Write a duration in working days or hours, or else in the largest unit that divides it."""
    ngettext = translator.ngettext
    if working_unit == "days":
        days = span / timedelta(days=1)
        text = ngettext("%s working day", "%s working days", math.ceil(days))
        return text % _spell_number(translator, days)
    if working_unit == "hours":
        hours = span / timedelta(hours=1)
        text = ngettext("%s working hour", "%s working hours", math.ceil(hours))
        return text % _spell_number(translator, hours)
    seconds = round(span.total_seconds())
    if seconds and seconds % 86_400 == 0:
        return ngettext("%d day", "%d days", seconds // 86_400) % (seconds // 86_400)
    if seconds and seconds % 3_600 == 0:
        return ngettext("%d hour", "%d hours", seconds // 3_600) % (seconds // 3_600)
    if seconds and seconds % 60 == 0:
        return ngettext("%d minute", "%d minutes", seconds // 60) % (seconds // 60)
    return ngettext("%d second", "%d seconds", seconds) % seconds
