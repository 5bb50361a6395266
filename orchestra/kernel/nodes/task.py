"""A task: parked until a person completes it."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any
from uuid import UUID

from orchestra.expressions import EvaluationError
from orchestra.expressions.operators import quoted
from orchestra.graph.fields import MAX_NAME, Computed, Function, person_key
from orchestra.graph.specs import TaskSpec
from orchestra.kernel.delta import ENGINE, Author
from orchestra.kernel.evaluation import evaluate, time_of
from orchestra.kernel.host import Candidates, Fault, Person
from orchestra.kernel.state import TokenState
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, IncidentKind, TaskStatus, TokenStatus, Wait
from orchestra.values import storable_text
from orchestra.values.mistakes import show


def start(turn: Turn, token: TokenState, node: TaskSpec) -> None:
    candidates, assignee = offer(turn, token, node)
    id = turn.host.new_id()
    due_at = None if node.due is None else turn.now + node.due
    if node.due_at:
        due_at = time_of(turn, token, node.due_at)
    token.wait(TokenStatus.PARKED, Wait.TASK)
    token.task_id = id
    if node.claim_timeout:
        token.claim_timeout = node.claim_timeout
    turn.delta.tasks.open(
        id,
        token,
        TaskStatus.OPEN,
        candidates=candidates,
        outcomes=list(node.outcomes),
        due_at=due_at,
    )
    turn.record(token, EventKind.TASK_OPENED, task=id)
    if assignee:
        give(turn, token, assignee)


def offer(turn: Turn, token: TokenState, node: TaskSpec) -> tuple[Candidates, Author | None]:
    """Work out who may act on the task, and whose it is from the start."""
    assignee = _assignee(turn, token, node.assignee) if node.assignee else None
    named = (node.assignee, node.users, node.groups, node.permission)
    candidates = Candidates(
        users=_people(turn, token, "users", node.users)
        + ((str(assignee.key),) if assignee else ()),
        groups=_people(turn, token, "groups", node.groups),
        exclude=_people(turn, token, "exclude", node.exclude),
        permission=node.permission or "",
        anyone=all(people is None for people in named),
    )
    if candidates != Candidates(anyone=True) and not turn.host.anyone_among(candidates):
        raise nobody(token, candidates)
    if assignee and str(assignee.key) in candidates.exclude:
        return candidates, None
    return candidates, assignee


def give(turn: Turn, token: TokenState, to: Author | None, by: Author = ENGINE) -> None:
    """Give the task to one user, or with None back to its candidates.

    If `to` is `by` it is a claim, and the token comes due when that claim lapses.
    """
    id = token.task_id
    token.due_at = None
    if to is None:
        turn.delta.tasks.move(id, token, TaskStatus.OPEN, assignee_id=None, draft={})
        turn.record(token, EventKind.TASK_UNCLAIMED, by, task=id)
        return
    if to is by and token.claim_timeout is not None:
        token.due_at = turn.now + token.claim_timeout
    draft: dict[str, Any] = {} if to is by else {"draft": {}}
    turn.delta.tasks.move(id, token, TaskStatus.CLAIMED, assignee_id=to.key, **draft)
    kind = EventKind.TASK_CLAIMED if to is by else EventKind.TASK_ASSIGNED
    turn.record(token, kind, by, task=id, assignee=to.name)


def nobody(token: TokenState, candidates: Candidates) -> Fault:
    named = ", ".join(
        f"{role} {show(list(value) if isinstance(value, tuple) else value)}"
        for role in ("users", "groups", "permission", "exclude")
        if (value := getattr(candidates, role))
    )
    message = f"No active user may act on {token.node!r} ({named or 'it names nobody'})."
    return Fault(kind=IncidentKind.NO_CANDIDATES, message=message)


def no_subject(node: str) -> Fault:
    message = f"The subject of the task {node!r} has been deleted."
    return Fault(kind=IncidentKind.STALLED, message=message)


def _person(value: Any) -> Person | None:
    if value is None or value == "":
        return None
    if hasattr(value, "get_username"):
        return Person(str(value.pk), is_key=True)
    if isinstance(value, float | Decimal) and value % 1 == 0:
        value = int(value)
    return Person(
        storable_text(str(value), MAX_NAME), is_key=type(value) is int or isinstance(value, UUID)
    )


def _assignee(turn: Turn, token: TokenState, given: str | Function) -> Author | None:
    if (wanted := evaluate(turn, token, given, _person)) is None:
        return None
    if not (found := turn.host.users([wanted])):
        who = f"with the key {wanted.name}" if wanted.is_key else show(wanted.name)
        message = f"The assignee of {token.node!r}, {who}, is no active user."
        raise Fault(kind=IncidentKind.NO_CANDIDATES, message=message)
    return found[0]


def _people(
    turn: Turn, token: TokenState, role: str, given: tuple[str, ...] | Function | Computed | None
) -> tuple[str, ...]:
    """Work out a task's users, groups or exclusions, as keys or names."""

    def keys(people: Any) -> tuple[str, ...]:
        if isinstance(people, str | bytes) or not isinstance(people, Iterable):
            raise EvaluationError(f"{role} must be a list, not {quoted(people)}")
        found = sorted({person_key(role, person) for person in people if person is not None})
        if bad := [key for key in found if len(key) > MAX_NAME or not key.isprintable()]:
            raise EvaluationError(f"{quoted(bad[0])} in {role} is no key or name")
        return tuple(found)

    def listed(value: Any) -> list[Any]:
        if isinstance(value, str):
            value = [name.strip() for name in value.split(",")]
        values = value if isinstance(value, list) else [value]
        keys(values)
        return values

    if isinstance(given, Computed):
        named = evaluate(turn, token, given.expression, listed)
        if role == "groups":
            return keys(named)
        wanted = {person for person in map(_person, named) if person}
        # Someone who is excluded stays so if their account is made active again.
        found = turn.host.users(wanted, inactive_too=role == "exclude")
        return tuple(sorted({str(user.key) for user in found}))
    people = evaluate(turn, token, given, keys) if isinstance(given, Function) else given
    return people or ()
