"""The items of a for-each that a function calls again, after a retry or a redrive.

An item that has finished must not run twice. The call that ends early keeps what such items gave,
and the items of the new call take it from there. An item is known by its value and not by its
position, since an operator may have corrected the list meanwhile.
"""

from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from orchestra.core.graph.specs import TaskSpec
from orchestra.core.kernel import record
from orchestra.core.kernel.notes import FinishedItem
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.values import codec


def remember(turn: Turn, call: TokenState) -> None:
    """Note the finished items on a call that is about to fail or be withdrawn.

    People are asked again, since each new round must keep anyone from voting twice.
    """
    if call.is_for_each and not isinstance(turn.node(call), TaskSpec):
        call.finished_items = {
            item.idempotency_key: FinishedItem(
                result=item.result, outcome=item.locals.get("outcome"), skipped=item.skipped
            )
            for item in turn.tree.finished_items(call)
        }


def prepare(
    turn: Turn, call: TokenState, items: Sequence[TokenState], values: Sequence[Any]
) -> None:
    """Give a call's items their idempotency keys, and their results if they have finished."""
    finished = _finished_before(turn, call)
    occurrences: Counter[str] = Counter()
    for item, value in zip(items, values, strict=True):
        digest = sha256(codec.to_text(value).encode()).hexdigest()[:16]
        occurrences[digest] += 1
        item.inherited_key = f"{call.idempotency_key}-{digest}-{occurrences[digest]}"
        if earlier := finished.get(item.inherited_key):
            item.has_finished_before = True
            item.result = earlier["result"]
            item.skipped = earlier["skipped"]
            item.set_locals({"outcome": earlier["outcome"]})


def _finished_before(turn: Turn, call: TokenState) -> dict[str, FinishedItem]:
    """Return the items that the earlier calls with this call's key have finished, by their keys."""
    finished: dict[str, FinishedItem] = {}
    if call.inherited_key:
        for row in record.read(turn, record.function_of(turn, call), None):
            if row.idempotency_key == call.idempotency_key:
                finished |= row.finished_items
    return finished
