"""Drawing what has no stored version: a workflow in today's code, or a BPMN file."""

from typing import Any

from django import forms
from django.contrib.admin import ModelAdmin
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.safestring import SafeString
from django.utils.translation import gettext_lazy as _

from orchestra import bpmn, diagram
from orchestra.bpmn.xml import MAX_BYTES
from orchestra.definition import bindings
from orchestra.definition.registry import registry
from orchestra.exceptions import DefinitionError
from orchestra.graph.graph import Graph
from orchestra.health.overview import Overview


class PreviewForm(forms.Form):
    file = forms.FileField(label=_("BPMN file"), help_text=_("It is neither stored nor run."))


def draw(graph: Graph, marks: diagram.Marks) -> SafeString:
    """Draw any version of a workflow, with what today's code says about its looks."""
    return diagram.draw(graph, marks, bindings.labels(graph), bindings.picture(graph))


def defined(admin: "ModelAdmin[Any]", request: HttpRequest, name: str) -> HttpResponse:
    context = _context(admin, request)
    if name not in Overview(request).defined():
        raise Http404
    found = registry[name]
    drawings = [("", found.problems, draw(found.graph_as_written, diagram.Marks()))]
    context |= {"title": found.workflow.label, "drawings": drawings}
    return TemplateResponse(request, "admin/orchestra/definition.html", context)


def preview(admin: "ModelAdmin[Any]", request: HttpRequest) -> HttpResponse:
    context = _context(admin, request) | {"title": _("Check a BPMN file")}
    context["form"] = form = PreviewForm(files=request.FILES or None)
    try:
        if form.is_valid():
            content = form.cleaned_data["file"].read(MAX_BYTES + 1)
            context["drawings"] = [
                (reader.name, problems, diagram.draw(graph, diagram.Marks(), {}, reader.picture))
                for reader, graph, problems in bpmn.read_all(content)
            ]
    except DefinitionError as error:
        form.add_error("file", str(error))
    return TemplateResponse(request, "admin/orchestra/definition.html", context)


def _context(admin: "ModelAdmin[Any]", request: HttpRequest) -> dict[str, Any]:
    if not admin.has_view_permission(request):
        raise PermissionDenied
    return {**admin.admin_site.each_context(request), "media": admin.media}
