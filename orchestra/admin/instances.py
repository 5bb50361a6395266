from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from orchestra import engine
from orchestra.admin import instance_page
from orchestra.admin.filters import AtNode, ByWorkflow
from orchestra.admin.forms import MigrateForm, VariablesForm
from orchestra.admin.repairs import Repair, RepairAdmin
from orchestra.definition.registry import registry
from orchestra.models import Instance


def _live(instance: Instance) -> bool:
    return instance.ended_at is None


def _outdated(instance: Instance) -> bool:
    definition = registry.get(instance.workflow)
    current = definition.version if definition else None
    return _live(instance) and current != instance.version_id


REPAIRS = (
    Repair(
        "edit_variables",
        _("Edit variables"),
        _("Later steps and conditions see the new values."),
        engine.set_variables,
        _live,
        VariablesForm,
    ),
    Repair(
        "suspend",
        _("Suspend"),
        _("No step starts and no timer fires until it is resumed. Its deadlines still run."),
        engine.suspend,
        lambda instance: instance.status == "running",
    ),
    Repair(
        "resume",
        _("Resume"),
        _("It goes on from where it was suspended."),
        engine.resume,
        lambda instance: instance.status == "suspended",
    ),
    Repair(
        "migrate",
        _("Migrate"),
        _("Each instance moves to the version wholly, or is refused and stays as it is."),
        engine.migrate,
        _outdated,
        MigrateForm,
        previews=True,
    ),
    Repair(
        "redrive",
        _("Redrive"),
        _("A successor resumes where it failed, and repeats no finished step."),
        engine.redrive,
        lambda instance: instance.status == "failed" and not instance.cleanup_outcome,
    ),
    Repair(
        "cancel",
        _("Cancel"),
        _("Its work is withdrawn, and its compensations and cleanup run."),
        engine.cancel,
        _live,
        drastic=True,
    ),
    Repair(
        "terminate",
        _("Terminate"),
        _("It ends at once with its children. No compensation or cleanup runs."),
        engine.terminate,
        _live,
        drastic=True,
    ),
)


@admin.register(Instance)
class InstanceAdmin(RepairAdmin):
    repairs = REPAIRS
    change_form_template = "admin/orchestra/instance.html"
    list_display = ["__str__", "verdict", "version", "unique_key", "created_at"]
    list_filter = ["status", ByWorkflow, AtNode]
    list_select_related = ["version"]
    search_fields = ["pk", "unique_key"]
    search_help_text = _("An id or a unique key.")
    fields = ["workflow"]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).defer("variables", "memo")

    def get_search_results(self, request: HttpRequest, rows: Any, term: str) -> Any:
        found, _ = super().get_search_results(request, rows, term)
        return found if found.exists() else rows._by_short_id(term), False

    def page(self, request: HttpRequest, row: Instance) -> dict[str, Any]:
        return instance_page.context(request, self.admin_site, row)

    @admin.display(description=_("status"))
    def verdict(self, instance: Instance) -> str:
        css = f"{instance.status} cleanup-{instance.cleanup_outcome}"
        return format_html('<span class="orchestra-status {}">{}</span>', css, instance.verdict)
