"""A step that reminds people of their tasks by e-mail."""

from functools import partial
from typing import Any

from orchestra.definition.context import Context
from orchestra.engine.after_commit import queue
from orchestra.models import Task
from orchestra.reading import mail
from orchestra.store.database import alias, owns_transaction


def remind(ctx: Context[Any]) -> None:
    """E-mail a reminder to the holders of the task that this step's timer is attached to.

    With no such task, remind the holders of all the instance's open tasks. A workflow uses this
    function as a step.
    """
    using = alias()
    tasks = Task.objects.using(using).filter(instance=ctx.instance.pk)
    if ctx.task:
        tasks = tasks.filter(pk=ctx.task.pk)
    if owns_transaction(using):  # A background step sends now, so that a failure is retried.
        mail.send(tasks, "reminder")
    else:
        queue.after_commit(using, partial(mail.send, tasks, "reminder"))
