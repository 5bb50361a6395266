from django.contrib import admin

from orchestra.admin import WorkflowAdminMixin
from project.orders.models import Line, Order, Product


class LineInline(admin.TabularInline):  # type: ignore[type-arg]
    model = Line
    extra = 0


@admin.register(Order)
class OrderAdmin(WorkflowAdminMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    inlines = [LineInline]
    search_fields = ["parcel", "lines__product__name"]


admin.site.register(Product, list_display=["name", "stock"])
