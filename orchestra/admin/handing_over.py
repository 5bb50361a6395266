"""The page on which an operator gives all of a user's open tasks to another."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from orchestra.admin import users
from orchestra.admin.base import admin_url, row_url, subject_of
from orchestra.admin.fields import reason_field
from orchestra.admin.repairs import RepairAdmin
from orchestra.engine.verbs.leavers import HandOverReport, hand_over_among
from orchestra.engine.verbs.tasks import may_reassign
from orchestra.models import Task
from orchestra.reading.inbox import colleagues, rows
from orchestra.store.subjects import load_subjects
from orchestra.words import name_of

MAX_AT_ONCE = 200


class HandOverForm(forms.Form):
    user = forms.CharField(
        label=_("From the user"),
        help_text=_("A login name or e-mail address. They may have been deactivated."),
    )
    to = forms.CharField(
        label=_("To the user"), help_text=_("A full name, a login or an e-mail address.")
    )
    reason = reason_field()

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST if request.method == "POST" else None, label_suffix="")
        self.request = request
        self.fields["to"].widget = users.UserInput(request)

    def clean_user(self) -> Any:
        return colleagues.find_even_if_gone(self.request, self.cleaned_data["user"])

    def clean_to(self) -> Any:
        to = users.find(self.request, self.cleaned_data["to"])
        if to == self.cleaned_data.get("user"):
            raise forms.ValidationError(_("Choose another user."))
        return to

    def people(self) -> str:
        """Identify the two users, so that a confirmation can tell whether they were previewed."""
        return f"{self.cleaned_data['user'].pk} {self.cleaned_data['to'].pk}"


def hand_over_page(admin: RepairAdmin, request: HttpRequest) -> HttpResponse:
    """Ask for the two users and show a preview. Once that is confirmed, hand over its tasks."""
    if not (may_reassign(request.user) and admin.has_view_permission(request)):
        raise PermissionDenied
    form = HandOverForm(request)
    context: dict[str, Any] = {"title": _("Hand over a user's tasks"), "form": form}
    if not form.is_valid():
        return admin.page_response(request, "hand_over", **context)
    tasks = rows.tasks_of(request)
    given = form.cleaned_data
    context |= {"leaver": name_of(given["user"]), "to": name_of(given["to"])}
    is_confirmed = "confirmed" in request.POST and request.POST.get("people") == form.people()
    if is_confirmed:
        shown = _ids(request.POST.get("tasks", ""))
        report = hand_over_among(tasks.filter(pk__in=shown), **given, by=request.user)
        _say_what_was_done(admin, request, report, len(shown), context["to"])
    # After a hand-over, the preview shows what the user still has.
    preview = hand_over_among(tasks, **given, dry_run=True, by=request.user)
    if is_confirmed and not (preview.handed or preview.refused):
        return HttpResponseRedirect(admin_url(admin.admin_site, "task_changelist"))
    handed, refused = preview.handed[:MAX_AT_ONCE], list(preview.refused)[:MAX_AT_ONCE]
    load_subjects([task.instance for task in [*handed, *refused]])

    def line(task: Task) -> tuple[Task, str, str, str]:
        url = row_url(admin.admin_site, task)
        return task, url, subject_of(task), preview.refused.get(task, "")

    context |= {
        "people": form.people(),
        "tasks": " ".join(task.pk.hex for task in handed),
        "handed": list(map(line, handed)),
        "refused": list(map(line, refused)),
        "refused_count": len(preview.refused),
        "more": len(preview.handed) - len(handed),
    }
    return admin.page_response(request, "hand_over", **context)


def _ids(posted: str) -> list[UUID]:
    """Read the ids of the tasks that the preview showed."""
    try:
        return [UUID(id) for id in posted.split()[:MAX_AT_ONCE]]
    except ValueError:
        raise BadRequest("That is no list of tasks.") from None


def _say_what_was_done(
    admin: RepairAdmin, request: HttpRequest, report: HandOverReport, shown: int, to: str
) -> None:
    if count := len(report.handed):
        text = ngettext(
            "%(count)d task was handed to %(to)s.", "%(count)d tasks were handed to %(to)s.", count
        )
        admin.message_user(request, text % {"count": count, "to": to}, messages.SUCCESS)
    if missed := shown - count:
        text = ngettext(
            "%d task had changed since the preview, and was left as it is.",
            "%d tasks had changed since the preview, and were left as they are.",
            missed,
        )
        admin.message_user(request, text % missed, messages.WARNING)
