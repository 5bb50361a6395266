"""Opening a task, working out who may act on it, and giving it to one of them.

A task's candidates are the users who may act on it, and its holder is the one who has it now. A
stand-in is a user who acts on behalf of an absent user.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from orchestra.core.expressions import EvaluationError
from orchestra.core.expressions.operators import quoted
from orchestra.core.graph.fields import MAX_NAME, Computed, Function, person_key
from orchestra.core.graph.specs import NodeSpec, TaskSpec
from orchestra.core.kernel import ballots, incidents, times, variables
from orchestra.core.kernel.delta import ENGINE, Author, Candidates, Change
from orchestra.core.kernel.evaluation import as_time, evaluate, quote
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.host import Person
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, IncidentKind, TaskStatus, TokenStatus, Wait
from orchestra.core.values import storable_text
from orchestra.core.values.mistakes import show


def open(
    turn: Turn,
    token: TokenState,
    node: TaskSpec,
    candidates: Candidates,
    assignee: Author | None,
    due_at: datetime | None,
) -> None:
    """Park the token, and create its task for the candidates, assigned if there is an assignee."""
    # All who take part see a task's name, and a design may not show them its private answers.
    if node.title and not turn.graph(token.instance).document.release:
        with suppress(Fault):  # The task is then shown by its node's label.
            title = " ".join(evaluate(turn, token, node.title, str).split())
            token.title = incidents.printable(token, title, MAX_NAME)
    token.wait(TokenStatus.PARKED, Wait.TASK)
    token.task_id = turn.host.new_id()
    # After a retry or a redrive, the token still has the notes of its last task.
    del token.holder, token.returns_to
    note_claim_timeout(token, node)
    fields: dict[str, Any] = {"outcomes": list(node.outcomes), "due_at": due_at}
    fields["release_version"] = token.version or turn.graph(token.instance).document.release
    change = turn.delta.tasks.open(token.task_id, token, TaskStatus.OPEN, **fields)
    change.candidates = candidates
    turn.record(token, EventKind.TASK_OPENED, task=token.task_id)
    if assignee:
        assign(turn, token, assignee)


def is_open(token: TokenState) -> bool:
    return token.status is TokenStatus.PARKED and token.waits_for is Wait.TASK


def due_time(turn: Turn, token: TokenState, node: TaskSpec) -> datetime | None:
    """Return when a task that opens now is due, or None if it has no due time."""

    def as_time_or_none(value: Any) -> datetime | None:
        return None if value is None else as_time(turn, value)

    if node.due_at:
        moment: datetime | None = evaluate(turn, token, node.due_at, as_time_or_none)
        return moment
    return None if node.due is None else times.later(turn, token, node, "due", turn.now)


def note_claim_timeout(token: TokenState, node: TaskSpec) -> None:
    """Copy the node's claim timeout to its token, so that a claim need not read the graph."""
    del token.claim_timeout
    del token.follows_calendar
    if node.claim_timeout:
        token.claim_timeout = node.claim_timeout
    if "claim_timeout" in node.working:
        token.follows_calendar = True


def claim_lapses_at(turn: Turn, token: TokenState) -> datetime | None:
    """Give the time at which a claim that is made now would lapse."""
    if token.follows_calendar:
        return times.later(turn, token, turn.node(token), "claim_timeout", turn.now)
    return None if token.claim_timeout is None else turn.now + token.claim_timeout


class Offer(NamedTuple):
    """Whom a task is for."""

    candidates: Candidates
    assignee: Author | None
    fault: Fault | None = None  # Set if nobody may act, or if the assignee is no active user.


def offer(turn: Turn, token: TokenState, node: TaskSpec) -> Offer:
    """Work out a task's candidates and its first assignee."""
    wanted = evaluate(turn, token, node.assignee, as_person) if node.assignee else None
    found = turn.host.users([wanted], token.instance.tenant) if wanted else []
    assignee = found[0] if found else None
    # A task names its assignee even if they have left, so that a hand-over of their tasks finds it.
    if wanted and not found:
        found = turn.host.users_ever_in([wanted], token.instance.tenant)
    named = (node.assignee, node.users, node.groups, node.permission)
    candidates = Candidates(
        users=_people(turn, token, "users", node.users) + tuple(str(user.key) for user in found),
        groups=_people(turn, token, "groups", node.groups),
        exclude=excluded(turn, token, node),
        permission=node.permission or "",
        anyone=all(people is None for people in named),
    )
    has_anyone = turn.host.anyone_among(candidates, token.instance.tenant)
    if wanted and not assignee:
        return Offer(candidates, None, _no_active_user(turn, token, wanted, "The assignee"))
    if not has_anyone:
        return Offer(candidates, None, nobody(turn, token, candidates))
    # Exclusion wins over assignment, so the task is left open to the other candidates.
    if assignee and str(assignee.key) in candidates.exclude:
        return Offer(candidates, None)
    return Offer(candidates, assignee)


