"""`flow.approval`: a task for each approver, under a for-each with a quorum.

Each task has watchers of its own, with a `duty`: to remind its holder, to escalate it when it is
due, or to hold the incident of a task that nobody can answer (see `alerts`).

A task's approver is the user for whom the task was opened. Its holder is the user who has it now,
and may be another after a reassignment or an escalation.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from orchestra.core.expressions import EvaluationError
from orchestra.core.expressions.operators import describe
from orchestra.core.graph.specs import TaskSpec
from orchestra.core.graph.specs.policies import ApprovalSpec, QuorumSpec
from orchestra.core.kernel import (
    added_approvers,
    alerts,
    ballots,
    facts,
    incidents,
    tasks,
    teardown,
    times,
)
from orchestra.core.kernel.delta import Author, Candidates
from orchestra.core.kernel.evaluation import evaluate
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.host import Person
from orchestra.core.kernel.nodes import wait
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, IncidentKind, Role, TokenStatus, Wait
from orchestra.core.values.facts import differences
from orchestra.exceptions import Conflict, InvalidInput

MAX_APPROVERS = 100


def begin(turn: Turn, token: TokenState, node: TaskSpec) -> list[Any]:
    """Check that an approval can succeed, note its requester, and return the approvers' keys.

    Raises `Fault` if there are too few approvers, or if the requester is among them.
    """
    approval, quorum = _options(node)
    _check_subject(turn, token)
    # These are read first. An edit that comes before the approvers are read then shows as a change.
    present = facts.shown_at(turn, token)
    requester = _requester(turn, token, approval)
    asked = approvers(turn, token, node)
    if not asked:
        raise _no_candidates(f"{node.id!r} has no approver.")
    if requester in asked:
        raise _no_candidates(f"{asked[requester].name} asked for {node.id!r}, and is an approver.")
    needed = quorum.needed(len(asked))
    if needed > len(asked):
        raise _no_candidates(f"{node.id!r} needs {needed} approvers, and has {len(asked)}.")
    token.requester = requester
    if differences(token.baseline, present):  # An incident has held up the new round.
        del token.standing_yes
    if present:
        token.baseline = present
    first = _seat_of_the_standing_yes(token, asked)
    return [asked[key].key for key in sorted(asked, key=lambda key: key != first)]


def approvers(turn: Turn, token: TokenState, node: TaskSpec) -> dict[str, Author]:
    """Read the approvers that the workflow names, in order and by key, or raise `Fault`."""
    assert node.for_each
    people = evaluate(turn, token, node.for_each.over, _as_people)
    # A leaver gets a task too, which stays open beside an incident until it is reassigned.
    users = [tasks.user_or_leaver(turn, token, person, "An approver") for person in people]
    return {str(user.key): user for user in users}


def seats(turn: Turn, approval: TokenState) -> dict[str, TokenState]:
    """Return a round's items, answered or not, in order and by their approvers' keys."""
    turn.tree.load_all(approval.instance)
    items = [*turn.tree.finished_items(approval), *turn.tree.children(approval, Role.ITEM)]
    items.sort(key=lambda item: item.position or 0)
    return {str(item.locals["approver"]): item for item in items}


def _seat_of_the_standing_yes(approval: TokenState, asked: dict[str, Author]) -> str | None:
    """Return the approver for whom a yes stands in a round that begins again, if any does."""
    if (yes := approval.standing_yes) is None:
        return None
    for key in (yes["approver"], str(yes["result"]["by"])):
        if key in asked or key in approval.added_approvers:
            approval.standing_yes = yes | {"approver": key}
            return str(key)
    del approval.standing_yes
    return None


def _takes_the_standing_yes(turn: Turn, token: TokenState, excluded: tuple[str, ...]) -> bool:
    """Answer an item with the yes that began its round again, if it is that approver's item."""
    approval = turn.tree.parent(token)
    assert approval
    yes = approval.standing_yes
    if yes is None or yes["approver"] != str(token.locals["approver"]):
        return False
    del approval.standing_yes
    result = yes["result"]
    voters = {str(key) for key in (result["by"], result.get("on_behalf_of")) if key is not None}
    if not voters.isdisjoint(excluded):
        return False
    ballots.bar(turn, approval, voters, but_for=token)
    wait.answer(turn, token, "approve", result)
    return True


