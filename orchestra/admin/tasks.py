from typing import Any

from django.contrib import admin
from django.db.models import prefetch_related_objects
from django.http import HttpRequest
from django.urls import URLPattern
from django.utils.translation import gettext_lazy as _

from orchestra.admin import finding
from orchestra.admin.filters import ByWorkflow, Overdue
from orchestra.admin.forms import ReassignForm, RescheduleForm
from orchestra.admin.handing_over import hand_over_page
from orchestra.admin.offers import Repair
from orchestra.admin.repairs import RepairAdmin
from orchestra.models import Task
from orchestra.reading.narration import people

REPAIRS = (
    Repair(
        "reassign",
        "task",
        _("Reassign"),
        _("The task becomes this user's alone, unless the workflow excludes them."),
        ReassignForm,
    ),
    Repair(
        "reschedule",
        "task",
        _("Move the due time"),
        _("The task is due then, and an approval is escalated then. Its timeouts do not move."),
        RescheduleForm,
    ),
)


class TaskAdmin(RepairAdmin):
    repairs = REPAIRS
    list_display = ["__str__", "about", "status", "who", "due_at", "result"]
    list_filter = ["status", Overdue, ByWorkflow]
    search_fields = ["pk"]
    search_help_text = finding.HELP
    fields = ["about", "status", "who", "created_at", "due_at", "result", "completed_at"]
    deferred_fields = ["data", "draft", "instance__variables", "instance__memo"]

    def get_urls(self) -> list[URLPattern]:
        return [self.own_page("hand-over/", hand_over_page, "hand_over"), *super().get_urls()]

    def prepare(self, rows: list[Any]) -> None:
        """Also set `who` on each task: the name of its completer, or else of its holder."""
        super().prepare(rows)
        prefetch_related_objects(rows, "candidate_rows")
        names = people.names_on(rows)
        for task in rows:
            task.who = people.last_with(task, names)

    def page(self, request: HttpRequest, row: Task) -> dict[str, Any]:
        # The field `who` reads what `prepare` sets, and only the list calls that by itself.
        self.prepare([row])
        return {}

    @admin.display(description=_("with"))
    def who(self, task: Any) -> str:
        """Show who completed the task or has it now, as `prepare` has worked out."""
        return str(task.who)

    @admin.display(description=_("outcome"))
    def result(self, task: Task) -> str:
        return people.outcome_of(task) or self.get_empty_value_display()
