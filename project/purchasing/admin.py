from django.contrib import admin
from django.http import HttpRequest

from orchestra.admin import WorkflowAdminMixin
from project.purchasing.models import ApprovalLevel, Employee, Line, Purchase, Supplier


@admin.register(ApprovalLevel)
class ApprovalLevelAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["__str__", "approver"]
    empty_value_display = "The requester's manager"


@admin.register(Employee)
class EmployeeAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["user", "manager"]


class LineInline(admin.TabularInline):  # type: ignore[type-arg]
    model = Line
    extra = 0
    min_num = 1


@admin.register(Purchase)
class PurchaseAdmin(WorkflowAdminMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["title", "requester", "supplier", "total", "payment"]
    list_select_related = ["requester", "supplier", "payment__supplier"]
    search_fields = ["title"]
    inlines = [LineInline]

    def get_readonly_fields(self, request: HttpRequest, obj: Purchase | None = None) -> list[str]:
        return ["requester"] if obj else []  # Who approves depends on the requester.


admin.site.register(Supplier)