def offer_again(turn: Turn, token: TokenState) -> None:
    """Work out afresh whom an open task is for, or raise `Fault` if there is still nobody.

    This runs when an operator retries the task's incident. A holder who is back keeps the task.
    """
    node = turn.node(token)
    assert isinstance(node, TaskSpec)
    holder = token.holder
    if holder and holder not in excluded(turn, token, node) and find_user(turn, token, holder):
        return
    candidates, assignee, fault = offer(turn, token, node)
    if fault:
        raise fault
    turn.delta.tasks.move(token.task_id, token, "").candidates = candidates
    if assignee:
        assign(turn, token, assignee)
    else:
        give_back(turn, token)


def excluded(turn: Turn, token: TokenState, node: TaskSpec) -> tuple[str, ...]:
    """Return the keys of the users whom the node excludes, or who have no vote left."""
    named = _people(turn, token, "exclude", node.exclude)
    return tuple(sorted({*named, *ballots.barred(turn, token)}))


def claim(turn: Turn, token: TokenState, by: Author) -> None:
    """Give the task to the user `by`, who claims it. The token comes due when the claim lapses."""
    lapses_at = claim_lapses_at(turn, token)
    holder = token.holder
    change = _change_hands(turn, token, by)
    token.due_at = lapses_at
    if by.stands_in_for:  # It stays that user's too, and is theirs alone once they are back.
        token.holder = str(by.stands_in_for.key)
        change.named.append(("held_for", token.holder))
        # The absent user held the task already, so `give_back` returns the task to that user.
        if holder == token.holder:
            token.returns_to = holder
    turn.record(token, EventKind.TASK_CLAIMED, by, task=token.task_id, assignee=by.name)


def assign(turn: Turn, token: TokenState, to: Author, by: Author = ENGINE, **details: Any) -> None:
    """Assign the task to the user `to`, and clear its draft. `by` is whoever assigns it.

    Unlike a claim, an assignment does not lapse.
    """
    _change_hands(turn, token, to).fields["draft"] = {}
    assignment = {"task": token.task_id, "assignee": to.name, "assignee_id": to.key}
    turn.record(token, EventKind.TASK_ASSIGNED, by, **assignment, **details)


def give_back(turn: Turn, token: TokenState, by: Author = ENGINE) -> None:
    """Take a task from its holder, and offer it to its candidates again.

    A task that a stand-in had claimed from a user goes back to that user instead.
    """
    # `returns_to` is the holder from whom a stand-in claimed the task. If that holder is the one
    # who gives the task back, the task is reopened.
    goes_back = token.returns_to not in (None, str(by.key))
    if goes_back and (holder := find_user(turn, token, str(token.returns_to))):
        assign(turn, token, holder, by)
        # If the holder had the task by a claim, it stays a claim and becomes no assignment.
        turn.delta.tasks[token.task_id].keeps_claim = True
        return
    _change_hands(turn, token, None).fields["draft"] = {}
    turn.record(token, EventKind.TASK_UNCLAIMED, by, task=token.task_id)


def note_who_answered(turn: Turn, token: TokenState, by: Author) -> None:
    """Keep who has answered a task, and for whom, if its node has `answered_by`.

    An answer replaces that of an earlier visit. Answers that can run side by side add up.
    """
    node = turn.node(token)
    if not (isinstance(node, TaskSpec) and node.answered_by):
        return
    graph = turn.graph_of(token)
    repeats = any(getattr(graph.nodes[id], "for_each", None) for id in graph.around(node.id))
    by_node = token.instance.variables.get(node.answered_by)
    by_node = by_node if isinstance(by_node, dict) else {}
    keys = {str(one.key) for one in (by, by.stands_in_for) if one and one.key is not None}
    keys.update(by_node.get(node.id, ()) if repeats else ())
    variables.assign(turn, token.instance, {node.answered_by: by_node | {node.id: sorted(keys)}})


def _change_hands(turn: Turn, token: TokenState, to: Author | None) -> Change:
    """Make `to` the task's holder, or with None reopen the task. Returns the change to its row."""
    # At a task, the token's due time is when the claim lapses, and not when the task is due.
    token.due_at = None
    token.holder = str(to.key) if to else None
    del token.returns_to
    status = TaskStatus.CLAIMED if to else TaskStatus.OPEN
    change = turn.delta.tasks.move(token.task_id, token, status, assignee_id=to and to.key)
    change.changed_hands = True
    if to:
        # A "held" row records each user who has or has had the task.
        change.named.append(("held", str(to.key)))
    return change


