"""What the page of a task shows besides its form."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from django.http import HttpRequest
from django.template.loader import get_template
from django.utils.translation import gettext as _

from orchestra.engine.facts import revisions
from orchestra.engine.forms import task_forms
from orchestra.inbox import drafts
from orchestra.inbox.base import list_query_string, template_names_for, url_or_blank
from orchestra.inbox.requests import story_context
from orchestra.models import Task
from orchestra.reading.inbox import deciding, request_details, rows
from orchestra.reading.narration import story, subjects
from orchestra.reading.narration.answers import Answer
from orchestra.store import participants
from orchestra.store.subjects import load_subjects

_OUR_TEMPLATES = Path(__file__).parents[1] / "templates"


def summary(request: HttpRequest, task: Task, lost: Collection[Any] = ()) -> dict[str, Any]:
    """Return the context that a task's page has even when the user may no longer act on it.

    `lost` comes from `rows.lost_to`. If it has the task's id, later values of variables are kept
    out of the task's description.
    """
    row = rows.row_as_read_by(request.user, task, lost)
    load_subjects([task.instance])
    instance = task.instance
    root = instance if instance.root_id == instance.pk else instance.root
    takes_part = participants.includes(root, request.user)
    return {
        "task": task,
        "instance": instance,
        "subject": instance.subject,
        "row": row,
        "root": root,
        "request_url": url_or_blank("request", root.pk) if takes_part else "",
        "place": list_query_string(request),
    }


def context(request: HttpRequest, task: Task, *, with_story: bool = True) -> dict[str, Any]:
    """Return the context of the page of a task on which the user may act."""
    user: Any = request.user
    shown = summary(request, task)
    tasks = Task.objects.using(task._state.db)
    access = tasks._access(user, task.instance.tenant)
    is_own = tasks.filter(access.may_act_alone(), pk=task.pk).exists()
    # Here "shared" means offered to several people, and not the option `shared=` of a task.
    is_shared = rows.is_offered_to_several(task)
    holds = task.assignee_id == user.pk
    next_url = url_or_blank("next")
    shown |= {
        "about_templates": template_names_for(task.workflow, "about.html"),
        "subject_is_deleted": subjects.is_deleted(task.instance),
        "is_standing_in": not is_own,
        # The form posts this back as `_draft`, for `TaskMixin._check_for_a_newer_draft`.
        "draft_version": drafts.version_of(task_forms.draft_of(task, user)),
        "hide_claim": not is_shared,
        # A task that is offered to this user alone would only come back to them.
        "hide_give_back": not holds or (not is_shared and str(user.pk) in task._offer().users),
        "holds_it_alone": holds and is_shared,
        # The token of a claimed task is due when the task's `claim_timeout` runs out.
        "claim_lapses_at": task.token.due_at,
        "can_hand_over": is_own and bool(url_or_blank("hand-over", task.pk)),
        "can_add_approver": task._takes_more_approvers
        and bool(url_or_blank("add-approver", task.pk)),
        "next_url": next_url and next_url + list_query_string(request, after=task.pk),
        "then_next": "next" in (request.GET.get("then"), request.POST.get("_then")),
        "has_our_form": _uses_our_task_form(),
    }
    # The user is looking at another approver's task, and has only one vote in the approval.
    if seat := deciding.own_seat(task, user):
        shown["has_own_vote"] = True
        shown["own_vote"] = tasks.open().filter(token=seat, assignee=user.pk).first()
    # The story is shown only to a user who may open the request's own page.
    if shown["request_url"]:
        load_subjects([shown["root"]])
        if with_story:
            shown |= story_context(request, shown["root"], task)
            shown["latest_words"] = story.latest_words(shown["root"])
        else:
            shown["details"] = request_details.details_of(shown["root"], user, task)
    return shown


def in_words(changes: Sequence[revisions.Change]) -> list[Answer]:
    """Return what has changed since a page was shown, as answers with their old values."""
    answers = []
    for change in revisions.worth_showing(changes):
        if change.value is None or change.old == change.value:
            answers.append(Answer(change.label, _("has changed")))
        else:
            answers.append(Answer(change.label, change.value or _("nothing"), change.old))
    return answers


def _uses_our_task_form() -> bool:
    """Say whether the template `task_form.html` is orchestra's own, and not a site's override.

    If so, the comment box is inside the task's form, so that sending a comment keeps the answers
    that were typed.
    """
    template: Any = get_template("orchestra/task_form.html")
    return Path(template.origin.name).is_relative_to(_OUR_TEMPLATES)
