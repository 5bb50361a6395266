from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from orchestra.admin import telling, token_values
from orchestra.admin.filters import ByCause, ByWorkflow
from orchestra.admin.forms import RetryForm, SkipForm
from orchestra.admin.offers import Repair
from orchestra.admin.repairs import RepairAdmin
from orchestra.models import Incident
from orchestra.words import name_of

REPAIRS = (
    Repair(
        "retry",
        "incident",
        _("Retry"),
        _("What failed is tried again with fresh attempts. If it fails, a new incident opens."),
        RetryForm,
    ),
    Repair(
        "skip",
        "incident",
        _("Skip"),
        _(
            "The node's work, or the undoing of it, is left out. The conditions on its flows must"
            " still lead somewhere."
        ),
        SkipForm,
        foresees=telling.before_skip,
    ),
    Repair(
        "cancel_branch",
        "incident",
        _("Cancel branch"),
        _("This branch is dropped and the others go on. With no others, the instance ends."),
        drastic=True,
        foresees=telling.before_cancel_branch,
    ),
    Repair(
        "fail",
        "incident",
        _("Fail"),
        _(
            "Each whole instance fails, and its compensations and cleanup run. One that is cleaning"
            " up already ends now, and the rest of its cleanup never runs."
        ),
        drastic=True,
        foresees=telling.before_fail,
    ),
)


class IncidentAdmin(RepairAdmin):
    repairs = REPAIRS
    list_display = ["__str__", "about", "summary", "status", "created_at"]
    list_filter = [ByCause, "status", "kind", ByWorkflow]
    search_fields = ["pk"]
    search_help_text = _("A subject, an id, a key, a person, or words in an open one's message.")
    fieldsets = [
        (None, {"fields": ["about", "kind", "message", "status", "created_at"]}),
        (_("Details"), {"fields": ["trace"]}),
        (_("Resolution"), {"fields": ["resolution", "resolver", "resolved_at", "reason"]}),
    ]

    def page(self, request: HttpRequest, row: Incident) -> dict[str, Any]:
        return token_values.panel(request, row.token) if row.status == "open" else {}

    def ways_to_find(self, rows: QuerySet[Any], term: str) -> list[QuerySet[Any, Any]]:
        matching = rows.filter(Q(node=term) | Q(message__icontains=term), status="open")
        return [matching.order_by("-pk").values_list("pk", flat=True)]

    @admin.display(description=pgettext_lazy("of an error", "message"))
    def summary(self, incident: Incident) -> str:
        return Truncator(incident.message).chars(100)

    @admin.display(description=_("resolved by"))
    def resolver(self, row: Any) -> str:
        # Django would link to the user's page, which an operator may not be allowed to open.
        return name_of(row.resolved_by) if row.resolved_by else self.get_empty_value_display()

    @admin.display(description=_("traceback"))
    def trace(self, incident: Incident) -> str:
        return format_html("<pre>{}</pre>", incident.traceback) if incident.traceback else "-"
