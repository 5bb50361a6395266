"""Drawing a workflow as it is in today's code, which may have no stored version."""

from collections import defaultdict

from django.http import Http404, HttpRequest, HttpResponse
from django.utils import translation
from django.utils.safestring import SafeString, mark_safe

from orchestra.admin.base import ReadOnlyAdmin
from orchestra.core import diagram
from orchestra.core.graph.graph import Graph
from orchestra.definition import bindings
from orchestra.definition.catalogue import catalogue
from orchestra.models import presentation
from orchestra.reading.health.overview import Overview
from orchestra.reading.narration import changes


def draw(graph: Graph, marks: diagram.Marks) -> SafeString:
    """Draw any version of a workflow as SVG, as today's code or its design has it."""
    if (release := graph.document.release) and catalogue.for_graph(graph):
        from orchestra.designs import drawing  # noqa: PLC0415  # Only a site with designs loads it.

        return drawing.of_a_release(release, marks)
    picture = bindings.picture(graph)
    labels = presentation.labels(graph) | ({} if picture else _names_of_unchanged_flows(graph))
    return mark_safe(diagram.draw(graph, marks, labels, translation, picture))


def _names_of_unchanged_flows(graph: Graph) -> dict[str, str]:
    """Name an older version's flows as today's BPMN file does, since no version stores the names.

    A flow that has changed gets none. Its new name may not be true of its old condition.
    """
    today = catalogue.for_graph(graph)
    if today is None or (picture := today.picture) is None:
        return {}
    between = defaultdict(list)
    for stroke in picture.strokes:
        between[stroke.source, stroke.target].append(stroke.name)
    names = {}
    for flow in set(graph.document.flows) & set(today.graph_as_written.document.flows):
        found = between[picture.origins.get(flow.source, ""), picture.origins.get(flow.target, "")]
        if len(found) == 1 and found[0]:
            names[flow.id] = found[0]
    return names


def defined(admin: ReadOnlyAdmin, request: HttpRequest, name: str) -> HttpResponse:
    """Show a workflow as today's code defines it, and how it differs from stored versions."""
    admin.require_view_permission(request)
    if name not in Overview(request).defined():
        raise Http404
    definition = catalogue.find(name)
    stored = list(admin.get_queryset(request).filter(name=name).order_by("-number"))
    older = [version for version in stored if version.pk != definition.version]
    is_new = len(older) == len(stored)
    # Compare with the versions that have live instances, or else, if new, with the latest.
    # `live` is a count that `VersionAdmin.get_queryset` annotates.
    compared = [version for version in older if version.live] or (older[:1] if is_new else [])
    today = changes.in_the_code(definition)
    return admin.page_response(
        request,
        "definition",
        title=definition.label,
        workflow=name,
        is_new=is_new and bool(stored),
        problems=definition.problems,
        diagram=draw(definition.graph_as_written, diagram.Marks()),
        comparisons=[(old, changes.between(changes.stored(old), today)) for old in compared[:5]],
    )
