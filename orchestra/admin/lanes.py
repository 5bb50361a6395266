"""The console's list of lanes. A lane limits how many instances run at once, and queues others."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from orchestra.admin.base import ReadOnlyAdmin
from orchestra.models.lane import Lane
from orchestra.reading.health.overview import lanes_of


class LaneAdmin(ReadOnlyAdmin):
    list_display = ["name", "shown_key", "limit", "running", "queued"]
    list_display_links = None
    fields = ["name", "shown_key", "limit"]
    ordering = ["name", "key"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        """Return the tenant's lanes, annotated with the counts `running` and `queued`."""
        return lanes_of(request)

    @admin.display(description=_("key"))
    def shown_key(self, lane: Lane) -> str:
        """Show the lane's key, or a mask if the key is secret."""
        return lane._shown_key

    @admin.display(description=_("running"))
    def running(self, lane: Any) -> int:
        return int(lane.running)

    @admin.display(description=_("queued"))
    def queued(self, lane: Any) -> int:
        return int(lane.queued)
