"""One sentence for an operator on why an instance is where it is."""

from collections.abc import Sequence
from datetime import datetime

from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from orchestra.core.kernel.host import Fault
from orchestra.core.kernel.notes import InstanceNotes
from orchestra.core.kernel.vocabulary import Role, Wait
from orchestra.core.values import masking
from orchestra.models import Instance, Task, Token
from orchestra.reading.narration import jobs
from orchestra.reading.narration.people import Names, holder
from orchestra.store import versions
from orchestra.store.database import alias
from orchestra.words import ahead, since

_HOLDERS = (Wait.SCOPE, Wait.RACE, Wait.ITEMS, Wait.SLOT, Wait.JOIN)


def why(instance: Instance, tokens: Sequence[Token], tasks: Sequence[Task], names: Names) -> str:
    """`tokens` are its live ones, and `tasks` its open ones with their candidate rows."""
    return " ".join([_where(instance, tokens, tasks, names), *_steps_that_run_on(instance)])


def _steps_that_run_on(instance: Instance) -> list[str]:
    """Name a step that has been given up and is still waited for. No live token shows it."""
    if not (
        instance.status == Instance.Status.CLOSING or InstanceNotes(instance.memo).has_overruns
    ):
        return []
    running = Token.objects.using(alias())._withdrawn_but_running().filter(instance=instance.pk)
    return [
        (
            _("An attempt at “%s” is still running past its timeout.")
            if job._notes.overrun_of
            else _("“%s” was withdrawn, and is still running.")
        )
        % instance._node_name(job.node)
        for job in running.order_by("due_at")[:1]
    ]


def _where(instance: Instance, tokens: Sequence[Token], tasks: Sequence[Task], names: Names) -> str:
    if instance.ended_at:
        end = f" ({instance._node_name(instance.end_node)})" if instance.end_node else ""
        return f"{instance.verdict}{end}."
    if instance.status == Instance.Status.QUEUED:
        return _("Waiting for a free slot in its lane.")
    if instance.status == Instance.Status.SUSPENDED:
        return _("Suspended: nothing moves until it is resumed.")
    places = [
        t
        for t in tokens
        if t.status == "error" or (t.role != Role.WATCHER and t.waits_for not in _HOLDERS)
    ]
    places.sort(key=lambda token: token.status != "error")
    by_token = {task.token_id: task for task in tasks}
    clauses = [_place(instance, token, by_token.get(token.pk), names) for token in places[:1]]
    if len(places) > 1:
        clauses[0] += _(", and %d more") % (len(places) - 1)
    if instance.status == Instance.Status.CLOSING:
        clauses = [
            _("cleaning up"),
            *(clauses or [_("waiting for its children or a running step")]),
        ]
    elif InstanceNotes(instance.memo).continues_at:
        clauses.append(_("after that it continues as new"))
    if soonest := next_timeout(instance, tokens):
        clauses.append(_("times out %s") % ahead(soonest))
    return capfirst("; ".join(clauses or [_("nothing is moving it")])) + "."


def next_timeout(instance: Instance, tokens: Sequence[Token]) -> datetime | None:
    timeouts = [t.due_at for t in tokens if t.role == Role.WATCHER and t._notes.interrupts]
    return min(filter(None, [*timeouts, instance.check_at]), default=None)


def _place(instance: Instance, token: Token, task: Task | None, names: Names) -> str:
    about = {"node": instance._node_name(token.node), "name": token._notes.message_name}
    if (key := token._notes.message_key) and _may_show_key(instance, token):
        about["name"] = f"{about['name']}: {key}"
    if token.status == "error":
        return _("stopped on an incident at “%(node)s”") % about
    if token.status == "running":
        running = _("a worker is running “%(node)s”") % about
        return f"{running} ({progress})" if (progress := jobs.progress(token)) else running
    if task:
        about |= {"who": holder(task, names), "since": since(task.created_at)}
        return _("waiting for %(who)s at “%(node)s” since %(since)s") % about
    if token.due_at and token.due_at > timezone.now():
        about["when"] = ahead(token.due_at)
        timer = token.waits_for == Wait.TIMER
        return (
            _("“%(node)s” is over %(when)s") if timer else _("trying “%(node)s” again %(when)s")
        ) % about
    if token.waits_for == Wait.MESSAGE and instance._node(token.node).has_label:
        return _("waiting for the message “%(name)s” at “%(node)s”") % about
    sentences: dict[str, str] = {
        Wait.TIMER: _("“%(node)s” is over, and waiting for a sweep"),
        Wait.SIGNAL: _("waiting for an answer to “%(node)s”"),
        Wait.MESSAGE: _("waiting for the message “%(name)s”"),
        Wait.CONDITION: _("waiting for the condition of “%(node)s”"),
        Wait.CHILD: _("waiting for its child at “%(node)s”"),
    }
    if token.waits_for in sentences:
        return sentences[token.waits_for] % about
    return ", ".join(
        [_("waiting for a worker to take “%(node)s”") % about, *jobs.hindrances(token)]
    )


def _may_show_key(instance: Instance, token: Token) -> bool:
    """Whoever knows a key can send its message, and a function may have read any secret."""
    try:
        node = versions.load(alias(), instance.version_id).nodes.get(token.node)
    except Fault:
        return False
    match = getattr(node, "match", None)
    key = str(token._notes.message_key)
    if not isinstance(match, str) or masking.is_secret(match):
        return False
    return masking.hide(key, instance.variables) == key
