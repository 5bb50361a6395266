"""The page on which a decision table is edited, as a grid."""

from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from orchestra.admin.designer.designs import DesignAdmin
from orchestra.admin.designer.editing import Editing
from orchestra.admin.designer.table_sheet import Sheet, typed_rows
from orchestra.designs import blueprint as parts
from orchestra.designs import edits, tables
from orchestra.designs.roster import MAX_LISTED, told_apart
from orchestra.designs.tables import flaws, storage
from orchestra.designs.tables.cells import Cells
from orchestra.designs.tables.grid import OUTPUT_TYPES, Column, Grid
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.models.fields import digest

MAX_NOTES = 8


def page(admin: DesignAdmin, request: HttpRequest, id: UUID, node: str) -> HttpResponse:
    editor = _TableEditor(Editing(admin, request, id), node)
    if request.method == "POST" and (done := editor.post()):
        return done
    return editor.show()


class _TableEditor:
    def __init__(self, editing: Editing, node_id: str) -> None:
        self._editing = editing
        self._posted = editing.request.POST
        self._node_id = node_id
        self._notes: list[str] = []  # How doubtful values have been read.

    def _sheet(self) -> Sheet | None:
        """Return the table as the draft has it now, or None if the draft has no such table."""
        setting = self._editing.setting
        node = setting.shape.nodes.get(self._node_id)
        return Sheet(setting, node) if isinstance(node, parts.Table) else None

    def post(self) -> HttpResponse | None:
        """Make the posted edit and redirect. Return None if the page has something to say."""
        editing = self._editing
        editing.require("change")
        action = self._posted.get("do", "save")
        try:
            editing.check_revision()
            if (sheet := self._sheet()) is None:
                raise Http404
            if action in ("undo", "redo"):
                editing.undo(redo=action == "redo")
            else:
                self._save(sheet, sheet.apply(self._posted, action))
        except (Conflict, InvalidInput) as error:
            editing.refuse(error)
            return None
        if self._sheet() is None:  # Adding it has been undone.
            return editing.redirect()
        if action == "done" and not self._notes:
            return editing.redirect(node=self._node_id)
        return None if self._notes else editing.redirect("table", self._node_id)

    def _save(self, sheet: Sheet, grid: Grid) -> None:
        # DMN that was imported stays as it came until its table is changed.
        if grid != sheet.grid or self._posted.get("do") == "clear":
            storage.read(dmn := storage.write(grid))  # What is stored must open again.
            blueprint = self._editing.setting.blueprint
            self._editing.save(edits.change(blueprint, self._node_id, dmn=dmn))
        # Leaving a cell saves it too. A note must outlast that, and goes when a button is pressed.
        earlier = [] if "do" in self._posted else self._posted.getlist("note")[:MAX_NOTES]
        self._notes = list(dict.fromkeys([*sheet.cells.notation.notes, *earlier]))
        if len(self._notes) > MAX_NOTES:
            self._notes[MAX_NOTES:] = [_("More cells were read like these. Check the table.")]

    def show(self) -> HttpResponse:
        editing = self._editing
        context: dict[str, Any] = {"back": editing.url(node=self._node_id), "notes": self._notes}
        if (sheet := self._sheet()) is None and not editing.error:
            raise Http404
        if editing.error and "shown" in self._posted:
            context["kept"] = self._posted
            if sheet and self._posted["shown"] == digest(sheet.node.dmn):
                sheet.take(self._posted)
                if editing.is_stale:
                    editing.error += " " + _("This table is as it was, so you can save it again.")
            else:
                context["rescued"] = typed_rows(self._posted)
        if sheet:
            context |= self._of_the_table(sheet)
        return editing.page("table", "change", **context)

    def _of_the_table(self, sheet: Sheet) -> dict[str, Any]:
        editing, cells, grid = self._editing, sheet.cells, sheet.grid
        if cause := tables.why_unreadable(sheet.node):
            return {"node": sheet.node, "unreadable": cause}
        found = flaws.of(cells, grid) if grid.columns and editing.is_own else []
        marks: dict[int, str] = {}
        for level in ("note", "warning", "error"):  # The gravest wins.
            marks |= {row: level for flaw in found if flaw.level == level for row in flaw.rows}
        used = {column.key for column in grid.inputs}
        return {
            "node": sheet.node,
            "shown": digest(sheet.node.dmn),
            "sheet": sheet,
            "rows": [(n, marks.get(n, ""), row) for n, row in enumerate(sheet.entries, 1)],
            "flaws": [] if editing.error else found,  # They are of the table as it was saved.
            "is_complete": grid.rows and not found and editing.is_own and not editing.error,
            "offered": [column for column in cells.offered.values() if column.key not in used],
            "types": OUTPUT_TYPES.items(),
            "suggestions": [self._suggestions(cells, column) for column in grid.columns],
        }

    def _suggestions(self, cells: Cells, column: Column) -> list[str]:
        if not self._editing.may_edit:
            return []
        if column.type == "person":
            return sorted(map(told_apart, cells.setting.directory.users[:MAX_LISTED]))
        if column.type == "boolean":
            return [_("Yes"), _("No")]
        return list(cells.choices(column).values())
