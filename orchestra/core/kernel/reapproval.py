"""Every yes in one round of an approval is a yes to the same facts.

An approval's token keeps the facts for which its approvers were chosen. A yes to other facts begins
a new round, under a new token. That yes stands in the new round, if whoever gave it is still asked.
"""

from contextlib import suppress
from typing import Any

from orchestra.core.graph.specs import TaskSpec
from orchestra.core.kernel import approvals, teardown
from orchestra.core.kernel.facts import Answered
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, Role, TokenStatus, Wait
from orchestra.core.values.facts import Difference, as_edits, differences, side_by_side


def begins_again(turn: Turn, item: TokenState, result: dict[str, Any], facts: Answered) -> bool:
    """Take in the facts of an approver's answer. Begin a new round if need be, and say if so."""
    approval = turn.tree.parent(item)
    assert approval
    if result["outcome"] != "approve" or not facts.after:
        return False
    after = side_by_side(*facts.after.values())
    # Without `facts=`, an approver may edit the request as it goes round.
    lists_facts = any(turn.host.lists_facts(turn.tree.instance(id)) for id in facts.after)
    compared = after if lists_facts else side_by_side(*facts.before.values())
    changed = differences(approval.baseline, compared)
    approval.baseline = after
    if not changed or _would_be_the_same_round(turn, approval):
        return False
    _begin_again(turn, approval, item, result, changed)
    return True


def _would_be_the_same_round(turn: Turn, approval: TokenState) -> bool:
    """Say whether nobody has answered yet, and the new facts call for the same approvers."""
    node = turn.node(approval)
    assert isinstance(node, TaskSpec)
    if approval.items_unfinished < approval.item_count:
        return False
    asked = [key for key in approvals.seats(turn, approval) if key not in approval.added_approvers]
    with suppress(Fault):  # The new round meets it too, and opens an incident.
        return asked == list(approvals.approvers(turn, approval, node))
    return False


def _begin_again(
    turn: Turn,
    approval: TokenState,
    item: TokenState,
    result: dict[str, Any],
    changed: list[Difference],
) -> None:
    """End a round, and put a new token in the place of the approval's, with the same timeouts."""
    turn.record(approval, EventKind.ROUND_RESTARTED, changes=as_edits(changed))
    turn.tree.load_all(approval.instance)
    teardown.disarm(turn, item)
    turn.tree.remove(item, TokenStatus.CONSUMED)
    teardown.withdraw(turn, turn.tree.children(approval, Role.ITEM))
    parent = turn.tree.parent(approval) or approval.instance
    again = turn.spawn(parent, approval.node, like=approval, role=approval.role, flow=approval.flow)
    for watcher in list(turn.tree.children(approval, Role.WATCHER)):
        turn.tree.reparent(watcher, again.id, Role.WATCHER)
        watcher.cluster = again.cluster
    if approval.role is Role.CALL:  # The new token takes its place in the function's record too.
        again.copy_from(approval, TokenState.call)
        again.keep, approval.keep = True, False
        del approval.call
    again.baseline = approval.baseline
    turn.tree.remove(approval, TokenStatus.CONSUMED)
    again.standing_yes = {"approver": str(item.locals["approver"]), "result": result}
    if approval.added_approvers:
        again.added_approvers = dict.fromkeys(approval.added_approvers)
    turn.push(again, Wait.START)
