"""A task: parked until a person completes it."""

from collections.abc import Iterable
from typing import Any

from orchestra.graph.expressions import EvaluationError
from orchestra.graph.fields import MAX_NAME, Function
from orchestra.graph.lowering import person_key
from orchestra.graph.problems import show
from orchestra.graph.specs import TaskSpec
from orchestra.kernel.delta import ENGINE, Author
from orchestra.kernel.evaluation import evaluate
from orchestra.kernel.host import Candidates, Fault
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, IncidentKind, TaskStatus, TokenStatus, Wait


def start(turn: Turn, token: Token, node: TaskSpec) -> None:
    candidates = Candidates(
        users=_people(turn, token, "users", node.users),
        groups=_people(turn, token, "groups", node.groups),
        exclude=_people(turn, token, "exclude", node.exclude),
        permission=node.permission or "",
        anyone=node.users is None and node.groups is None and node.permission is None,
    )
    if candidates != Candidates(anyone=True) and not turn.host.anyone_among(candidates):
        raise nobody(token, candidates)
    id = turn.host.new_id()
    token.wait(TokenStatus.PARKED, Wait.TASK)
    token.remember(task=id)
    if node.claim_timeout:
        token.remember(claim_timeout=node.claim_timeout)
    turn.delta.tasks.open(
        id,
        token,
        TaskStatus.OPEN,
        candidates=candidates,
        outcomes=list(node.outcomes),
        due_at=None if node.due is None else turn.now + node.due,
    )
    turn.record(token, EventKind.TASK_OPENED, task=id)


def hand(turn: Turn, token: Token, to: Author | None, by: Author = ENGINE) -> None:
    """Give the task to one user, or back to its candidates. The token is due as a claim lapses."""
    id, token.due_at = token.memo["task"], None
    if to is None:
        turn.delta.tasks.move(id, token, TaskStatus.OPEN, assignee_id=None)
        turn.record(token, EventKind.TASK_UNCLAIMED, by, task=id)
        return
    if to is by and "claim_timeout" in token.memo:
        token.due_at = turn.now + token.memo["claim_timeout"]
    turn.delta.tasks.move(id, token, TaskStatus.CLAIMED, assignee_id=to.key)
    kind = EventKind.TASK_CLAIMED if to is by else EventKind.TASK_ASSIGNED
    turn.record(token, kind, by, task=id, assignee=to.name)


def nobody(token: Token, candidates: Candidates) -> Fault:
    named = ", ".join(
        f"{role} {show(list(value) if isinstance(value, tuple) else value)}"
        for role in ("users", "groups", "permission", "exclude")
        if (value := getattr(candidates, role))
    )
    message = f"No active user may act on {token.node!r} ({named or 'it names nobody'})."
    return Fault(kind=IncidentKind.NO_CANDIDATES, message=message)


def _people(
    turn: Turn, token: Token, role: str, given: tuple[str, ...] | Function | None
) -> tuple[str, ...]:
    def keys(people: Any) -> tuple[str, ...]:
        if isinstance(people, str | bytes) or not isinstance(people, Iterable):
            raise EvaluationError(f"{role} must be a list, not {show(people)}")
        found = sorted({person_key(role, person) for person in people if person is not None})
        if bad := [key for key in found if len(key) > MAX_NAME or not key.isprintable()]:
            raise EvaluationError(f"{show(bad[0])} in {role} is no key or name")
        return tuple(found)

    people = evaluate(turn, token, given, keys) if isinstance(given, Function) else given
    return people or ()
