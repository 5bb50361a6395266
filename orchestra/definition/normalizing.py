"""Turns options, as users write them, into the plain data of a draft.

A draft is a workflow that is still being built. Its nodes hold no Python: `draft.expression` binds
a function to the node under a role and returns a reference, and returns other values unchanged.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from django.utils.functional import Promise

from orchestra.core.graph.draft import Draft
from orchestra.core.graph.fields import Function, Raw, person_key
from orchestra.core.values.calendars import Calendar, WorkingTime
from orchestra.core.values.durations import counts_months
from orchestra.core.values.mistakes import show
from orchestra.definition.options import ForEach, Limit, Quorum, Retry

_DURATION = re.compile(r"\s*[-+]?PT?(\d|\s*$)")  # Other text is an expression.


def normalize(draft: Draft, id: str, options: Raw) -> Raw:
    """Turn a node's options into plain data, and bind the functions among them to the draft.

    An option of the wrong type passes through unchanged, for the compiler to report.
    """
    plain = with_calendars(draft, id, options)
    if counts_months(plain.get("due")):
        plain["due"] = json.dumps(plain["due"])
    due = plain.get("due")
    if callable(due) or (isinstance(due, str) and not _DURATION.match(due)):
        # The document keeps a duration in `due`, and an expression for a time in `due_at`.
        plain |= {"due": None, "due_at": draft.expression(id, "due", due)}
    if isinstance(plain.get("approval"), dict):
        given = plain["approval"].items()
        plain["approval"] = {role: draft.expression(id, role, value) for role, value in given}
    for role in ("until", "match", "subject", "compensate", "assignee", "holds", "key", "to"):
        plain[role] = draft.expression(id, role, options.get(role))
    if counts_months(plain.get("after")) and not plain["until"]:
        plain["until"] = json.dumps(plain.pop("after"))
    if isinstance(outcomes := options.get("outcomes"), Mapping):
        plain["outcomes"] = _labelled_outcomes(draft, id, outcomes)
    # A class is not plain data, so the document records only that there is a form.
    if (form := options.get("form")) is not None:
        draft.bind(id, "form", form)
        plain["form"] = Function(role="form")
    for role in ("users", "groups", "exclude"):
        plain[role] = _people(draft, id, role, options.get(role))
    for role in ("inputs", "outputs", "values"):
        if (named := options.get(role)) == "all":
            plain |= {role: None, f"all_{role}": True}
        elif isinstance(named, Mapping):
            plain[role] = {k: draft.expression(id, f"{role}:{k}", v) for k, v in named.items()}
    join = options.get("join")
    if isinstance(join, Quorum):
        plain |= {"join": "quorum", "quorum": _quorum(draft, id, "quorum", join)}
    for_each = options.get("for_each")
    if isinstance(for_each, ForEach):
        plain["for_each"] = _for_each(draft, id, for_each)
    retry = options.get("retry")
    if isinstance(retry, Retry):
        plain["retry"] = _retry(draft, id, retry)
    limit = options.get("limit")
    if isinstance(limit, Limit):
        plain["limit"] = vars(limit) | {"key": draft.expression(id, "limit", limit.key)}
    return plain


def with_calendars(draft: Draft, id: str, options: Raw) -> Raw:
    """Replace each `WorkingTime` option with its amount, and bind its calendar to the draft.

    The option `working` then tells the kernel which amounts count in which calendar.
    """
    plain = dict(options)
    for option in ("after", "every", "due", "claim_timeout", "remind"):
        span = options.get(option)
        if isinstance(span, WorkingTime):
            calendar = draft.expression(id, f"calendar:{option}", _calendar_function(span.calendar))
            plain[option] = span.amount
            plain.setdefault("working", {})[option] = {"unit": span.unit, "calendar": calendar}
    return plain


def with_months(options: Raw) -> Raw:
    """Turn a timeout's duration in months, which has no fixed length, into an expression."""
    plain = dict(options)
    if counts_months(plain.get("after")):
        plain["at"] = json.dumps(plain.pop("after"))
    times = plain.get("times")
    is_a_count = times is None or (type(times) is int and 0 < times < 1_000_000)
    if counts_months(plain.get("every")) and is_a_count:
        plain["cycle"] = json.dumps(f"R{plain.pop('times') or ''}/{plain.pop('every').strip()}")
    return plain


def _calendar_function(calendar: Calendar) -> Callable[[object], Calendar]:
    """Wrap a calendar in a function, since only functions can be bound in an expression's place."""
    return lambda ctx: calendar


def people_as_expression(people: Any) -> Any:
    """Turn a list of users, keys or logins into the text of an expression that gives that list.

    A queryset becomes a function, so that it is read afresh for each instance. Anything else is an
    expression already.
    """
    if isinstance(people, list | tuple):
        keys = [getattr(person, "pk", person) for person in people]
        return json.dumps(keys, default=str, ensure_ascii=False)
    if hasattr(people, "all"):
        return lambda ctx: people.all()
    return people


def _labelled_outcomes(draft: Draft, id: str, labels: Mapping[Any, Any]) -> list[Any]:
    """Note the outcomes' labels, which are no part of the version, and return the outcomes."""
    for outcome, label in labels.items():
        if not isinstance(label, str | Promise | None):
            problem = f"{id!r} labels the outcome {show(outcome)} with {show(label)}."
            draft.complain(id, problem, "Give text, or a lazy translation.")
    given = {outcome: label for outcome, label in labels.items() if label is not None}
    draft.outcome_labels[str(id)] = given
    return list(labels)


def _people(draft: Draft, id: str, role: str, given: Any) -> Any:
    """Return a fixed list of users or groups as sorted keys, and anything else as an expression."""
    if isinstance(given, list | tuple | set | frozenset):
        return sorted({person_key(role, person) for person in given})
    return draft.expression(id, role, given)


def _quorum(draft: Draft, id: str, role: str, quorum: Quorum) -> Raw:
    """Return a quorum as plain data. If its `when` is a function, that is bound under `role`."""
    return vars(quorum) | {"when": draft.expression(id, role, quorum.when)}


def _for_each(draft: Draft, id: str, for_each: ForEach) -> Raw:
    """Return a for-each as plain data. An `until` that is a `Quorum` moves to the key "quorum"."""
    plain = vars(for_each) | {"over": draft.expression(id, "over", for_each.over)}
    plain["result"] = draft.expression(id, "result", for_each.result)
    until = plain.pop("until")
    if isinstance(until, Quorum):
        return plain | {"quorum": _quorum(draft, id, "until", until)}
    return plain | {"until": draft.expression(id, "until", until)}


def _retry(draft: Draft, id: str, retry: Retry) -> Raw:
    """Return a retry policy as plain data. Its exception classes are bound to the draft instead."""
    policy = asdict(retry)
    on = policy.pop("on")
    kinds = tuple(on) if isinstance(on, tuple | list) else (on,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        draft.complain(id, f"{id!r} retries on {show(on)}.", "Give exception classes.")
    draft.bind(id, "retry_on", kinds)
    return policy