def add(turn: Turn, task: TokenState, user: Author, by: Author) -> None:
    """Ask one more approver in the round of this task, or raise the reason why not."""
    node = turn.node(task)
    approval = turn.tree.parent(task)
    if not (isinstance(node, TaskSpec) and node.approval and node.approval.add_approvers):
        raise InvalidInput(f"{task.node!r} is no approval with add_approvers=True.")
    assert approval
    key = str(user.key)
    items = seats(turn, approval)
    holders = {item.holder for item in items.values() if item.live}
    if key in items or key in holders:
        raise Conflict(f"{user.name} is among the approvers already.")
    if approval.item_count >= MAX_APPROVERS:
        raise InvalidInput(f"{task.node!r} has the limit of {MAX_APPROVERS} approvers.")
    item = added_approvers.add(turn, approval, user.key)
    if key in tasks.excluded(turn, item, node):
        raise ballots.NoVote(f"{user.name} asked for this, has voted on it or is excluded from it.")
    for other in filter(tasks.is_open, items.values()):
        ballots.note_approvers(turn, other, [key])
    who = {"task": task.task_id, "assignee": user.name, "assignee_id": user.key}
    turn.record(approval, EventKind.APPROVER_ADDED, by, **who)


def ask_the_added_again(turn: Turn, approval: TokenState) -> None:
    """In a round that has begun again, ask those who were added and are not listed now."""
    listed = seats(turn, approval)
    keys = [key for key in approval.added_approvers if key not in listed]
    del approval.added_approvers
    for key in keys:
        known = turn.host.users([Person(key, is_key=True)], None)
        added_approvers.add(turn, approval, known[0].key if known else key)


def _requester(turn: Turn, token: TokenState, approval: ApprovalSpec) -> str:
    """Return the key of the user who asked for the approval: by default, the instance's starter."""
    if approval.requester is None:
        key = token.instance.started_by_id
    else:
        person = evaluate(turn, token, approval.requester, tasks.as_person)
        found = turn.host.users([person], None) if person else []
        key = found[0].key if found else None
    if key is None:
        hint = "Start it with by=, or give the approval requester=."
        raise _no_candidates(f"{token.node!r} has no requester to keep from approving it. {hint}")
    return str(key)


def _as_people(value: Any) -> list[Person]:
    """Read one user, or a list of users, as a list of approvers without duplicates."""
    is_one = isinstance(value, str) or not isinstance(value, Iterable)
    if isinstance(value, dict | bytes):
        raise EvaluationError(f"expected a list of users, but got {describe(value)}")
    people: dict[Person, None] = {}
    for item in [value] if is_one else value:
        if (person := tasks.as_person(item)) is None:
            raise EvaluationError(f"expected a user, but got {describe(item)}")
        people[person] = None
        if len(people) > MAX_APPROVERS:
            raise EvaluationError(f"it gave more than the limit of {MAX_APPROVERS} approvers")
    return list(people)


def ask(turn: Turn, token: TokenState, node: TaskSpec) -> None:
    """Open one approver's task, with watchers for its reminder and its escalation."""
    _check_subject(turn, token)
    candidates = candidates_for(turn, token, node)
    if _takes_the_standing_yes(turn, token, candidates.exclude):
        return
    due_at = tasks.due_time(turn, token, node)
    remind_at = alerts.next_reminder(turn, token, node)
    approver = _next_holder(turn, token, candidates.exclude)
    teardown.disarm(turn, token)  # After a retry or a redrive, it has those of its last task.
    tasks.open(turn, token, node, candidates, approver, due_at)
    ballots.note_approvers(turn, token, _other_approvers(turn, token))
    # Set even to None, since `asks_an_approver` tests for the presence of this note.
    token.task_due_at = due_at
    if remind_at:
        alerts.add_watcher(turn, token, "remind", remind_at)
    if due_at and _options(node)[0].escalate_to:
        alerts.add_watcher(turn, token, "escalate", due_at)
    # The task stays open with no holder, and an incident asks an operator to reassign it.
    if approver is None:
        alert(turn, token)


def _other_approvers(turn: Turn, token: TokenState) -> list[str]:
    """Return the keys of the round's other approvers, whether or not they have been asked yet."""
    approval = turn.tree.parent(token)
    assert approval
    if approval.item_count == 1:
        return []
    return [key for key, item in seats(turn, approval).items() if item is not token]


