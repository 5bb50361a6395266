"""What the page of one instance shows."""

from contextlib import suppress
from typing import Any

from django.contrib.admin import AdminSite
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest
from django.urls import NoReverseMatch

from orchestra import diagram
from orchestra.admin import definitions, incidents, tasks, tokens
from orchestra.admin.repairs import buttons, row_url
from orchestra.definition import bindings
from orchestra.diagram.captions import node_caption
from orchestra.graph.graph import Graph
from orchestra.kernel.host import Fault
from orchestra.models import Event, Incident, Instance, Token
from orchestra.narration import people, timeline
from orchestra.narration.summary import MOST, Summary
from orchestra.store import versions
from orchestra.store.database import alias

EVENTS_A_PAGE = 50
VISITS_DRAWN = 2_000


def context(request: HttpRequest, site: AdminSite, instance: Instance) -> dict[str, Any]:
    summary = Summary(instance)
    graph = None
    with suppress(Fault):
        graph = versions.load(alias(), instance.version_id)
    labels = bindings.labels(graph) if graph else {}

    def name(node: str) -> str:
        if graph is None or node not in graph.nodes:
            return node
        return node_caption(graph, labels, graph.nodes[node]) or node

    stopped = list(summary.rows(Incident).open().order_by("pk")[:MOST])
    # The diagram shows where it has been, so the timeline keeps to what happened there.
    history = summary.rows(Event).exclude(kind="node_entered").order_by("-sequence")
    page = Paginator(history, EVENTS_A_PAGE).get_page(request.GET.get("page"))
    return {
        "summary": summary,
        "variables": summary.variables,
        "subject": _subject(site, instance),
        "diagram": graph and definitions.draw(graph, _marks(summary, graph, stopped)),
        "incidents": [(row, buttons(request, site, incidents.REPAIRS, row)) for row in stopped],
        "tokens": [
            (row, name(row.node), buttons(request, site, tokens.REPAIRS, row))
            for row in summary.tokens
        ],
        "tasks": [
            (
                row,
                row.completed_by or people.holder(row, summary.names),
                buttons(request, site, tasks.REPAIRS, row),
            )
            for row in summary.tasks
        ],
        "children": list(summary.rows(Instance, "parent").order_by("-pk")[:MOST]),
        "resources": list(instance.resources.order_by("-pk")[:MOST]),
        "successor": instance.successor,
        "page": page,
        "timeline": timeline.describe(instance, page, name),
    }


def _marks(summary: Summary, graph: Graph, stopped: list[Incident]) -> diagram.Marks:
    visits = summary.rows(Event).filter(kind="node_entered").order_by("-sequence")
    visited = {
        id
        for node, data in visits.values_list("node", "data")[:VISITS_DRAWN]
        for id in (node, data["flow"])
    }
    visited |= {flow.source for flow in graph.document.flows if flow.id in visited}
    here = summary.rows(Token).live().exclude(role="watcher").exclude(waits_for="items")
    live = dict(here.values_list("node").annotate(Count("pk")))
    return diagram.Marks(visited=visited, live=live, stopped={row.node for row in stopped})


def _subject(site: AdminSite, instance: Instance) -> tuple[str, str] | None:
    if not instance.subject_id:
        return None
    has_model = instance.subject_type and instance.subject_type.model_class()
    subject = instance.subject if has_model else None
    if subject is None:
        return instance.subject_id, ""
    try:
        return str(subject), row_url(site, subject)
    except NoReverseMatch:
        return str(subject), ""
