"""`{% load orchestra %}`: for a site's own pages. Each tag needs `request` in the context."""

from typing import Any

from django import template
from django.db.models import Model, QuerySet
from django.utils.text import capfirst
from django.utils.translation import gettext

from orchestra import tenancy
from orchestra.inbox.lists import tasks_of
from orchestra.models import Instance, Task
from orchestra.narration.summary import with_explanations
from orchestra.store.database import alias

register = template.Library()


@register.simple_tag(takes_context=True)
def my_tasks(context: Any, subject: Model | None = None) -> QuerySet[Task]:
    """List the tasks that the request's user can act on, perhaps only those about one object."""
    request = context["request"]
    tasks = tasks_of(request).actionable_by(request.user).order_by("pk")
    if subject is None:
        return tasks
    return tasks.filter(instance__in=Instance.objects.using(alias()).for_subject(subject))


@register.simple_tag(takes_context=True)
def progress_of(context: Any, subject: Model) -> list[tuple[Instance, str]]:
    """List an object's newest instances, each with a sentence on where it is."""
    instances = Instance.objects.using(alias()).for_subject(subject).order_by("-pk")
    return with_explanations(list(tenancy.confine(instances, context["request"])[:20]))


@register.filter
def spoken(name: str) -> str:
    return str(capfirst(gettext(str(name)).replace("_", " "))) if name else ""
