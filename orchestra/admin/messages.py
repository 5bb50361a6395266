from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from orchestra.admin.repairs import RepairAdmin
from orchestra.models import Message
from orchestra.narration.portrait import shown


@admin.register(Message)
class MessageAdmin(RepairAdmin):
    list_display = ["name", "key", "status", "created_at", "expires_at"]
    list_filter = ["status"]
    search_fields = ["pk", "key"]
    fields = ["name", "key", "status", "created_at", "expires_at", "sent_by", "instance"]

    def page(self, request: HttpRequest, row: Message) -> dict[str, Any]:
        return {"variables": shown(row.variables)}
