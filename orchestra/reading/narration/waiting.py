"""One sentence for an operator on why an instance is where it is.

The sentence for a requester is in `standing`.
"""

from collections.abc import Sequence

from django.utils.text import capfirst
from django.utils.translation import gettext as _

from orchestra.core.kernel.notes import InstanceNotes
from orchestra.core.values import masking
from orchestra.models import Instance, Pause, Task, Token
from orchestra.reading.health import pauses
from orchestra.reading.narration import jobs
from orchestra.reading.narration.people import Names, holder
from orchestra.reading.narration.places import Place, Position, Reason
from orchestra.reading.narration.subjects import unique_key_of
from orchestra.store import versions
from orchestra.store.database import alias
from orchestra.words import ahead, labelled, since, site_words


def why(instance: Instance, position: Position, tasks: Sequence[Task], names: Names) -> str:
    """Say where an instance stands. `tasks` are its open tasks, with their candidate rows."""
    sentence = _where(instance, position, tasks, names)
    return " ".join([sentence, *_steps_that_run_on(instance)])


def _steps_that_run_on(instance: Instance) -> list[str]:
    """Return a sentence about a step that is still running after it was withdrawn or timed out.

    The list has that one sentence, or is empty. The instance waits for such a step, but none of its
    live tokens shows that.
    """
    is_closing = instance.status == Instance.Status.CLOSING
    # Only a closing instance, or one with an attempt past its timeout, is worth the query.
    if not (is_closing or InstanceNotes(instance.memo).has_overruns):
        return []
    running = Token.objects.using(alias())._withdrawn_but_running().filter(instance=instance.pk)
    if (job := running.order_by("due_at").first()) is None:
        return []
    name = instance._node_name(job.node)
    if job._notes.overrun_of:
        return [_("An attempt at “%s” is still running past its timeout.") % name]
    return [_("“%s” was withdrawn, and is still running.") % name]


def _where(instance: Instance, position: Position, tasks: Sequence[Task], names: Names) -> str:
    """Return one sentence on the instance's status, or else on what it waits for."""
    if instance.ended_at:
        end = instance.end_node and site_words(instance._node_name(instance.end_node))
        return f"{instance.verdict} ({end})." if end else f"{instance.verdict}."
    if instance.status == Instance.Status.QUEUED:
        return _("Waiting for a free place in its lane.")
    if instance.status == Instance.Status.SUSPENDED:
        return _("Suspended: nothing moves until it is resumed.")
    places = position.places
    # An operator is told of an incident before a task, since only an operator can resolve it.
    incidents = [place for place in places if place.reason is Reason.INCIDENT]
    first = (incidents or places)[:1]
    held = pauses.first_held(alias(), [place.token for place in places])
    # A held job does not wait for a worker, so the pause is all that is said of that job.
    described = [place for place in first if not (held and held[0] is place.token)]
    clauses = [_describe(instance, place, tasks, names) for place in described]
    if held:
        clauses.append(_describe_held(instance, *held))
    if len(places) > len(clauses):
        clauses[-1] += _(", and %d more") % (len(places) - len(clauses))
    if instance.status == Instance.Status.CLOSING:
        awaited = clauses or [_("waiting for its children or a running step")]
        clauses = [_("cleaning up"), *awaited]
    elif InstanceNotes(instance.memo).continues_at:
        clauses.append(_("after that it continues as new"))
    if soonest := position.next_timeout(instance):
        clauses.append(_("times out %s") % ahead(soonest))
    return capfirst("; ".join(clauses or [_("nothing is moving it")])) + "."


def _describe(instance: Instance, place: Place, tasks: Sequence[Task], names: Names) -> str:
    """Return a clause that says what one token waits for."""
    token = place.token
    parts = {"node": instance._node_name(token.node), "name": token._notes.message_name}
    if (key := token._notes.message_key) and may_show_key(instance, token):
        parts["name"] = labelled(parts["name"], key)
    if token.due_at and place.reason in (Reason.TIMER, Reason.SLEEP, Reason.JOB_DELAYED):
        parts["when"] = ahead(token.due_at)
    task = next((task for task in tasks if task.token_id == token.pk), None)
    if task and place.reason is Reason.TASK:
        parts |= {"who": holder(task, names), "since": since(task.created_at)}
        return _("waiting for %(who)s at “%(node)s” since %(since)s") % parts
    if place.reason is Reason.MESSAGE and instance._node(token.node).has_label:
        return _("waiting for the message “%(name)s” at “%(node)s”") % parts
    if token._notes.difference and place.reason is Reason.JOB_DELAYED:
        return _("“%(node)s” differs from its record, and waits for code that fits") % parts
    clause = {
        Reason.TASK: _("waiting for an answer to “%(node)s”"),
        Reason.INCIDENT: _("stopped on an incident at “%(node)s”"),
        Reason.SIGNAL: _("waiting for an answer to “%(node)s”"),
        Reason.MESSAGE: _("waiting for the message “%(name)s”"),
        Reason.CONDITION: _("waiting for the condition of “%(node)s”"),
        Reason.TIMER: _("“%(node)s” is over %(when)s"),
        Reason.TIMER_OVERDUE: _("“%(node)s” is over, and waiting for a sweep"),
        Reason.SLEEP: _("“%(node)s” sleeps, and goes on %(when)s"),
        Reason.CHILD: _("waiting for its child at “%(node)s”"),
        Reason.CHILD_QUEUED: _("waiting for its child at “%(node)s”, which is queued in a lane"),
        Reason.CHILD_SUSPENDED: _("waiting for its child at “%(node)s”, which is suspended"),
        Reason.CHILD_INCIDENT: _("waiting for its child at “%(node)s”, which has an incident"),
        Reason.JOB_RUNNING: _("a worker is running “%(node)s”"),
        Reason.JOB_DELAYED: _("trying “%(node)s” again %(when)s"),
        Reason.JOB_DUE: _("waiting for a worker to take “%(node)s”"),
    }[place.reason] % parts
    if progress := jobs.progress(token):
        return f"{clause} ({progress})"
    hindrances = jobs.hindrances(token) if place.reason is Reason.JOB_DUE else []
    return ", ".join([clause, *hindrances])


def _describe_held(instance: Instance, job: Token, pause: Pause) -> str:
    """Return a clause that says which pause holds a job."""
    parts = {"node": instance._node_name(job.node), "queue": pause.queue}
    if pause.queue:
        return _("“%(node)s” is held while the queue “%(queue)s” is paused") % parts
    return _("“%(node)s” is held while its workflow is paused") % parts


def may_show_key(instance: Instance, token: Token) -> bool:
    """Say whether the key of the message that a token waits for is safe to show.

    Whoever knows a key can send its message. A key is hidden if it comes from a secret variable,
    or from a function, which may have read any secret. But a function's key is shown if it is the
    subject's key, the unique key or a variable's value, which the viewer sees anyway.
    """
    # If a newer release stored the version, the key's source is unknown, and so it is hidden.
    graph = versions.load_if_readable(alias(), token._notes.version or instance.version_id)
    match = getattr(graph and graph.nodes.get(token.node), "match", None)
    key = str(token._notes.message_key)
    if (match is None and token._notes.has_a_node) or (
        isinstance(match, str) and masking.is_secret(match)
    ):
        return False
    if not isinstance(match, str):
        visible = [instance.subject_id, unique_key_of(instance)]
        if key not in map(str, [*visible, *masking.masked(instance.variables).values()]):
            return False
    # A variable with a harmless name may still hold a copy of a secret.
    return masking.hide(key, instance.variables) == key
