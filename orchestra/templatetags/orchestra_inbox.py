"""Tags and filters for the inbox's own templates. They are not public."""

from datetime import datetime
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html

from orchestra import tenancy, words
from orchestra.definition.catalogue import catalogue
from orchestra.engine.facts import revisions
from orchestra.engine.forms import task_forms
from orchestra.inbox import unsent
from orchestra.models import Task

register = template.Library()
register.filter("clock_time", words.clock_time)
register.filter("name_of", words.name_of)

register.filter("day", words.day)


@register.simple_tag(takes_context=True)
def has_start_forms(context: Any) -> bool:
    """Say whether the request's tenant has a workflow that can be started from the inbox."""
    request = context.get("request")
    is_known = request is not None and getattr(request.user, "is_authenticated", False)
    return catalogue.has_start_forms((tenancy.sole_tenant(request) or "") if is_known else "")


@register.simple_tag(takes_context=True)
def revision_of(context: Any, task: Task) -> str:
    """Give the revision for a task's form, also on a page whose view knows nothing of revisions."""
    if given := context.get("task_revision"):
        return str(given)
    request = context.get("request")
    # A bound form shows the values that were posted, which are as old as the posted revision.
    is_bound = getattr(context.get("form"), "is_bound", False)
    if request and is_bound and (posted := request.POST.get(revisions.FIELD)):
        return str(posted)
    user = getattr(request, "user", None)
    return revisions.of_task(task, user if user and user.is_authenticated else None)


@register.simple_tag(takes_context=True)
def sender_field(context: Any, form: Any = None, task: Task | None = None) -> str:
    """Give the input by which a form that is posted after a lapsed session is kept for its user."""
    user: Any = getattr(context.get("request"), "user", None)
    if not (user and user.is_authenticated):
        return ""
    is_all_secret = bool(form and task and task_forms.is_all_secret(task))
    note = unsent.note_of_sender(user, form or None, is_all_secret=is_all_secret)
    return format_html('<input type="hidden" name="{}" value="{}">', unsent.FIELD, note)


@register.filter
def is_past(moment: datetime) -> bool:
    return moment <= timezone.now()


@register.filter
def behind(moment: datetime) -> str:
    """Say how long ago `moment` was, in its largest unit, as in "3 days"."""
    return words.rounded_span(moment, timezone.now())


@register.filter
def is_today(moment: datetime) -> bool:
    return timezone.localdate(moment) == timezone.localdate()
