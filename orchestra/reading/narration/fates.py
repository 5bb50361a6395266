"""Why someone who opens a task's page can no longer act on it."""

from typing import Any

from django.utils.translation import gettext as _

from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.models import Event, Task, Token
from orchestra.reading.narration import people, story
from orchestra.store.database import alias
from orchestra.words import clock_time


def fate_of(task: Task, viewer: Any) -> str:
    """Return a sentence that tells the viewer why they can no longer act on a task."""
    names = people.names_on([task])
    if task.completed_at:
        own = task.completed_by_id == viewer.pk
        who = None if own else people.completer(task, names)
        return people.decided_at(task.completed_at, task.outcome, task._outcome_label, who)
    if task.status not in LIVE_TASK:
        return _why_withdrawn(task)
    # A task's token is paused while its instance is suspended.
    if task.token.paused:
        return _("The request is on hold. The task comes back when it is resumed.")
    if str(viewer.pk) in task._offer().exclude:
        return _("You have voted on this already, or may not decide it.")
    if task.assignee_id not in (None, viewer.pk):
        return _("%s has it.") % people.holder(task, names)
    return _("It is no longer offered to you.")


def _why_withdrawn(task: Task) -> str:
    """Explain a cancelled task, from the event that caused its withdrawal."""
    if task.token.status == Token.Status.ERROR:
        return _("The request is delayed by a technical problem.")
    events = Event.objects.using(alias()).filter(instance=task.instance_id)
    since_opened = events.filter(at__gte=task.created_at).order_by("sequence")
    opened = story.events_about(task, "task_opened").filter(node=task.node)
    # A loop may open the node's task several times. Only later events are about this task.
    start = opened.values_list("sequence", flat=True).first() or 0
    withdrawals = since_opened.filter(kind="node_withdrawn", node=task.node, sequence__gt=start)
    if (withdrawn := withdrawals.first()) is None:
        return _("It is no longer needed.")
    # The event that triggered the turn comes earlier in the sequence, with the same timestamp.
    same_turn = events.filter(at=withdrawn.at, sequence__range=(start, withdrawn.sequence))
    causes = same_turn.filter(kind__in=["timer_fired", "cancel_requested", "task_completed"])
    cause = causes.last()
    when = clock_time(withdrawn.at)
    if cause and cause.kind == "task_completed" and cause.node == task.node:
        return _("The others decided it %s, so your answer is no longer needed.") % when
    if (cause and cause.kind == "timer_fired") or task.instance.status == "timed_out":
        return _("Nobody answered in time, and it was withdrawn %s.") % when
    if cause and cause.kind == "cancel_requested":
        if cause.actor_id is not None and cause.actor_id == task.instance.started_by_id:
            return _("Whoever asked for it withdrew the request %s.") % when
        return _("The request was cancelled %s.") % when
    return _("It was withdrawn %s, and is no longer needed.") % when
