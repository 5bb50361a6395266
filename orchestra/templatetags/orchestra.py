"""`{% load orchestra %}`: for a site's own pages. Each tag needs `request` in the context."""

from typing import Any

from django import template
from django.core.paginator import Page
from django.db.models import Model, QuerySet

from orchestra import tenancy
from orchestra.core.values.mistakes import show
from orchestra.inbox import panel
from orchestra.models import Instance, Task
from orchestra.reading.inbox import progress
from orchestra.reading.inbox.rows import tasks_of
from orchestra.store import django_internals
from orchestra.store.database import CHUNK, alias
from orchestra.words import spoken

register = template.Library()


@register.simple_tag(takes_context=True)
def my_tasks(context: Any, subject: Model | None = None) -> QuerySet[Task]:
    """List the tasks that the request's user can act on, perhaps only those about one object."""
    request = context["request"]
    tasks, tenant = tasks_of(request), tenancy.sole_tenant(request)
    if subject is None:
        tasks = tasks._all_actionable_by(request.user, tenant)
    else:
        instances = Instance.objects.using(alias()).for_subject(subject)
        tasks = tasks.filter(instance__in=instances)._actionable_by(request.user, tenant)
    tasks = tasks.select_related("instance").defer("instance__variables", "instance__memo")
    return tasks.order_by("pk")


@register.simple_tag(takes_context=True)
def progress_of(context: Any, subject: Model) -> list[tuple[Instance, str]]:
    """List an object's newest instances, each with a sentence on where it is.

    In a loop over a list from the context, the first call looks up all of that list.
    """
    # The bottom layer lasts for the whole rendering, so included templates share this cache.
    known = context.render_context.dicts[0].setdefault("orchestra_progress", {})
    if subject not in known:
        known.update(progress.of_subjects(context["request"], _rest_of_list(context, subject)))
    return list(known[subject])


@register.simple_tag(takes_context=True)
def workflow_panel(context: Any, subject: object) -> str:
    """Show where an object's request stands, the user's tasks in it, and its story."""
    if not isinstance(subject, Model):
        raise template.TemplateSyntaxError(f"workflow_panel needs an object, not {show(subject)}.")
    return panel.of_subject(getattr(context, "request", None) or context["request"], subject)


def _rest_of_list(context: Any, subject: Model) -> list[Model]:
    """Return `subject` and the objects after it in the context's list that contains it.

    If no list contains this very object, return it alone.
    """
    for value in context.flatten().values():
        # `isinstance` would make a lazy object, such as the user, load itself.
        if issubclass(type(value), Page):
            value = value.object_list
        if issubclass(type(value), QuerySet):
            value = django_internals.fetched_rows(value)
        if type(value) in (list, tuple):
            for index, row in enumerate(value):
                if row is subject:
                    return [obj for obj in value[index:][:CHUNK] if type(obj) is type(subject)]
    return [subject]


register.filter("spoken", spoken)
