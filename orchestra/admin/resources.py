"""The console's list of resources: outside things that instances acquire and must release."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from orchestra.admin.offers import Repair
from orchestra.admin.repairs import RepairAdmin
from orchestra.models import Resource

REPAIRS = (
    Repair(
        "release",
        "resource",
        _("Release now"),
        _("The release is tried at once, without waiting for its next attempt."),
    ),
)


class Unreleased(admin.SimpleListFilter):
    """Filters by status. With no choice made, it lists only the unreleased resources."""

    title = _("status")
    parameter_name = "show"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [
            ("unreleased", _("Unreleased")),
            ("releasing", _("Waiting for release")),
            ("released", _("Released")),
        ]

    def value(self) -> str:
        """Give the default a value of its own, since jazzmin shows no choice that has none."""
        return super().value() or "unreleased"

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if self.value() == "unreleased":
            return queryset.unreleased()
        return queryset.filter(status=self.value())

    def choices(self, changelist: Any) -> Any:
        """Leave out Django's first choice, "All", since it would list only unreleased rows."""
        return list(super().choices(changelist))[1:]


class ResourceAdmin(RepairAdmin):
    repairs = REPAIRS
    list_display = ["__str__", "about", "status", "attempts", "due_at", "error"]
    list_filter = [Unreleased]
    search_fields = ["pk"]
    fields = [
        "kind",
        "key",
        "shown_handle",
        "about",
        "status",
        "created_at",
        "attempts",
        "due_at",
        "error",
    ]

    @admin.display(description=_("handle"))
    def shown_handle(self, resource: Resource) -> str:
        """Show the value that identifies the outside thing, with its secrets masked."""
        return self.get_empty_value_display() if resource.handle is None else resource._shown_handle
