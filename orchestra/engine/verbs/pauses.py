"""Pausing a queue or a workflow."""

from collections.abc import Collection
from functools import partial
from typing import Any

from django.conf import settings

from orchestra import log
from orchestra.core.graph.specs import StepSpec
from orchestra.core.kernel.delta import Author
from orchestra.core.values.mistakes import show, suggest
from orchestra.definition.catalogue import catalogue
from orchestra.definition.toolbox import toolboxes
from orchestra.definition.workflow import Workflow
from orchestra.engine import arguments, wake
from orchestra.engine.after_commit.queue import after_commit
from orchestra.engine.arguments import By
from orchestra.exceptions import InvalidInput, NotFound
from orchestra.models import Design, Instance, Pause, Token
from orchestra.models.pause import pause_id
from orchestra.store import locks, pauses
from orchestra.store.database import alias, owns_transaction, transact
from orchestra.tracing import traced


@traced
def pause(
    *,
    queue: str | None = None,
    workflow: Workflow[Any] | Design | str | None = None,
    starts: bool = False,
    by: By = None,
    reason: str = "",
) -> Pause:
    """Keep workers from taking the jobs of one queue or one workflow, and return the pause.

    With `starts`, the workflow also refuses new instances. Pausing again replaces `starts`, `by`
    and `reason`.
    """
    if not isinstance(starts, bool):
        raise InvalidInput(f"starts is True or False, not {show(starts)}.")
    return make_pause(queue=queue, workflow=workflow, starts=starts, by=by, reason=reason)


def make_pause(
    *, queue: object = None, workflow: object = None, starts: bool | None, by: By, reason: str
) -> Pause:
    """Do as `pause` does. If `starts` is None, a pause that holds already keeps its own."""
    who = arguments.author(by, reason)
    using = alias()
    queue, workflow = _names(using, queue, workflow)
    if starts and queue:
        raise InvalidInput("Only a workflow can refuse starts, and a queue was given.")
    record = partial(pauses.record, using, queue, workflow, starts=starts, who=who)
    stored = transact(using, record)
    after_commit(using, partial(_log, "paused", queue, workflow, who, starts=stored.starts))
    return stored


@traced
def unpause(
    *,
    queue: str | None = None,
    workflow: Workflow[Any] | Design | str | None = None,
    by: By = None,
    reason: str = "",
) -> bool:
    """End the pause of a queue or a workflow, and say whether there was one."""
    who = arguments.author(by, reason)
    using = alias()
    queue, workflow = _names(using, queue, workflow)
    id = pause_id(queue=queue, workflow=workflow)
    was_paused = transact(using, partial(pauses.remove, using, id))
    if was_paused:
        after_commit(using, partial(_log, "unpaused", queue, workflow, who))
    # This comes after the commit, so that a large backlog goes back in short transactions. It is
    # done even if there was no pause, so that a second call finishes one that was interrupted.
    after_commit(using, partial(put_back_jobs, using))
    return was_paused


def put_back_jobs(using: str) -> None:
    """Put back the jobs that were set aside for pauses that have ended, and wake the workers."""
    for jobs in pauses.put_back(using):
        wake.workers(jobs)


def defined_queues() -> set[str]:
    """Return the names of the queues that the current code uses, in workflows or in `TASKS`."""
    of_tasks = {
        name
        for backend in getattr(settings, "TASKS", {}).values()
        if backend.get("BACKEND") == "orchestra.backends.TaskBackend"
        for name in backend.get("QUEUES", ())
    }
    tools = [tool for toolbox in toolboxes.values() for tool in toolbox._steps.values()]
    of_tools = {tool.options.get("queue", "default") for tool in tools}
    return {"default", *of_tasks, *of_tools} | {
        node.queue
        for definition in catalogue.all_in_code()
        if not definition.problems
        for node in definition.graph.nodes.values()
        if isinstance(node, StepSpec)
    }


def _names(using: str, queue: object, workflow: object) -> tuple[str, str]:
    """Validate the arguments that say what to pause, and return both names. One is blank.

    A name that the code no longer has is accepted while it is paused or has live rows. A Django
    task is accepted by its workflow's name or by its path.
    """
    if (queue is None) == (workflow is None):
        both = "" if queue is None else ", but not both"
        raise InvalidInput(f"Give either a queue or a workflow{both}.")
    # On SQLite, a caller's transaction must take the write lock before the checks below read.
    if not owns_transaction(using):
        locks.begin(using)
    paused = pauses.read(using)
    queues = defined_queues() | paused.queues
    workflows = {*catalogue.names(None), *paused.workflows}
    if queue is not None:
        name = arguments.text("queue", queue, 200)
        if name not in queues and not Token.objects.using(using).live().filter(queue=name).exists():
            raise _unknown(name, "queue", queues, "workflow", workflows)
        return name, ""
    if isinstance(workflow, Design) and workflow.tenant:
        raise InvalidInput(
            f"A pause would hold every tenant's {workflow.name!r}. Pass that name, or retire the "
            "design."
        )
    given_name = workflow.name if isinstance(workflow, Workflow | Design) else workflow
    name = arguments.text("workflow", given_name, 200)
    live = Instance.objects.using(using).live()
    if name in workflows or live.filter(workflow=name).exists():
        return "", name
    if (of_a_task := catalogue.resolve_unlisted(name)) and catalogue.unlisted(of_a_task):
        return "", of_a_task
    raise _unknown(name, "workflow", workflows | catalogue.unlisted_names(), "queue", queues)


def _unknown(
    name: str, kind: str, known: Collection[str], other_kind: str, others: Collection[str]
) -> NotFound:
    """Return the error for an unknown name, with the nearest one, or the kind that has it."""
    hint = (
        f"Did you mean the {other_kind} of that name?" if name in others else suggest(name, known)
    )
    return NotFound(f"There is no {kind} {show(name)}. {hint}")


def _log(event: str, queue: str, workflow: str, who: Author, *, starts: bool = False) -> None:
    """Log a pause or its end. No instance's history has it, and the row goes with the pause."""
    log.logger.warning(
        f"{event}: %s%s%s%s",
        f"the queue {queue!r}" if queue else f"the workflow {workflow!r}",
        " and its starts" if starts else "",
        "" if who.key is None else f", by user {who.key}",
        f", for the reason {who.reason!r}" if who.reason else "",
        extra=log.extra(event, workflow=workflow),
    )
