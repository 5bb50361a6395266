"""The console's list of notices that have not been delivered yet."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from orchestra.admin.base import ReadOnlyAdmin
from orchestra.models.notice import PendingNotice
from orchestra.store import notices
from orchestra.store.database import alias


class Failing(admin.SimpleListFilter):
    title = _("status")
    parameter_name = "failing"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("yes", _("Failing"))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.failing() if self.value() else queryset


class NoticeAdmin(ReadOnlyAdmin):
    list_display = ["kind", "about", "problem", "attempts", "due_at"]
    list_filter = [Failing]
    fields = ["kind", "about", "notifier", "created_at", "attempts", "due_at", "error"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Let an operator give up on a notice. The admin's own log records who did."""
        return request.user.has_perm("orchestra.delete_pendingnotice")

    def delete_model(self, request: HttpRequest, obj: PendingNotice) -> None:
        notices.erase(alias(), [obj.pk])

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[PendingNotice]) -> None:
        notices.erase(alias(), list(queryset.values_list("pk", flat=True)))

    @admin.display(description=_("notifier"), ordering="notifier")
    def problem(self, notice: PendingNotice) -> str | None:
        """Name the notifier, with its last error below."""
        if not notice.notifier:
            return None
        # An attempt that hangs, or whose process dies, leaves no error.
        error = notice.error or (gettext("It has not answered.") if notice.attempts > 1 else "")
        return format_html("{}<small>{}</small>", notice.notifier, Truncator(error).chars(200))
