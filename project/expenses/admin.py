from django.contrib import admin
from django.http import HttpRequest

from orchestra.admin import WorkflowAdminMixin
from project.expenses.models import Expense, Outage, Transfer


class TransferInline(admin.TabularInline):  # type: ignore[type-arg]
    model = Transfer
    fields = ["amount"]
    readonly_fields = ["amount"]
    max_num = 0
    can_delete = False


@admin.register(Expense)
class ExpenseAdmin(WorkflowAdminMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["purpose", "owner", "total", "state"]
    search_fields = ["purpose"]
    inlines = [TransferInline]

    def get_readonly_fields(self, request: HttpRequest, obj: Expense | None = None) -> list[str]:
        return ["state", "owner"] if obj else ["state"]  # Who may review depends on the owner.


admin.site.register(Outage)
