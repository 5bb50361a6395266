"""Approvers whom a task's holder has added to a round. Each must say yes, whatever the quorum.

Their items come after those of the workflow's own approvers, and are asked at once.
"""

from typing import NamedTuple

from orchestra.core.graph.specs.policies import QuorumSpec
from orchestra.core.kernel import teardown
from orchestra.core.kernel.notes import TokenNotes
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role, Wait


class Counts(NamedTuple):
    total: int
    votes: int
    unfinished: int


def listed_items(parent: TokenNotes) -> Counts:
    """Count the items that came from a for-each's own list, and so no added approver's."""
    answers = list(parent.added_approvers.values())
    return Counts(
        parent.item_count - len(answers),
        parent.item_votes - answers.count(True),
        max(0, parent.items_unfinished - answers.count(None)),
    )


def verdict(parent: TokenState, quorum: QuorumSpec) -> str | None:
    """Return a for-each's "met" or "failed" as soon as that is certain, and None until then."""
    answers = parent.added_approvers.values()
    if False in answers:
        return "failed"
    of_the_listed = quorum.verdict(*listed_items(parent))
    return None if of_the_listed == "met" and None in answers else of_the_listed


def add(turn: Turn, approval: TokenState, key: object) -> TokenState:
    """Give a round one more item, for the user with this key, and start the item."""
    item = turn.spawn(approval, approval.node, role=Role.ITEM, position=approval.item_count)
    item.locals = {**approval.locals, "outcome": None, "approver": key}
    approval.item_count += 1
    approval.items_unfinished += 1
    approval.added_approvers = {**approval.added_approvers, str(key): None}
    turn.push(item, Wait.START)
    return item


def note_over(parent: TokenState, item: TokenState, *, said_yes: bool) -> None:
    """Note the answer of an item that is over, if it is an added approver's."""
    if _is_added(parent, item):
        parent.added_approvers = {**parent.added_approvers, str(item.locals["approver"]): said_yes}


def withdraw_the_unneeded(turn: Turn, approval: TokenState, quorum: QuorumSpec) -> None:
    """Once a round waits only for added approvers, withdraw the tasks of the others."""
    listed = listed_items(approval)
    if not approval.added_approvers or quorum.verdict(*listed) != "met":
        return
    turn.tree.load_all(approval.instance)
    items = turn.tree.children(approval, Role.ITEM)
    teardown.withdraw(turn, [item for item in items if not _is_added(approval, item)])
    approval.items_unfinished -= listed.unfinished
    approval.items_started = listed.total


def _is_added(parent: TokenState, item: TokenState) -> bool:
    added = parent.added_approvers
    return bool(added) and str(item.locals["approver"]) in added
