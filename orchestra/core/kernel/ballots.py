"""One person, one vote: who has answered a task in each round of a quorum.

In an approval, nobody answers twice. Any other quorum may be about items and not people, so there
the rule is only that standing in gives nobody a second vote.

A stand-in is a user who answers tasks on behalf of an absent user. A user's key is the primary key,
as text.
"""

from itertools import chain
from typing import NamedTuple

from orchestra.core.graph.specs import ActivitySpec
from orchestra.core.kernel.delta import Author
from orchestra.core.kernel.state import Scope, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role, TokenStatus, Wait
from orchestra.exceptions import OrchestraError


class NoVote(OrchestraError):
    """The user has no vote in this. The verb raises it as Django's `PermissionDenied`."""


class Ballot(NamedTuple):
    """One round of one quorum."""

    holder: Scope  # The for-each's token, or the join's scope, whose memo lists the voters.
    join: str  # Empty for a for-each.

    @property
    def voters(self) -> dict[str, bool]:
        """The keys of the users who have voted, each with whether any second vote is barred."""
        return self.holder.voters.get(self.join, {})

    @property
    def requester(self) -> str | None:
        """The key of the user who asked for an approval, or None for any other quorum."""
        is_for_each = isinstance(self.holder, TokenState) and not self.join
        return getattr(self.holder, "requester", None) if is_for_each else None


def ballots_of(turn: Turn, task: TokenState) -> list[Ballot]:
    """List the quorums that a task's answer counts towards, through any scopes and calls."""
    found = []
    for start in chain([task], turn.tree.callers(task)):
        graph = turn.graph(start.instance)
        token: TokenState | None = start
        while token:
            node = turn.node(token)
            parent = turn.tree.parent(token)
            each = node.for_each if isinstance(node, ActivitySpec) else None
            if parent and token.role is Role.ITEM and each and each.quorum:
                found.append(Ballot(parent, ""))
            for join in graph.quorum_joins:
                if token.node in graph.branches_of(join.id) and join.id not in token.late_for:
                    found.append(Ballot(turn.tree.scope(token), join.id))
            token = parent
    return list(dict.fromkeys(found))


def barred(turn: Turn, task: TokenState) -> set[str]:
    """Return the keys of the users who may not answer the task: requesters, and barred voters."""
    keys = set()
    for ballot in ballots_of(turn, task):
        keys |= {key for key, is_barred in ballot.voters.items() if is_barred}
        if ballot.requester:
            keys.add(ballot.requester)
    return keys


def note_approvers(turn: Turn, task: TokenState, keys: list[str]) -> None:
    """Note on an approval's open task that these users have votes of their own in its round.

    None of them may then act on the task as a stand-in, which would use up their own vote.
    """
    turn.delta.tasks.move(task.task_id, task, "").named += [("approver", key) for key in keys]


def cast(turn: Turn, task: TokenState, by: Author) -> None:
    """Note a user's answer in each quorum that the task counts towards, or raise `NoVote`.

    A stand-in's answer uses up the votes of both the stand-in and the absent user.
    """
    if by.key is None:
        return
    people = [by, by.stands_in_for] if by.stands_in_for else [by]
    ballots = ballots_of(turn, task)
    for ballot in ballots:
        for person in people:
            _check(turn, ballot, person, standing_in=by.stands_in_for is not None)
    for ballot in ballots:
        # True bars any second vote. Only an approval has a requester, and so bars every voter.
        votes = {str(person.key): ballot.requester is not None for person in people}
        if by.stands_in_for:
            votes[str(by.key)] = True
        ballot.holder.voters = {**ballot.holder.voters, ballot.join: ballot.voters | votes}
        if newly_barred := [key for key, is_barred in votes.items() if is_barred]:
            _exclude(turn, ballot, newly_barred, but_for=task)


def bar(turn: Turn, approval: TokenState, keys: set[str], but_for: TokenState) -> None:
    """Count these users as having voted in a round of an approval."""
    ballot = Ballot(approval, "")
    approval.voters = {**approval.voters, "": ballot.voters | dict.fromkeys(sorted(keys), True)}
    _exclude(turn, ballot, sorted(keys), but_for)


def _check(turn: Turn, ballot: Ballot, person: Author, *, standing_in: bool) -> None:
    """Raise `NoVote` if the person asked for the approval, or may not vote a second time."""
    key = str(person.key)
    if key == ballot.requester:
        raise NoVote(f"{person.name} asked for this, and so has no vote.")
    if ballot.voters.get(key) or (standing_in and key in _all_who_voted(turn, ballot)):
        raise NoVote(f"{person.name} has voted on this already, and one person has one vote.")


def _all_who_voted(turn: Turn, ballot: Ballot) -> set[str]:
    """Return the keys of all the users who have answered in this ballot, barred or not."""
    keys = set(ballot.voters)
    if isinstance(ballot.holder, TokenState) and not ballot.join:
        # Rows from release 1.0 list no voters, but each task's result names who answered.
        results = [item.result for item in turn.tree.finished_items(ballot.holder)]
        keys |= {str(result.get("by")) for result in results if isinstance(result, dict)}
    return keys


def _exclude(turn: Turn, ballot: Ballot, keys: list[str], but_for: TokenState) -> None:
    """Take the ballot's other open tasks out of these users' inboxes."""
    instances = [ballot.holder.instance]
    # The list grows during the loop, to take in all live descendants.
    for instance in instances:
        instances += turn.tree.live_children(instance)
        for token in turn.tree.load_all(instance):
            is_task = token.status is TokenStatus.PARKED and token.waits_for is Wait.TASK
            if is_task and token is not but_for and ballot in ballots_of(turn, token):
                # The empty status leaves the task's status as it is.
                change = turn.delta.tasks.move(token.task_id, token, "")
                change.named += [("exclude", key) for key in keys]


def end_round(scope: Scope, join: str) -> None:
    """Forget who has voted at a join, so that they may vote again when a loop comes back."""
    if join in scope.voters:
        scope.voters = {id: voters for id, voters in scope.voters.items() if id != join}
