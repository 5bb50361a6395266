"""Says where requests stand, for the people who take part in them.

The number of queries does not grow with the number of requests.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import F, QuerySet
from django.utils.translation import gettext as _

from orchestra.models import Event, Instance, Task
from orchestra.reading.narration import jobs, people, places
from orchestra.reading.narration.places import Place, Reason
from orchestra.store.database import alias
from orchestra.words import ahead, clock_time, listed, name_of, quoted, since, site_words, spoken

MAX_DEPTH = 4  # How many generations of a request's descendants are looked into.


@dataclass(frozen=True)
class Standing:
    instance: Instance
    state: str  # A word or two, for a tag.
    tone: str  # The tag's colour: "yours", "waiting", "over" or "stopped".
    sentence: str
    tasks: Sequence[Task] = ()  # The open tasks of the instance and, for a root, of its family.
    own_tasks: Sequence[Task] = ()  # The open tasks that the viewer can act on.

    @property
    def beside_the_state(self) -> str:
        """The sentence, or for one that would only repeat the state, when the request ended."""
        if self.instance.ended_at and self.sentence == f"{self.state}.":
            return _("It ended %s.") % clock_time(self.instance.ended_at)
        return self.sentence


def standings(instances: Sequence[Instance], viewer: Any, tenant: str | None) -> list[Standing]:
    """Return each instance's standing. Pass `tenant` if all the instances are known to have it."""
    live = [instance for instance in instances if not instance.ended_at]
    open_tasks = Task.objects.using(alias()).open()
    open_tasks = open_tasks.filter(instance__root__in={instance.root_id for instance in live})
    own = _by_instance(open_tasks._all_actionable_by(viewer, tenant))
    tasks = _by_instance(open_tasks.prefetch_related("candidate_rows"))
    names = people.names_on({task for group in tasks.values() for task in group})
    positions = places.positions(places.first_tokens_of(live), MAX_DEPTH)

    def standing(instance: Instance) -> Standing:
        id = instance.pk
        state, sentence = _describe(instance, positions[id].places, tasks[id], own[id], names)
        timeout = positions[id].next_timeout(instance)
        if timeout and instance.status == Instance.Status.RUNNING:
            sentence += " " + _("It times out %s.") % ahead(timeout)
        tone = "yours" if own[id] else "waiting"
        return Standing(instance, state, tone, sentence, tasks[id], own[id])

    withdrawals = _withdrawals(instances)
    return [
        ending(instance, withdrawals.get(instance.pk)) if instance.ended_at else standing(instance)
        for instance in instances
    ]


def _withdrawals(instances: Sequence[Instance]) -> dict[Any, Event]:
    """Map the id of each request that its own starter has cancelled to the event of that."""
    cancelled = [one for one in instances if one.status == Instance.Status.CANCELLED]
    events = Event.objects.using(alias()).filter(
        instance__in=cancelled, kind=Event.Kind.CANCEL_REQUESTED, actor=F("instance__started_by")
    )
    return {event.instance_id: event for event in events.select_related("actor").defer("data")}


def _by_instance(tasks: QuerySet[Task]) -> dict[Any, list[Task]]:
    """List each task under its instance's id, and under the id of its family's root."""
    grouped = defaultdict(list)
    tasks = tasks.annotate(root_id=F("instance__root")).defer("data", "draft")
    # The limit is for each node, so that a long for-each does not hide a task beside it.
    for task in places.first_of_each(tasks, "instance__root", within="node"):
        for id in {task.instance_id, task.root_id}:
            grouped[id].append(task)
    return grouped


def ending(instance: Instance, withdrawal: Event | None = None) -> Standing:
    """Return the standing of an instance that has ended, perhaps by its starter's `withdrawal`."""
    if withdrawal:
        parts = {"who": name_of(withdrawal.actor), "when": clock_time(withdrawal.at)}
        sentence = _("%(who)s withdrew it %(when)s.") % parts
        return Standing(instance, _("Withdrawn"), "stopped", sentence)
    status = instance.get_status_display()
    tone = "over" if instance.status == Instance.Status.COMPLETED else "stopped"
    if not instance.end_node or instance.status not in ("completed", "failed"):
        return Standing(instance, status, tone, f"{status}.")
    end = instance._node(instance.end_node).label
    return Standing(instance, spoken(end), tone, f"{status} ({site_words(end)}).")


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
        labels = listed((quoted(spoken(task.label)) for task in own), _("and"))
        own_nodes = _by_node(own)
        others = [task for task in tasks if (task.workflow, task.node) not in own_nodes]
        sentence = _("Waiting for you at %s.") % labels
        awaited = _holders(others, names) + _waits(instance, waiting_at)
        return _("Waiting for you"), sentence + _also(awaited)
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
        parts = {
            "whom": listed(_holders(tasks, names), _("and")),
            "since": since(tasks[0].created_at),
        }
        sentence = _("Waiting for %(whom)s since %(since)s.") % parts
        return _("In progress"), sentence + _also(_waits(instance, waiting_at))
    if waiting_at and waiting_at[0].reason in (Reason.INCIDENT, Reason.CHILD_INCIDENT):
        label = spoken(instance._node(waiting_at[0].token.node).label)
        return _("Delayed"), _("Delayed by a technical problem at “%s”.") % label
    # A node that the engine has added, whose id begins with a colon, has no label to show.
    if not waiting_at or waiting_at[0].token.node.startswith(":"):
        return _("In progress"), _("Under way.")
    first, *rest = waiting_at
    elsewhere = [place for place in rest if place.token.node != first.token.node]
    return _("In progress"), _describe_place(instance, first) + _also(_waits(instance, elsewhere))


def _by_node(tasks: list[Task]) -> dict[tuple[str, str], list[Task]]:
    grouped = defaultdict(list)
    for task in tasks:
        grouped[task.workflow, task.node].append(task)
    return grouped


def _holders(tasks: list[Task], names: people.Names) -> list[str]:
    """Return a phrase such as "legal at “Review”" for each node that has one of these tasks."""
    return [
        _("%(who)s at “%(what)s”")
        % {
            "who": listed((people.holder(task, names) for task in alike), _("and")),
            "what": spoken(alike[0].label),
        }
        for alike in _by_node(tasks).values()
    ]


def _waits(instance: Instance, waiting_at: list[Place]) -> list[str]:
    """Return the label of each `wait` among the places, at which an answer is pending too."""
    nodes = [place.token.node for place in waiting_at if place.reason is Reason.SIGNAL]
    return [quoted(spoken(instance._node(node).label)) for node in nodes]


def _also(awaited: list[str]) -> str:
    return " " + _("Also waiting for %s.") % listed(awaited, _("and")) if awaited else ""


def _describe_place(instance: Instance, place: Place) -> str:
    """Say what a token waits for, without the keys, queues and limits that an operator is told."""
    token, reason = place.token, place.reason
    node = instance._node(token.node)
    label = spoken(node.label)
    if progress := jobs.progress(token):
        return _("“%(what)s” is under way (%(progress)s).") % {"what": label, "progress": progress}
    # With no label, the message's name says more than the node's id.
    if reason is Reason.MESSAGE and not (node.has_label and token._notes.has_a_node):
        return _("Waiting for the message “%s”.") % token._notes.message_name
    if reason is Reason.TIMER and token.due_at:
        return _("“%(what)s” is over %(when)s.") % {"what": label, "when": ahead(token.due_at)}
    if reason in (Reason.JOB_DELAYED, Reason.SLEEP) and token.due_at:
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
