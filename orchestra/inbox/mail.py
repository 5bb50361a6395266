"""A step that reminds people of their tasks."""

from typing import Any
from uuid import uuid5

from django.db.models import Q
from django.utils import timezone

from orchestra.definition.context import Context
from orchestra.engine.after_commit import notices
from orchestra.models.notice import NoticeKind
from orchestra.store import news
from orchestra.store.database import alias
from orchestra.store.notices import add


def remind(ctx: Context[Any]) -> None:
    """Send a reminder to the holders of the task that this step's timer is attached to.

    With no such task, remind the holders of all the instance's open tasks. A workflow uses this
    function as a step.
    """
    using = alias()
    id = ctx.instance.pk
    about = {"instance_id": id, "task_id": ctx.task and ctx.task.pk}
    # If a crash repeats the step, the notices have the same ids again.
    about["news_id"] = uuid5(id, ctx.idempotency_key)
    add(using, news.row(NoticeKind.TASK_REMINDER, timezone.now(), **about))
    notices.try_after_commit(using, Q(instance=id))
