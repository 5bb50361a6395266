from typing import Any

from django.contrib import admin
from django.db.models import Case, QuerySet, When
from django.http import Http404, HttpRequest
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from orchestra import tenancy
from orchestra.admin import badges, filters, finding, insight, instance_page, messages, starting
from orchestra.admin.base import admin_url, subject_of
from orchestra.admin.forms import MigrateForm, VariablesForm
from orchestra.admin.offers import Repair
from orchestra.admin.repairs import RepairAdmin
from orchestra.definition.catalogue import catalogue
from orchestra.engine.verbs.instances import why_not_redrivable
from orchestra.models import Instance, Message
from orchestra.reading.narration import audit
from orchestra.store import loading
from orchestra.store.database import alias
from orchestra.words import length_of


def _is_outdated(instance: Instance) -> bool:
    """Say whether a new instance of the same workflow would get another version, or none."""
    return catalogue.current_version(instance.workflow, instance.tenant) != instance.version_id


def _is_redrivable(instance: Instance) -> bool:
    """Say whether this is a failed instance that a new one can resume where it failed."""
    return not why_not_redrivable(alias(), loading.load_instance(alias(), instance.pk))


REPAIRS = (
    Repair(
        "edit_variables",
        "instance",
        _("Edit variables"),
        _("Later steps and conditions see the new values."),
        VariablesForm,
    ),
    Repair(
        "suspend",
        "instance",
        _("Suspend"),
        _("No step starts and no timer fires until it is resumed. Its deadlines still run."),
    ),
    Repair("resume", "instance", _("Resume"), _("It goes on from where it was suspended.")),
    Repair(
        "migrate",
        "instance",
        _("Migrate"),
        _(
            "Each instance moves to the version wholly, or is refused and stays as it is. "
            "A timer that is already set keeps its due time."
        ),
        MigrateForm,
        previews=True,
        applies=_is_outdated,
    ),
    Repair(
        "redrive",
        "instance",
        _("Redrive"),
        _("A successor resumes where it failed, and repeats no finished step."),
        applies=_is_redrivable,
    ),
    Repair(
        "cancel",
        "instance",
        pgettext_lazy("an instance", "Cancel"),
        _("Its work is withdrawn, and its compensations and cleanup run."),
        drastic=True,
    ),
    Repair(
        "terminate",
        "instance",
        _("Terminate"),
        _(
            "It ends at once with its children. No compensation or cleanup runs, but its resources"
            " are released."
        ),
        drastic=True,
    ),
)


def _export(admin: RepairAdmin, request: HttpRequest, object_id: str) -> Any:
    """Download an instance's history, for someone who may see its page."""
    admin.require_view_permission(request)
    if (instance := admin.get_object(request, object_id)) is None:
        raise Http404
    return audit.download(instance)


class InstanceAdmin(RepairAdmin):
    repairs = REPAIRS
    change_form_template = "admin/orchestra/instance.html"
    list_display = [
        "__str__",
        "subject_name",
        "verdict",
        "started_by",
        "created_at",
        "took",
        "number",
    ]
    list_filter = ["status", filters.ByWorkflow, *filters.BEHIND_FIGURES]
    list_select_related = ["version", "started_by"]
    search_fields = ["pk"]
    search_help_text = finding.HELP
    fields = ["workflow"]
    deferred_fields = ["variables", "memo"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return badges.annotated(super().get_queryset(request))

    def get_urls(self) -> list[URLPattern]:
        return [
            self.own_page("start/", starting.start, "start"),
            self.own_page("insight/<path:workflow>/", insight.page, "insight"),
            self.own_page("<path:object_id>/export/", _export, "instance_export"),
            *super().get_urls(),
        ]

    def get_search_results(self, request: HttpRequest, rows: Any, term: str) -> Any:
        """Search as usual, and point to any messages that match too.

        The overview's search box leads here, and a kept message has no instance by which to be
        found.
        """
        if (
            term.strip()
            and request.method == "GET"
            and request.user.has_perm("orchestra.view_message")
        ):
            visible = tenancy.confine(Message.objects.using(alias()).all(), request)
            if any(way.exists() for way in messages.ways_to_find(visible, term.strip())):
                url = admin_url(self.admin_site, "message_changelist", q=term)
                link = format_html('<a href="{}">{}</a>', url, _("Some messages match too."))
                self.message_user(request, link)
        return super().get_search_results(request, rows, term)

    def targets(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
        """Order the selected instances for a repair, with the queued ones first.

        Cancelling a running instance first would make room in its lane, and so start a queued
        instance that is about to be cancelled too.
        """
        return rows.order_by(Case(When(status="queued", then=0), default=1), "pk")

    def page(self, request: HttpRequest, row: Instance) -> dict[str, Any]:
        return instance_page.context(request, self.admin_site, row)

    @admin.display(description=_("about"))
    def subject_name(self, instance: Instance) -> str | None:
        return subject_of(instance) or None

    @admin.display(description=_("version"))
    def number(self, instance: Instance) -> int:
        return instance.version.number

    @admin.display(description=_("status"))
    def verdict(self, instance: Instance) -> str:
        """Show the status and any cleanup's outcome, above the node where the instance ended."""
        has_end = instance.ended_at and instance.end_node
        end = instance._node_name(instance.end_node) if has_end else ""
        return format_html("{}<small>{}</small>", badges.badge(instance), capfirst(end))

    @admin.display(description=_("took"))
    def took(self, instance: Instance) -> str | None:
        return length_of(instance.ended_at - instance.created_at) if instance.ended_at else None
