from typing import Any

from django.contrib import admin
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from orchestra.admin.base import ReadOnlyAdmin
from orchestra.models import Instance
from orchestra.models.lane import Lane


def with_counts(lanes: QuerySet[Any], instances: QuerySet[Instance]) -> QuerySet[Any]:
    def count(*statuses: str) -> Coalesce:
        members = instances.filter(lane=OuterRef("pk"), status__in=statuses).order_by()
        return Coalesce(Subquery(members.values("lane").annotate(n=Count("pk")).values("n")), 0)

    counted: QuerySet[Any] = lanes.annotate(
        running=count("running", "suspended", "closing"), queued=count("queued")
    )
    return counted


@admin.register(Lane)
class LaneAdmin(ReadOnlyAdmin):
    list_display = ["name", "key", "limit", "running", "queued"]
    list_display_links = None
    fields = ["name", "key", "limit"]
    ordering = ["name", "key"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return with_counts(super().get_queryset(request), Instance.objects.all())

    @admin.display(description=_("running"))
    def running(self, lane: Any) -> int:
        return int(lane.running)

    @admin.display(description=_("queued"))
    def queued(self, lane: Any) -> int:
        return int(lane.queued)
