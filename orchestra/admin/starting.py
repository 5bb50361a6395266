"""The page from which an operator starts an instance."""

from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext

from orchestra import engine, tenancy
from orchestra.admin import finding
from orchestra.admin.base import ReadOnlyAdmin, admin_url, row_url
from orchestra.admin.creating import CreationForm
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.exceptions import AlreadyRunning, OrchestraError
from orchestra.models import Instance
from orchestra.models.instance import subject_key, subject_types
from orchestra.store import designs
from orchestra.store.database import alias
from orchestra.words import mid_sentence

MAX_OFFERED = 10


class StartForm(CreationForm):
    unique_key = forms.CharField(
        label=_("Unique key"),
        help_text=_("Optional. Only one live instance can have it."),
        max_length=255,
        required=False,
    )

    def offer_subjects(
        self, allowed: QuerySet[Any], offered: QuerySet[Any], definition: Definition
    ) -> None:
        """Add a subject field that accepts any of `allowed`, and lists the first few of `offered`.

        `allowed` has every subject that the user may choose, and `offered` those that match the
        search. Each choice says whether the workflow has already run on that subject, since another
        run may pay or order again.
        """
        subjects = list(offered[:MAX_OFFERED])
        runs = tenancy.confine(Instance.objects.using(alias()).all(), self.request).filter(
            workflow=definition.name,
            subject_type__in=subject_types(alias(), allowed.model),
            subject_id__in=[subject_key(subject) for subject in subjects],
        )
        last = {run.subject_id: run for run in runs.defer("variables", "memo").order_by("pk")}
        choices = []
        for subject in subjects:
            run = last.get(subject_key(subject))
            note = (
                " · " + _("already has an instance: %s") % mid_sentence(run.verdict) if run else ""
            )
            choices.append((str(subject.pk), f"{subject}{note}"))
        label = capfirst(allowed.model._meta.verbose_name)
        self.fields["subject"] = forms.ModelChoiceField(
            allowed, label=label, widget=forms.RadioSelect
        )
        # Only the widget is narrowed. The field still validates against all of `allowed`.
        self.fields["subject"].widget.choices = choices
        self.order_fields(["subject", "variables", "unique_key"])


def start(admin: ReadOnlyAdmin, request: HttpRequest) -> HttpResponse:
    """Show the workflows to choose from, or the start form of the chosen workflow."""
    if not request.user.has_perm("orchestra.start_instance"):
        raise PermissionDenied
    form = StartForm(request)
    tenant = tenancy.sole_tenant(request) or ""
    tenants: list[str] = []
    if "tenant" in form.fields:  # The operator sees all tenants, and each may have its own designs.
        tenants = designs.tenants(alias())
        tenant = next((one for one in tenants if one == request.GET.get("tenant")), "")
        form.initial["tenant"] = tenant
    # A workflow with problems does not compile, and so cannot be started.
    startable = {flow.name: flow for flow in catalogue.all(tenant) if not flow.problems}
    if (definition := startable.get(request.GET.get("workflow", ""))) is None:
        choices = {"workflows": startable, "tenants": tenants, "tenant": tenant}
        return admin.page_response(request, "start", title=_("Start a workflow"), **choices)
    if model := definition.subject:
        allowed = subjects_to_offer(admin, request, model)
        term = request.GET.get("q", "").strip()
        matching = (
            finding.subjects_matching(request, admin.admin_site, model, term) if term else allowed
        )
        form.offer_subjects(allowed, matching if allowed.exists() else allowed, definition)
    if form.is_valid() and (response := _start(admin, request, definition, form)):
        return response
    return admin.page_response(
        request,
        "create",
        title=_("Start “%s”") % definition.label,
        subjects=model and model._meta.verbose_name_plural,
        form=form,
        button=pgettext("button", "Start"),
    )


def subjects_to_offer(admin: ReadOnlyAdmin, request: HttpRequest, model: Any) -> QuerySet[Any]:
    """Return the subjects on which this user may start a workflow.

    For a model with no admin, nothing says which rows are a tenant's. Then only a user who sees all
    tenants and may view the model gets any.
    """
    rows = finding.visible_subjects(request, admin.admin_site, model)
    if finding.admin_of(admin.admin_site, model):
        return rows
    may_view = request.user.has_perm(f"{model._meta.app_label}.view_{model._meta.model_name}")
    return rows if may_view and tenancy.tenant_of(request) == tenancy.ALL else rows.none()


def _start(
    admin: ReadOnlyAdmin, request: HttpRequest, definition: Definition, form: StartForm
) -> HttpResponse | None:
    """Start the instance and redirect, or add the refusal to the form and return None."""
    try:
        instance = engine.start(definition.name, **form.arguments())
    except AlreadyRunning as error:
        form.add_error("unique_key", _("%s has that key.") % error.instance)
        return None
    except OrchestraError as error:
        form.add_error(None, str(error))
        return None
    admin.message_user(request, _("%s has been started.") % instance, "success")
    if admin.has_view_permission(request):
        return HttpResponseRedirect(row_url(admin.admin_site, instance))
    return HttpResponseRedirect(admin_url(admin.admin_site, "start"))
