"""The editor: a design's diagram, and beside it the panel of one node or of one flow's +."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.utils.http import urlencode
from django.utils.translation import gettext as _

from orchestra.admin.designer import adding
from orchestra.admin.designer.designs import DesignAdmin
from orchestra.admin.designer.editing import Editing
from orchestra.admin.designer.panels import Panel, digest_of
from orchestra.admin.designer.uploaded import panel_for
from orchestra.core.diagram import Marks
from orchestra.designs import edits, problems
from orchestra.designs.drawing import Drawing
from orchestra.designs.problems import Problem
from orchestra.designs.shape import Flow
from orchestra.designs.wording import KINDS, name_of_node
from orchestra.exceptions import Conflict, InvalidInput


def page(admin: DesignAdmin, request: HttpRequest, id: UUID) -> HttpResponse:
    """Show the editor. `?node=` opens a node's panel, and with `&exit=` that flow's +."""
    editor = _Editor(Editing(admin, request, id))
    if request.method == "POST" and (done := editor.post()):
        return done
    return editor.show()


class _Editor:
    def __init__(self, editing: Editing) -> None:
        self._editing = editing
        self._request = editing.request
        self._node_id = self._request.GET.get("node", "")
        self._exit = self._request.GET.get("exit", "")

    def post(self) -> HttpResponse | None:
        """Make the posted edit and redirect, or return None if it is refused."""
        editing = self._editing
        editing.require("change")
        try:
            editing.check_revision()
            opened = self._edit(self._request.POST.get("do", "save"))
        except (Conflict, InvalidInput) as error:
            editing.refuse(error)
            return None
        return editing.redirect(node=opened) if opened else editing.redirect()

    def _edit(self, action: str) -> str:
        """Save an edit, and return the id of the node whose panel is to be open afterwards."""
        editing = self._editing
        blueprint = editing.setting.blueprint
        if action in ("undo", "redo"):
            editing.undo(redo=action == "redo")
            return "" if self._exit else self._node_id
        node = blueprint.node(self._node_id)
        if blueprint.upload and (self._exit or action == "remove"):
            raise InvalidInput(_("Change that in the modeller, and upload the file again."))
        if self._exit:
            edited, opened = adding.apply(
                editing.setting, Flow(node.id, self._exit), self._request.POST
            )
        elif action == "remove":
            edited, opened = edits.remove(blueprint, node.id), ""
        else:
            panel = panel_for(editing, node, self._request.POST)
            edited, opened = panel.apply(action), node.id
        editing.save(edited)
        return opened

    def show(self) -> HttpResponse:
        editing = self._editing
        setting = editing.setting
        nodes = setting.shape.nodes
        found = problems.of(setting) if editing.is_own else []
        node = nodes.get(self._node_id)
        flow = Flow(node.id, self._exit) if node and node.exit(self._exit) else None
        is_uploaded = setting.blueprint.upload is not None
        context: dict[str, Any] = {
            "diagram": self._diagram(found, flow),
            "problems": [(name_of_node(nodes[one.node]), _link(one.node), one) for one in found],
            "has_errors": any(problem.is_error for problem in found),
            "steps": [
                (name_of_node(one), _link(one.id))
                for one in setting.shape.in_order
                if one.kind != "merge"
            ],
        }
        if flow and editing.may_edit and not is_uploaded:
            context["menu"] = adding.Menu(setting, flow)
        elif node:
            context |= {"node": node, "kind": KINDS[node.kind], "panel": self._panel()}
            context["own_problems"] = [one for one in found if one.node == node.id]
            context["can_remove"] = node.kind not in ("start", "end") and not is_uploaded
        return editing.page("editor", "change", **context)

    def _panel(self) -> Panel:
        """Return the open node's panel. What was typed stays in it, unless the node has changed."""
        editing = self._editing
        node = editing.setting.shape.nodes[self._node_id]
        posted = self._request.POST
        was_typed = bool(editing.error) and posted.get("shown") == digest_of(node)
        if was_typed and editing.is_stale:
            editing.error += " " + _("This step is as it was, so you can save it again.")
        return panel_for(editing, node, posted if was_typed else None)

    def _diagram(self, found: list[Problem], chosen: Flow | None) -> str:
        setting = self._editing.setting
        nodes = setting.blueprint.nodes
        # An error comes last, and so wins over a warning at the same node.
        in_order = sorted(found, key=lambda problem: problem.is_error)
        marks = Marks(
            links={node.id: _link(node.id) for node in nodes},
            flags={one.node: "problems" if one.is_error else "warnings" for one in in_order},
            chosen="" if chosen else self._node_id,
        )
        flows = (Flow(node.id, exit.name) for node in nodes for exit in node.exits)
        buttons = {flow: _link(*flow) for flow in flows} if self._editing.may_edit else {}
        return Drawing(setting).draw(marks, buttons, chosen)


def _link(node: str, exit: str = "") -> str:
    query = f"node={node}&{urlencode({'exit': exit})}" if exit else f"node={node}"
    return f"?{query}#orchestra-side"
