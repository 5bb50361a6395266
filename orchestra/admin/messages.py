from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from orchestra.admin.repairs import RepairAdmin
from orchestra.models import Message
from orchestra.narration.summary import shown


@admin.register(Message)
class MessageAdmin(RepairAdmin):
    list_display = ["name", "shown_key", "status", "created_at", "expires_at", "error"]
    list_filter = ["status", ("error", admin.EmptyFieldListFilter)]
    search_fields = ["pk", "key"]
    fields = [
        "name",
        "shown_key",
        "status",
        "created_at",
        "expires_at",
        "sent_by",
        "instance",
        "error",
    ]

    @admin.display(description=_("key"))
    def shown_key(self, message: Message) -> str:
        return message._shown_key

    def page(self, request: HttpRequest, row: Message) -> dict[str, Any]:
        return {"variables": shown(row.variables)}
