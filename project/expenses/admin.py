from django.contrib import admin

from project.expenses.models import Expense, Outage


@admin.register(Expense)
class ExpenseAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["purpose", "owner", "total", "state"]
    readonly_fields = ["state"]


admin.site.register(Outage)
