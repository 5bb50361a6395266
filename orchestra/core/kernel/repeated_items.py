"""The items of a for-each that a function calls again, after a retry or a redrive.

An item that has finished must not run twice. The call that ends early keeps what such items gave,
and the items of the new call take it from there. An item is known by its value and not by its
position, since an operator may have corrected the list meanwhile.
"""

import json
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from orchestra.core.graph.specs import ActivitySpec, TaskSpec
from orchestra.core.kernel import record
from orchestra.core.kernel.notes import FinishedItem
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import InstanceStatus, Role, Wait
from orchestra.core.values import codec


def remember(turn: Turn, call: TokenState) -> None:
    """Note the finished items on a call that is about to fail or be withdrawn.

    An item counts once its work is done, even if an incident keeps its result from being read.
    """
    if not (call.is_for_each and _is_remembered(turn, call)):
        return
    finished = {
        item.idempotency_key: _state(turn, call, item) for item in turn.tree.finished_items(call)
    }
    turn.tree.load_all(call.instance)  # Each item is a cluster of its own.
    for item in turn.tree.children(call, Role.ITEM):
        if item.has_finished_before:  # The earlier call still has it.
            continue
        if item.waits_for is Wait.ROUTE:
            finished[item.idempotency_key] = {**_state(turn, call, item), "is_raw": True}
        elif item.waits_for is Wait.GATHER and _has_a_completed_child(turn, item):
            finished[item.idempotency_key] = {**_state(turn, call, item), "child_id": item.child_id}
    call.finished_items = call.finished_items | finished


def remember_as_dropped(turn: Turn, call: TokenState, item: TokenState) -> None:
    """Note on a call that an operator has dropped one of its items, which must stay dropped."""
    if _is_remembered(turn, call):
        dropped = FinishedItem(result=None, outcome=None, skipped=False, was_dropped=True)
        call.finished_items = call.finished_items | {item.idempotency_key: dropped}


def _is_remembered(turn: Turn, call: TokenState) -> bool:
    """People are asked again, since each new round must keep anyone from voting twice."""
    return not isinstance(turn.node(call), TaskSpec)


def _has_a_completed_child(turn: Turn, item: TokenState) -> bool:
    return turn.tree.instance(item.child_id).status is InstanceStatus.COMPLETED


def _state(turn: Turn, call: TokenState, item: TokenState) -> FinishedItem:
    """Return an item's result, and the branch variables that it set, which a quorum may read."""
    node = turn.node(call)
    assert isinstance(node, ActivitySpec)
    assert node.for_each
    given = {"outcome", node.for_each.item, node.for_each.count_into, *node.for_each.counters}
    own = {
        name: value
        for name, value in item.locals.items()
        if name not in given and (name not in call.locals or call.locals[name] != value)
    }
    outcome = item.locals.get("outcome")
    state = FinishedItem(result=item.result, outcome=outcome, skipped=item.skipped)
    if own:
        state["locals"] = own
    return state


def prepare(
    turn: Turn, call: TokenState, items: Sequence[TokenState], values: Sequence[Any]
) -> None:
    """Give a call's items their idempotency keys, and their results if they have finished."""
    finished = _finished_before(turn, call)
    may_owe = call.inherited_key and call.instance.last_debt
    debts = turn.tree.visits_to_undo(call.instance) if may_owe else []
    owed = {visit.idempotency_key for visit in debts}
    occurrences: Counter[str] = Counter()
    for item, value in zip(items, values, strict=True):
        digest = _digest(value)
        occurrences[digest] += 1
        item.inherited_key = f"{call.idempotency_key}-{digest}-{occurrences[digest]}"
        if item.inherited_key in owed:
            item.repeats_a_debt = True
        if earlier := finished.get(item.inherited_key):
            _restore(item, earlier)


def _digest(value: Any) -> str:
    """Hash a value with its keys sorted, since a database may give them back in another order."""
    text = json.dumps(codec.for_storage(value), sort_keys=True)
    return sha256(text.encode()).hexdigest()[:16]


def _restore(item: TokenState, earlier: FinishedItem) -> None:
    item.set_locals({**earlier.get("locals", {}), "outcome": earlier["outcome"]})
    if "child_id" in earlier:
        item.child_id = earlier["child_id"]
        return
    item.has_finished_before = True
    item.result = earlier["result"]
    item.skipped = earlier["skipped"]
    if earlier.get("is_raw"):
        item.has_a_raw_result = True
    if earlier.get("was_dropped"):
        item.was_dropped_before = True


def first_stage(item: TokenState) -> Wait:
    """Return the stage at which an item begins: the one that it had reached in an earlier call."""
    if item.has_finished_before:
        return Wait.ROUTE
    return Wait.GATHER if item.has(TokenState.child_id) else Wait.START


def _finished_before(turn: Turn, call: TokenState) -> dict[str, FinishedItem]:
    """Return the items that the earlier calls with this call's key have finished, by their keys."""
    finished: dict[str, FinishedItem] = {}
    if call.inherited_key:
        rows = record.read(turn, record.function_of(turn, call), None)
        for row in sorted(rows, key=lambda row: row.made_after):
            if row.idempotency_key == call.idempotency_key:
                finished |= row.finished_items
    return finished
