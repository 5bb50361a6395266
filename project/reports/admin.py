from django.contrib import admin

from project.reports.models import Report


@admin.register(Report)
class ReportAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["title", "note"]
    search_fields = ["title"]
