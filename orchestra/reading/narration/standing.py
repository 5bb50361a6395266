"""Where requests stand, for the people who take part in them. Any number take the same queries."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import F, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils import timezone
from django.utils.translation import gettext as _

from orchestra.core.kernel.vocabulary import Role, Wait
from orchestra.models import Instance, Task, Token
from orchestra.reading.narration import jobs, people
from orchestra.reading.narration.waiting import next_timeout
from orchestra.store.database import alias
from orchestra.words import ahead, listed, since, spoken

MOST = 50  # Tokens, or tasks, of one request.
_OUTSIDE_WAITS = (Wait.SIGNAL, Wait.MESSAGE, Wait.CONDITION, Wait.TIMER)
_HOLDING_OTHERS = (Wait.SCOPE, Wait.RACE, Wait.ITEMS, Wait.JOIN)


@dataclass(frozen=True)
class Standing:
    instance: Instance
    state: str  # A word or two, for a tag.
    tone: str  # For its colour: "yours", "waiting", "over" or "stopped".
    sentence: str
    tasks: Sequence[Task] = ()  # Those that are open, in it and in what it has called.
    own_tasks: Sequence[Task] = ()  # Of those, the ones that the viewer can act on.


def standings(instances: Sequence[Instance], viewer: Any, tenant: str | None) -> list[Standing]:
    """`tenant` is that of all the instances, if that is known."""
    live = [instance for instance in instances if not instance.ended_at]
    open_tasks = Task.objects.using(alias()).open()
    open_tasks = open_tasks.filter(instance__root__in={instance.root_id for instance in live})
    own = _by_instance(open_tasks._all_actionable_by(viewer, tenant))
    tasks = _by_instance(open_tasks.prefetch_related("candidate_rows"))
    names = people.names_on({task for some in tasks.values() for task in some})
    tokens = defaultdict(list)
    waiting = Token.objects.using(alias()).live().filter(instance__in=live)
    for token in first_of_each(waiting.exclude(waits_for=Wait.SLOT).defer("locals"), "instance"):
        tokens[token.instance_id].append(token)
    return [
        _standing(one, tokens[one.pk], tasks[one.pk], own[one.pk], names)
        if not one.ended_at
        else ending(one)
        for one in instances
    ]


def _by_instance(tasks: QuerySet[Task]) -> dict[Any, list[Task]]:
    """List each task under its instance, and under its family's root."""
    found = defaultdict(list)
    tasks = tasks.annotate(root_id=F("instance__root")).defer("data", "draft")
    for task in first_of_each(tasks, "instance__root"):
        for id in {task.instance_id, task.root_id}:
            found[id].append(task)
    return found


def first_of_each(
    rows: QuerySet[Any], group: str, order: str = "pk", most: int = MOST
) -> QuerySet[Any]:
    place = Window(RowNumber(), partition_by=F(group), order_by=order)
    numbered: QuerySet[Any] = rows.annotate(place=place)
    return numbered.filter(place__lte=most).order_by(order)


def ending(instance: Instance) -> Standing:
    status = instance.get_status_display()
    tone = "over" if instance.status == Instance.Status.COMPLETED else "stopped"
    if not instance.end_node or instance.status not in ("completed", "failed"):
        return Standing(instance, status, tone, f"{status}.")
    end = instance._node(instance.end_node).label
    return Standing(instance, spoken(end), tone, f"{status} ({end}).")


def _standing(
    instance: Instance, tokens: list[Token], tasks: list[Task], own: list[Task], names: people.Names
) -> Standing:
    tone = "waiting"
    if own:
        state = _("Waiting for you")
        tone = "yours"
        sentence = _("Waiting for you at “%s”.") % spoken(own[0].label)
    elif instance.status == Instance.Status.QUEUED:
        state = _("Queued")
        sentence = _("Waiting for its turn to start.")
    elif instance.status == Instance.Status.SUSPENDED:
        state = _("On hold")
        sentence = _("On hold: nothing moves until it is resumed.")
    elif instance.status == Instance.Status.CLOSING:
        state = _("Stopping")
        sentence = _("Being stopped.")
    else:
        state, sentence = _work_in_hand(instance, tokens, tasks, names)
    soonest = next_timeout(instance, tokens)
    if soonest and instance.status == Instance.Status.RUNNING:
        sentence += " " + _("It times out %s.") % ahead(soonest)
    return Standing(instance, state, tone, sentence, tasks, own)


def _work_in_hand(
    instance: Instance, tokens: list[Token], tasks: list[Task], names: people.Names
) -> tuple[str, str]:
    def label(token: Token) -> str:
        return spoken(instance._node(token.node).label)

    if unanswerable := [task for task in tasks if people.has_nobody(task)]:
        sentence = _("Delayed until an operator finds someone for “%s”.")
        return _("Delayed"), sentence % spoken(unanswerable[0].label)
    if tasks:
        alike = [task for task in tasks if task.node == tasks[0].node]
        about = {
            "who": listed((people.holder(task, names) for task in alike), _("and")),
            "what": spoken(tasks[0].label),
            "since": since(tasks[0].created_at),
        }
        return _("In progress"), _("Waiting for %(who)s at “%(what)s” since %(since)s.") % about
    if stopped := [token for token in tokens if token.status == Token.Status.ERROR]:
        return _("Delayed"), _("Delayed by a technical problem at “%s”.") % label(stopped[0])
    places = [t for t in tokens if t.role != Role.WATCHER and t.waits_for not in _HOLDING_OTHERS]
    if busy := [token for token in places if token._progress]:
        about = {"what": label(busy[0]), "progress": jobs.progress(busy[0])}
        return _("In progress"), _("“%(what)s” is under way (%(progress)s).") % about
    waits = [token for token in places if token.waits_for in _OUTSIDE_WAITS]
    awaits_a_message = waits and waits[0].waits_for == Wait.MESSAGE
    if awaits_a_message and not instance._node(waits[0].node).has_label:
        return _("In progress"), _("Waiting for the message “%s”.") % waits[0]._notes.message_name
    if waits and waits[0].due_at:
        about = {"what": label(waits[0]), "when": ahead(waits[0].due_at)}
        return _("In progress"), _("“%(what)s” is over %(when)s.") % about
    if waits:
        return _("In progress"), _("Waiting for “%s”.") % label(waits[0])
    if places and not places[0].node.startswith(":"):
        due_at = places[0].due_at if places[0].status == Token.Status.READY else None
        if due_at and due_at > timezone.now():
            about = {"what": label(places[0]), "when": ahead(due_at)}
            return _("In progress"), _("“%(what)s” goes on %(when)s.") % about
        if due_at and places[0]._notes.limit:
            return _("In progress"), _("“%s” is waiting its turn.") % label(places[0])
        return _("In progress"), _("“%s” is under way.") % label(places[0])
    return _("In progress"), _("Under way.")
