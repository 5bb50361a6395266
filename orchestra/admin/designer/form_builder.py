"""The page on which a node's form is built, with that form beside it as the inbox shows it."""

from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _

from orchestra import tenancy
from orchestra.admin.designer.designs import DesignAdmin
from orchestra.admin.designer.editing import Editing
from orchestra.admin.designer.panels import digest_of
from orchestra.admin.designer.question_panel import QuestionPanel
from orchestra.designs import blueprint as parts
from orchestra.designs import forms, problems
from orchestra.designs.wording import name_of_node
from orchestra.engine.forms import building
from orchestra.exceptions import Conflict, InvalidInput


def page(admin: DesignAdmin, request: HttpRequest, id: UUID, node: str) -> HttpResponse:
    """Show the builder. `?question=` opens one question, and `?preview` gives the form alone."""
    editing = Editing(admin, request, id)
    if "preview" in request.GET:
        return _preview(editing, node)
    if request.method == "POST" and (done := _post(editing, node)):
        return done
    return _show(editing, node)


def _node_with_a_form(editing: Editing, id: str) -> parts.Start | parts.ForPeople | None:
    node = editing.setting.blueprint.by_id.get(id)
    facts = editing.setting.toolbox._facts
    if isinstance(node, parts.Start) and not (facts.start_form or facts.subject):
        return node
    is_for_people = isinstance(node, parts.ForPeople)
    return node if is_for_people and not getattr(node, "corrects", False) else None  # type: ignore[return-value]


def _post(editing: Editing, id: str) -> HttpResponse | None:
    """Make the posted edit and redirect, or return None if it is refused."""
    request = editing.request
    editing.require("change")
    action, opened = request.POST.get("do", "save"), request.GET.get("question", "")
    try:
        editing.check_revision()
        if action in ("undo", "redo"):
            editing.undo(redo=action == "redo")
            return editing.redirect("form", id)
        if (node := _node_with_a_form(editing, id)) is None:
            raise Http404
        panel = QuestionPanel(editing, node, request.POST, opened)
        editing.save(panel.apply(action))
    except (Conflict, InvalidInput) as error:
        editing.refuse(error)
        return None
    opened = panel.opened_next
    return editing.redirect("form", id, **{"question": opened} if opened else {})


def _show(editing: Editing, id: str) -> HttpResponse:
    request, setting = editing.request, editing.setting
    if (node := _node_with_a_form(editing, id)) is None:  # An undo may have taken the step away.
        return editing.page("form_gone", "change") if editing.error else editing.redirect()
    was_typed = bool(editing.error) and request.POST.get("shown") == digest_of(node)
    if was_typed and editing.is_stale:
        editing.error += " " + _("This form is as it was, so you can save it again.")
    posted = request.POST if was_typed else None
    panel = QuestionPanel(editing, node, posted, request.GET.get("question", ""))
    found = problems.with_fields(setting) if editing.is_own else []
    context: dict[str, Any] = {
        "node": node,
        "step": name_of_node(node),
        "panel": panel,
        "back": editing.url(node=id),
        "preview": editing.url("form", id, preview=editing.design.revision),
        "problems": editing.with_links(one for one in found if one.node != id),
    }
    return editing.page("form", "change", **context)


def _preview(editing: Editing, id: str) -> HttpResponse:
    """Show the draft's form, and check what is posted to it. Nothing is ever stored."""
    request = editing.request
    if (node := _node_with_a_form(editing, id)) is None:
        raise Http404
    tenant = editing.design.tenant or tenancy.sole_tenant(request) or ""
    posted = {"data": request.POST, "files": request.FILES} if request.method == "POST" else {}
    form_class = forms.read(node.form or forms.EMPTY).form_class
    form = building.build(form_class, {"tenant": tenant}, **posted)
    is_valid = form.is_valid()
    if form.wants_an_update:
        building.without_errors(form)
    label = editing.design.draft_label if isinstance(node, parts.Start) else node.label
    context = {"form": form, "label": label, "is_valid": is_valid}
    response = TemplateResponse(request, "admin/orchestra/designer/form_preview.html", context)
    response["X-Frame-Options"] = "SAMEORIGIN"
    return response
