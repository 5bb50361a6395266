"""A notice to people, which is stored with the turn and delivered after it."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from orchestra.core.expressions import EvaluationError
from orchestra.core.expressions.operators import describe
from orchestra.core.graph.specs import NotifySpec
from orchestra.core.kernel import facts, tasks
from orchestra.core.kernel.delta import Notification
from orchestra.core.kernel.evaluation import evaluate
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.host import Person
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, IncidentKind, Wait
from orchestra.core.values import Variables
from orchestra.core.values.facts import values_for_a_text
from orchestra.core.values.mistakes import show

MAX_RECIPIENTS = 5_000


def start(turn: Turn, token: TokenState, node: NotifySpec) -> None:
    """Add the notice to the delta, with the variables as they are now, and leave the node."""
    keys = _keys_of(turn, token, evaluate(turn, token, node.to, _as_people))
    if not (text := turn.host.text(token)):
        raise Fault(kind=IncidentKind.DEPLOYMENT, message=f"{node.id!r} has no text to send.")
    variables = _named_in(text, turn.variables(token))
    if "facts" in text and "facts" not in variables:
        variables["facts"] = _named_in(text, values_for_a_text(facts.shown_at(turn, token), text))
    turn.record(token, EventKind.NOTIFIED)
    notification = Notification(turn.delta.events[-1], keys, text, variables, [*token.secret_items])
    turn.delta.notifications.append(notification)
    turn.push(token, Wait.ROUTE)


def _named_in(text: str, values: Mapping[str, Any]) -> Variables:
    """Keep the values whose names occur in a text. A name may be several words."""
    words = set(re.findall(r"\w+", text))
    return {
        name: value
        for name, value in values.items()
        if name in words or (not name.isidentifier() and name in text)
    }


def _as_people(value: Any) -> set[Person]:
    """Read one user, or a list of users."""
    if isinstance(value, dict | bytes):
        raise EvaluationError(f"expected a list of users, but got {describe(value)}")
    is_one = isinstance(value, str) or not isinstance(value, Iterable)
    people = set()
    for item in [value] if is_one else value:
        if (person := tasks.as_person(item)) is None:
            raise EvaluationError(f"expected a user, but got {describe(item)}")
        people.add(person)
        if len(people) > MAX_RECIPIENTS:
            raise EvaluationError(f"it gave more than the limit of {MAX_RECIPIENTS} recipients")
    return people


def _keys_of(turn: Turn, token: TokenState, people: set[Person]) -> list[str]:
    """Return the users' keys, or raise `Fault` if one of `people` is no user at all.

    An inactive user is no fault, and is left out when the notice is delivered.
    """
    found = {str(user.key) for user in turn.host.users(people, None)}
    # There are also fewer users than names if one user is named twice, by key and by login.
    if len(found) < len(people):
        for person in sorted(people, key=lambda person: person.name):
            if not turn.host.users([person], None):
                message = f"A recipient of {token.node!r}, {show(person.name)}, is no user."
                raise Fault(kind=IncidentKind.NO_CANDIDATES, message=message)
    return sorted(found)
