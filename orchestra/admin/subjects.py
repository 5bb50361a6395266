"""Showing a subject's workflows on its own admin page."""

from contextlib import suppress
from typing import Any

from django.contrib.admin.sites import AdminSite, all_sites
from django.http import HttpRequest
from django.urls import NoReverseMatch

from orchestra import tenancy
from orchestra.admin import badges
from orchestra.admin.base import row_url
from orchestra.models import Instance
from orchestra.reading.narration.summary import with_explanations
from orchestra.store.database import alias

MAX_INSTANCES = 20


class WorkflowAdminMixin:
    """Lists an object's instances on its admin page, for users who may view instances.

    Put it before `ModelAdmin` among the base classes.
    """

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        """Add the object's newest instances to its page, each with an explanation and a link."""
        response = super().render_change_form(request, context, *args, **kw)  # type: ignore[misc]
        if context["original"] and request.user.has_perm("orchestra.view_instance"):
            instances = Instance.objects.using(alias()).for_subject(context["original"])
            instances = badges.annotated(instances.defer("variables"))
            newest = list(tenancy.confine(instances, request).order_by("-pk")[:MAX_INSTANCES])
            site = self.admin_site  # type: ignore[attr-defined]
            response.context_data["orchestra_instances"] = [
                (instance, why, _console_url(site, instance))
                for instance, why in with_explanations(newest)
            ]
            # `subject.html` extends this template, so the site's own change form is kept.
            response.context_data["orchestra_page"] = response.resolve_template(
                response.template_name
            )
            response.template_name = "admin/orchestra/subject.html"
        return response


def _console_url(own_site: AdminSite, instance: Instance) -> str:
    """Find the instance's page on this admin site, or else on another that is served."""
    for site in (own_site, *all_sites):
        with suppress(NoReverseMatch):
            return row_url(site, instance)
    return ""
