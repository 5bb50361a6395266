from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.http import HttpRequest

from orchestra.admin.repairs import RepairAdmin
from orchestra.models import Instance

EVENTS_A_PAGE = 100


@admin.register(Instance)
class InstanceAdmin(RepairAdmin):
    change_form_template = "admin/orchestra/instance.html"
    list_display = ["__str__", "verdict", "end_node", "created_at", "ended_at"]
    list_filter = ["status"]
    fields = ["version", "verdict", "subject", "started_by", "created_at", "ended_at", "end_node"]
    readonly_fields = ["subject", "verdict"]

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        instance = context["original"]
        history = Paginator(instance.events.order_by("-sequence"), EVENTS_A_PAGE)
        context["tokens"] = instance.tokens.live().order_by("pk")[:100]
        context["incidents"] = instance.incidents.open()[:100]
        context["history"] = history.get_page(request.GET.get("page"))
        return super().render_change_form(request, context, *args, **kw)
