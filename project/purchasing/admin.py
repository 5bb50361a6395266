from django.contrib import admin

from orchestra.admin import WorkflowAdminMixin
from project.purchasing.models import ApprovalLevel, Employee, Purchase, Supplier


@admin.register(ApprovalLevel)
class ApprovalLevelAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["__str__", "approver"]
    empty_value_display = "The requester's manager"


@admin.register(Employee)
class EmployeeAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["user", "manager"]


@admin.register(Purchase)
class PurchaseAdmin(WorkflowAdminMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["title", "requester", "supplier", "total"]
    search_fields = ["title"]


admin.site.register(Supplier)
