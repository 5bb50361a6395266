"""The console's list of pauses, and the pages that pause and unpause."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, reverse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext

from orchestra import engine, tenancy
from orchestra.admin.base import admin_url
from orchestra.admin.fields import reason_field
from orchestra.admin.repairs import RepairAdmin
from orchestra.definition.catalogue import WorkflowLabels, catalogue
from orchestra.engine.verbs.pauses import defined_queues, make_pause
from orchestra.exceptions import OrchestraError
from orchestra.models import Pause, WorkflowVersion
from orchestra.reading.health import pauses
from orchestra.store.database import alias
from orchestra.store.pauses import refusing_starts


def may(request: HttpRequest, action: str) -> bool:
    """Say whether the user may view, add or delete pauses, which are about every tenant."""
    has_permission = request.user.has_perm(f"orchestra.{action}_pause")
    return has_permission and tenancy.tenant_of(request) == tenancy.ALL


def _task_workflows() -> list[str]:
    """Name the workflows of the Django tasks that are imported here, or were ever enqueued."""
    stored = WorkflowVersion.objects.using(alias()).order_by().values_list("name", flat=True)
    enqueued = {name for name in stored.distinct() if catalogue.unlisted(name)}
    names = enqueued | catalogue.unlisted_names()
    return sorted({current for name in names if (current := catalogue.resolve_unlisted(name))})


class ReasonForm(forms.Form):
    reason = reason_field()

    def __init__(self, request: HttpRequest, **options: Any) -> None:
        data = request.POST if request.method == "POST" else None
        super().__init__(data, label_suffix="", **options)
        self.fields["reason"].help_text = _("It is written to the log.")
        self.request = request


class PauseForm(ReasonForm):
    what = forms.ChoiceField(label=_("Queue or workflow"))
    starts = forms.BooleanField(
        label=_("Refuse new instances too"),
        help_text=_("Only for a workflow. Running instances and their children go on."),
        required=False,
    )
    allows_starts = forms.BooleanField(label=_("Allow new instances again"), required=False)
    field_order = ["what", "starts", "allows_starts", "reason"]

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        self.fields["reason"].help_text = _("It is shown for as long as the pause holds.")
        what: Any = self.fields["what"]
        what.choices = [
            ("", "---------"),
            (_("Queues"), [(f"queue:{name}", name) for name in sorted(defined_queues())]),
            (_("Workflows"), [(f"workflow:{name}", name) for name in catalogue.names(None)]),
        ]
        if tasks := _task_workflows():
            labels = WorkflowLabels(None)
            choices = [(f"workflow:{name}", labels[name]) for name in tasks]
            what.choices = [*what.choices, (_("Background tasks"), choices)]
        chosen = self.data.get("what")
        refusing = refusing_starts().using(alias())
        self._refuses_starts = any(chosen == f"workflow:{row['workflow']}" for row in refusing)
        # Pausing again replaces the pause, which must not be a way round the right to unpause.
        if not (self._refuses_starts and may(request, "delete")):
            del self.fields["allows_starts"]

    def pause(self) -> Pause | None:
        """Make the pause, or add the refusal to the form and return None."""
        given = dict(self.cleaned_data)
        kind, _colon, name = given.pop("what").partition(":")
        ends_refusal = given.pop("allows_starts", False)
        if self._refuses_starts and not (given["starts"] or ends_refusal):
            if "allows_starts" in self.fields:
                text = _("It refuses new instances now. Tick one box, to keep that or to end it.")
            else:
                text = _("It refuses new instances now, and you may not end that.")
            self.add_error("starts", text)
            return None
        # None keeps a refusal that someone else has made since the check above.
        given["starts"] = given["starts"] or (False if ends_refusal else None)
        try:
            return make_pause(**{kind: name}, **given, by=self.request.user)
        except OrchestraError as error:
            self.add_error(None, str(error))
            return None


class UnpauseForm(ReasonForm):
    # The state of the pause that the page showed.
    seen = forms.CharField(widget=forms.HiddenInput)


def pause_page(admin: RepairAdmin, request: HttpRequest) -> HttpResponse:
    """Show the form for a new pause, or on a valid post, make the pause."""
    if not may(request, "add"):
        raise PermissionDenied
    form = PauseForm(request)
    if form.is_valid() and (pause := form.pause()):
        return _back(admin, request, _("%s is paused.") % pause, messages.SUCCESS)
    return admin.page_response(
        request,
        "create",
        title=_("Pause a queue or a workflow"),
        explanation=_(
            "Workers take none of its jobs until it is unpaused. Steps that are running finish. "
            "Compensations, cleanups, tasks, messages and timers go on, and so do deadlines."
        ),
        form=form,
        button=pgettext("button", "Pause"),
    )


def unpause_page(admin: RepairAdmin, request: HttpRequest, id: str) -> HttpResponse:
    """Ask for confirmation, or on a valid post, end the pause that the page showed."""
    if not may(request, "delete"):
        raise PermissionDenied
    if (pause := pauses.in_force(alias()).filter(pk=id).first()) is None:
        return _back(admin, request, _("That pause has ended already."), messages.WARNING)
    state = f"{pause.created_at.isoformat()} {pause.starts} {pause.created_by_id}"
    form = UnpauseForm(request, initial={"seen": state})
    if form.is_valid():
        if form.cleaned_data["seen"] != state:
            text = _("Someone has paused it again meanwhile. Nothing was changed.")
            return _back(admin, request, text, messages.WARNING)
        name: dict[str, Any] = {pause._kind: pause._name}
        engine.unpause(**name, by=request.user, reason=form.cleaned_data["reason"])
        return _back(admin, request, _("%s is no longer paused.") % pause, messages.SUCCESS)
    parts = {"what": pause, "jobs": pauses.holdup_of(alias(), pause).jobs}
    return admin.page_response(
        request,
        "create",
        title=_("Unpause"),
        explanation=_("%(what)s is paused. Jobs that wait for it: %(jobs)d.") % parts,
        form=form,
        button=_("Unpause"),
    )


def _back(admin: RepairAdmin, request: HttpRequest, text: Any, level: int) -> HttpResponse:
    """Leave a message, and redirect to the list of pauses if the user may see it."""
    admin.message_user(request, text, level)
    if may(request, "view"):
        return HttpResponseRedirect(admin_url(admin.admin_site, "pause_changelist"))
    return HttpResponseRedirect(reverse("admin:index", current_app=admin.admin_site.name))


class PauseAdmin(RepairAdmin):
    list_display_links = None
    fields = ["queue", "workflow", "starts", "created_at", "created_by", "reason"]
    ordering = ["created_at"]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.own_page("new/", pause_page, "pause"),
            self.own_page("<slug:id>/unpause/", unpause_page, "unpause"),
            *super().get_urls(),
        ]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return may(request, "view")

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        """Give a user who may pause, but may not see the list, a link on the admin's index."""
        return super().get_model_perms(request) | {"add": self._may_only_add(request)}

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self._may_only_add(request):
            raise PermissionDenied
        return HttpResponseRedirect(admin_url(self.admin_site, "pause"))

    def _may_only_add(self, request: HttpRequest) -> bool:
        return may(request, "add") and not may(request, "view")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows = pauses.in_force(alias())
        return rows if tenancy.tenant_of(request) == tenancy.ALL else rows.none()

    def get_list_display(self, request: HttpRequest) -> list[Any]:
        columns = ["what", "jobs", "new_instances", "created_at", "created_by", "reason"]
        return [*columns, "button"] if may(request, "delete") else columns

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return super().changelist_view(request, {"may_pause": may(request, "add")})

    def prepare(self, rows: list[Any]) -> None:
        for pause in rows:
            pause.holdup = pauses.holdup_of(alias(), pause)

    @admin.display(description=_("paused"))
    def what(self, pause: Pause) -> str:
        return str(pause)

    @admin.display(description=_("jobs that wait"))
    def jobs(self, pause: Any) -> int:
        return int(pause.holdup.jobs)

    @admin.display(description=_("new instances"))
    def new_instances(self, pause: Any) -> str:
        """Say whether starts are refused, and how many messages wait to start an instance."""
        if not pause.holdup.messages:
            return str(_("Refused") if pause.starts else _("Allowed"))
        waiting = _("Messages that wait: %d") % pause.holdup.messages
        return format_html("{}<small>{}</small>", _("Refused"), waiting)

    @admin.display(description="")
    def button(self, pause: Pause) -> str:
        url = admin_url(self.admin_site, "unpause", pause.pk)
        return format_html('<a href="{}">{}</a>', url, _("Unpause"))
