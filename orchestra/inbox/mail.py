"""A step that reminds people of their tasks by e-mail."""

from functools import partial
from typing import Any

from orchestra.definition.context import Context
from orchestra.engine.after_commit import queue
from orchestra.models import Task
from orchestra.reading import mail
from orchestra.store.database import alias, owns_transaction


def remind(ctx: Context[Any]) -> None:
    """A step that e-mails the holders of the task that its timer is on, or of every open task."""
    using = alias()
    tasks = Task.objects.using(using).filter(instance=ctx.instance.pk)
    if ctx.task:
        tasks = tasks.filter(pk=ctx.task.pk)
    if owns_transaction(using):  # In a background step, so that an outage is tried again.
        mail.send(tasks, "reminder")
    else:
        queue.after_commit(using, partial(mail.send, tasks, "reminder"))
