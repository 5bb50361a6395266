"""List filters that cost no query of a large table."""

from typing import Any

from django.contrib import admin
from django.db.models import Exists, OuterRef
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from orchestra.health.overview import versions_of
from orchestra.models import Token


class ByWorkflow(admin.SimpleListFilter):
    title = _("workflow")
    parameter_name = "workflow"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        names = versions_of(request).order_by("name").values_list("name", flat=True).distinct()
        return [(name, name) for name in names]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if not self.value():
            return queryset
        versions = list(versions_of(request).filter(name=self.value()).values_list("pk", flat=True))
        path = "version__in" if hasattr(queryset.model, "version") else "instance__version__in"
        return queryset.filter(**{path: versions})  # An index serves these, and none the name.


class AtNode(admin.SimpleListFilter):
    """Only a diagram's links set it."""

    title = _("node")
    parameter_name = "at"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        node = self.value()
        return [(node, node)] if node else []

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        there = Token.objects.live().filter(instance=OuterRef("pk"), node=self.value())
        return queryset.filter(Exists(there)) if self.value() else queryset


class Overdue(admin.SimpleListFilter):
    title = _("due time")
    parameter_name = "overdue"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("yes", _("Overdue"))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        waiting = ("parked", "open", "claimed")
        return (
            queryset.filter(status__in=waiting, due_at__lte=timezone.now())
            if self.value()
            else queryset
        )