def tenant_remark(turn: Turn, token: TokenState) -> str:
    """Return a sentence about the tenant for an error, if that may be why no user was found."""
    if not turn.host.confines_to_tenants:
        return ""
    if tenant := token.instance.tenant:
        return f" Only users of the tenant {tenant!r} count."
    return " The instance has no tenant. Was tenant= left out of its start?"


def nobody(turn: Turn, token: TokenState, candidates: Candidates) -> Fault:
    """Return the fault for a task that has no active user among its candidates."""
    named = ", ".join(
        f"{role} {show(list(value) if isinstance(value, tuple) else value)}"
        for role in ("users", "groups", "permission", "exclude")
        if (value := getattr(candidates, role))
    )
    message = f"No active user may act on {token.node!r} ({named or 'it names nobody'})."
    if not (candidates.users or candidates.groups):
        message += _what_gave_nobody(turn.node(token))
    message += tenant_remark(turn, token)
    return Fault(kind=IncidentKind.NO_CANDIDATES, message=message)


def _what_gave_nobody(node: NodeSpec) -> str:
    """Return a sentence for each of the node's expressions that should have named candidates."""
    sentences = []
    for role in ("assignee", "users", "groups"):
        given = getattr(node, role, None)
        expression = given.expression if isinstance(given, Computed) else given
        if isinstance(expression, str | Function):
            sentences.append(f" For its {role}, {quote(expression)} gave nobody.")
    return "".join(sentences)


def no_subject(node: str) -> Fault:
    message = f"The subject of the task {node!r} has been deleted."
    return Fault(kind=IncidentKind.STALLED, message=message)


def as_person(value: Any) -> Person | None:
    """Read a value as a person. A user, a whole number or a UUID is a key, and text is a name."""
    if value is None or value == "":
        return None
    if hasattr(value, "get_username"):
        return Person(str(value.pk), is_key=True)
    if isinstance(value, float | Decimal) and _is_a_whole_number(value):
        value = int(value)
    return Person(
        storable_text(str(value), MAX_NAME), is_key=type(value) is int or isinstance(value, UUID)
    )


def _is_a_whole_number(value: float | Decimal) -> bool:
    """Say whether a number is whole and short enough for a key. A huge one is too slow to write."""
    number = Decimal(value)
    return number.is_finite() and number.adjusted() < MAX_NAME and number == number.to_integral()


def find_user(turn: Turn, token: TokenState, key: str) -> Author | None:
    """Return the active user with this key in the instance's tenant, or None."""
    found = turn.host.users([Person(key, is_key=True)], token.instance.tenant)
    return found[0] if found else None


def active_user(turn: Turn, token: TokenState, wanted: Person, role: str) -> Author:
    """Find someone whom the workflow names in a role, such as "The assignee", or raise `Fault`."""
    if found := turn.host.users([wanted], token.instance.tenant):
        return found[0]
    raise _no_active_user(turn, token, wanted, role)


def user_or_leaver(turn: Turn, token: TokenState, wanted: Person, role: str) -> Author:
    """Do what `active_user` does, but also find a user who has left."""
    tenant = token.instance.tenant
    if found := turn.host.users([wanted], tenant) or turn.host.users_ever_in([wanted], tenant):
        return found[0]
    raise _no_active_user(turn, token, wanted, role)


def _no_active_user(turn: Turn, token: TokenState, wanted: Person, role: str) -> Fault:
    who = f"with the key {wanted.name}" if wanted.is_key else show(wanted.name)
    message = f"{role} of {token.node!r}, {who}, is no active user.{tenant_remark(turn, token)}"
    return Fault(kind=IncidentKind.NO_CANDIDATES, message=message)


def _people(
    turn: Turn, token: TokenState, role: str, given: tuple[str, ...] | Function | Computed | None
) -> tuple[str, ...]:
    """Return the keys or names that a task's `users`, `groups` or `exclude` option gives.

    `role` says which option it is. A `Computed` expression may also give one person, or text with
    commas, and may name users by login.
    """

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
        is_several = isinstance(value, Iterable) and not isinstance(value, dict)
        values = list(value) if is_several else [value]
        # Called only to refuse a bad name here, where `evaluate` turns the error into a fault.
        keys(values)
        return values

    if isinstance(given, Computed):
        named = evaluate(turn, token, given.expression, listed)
        if role == "groups":
            return keys(named)
        wanted = {person for person in map(as_person, named) if person}
        # Someone who is excluded stays so if their account is made active again.
        found = turn.host.users(wanted, None if role == "exclude" else token.instance.tenant)
        if role == "users" and len(found) < len(wanted):  # So that a hand-over finds the task.
            found = turn.host.users_ever_in(wanted, token.instance.tenant)
        return tuple(sorted({str(user.key) for user in found}))
    people = evaluate(turn, token, given, keys) if isinstance(given, Function) else given
    return people or ()
