from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from orchestra import engine
from orchestra.admin.filters import ByWorkflow, Overdue
from orchestra.admin.forms import ReassignForm
from orchestra.admin.repairs import Repair, RepairAdmin
from orchestra.kernel.vocabulary import LIVE_TASK
from orchestra.models import Task

REPAIRS = (
    Repair(
        "reassign",
        _("Reassign"),
        _("The task becomes this user's alone, unless the workflow excludes them."),
        engine.assign,
        lambda task: task.status in LIVE_TASK,
        ReassignForm,
    ),
)


@admin.register(Task)
class TaskAdmin(RepairAdmin):
    repairs = REPAIRS
    list_display = ["__str__", "instance", "status", "assignee", "due_at", "outcome"]
    list_filter = ["status", Overdue, ByWorkflow]
    list_select_related = ["instance", "assignee"]
    search_fields = ["pk", "instance"]
    fields = [
        "instance",
        "status",
        "assignee",
        "created_at",
        "due_at",
        "outcome",
        "completed_by",
        "completed_at",
    ]
