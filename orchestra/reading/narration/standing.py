"""Says where requests stand, for the people who take part in them.

The number of queries does not grow with the number of requests.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import F, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils.translation import gettext as _

from orchestra.models import Instance, Task
from orchestra.reading.narration import jobs, people, places
from orchestra.reading.narration.places import Place, Reason
from orchestra.store.database import alias
from orchestra.words import ahead, listed, since, spoken


@dataclass(frozen=True)
class Standing:
    instance: Instance
    state: str  # A word or two, for a tag.
    tone: str  # The tag's colour: "yours", "waiting", "over" or "stopped".
    sentence: str
    tasks: Sequence[Task] = ()  # The open tasks of the instance and, for a root, of its family.
    own_tasks: Sequence[Task] = ()  # The open tasks that the viewer can act on.


def standings(instances: Sequence[Instance], viewer: Any, tenant: str | None) -> list[Standing]:
    """Return each instance's standing. Pass `tenant` if all the instances are known to have it."""
    live = [instance for instance in instances if not instance.ended_at]
    open_tasks = Task.objects.using(alias()).open()
    open_tasks = open_tasks.filter(instance__root__in={instance.root_id for instance in live})
    own = _by_instance(open_tasks._all_actionable_by(viewer, tenant))
    tasks = _by_instance(open_tasks.prefetch_related("candidate_rows"))
    names = people.names_on({task for group in tasks.values() for task in group})
    live_tokens = places.live_tokens().filter(instance__in=live).defer("locals")
    positions = places.positions(first_of_each(live_tokens, "instance"))

    def standing(instance: Instance) -> Standing:
        id = instance.pk
        state, sentence = _describe(instance, positions[id].places, tasks[id], own[id], names)
        timeout = positions[id].next_timeout(instance)
        if timeout and instance.status == Instance.Status.RUNNING:
            sentence += " " + _("It times out %s.") % ahead(timeout)
        tone = "yours" if own[id] else "waiting"
        return Standing(instance, state, tone, sentence, tasks[id], own[id])

    return [ending(instance) if instance.ended_at else standing(instance) for instance in instances]


def _by_instance(tasks: QuerySet[Task]) -> dict[Any, list[Task]]:
    """List each task under its instance's id, and under the id of its family's root."""
    grouped = defaultdict(list)
    tasks = tasks.annotate(root_id=F("instance__root")).defer("data", "draft")
    for task in first_of_each(tasks, "instance__root"):
        for id in {task.instance_id, task.root_id}:
            grouped[id].append(task)
    return grouped


def first_of_each(
    rows: QuerySet[Any], group: str, order: str = "pk", limit: int = places.MAX_ROWS
) -> QuerySet[Any]:
    """Keep the first `limit` rows for each value of the field `group`, in one query."""
    row_number = Window(RowNumber(), partition_by=F(group), order_by=order)
    numbered: QuerySet[Any] = rows.annotate(row_number=row_number)
    return numbered.filter(row_number__lte=limit).order_by(order)


def ending(instance: Instance) -> Standing:
    """Return the standing of an instance that has ended."""
    status = instance.get_status_display()
    tone = "over" if instance.status == Instance.Status.COMPLETED else "stopped"
    if not instance.end_node or instance.status not in ("completed", "failed"):
        return Standing(instance, status, tone, f"{status}.")
    end = instance._node(instance.end_node).label
    return Standing(instance, spoken(end), tone, f"{status} ({end}).")


def _describe(
    instance: Instance,
    waiting_at: list[Place],
    tasks: list[Task],
    own: list[Task],
    names: people.Names,
) -> tuple[str, str]:
    """Return a short state, such as "On hold", and a sentence, for a live instance.

    `tasks` are all its open tasks, and `own` are those on which the viewer can act.
    """
    if own:
        return _("Waiting for you"), _("Waiting for you at “%s”.") % spoken(own[0].label)
    if instance.status == Instance.Status.QUEUED:
        return _("Queued"), _("Waiting for its turn to start.")
    if instance.status == Instance.Status.SUSPENDED:
        return _("On hold"), _("On hold: nothing moves until it is resumed.")
    if instance.status == Instance.Status.CLOSING:
        return _("Stopping"), _("Being stopped.")
    alerted = {place.token.parent_id for place in waiting_at if place.token._notes.duty == "alert"}
    if unanswerable := [t for t in tasks if t.token_id in alerted or people.has_nobody(t)]:
        sentence = _("Delayed until an operator finds someone for “%s”.")
        return _("Delayed"), sentence % spoken(unanswerable[0].label)
    if tasks:
        at_same_node = [task for task in tasks if task.node == tasks[0].node]
        parts = {
            "who": listed((people.holder(task, names) for task in at_same_node), _("and")),
            "what": spoken(tasks[0].label),
            "since": since(tasks[0].created_at),
        }
        return _("In progress"), _("Waiting for %(who)s at “%(what)s” since %(since)s.") % parts
    if waiting_at and waiting_at[0].reason in (Reason.INCIDENT, Reason.CHILD_INCIDENT):
        label = spoken(instance._node(waiting_at[0].token.node).label)
        return _("Delayed"), _("Delayed by a technical problem at “%s”.") % label
    # A node that the engine has added, whose id begins with a colon, has no label to show.
    if not waiting_at or waiting_at[0].token.node.startswith(":"):
        return _("In progress"), _("Under way.")
    return _("In progress"), _describe_place(instance, waiting_at[0])


def _describe_place(instance: Instance, place: Place) -> str:
    """Say what a token waits for, without the keys, queues and limits that an operator is told."""
    token, reason = place.token, place.reason
    node = instance._node(token.node)
    label = spoken(node.label)
    if progress := jobs.progress(token):
        return _("“%(what)s” is under way (%(progress)s).") % {"what": label, "progress": progress}
    # With no label, the message's name says more than the node's id.
    if reason is Reason.MESSAGE and not node.has_label:
        return _("Waiting for the message “%s”.") % token._notes.message_name
    if reason is Reason.TIMER and token.due_at:
        return _("“%(what)s” is over %(when)s.") % {"what": label, "when": ahead(token.due_at)}
    if reason is Reason.JOB_DELAYED and token.due_at:
        return _("“%(what)s” goes on %(when)s.") % {"what": label, "when": ahead(token.due_at)}
    if reason is Reason.CHILD_QUEUED or (reason is Reason.JOB_DUE and token._notes.limit):
        return _("“%s” is waiting its turn.") % label
    if reason is Reason.CHILD_SUSPENDED:
        return _("“%s” is on hold.") % label
    if reason is Reason.TIMER_OVERDUE:
        return _("“%s” is over, and the request is about to go on.") % label
    if reason in (Reason.CHILD, Reason.JOB_RUNNING, Reason.JOB_DUE):
        return _("“%s” is under way.") % label
    return _("Waiting for “%s”.") % label