def candidates_for(turn: Turn, token: TokenState, node: TaskSpec) -> Candidates:
    """Return who may act on one approver's task: that approver, unless excluded."""
    approver = str(token.locals["approver"])
    return Candidates(users=(approver,), exclude=tasks.excluded(turn, token, node))


def outcome(answers: list[Any], verdict: str | None) -> str:
    """Return a whole approval's outcome, from its answers and its quorum's verdict."""
    if any(map(sends_back, answers)):
        return "send_back"
    return "approve" if verdict == "met" else "reject"


def sends_back(answer: Any) -> bool:
    """Say whether a task's result has the outcome "send_back", which ends the whole approval."""
    return isinstance(answer, dict) and answer.get("outcome") == "send_back"


def after_an_answer(turn: Turn, approval: TokenState) -> None:
    """Find a new holder for each open task whose holder has now voted, and so cannot answer it."""
    turn.tree.load_all(approval.instance)
    node = turn.node(approval)
    assert isinstance(node, TaskSpec)
    added_approvers.withdraw_the_unneeded(turn, approval, _options(node)[1])
    for token in list(turn.tree.children(approval, Role.ITEM)):
        if not tasks.is_open(token):
            continue
        holder = token.holder or str(token.locals["approver"])
        if holder in ballots.barred(turn, token):
            find_a_holder(turn, token)


def find_a_holder(turn: Turn, token: TokenState) -> None:
    """Return a task to its own approver, or if they cannot answer it, open an incident."""
    if approver := _next_holder(turn, token, _excluded(turn, token)):
        tasks.assign(turn, token, approver)
    else:
        alert(turn, token)


def alert(turn: Turn, token: TokenState) -> None:
    """Open an incident beside the token's task, because its approver cannot answer it."""
    alerts.open(turn, token, _unanswerable(turn, token))


def move_due_time(turn: Turn, token: TokenState, due_at: datetime | None) -> None:
    """Note a task's new due time, and move its pending escalation there. None cancels that."""
    token.task_due_at = due_at
    for watcher in list(turn.tree.children(token, Role.WATCHER)):
        # An escalation that has already succeeded has no watcher, and is not repeated.
        if watcher.duty == "escalate":
            teardown.withdraw(turn, [watcher])
            if due_at:
                alerts.add_watcher(turn, token, "escalate", due_at)


def why_not_migrate(token: TokenState, was: TaskSpec, now: TaskSpec) -> str | None:
    """Return why an approval that has begun cannot move from node `was` to `now`, or None.

    The text completes the sentence "the target version has …".
    """
    approval, quorum = _options(now)
    asked = added_approvers.listed_items(token).total
    if quorum.needed(asked) > asked:
        return f"a need for more approvals than the {asked} who are asked."
    if approval.requester != _options(was)[0].requester:
        return f"another requester for {now.id!r}, which has begun."
    return None


def update_duties(turn: Turn, token: TokenState, was: TaskSpec, now: TaskSpec) -> None:
    """After a migration, start the duties that are new and withdraw those that have gone."""
    escalates = _options(now)[0].escalate_to is not None
    wanted = {"remind": now.remind is not None, "escalate": escalates, "alert": True}
    watchers = turn.tree.children(token, Role.WATCHER)
    teardown.withdraw(turn, [watcher for watcher in watchers if not wanted[str(watcher.duty)]])
    if now.remind and not was.remind:
        alerts.add_watcher(turn, token, "remind", times.later(turn, token, now, "remind", turn.now))
    if escalates and token.task_due_at and not _options(was)[0].escalate_to:
        alerts.add_watcher(turn, token, "escalate", token.task_due_at)


def do_duty(turn: Turn, watcher: TokenState) -> None:
    """Do a watcher's duty: remind the task's holder, escalate the task, or look for a holder again.

    This runs when the watcher's time comes, and when its incident is retried or skipped.
    """
    token = turn.tree.parent(watcher)
    # An operator's skip moves a token to the route stage, and a retry to the start stage.
    is_skipped = watcher.waits_for is Wait.ROUTE
    try:
        if token and tasks.is_open(token) and not is_skipped:
            if watcher.duty == "remind":
                _remind(turn, watcher, token)
                return
            if watcher.duty == "escalate":
                _escalate(turn, watcher, token)
            elif token.asks_an_approver:
                _check_again(turn, token)
            else:
                tasks.offer_again(turn, token)
    except Fault as fault:
        incidents.halt(turn, watcher, fault)
    else:
        turn.tree.remove(watcher, TokenStatus.CONSUMED)


