from django.contrib import admin
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from orchestra import engine
from orchestra.admin.forms import VariablesForm
from orchestra.admin.repairs import Repair, RepairAdmin
from orchestra.engine.verbs import bulk
from orchestra.models import Incident


def _is_open(incident: Incident) -> bool:
    return incident.status == Incident.Status.OPEN


REPAIRS = (
    Repair(
        "retry",
        _("Retry"),
        _("What failed is tried again with fresh attempts. If it fails, a new incident opens."),
        bulk.retry,
        _is_open,
        VariablesForm,
    ),
    Repair(
        "skip",
        _("Skip"),
        _("The instance moves past the node. Its work, or the undoing of it, is left out."),
        engine.skip,
        _is_open,
        VariablesForm,
    ),
    Repair(
        "cancel_branch",
        _("Cancel branch"),
        _("This branch is dropped and the others go on. With no others, the instance ends."),
        engine.cancel_branch,
        _is_open,
        drastic=True,
    ),
    Repair("fail", _("Fail"), _("The whole instance fails."), engine.fail, _is_open, drastic=True),
)


@admin.register(Incident)
class IncidentAdmin(RepairAdmin):
    repairs = REPAIRS
    list_display = ["__str__", "instance", "summary", "status", "created_at"]
    list_filter = ["status", "kind"]
    search_fields = ["pk", "instance", "node"]
    list_select_related = ["instance"]
    fieldsets = [
        (None, {"fields": ["instance", "node", "kind", "message", "status", "created_at"]}),
        (_("Details"), {"fields": ["trace"]}),
        (_("Resolution"), {"fields": ["resolution", "resolved_by", "resolved_at", "reason"]}),
    ]

    @admin.display(description=_("message"))
    def summary(self, incident: Incident) -> str:
        return Truncator(incident.message).chars(100)

    @admin.display(description=_("traceback"))
    def trace(self, incident: Incident) -> str:
        return format_html("<pre>{}</pre>", incident.traceback) if incident.traceback else "-"
