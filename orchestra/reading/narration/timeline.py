"""One sentence for each event."""

from collections.abc import Callable
from typing import Any

from django.utils.text import Truncator
from django.utils.translation import gettext as _

from orchestra.core.values.masking import masked
from orchestra.definition.catalogue import WorkflowLabels
from orchestra.models import Event, Incident, Instance
from orchestra.models.presentation import shown_node
from orchestra.reading.narration import answers, decisions, people
from orchestra.reading.narration.past_versions import PastVersions
from orchestra.words import in_words, labelled, mid_sentence, quoted, spoken


def _sentences() -> dict[str, str]:
    """Return the sentence for each kind of event, with placeholders that `_parts` fills."""
    return {
        "started": _("Started"),
        "admitted": _("Left the queue"),
        "finished": _("Finished: %(verdict)s"),
        "cancel_requested": _("Asked to cancel"),
        "suspended": _("Suspended"),
        "resumed": _("Resumed"),
        "migrated": _("Moved to version %(number)s"),
        "reconciled": _("Mended by a sweep"),
        "request_refused": _("Refused what a step asked for"),
        "variables_set": _("Set %(variables)s"),
        "node_entered": _("Reached %(node)s"),
        "node_withdrawn": _("Withdrew from %(node)s"),
        "token_moved": _("Moved from %(node)s to “%(to)s”"),
        "calls_set_aside": _("Set aside the calls of %(node)s from number %(number)s on"),
        "step_completed": _("Ran %(node)s"),
        "step_failed": _("Attempt %(attempt)s at %(node)s failed"),
        "step_postponed": _("Put off %(node)s"),
        "compensated": _("Undid %(node)s"),
        "resource_recorded": _("%(node)s asked for a resource: %(resource)s"),
        "error_caught": _("Caught the error “%(code)s” at %(node)s"),
        "child_started": _("%(node)s started “%(workflow)s”"),
        "message_received": _("Received the message “%(name)s”"),
        "message_sent": _("Sent the message “%(name)s”"),
        "escalated": _("Escalated “%(code)s” at %(node)s"),
        "condition_met": _("The condition of %(node)s came true"),
        "signalled": _("Answered %(node)s%(outcome)s"),
        "timer_fired": _("Time was up: %(node)s"),
        "task_opened": _("Opened the task %(node)s"),
        "task_claimed": _("Claimed %(node)s"),
        "task_assigned": _("Assigned %(node)s to %(assignee)s"),
        "task_unclaimed": _("Gave %(node)s back"),
        "task_completed": _("Completed %(node)s%(outcome)s"),
        "task_reminded": _("Sent a reminder of %(node)s"),
        "approver_added": _("Asked %(assignee)s to approve %(node)s too"),
        "round_restarted": _("Began %(node)s again, because facts had changed"),
        "facts_changed": _("Noticed that facts had changed: %(node)s"),
        "notified": _("Sent the notice %(node)s"),
        "commented": _("Commented"),
        "release_requested": _("Had a resource released at once: %(resource)s"),
        "rescheduled": _("Moved the time of %(node)s to %(at)s"),
        "incident_opened": _("Stopped on an incident at %(node)s"),
        "incident_resolved": _("Incident at %(node)s: %(resolution)s"),
    }


def describe(instance: Instance, events: Any, name: Callable[[str], str]) -> list[dict[str, Any]]:
    """Return a row of an operator's timeline for each event. `name` names a node by its id."""
    sentences = _sentences()
    past = PastVersions()
    return [
        {
            "at": event.at,
            "kind": event.kind,
            "text": _sentence(sentences, event) % _parts(instance, event, name, past),
            "who": _who(event),
            "reason": event.data.get("reason", ""),
            "detail": event.data.get("text")
            or decisions.summary_of(event.data)
            or _facts_in(event)
            # An event has its message either under "failure" or at the top of its data.
            or event.data.get("failure", event.data).get("message", ""),
        }
        for event in events
    ]


def _facts_in(event: Event) -> str:
    """List the facts that an event says had changed, or that were shown for a task's answer."""
    stored = event.data.get("changes") or event.data.get("seen", {}).get("facts", ())
    return "; ".join(
        labelled(fact.label, fact.value if fact.old is None else f"{fact.old} → {fact.value}")
        for fact in map(answers.worded, stored)
        if fact.value or fact.old
    )


def _sentence(sentences: dict[str, str], event: Event) -> str:
    """Return an event's sentence, still unfilled. Some variants of a kind have their own."""
    if "fired" in event.data:
        return _("Ended the wait of %(node)s")
    if event.kind == "error_caught" and "call" in event.data:
        return _("%(node)s gave its function the error “%(code)s”")
    if event.kind == "cleanup_started":
        return {
            "cancel": _("Began cleaning up, because of a cancel"),
            "failure": _("Began cleaning up, because of a failure"),
            "timeout": _("Began cleaning up, because of a timeout"),
        }[event.data["cause"]]
    if "removed" in event.data:
        return _("Removed %(removed)s")
    return sentences.get(event.kind, event.kind)


def _who(event: Event) -> str:
    if other := event.data.get("on_behalf_of"):
        return _("%(user)s for %(other)s") % {"user": event.actor_name, "other": other}
    return event.actor_name


def _parts(
    instance: Instance, event: Event, name: Callable[[str], str], past: PastVersions
) -> dict[str, Any]:
    """Return the values for the placeholders in an event's sentence."""
    data = event.data
    node = quoted(name(event.node))
    # An event from before a migration names its node as the version of that time did.
    if (version := past.of(instance, event)) != instance.version_id:
        node = quoted(shown_node(instance.workflow, version, event.node).name)
    if "item" in data:
        node = _("item %(number)d of %(node)s") % {"number": data["item"] + 1, "node": node}
    if "call" in data:
        node = _("%(node)s (call %(number)d)") % {"number": data["call"], "node": node}
    outcome = people.label_in(event) or spoken(data.get("outcome"))
    values = masked(data.get("variables", {}))
    resolution = dict(Incident.Resolution.choices).get(data.get("resolution"), "")
    return {
        **data,
        "node": node,
        "at": in_words(data.get("at")),
        "verdict": mid_sentence(instance.verdict),
        "to": name(data["to"]) if "to" in data else "",
        "workflow": WorkflowLabels(instance.tenant)[data["workflow"]] if "workflow" in data else "",
        "removed": ", ".join(data.get("removed", ())),
        "outcome": labelled("", outcome) if outcome else "",
        "variables": ", ".join(f"{key} = {_value(v)}" for key, v in list(values.items())[:8]),
        "resolution": mid_sentence(str(resolution)),
    }


def _value(value: Any) -> str:
    words = Truncator(in_words(value)).chars(60)
    return quoted(words) if isinstance(value, str) else words or _("nothing")
