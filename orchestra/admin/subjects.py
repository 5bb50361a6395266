"""Showing a subject's workflows on its own admin page."""

from contextlib import suppress
from typing import Any

from django.contrib.admin.sites import AdminSite, all_sites
from django.db.models import Model
from django.http import HttpRequest
from django.urls import NoReverseMatch

from orchestra import tenancy
from orchestra.admin import badges
from orchestra.admin.base import row_url
from orchestra.inbox import panel
from orchestra.models import Instance
from orchestra.reading.narration.summary import with_explanations
from orchestra.store.database import alias

MAX_INSTANCES = 20


class WorkflowAdminMixin:
    """Shows an object's panel on its admin page, and its instances to those who may view them.

    Put it before `ModelAdmin` among the base classes.
    """

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        """Add the panel and the newest instances, each with an explanation and a link."""
        response = super().render_change_form(request, context, *args, **kw)  # type: ignore[misc]
        if not (subject := context["original"]):
            return response
        response.context_data |= {
            "orchestra_has_a_panel": panel.is_served() and not context.get("is_popup"),
            "orchestra_instances": _instances(self.admin_site, request, subject),  # type: ignore[attr-defined]
            # `subject.html` extends this template, so the site's own change form is kept.
            "orchestra_page": response.resolve_template(response.template_name),
        }
        response.template_name = "admin/orchestra/subject.html"
        return response


def _instances(site: AdminSite, request: HttpRequest, subject: Model) -> list[tuple[Any, ...]]:
    if not request.user.has_perm("orchestra.view_instance"):
        return []
    instances = Instance.objects.using(alias()).for_subject(subject).defer("variables")
    instances = badges.annotated(instances)
    newest = list(tenancy.confine(instances, request).order_by("-pk")[:MAX_INSTANCES])
    return [(one, why, _console_url(site, one)) for one, why in with_explanations(newest)]


def _console_url(own_site: AdminSite, instance: Instance) -> str:
    """Find the instance's page on this admin site, or else on another that is served."""
    for site in (own_site, *all_sites):
        with suppress(NoReverseMatch):
            return row_url(site, instance)
    return ""
