from django.contrib import admin

from orchestra.admin import WorkflowAdminMixin
from project.expenses.models import Expense, Outage


@admin.register(Expense)
class ExpenseAdmin(WorkflowAdminMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["purpose", "owner", "total", "state"]
    search_fields = ["purpose"]
    readonly_fields = ["state"]


admin.site.register(Outage)