def _remind(turn: Turn, watcher: TokenState, token: TokenState) -> None:
    """Record a reminder, and park the watcher until the next is due."""
    turn.record(token, EventKind.TASK_REMINDED, task=token.task_id)
    last = watcher.due_at or turn.now
    _, due = times.next_repeat(turn, watcher, turn.node(token), "remind", last)
    watcher.wait(TokenStatus.PARKED, Wait.TIMER, due)


def _escalate(turn: Turn, watcher: TokenState, token: TokenState) -> None:
    """Assign an overdue task to the user that `escalate_to` gives, or raise `Fault`."""
    node = turn.node(token)
    assert isinstance(node, TaskSpec)
    escalate_to = _options(node)[0].escalate_to
    assert escalate_to
    stays = "The task stays where it is. Reassign it, or retry."
    if (person := evaluate(turn, watcher, escalate_to, tasks.as_person)) is None:
        raise _no_candidates(
            f"{node.id!r} is overdue, and there is nobody to escalate it to. {stays}"
        )
    user = tasks.active_user(turn, token, person, "The next in line for the overdue task")
    if str(user.key) in tasks.excluded(turn, token, node):
        why = "who asked for it, has voted or is excluded"
        raise _no_candidates(
            f"{node.id!r} is overdue, and cannot go to {user.name}, {why}. {stays}"
        )
    if str(user.key) != token.holder:
        tasks.assign(turn, token, user, escalated=True)
        alerts.resolve(turn, token)


def _check_again(turn: Turn, token: TokenState) -> None:
    """Make sure that the task has a holder who may answer it, or raise `Fault`.

    This runs when an operator retries the incident that `alert` opened.
    """
    excluded = _excluded(turn, token)
    if token.holder and token.holder not in excluded and tasks.find_user(turn, token, token.holder):
        return
    if not (approver := _next_holder(turn, token, excluded)):
        raise _unanswerable(turn, token)
    tasks.assign(turn, token, approver)


def _excluded(turn: Turn, token: TokenState) -> tuple[str, ...]:
    """Return the keys of the users who may not answer the token's task."""
    node = turn.node(token)
    assert isinstance(node, TaskSpec)
    return tasks.excluded(turn, token, node)


def _next_holder(turn: Turn, token: TokenState, excluded: tuple[str, ...]) -> Author | None:
    """Return the user who should hold this task, or None if that user is excluded or inactive.

    That is the task's own approver. If the approver has answered a colleague's task instead, the
    two swap, and the colleague gets this task.
    """
    key = str(token.locals["approver"])
    approval = turn.tree.parent(token)
    assert approval
    if key in ballots.barred(turn, token):
        for item in turn.tree.finished_items(approval):
            if isinstance(item.result, dict) and str(item.result["by"]) == key:
                key = str(item.locals["approver"])
                break
    return None if key in excluded else tasks.find_user(turn, token, key)


def _check_subject(turn: Turn, token: TokenState) -> None:
    """Raise `Fault` if the instance's subject has been deleted."""
    if turn.host.subject_is_gone(token.instance):
        raise tasks.no_subject(token.node)


def _unanswerable(turn: Turn, token: TokenState) -> Fault:
    """Return the fault that says why the task's approver cannot answer it."""
    key = str(token.locals["approver"])
    known = turn.host.users([Person(key, is_key=True)], None)
    who = known[0].name if known else f"The user with the key {key}"
    why = "has voted already" if key in ballots.barred(turn, token) else "may no longer act"
    return _no_candidates(f"{who} cannot answer {token.node!r}, and {why}. Reassign the task.")


def _no_candidates(message: str) -> Fault:
    return Fault(kind=IncidentKind.NO_CANDIDATES, message=message)


def _options(node: TaskSpec) -> tuple[ApprovalSpec, QuorumSpec]:
    assert node.approval
    assert node.for_each
    assert node.for_each.quorum
    return node.approval, node.for_each.quorum
