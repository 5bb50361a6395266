"""For-each: one token for each item, under the token at the node.

The parent holds only counts and each item holds its own result, so finishing one item touches
that item, its parent and the next one to start, however many there are.
"""

import re
from dataclasses import replace
from typing import Any

from orchestra.core import values
from orchestra.core.expressions import EvaluationError
from orchestra.core.expressions.operators import describe
from orchestra.core.graph.document import is_release
from orchestra.core.graph.fields import Function
from orchestra.core.graph.specs import ActivitySpec, CallSpec, TaskSpec
from orchestra.core.graph.specs.policies import ForEachSpec
from orchestra.core.kernel import (
    added_approvers,
    approvals,
    incidents,
    joins,
    repeated_items,
    routing,
    teardown,
    variables,
)
from orchestra.core.kernel.evaluation import evaluate, holds, mapped
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import Shared, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import IncidentKind, Role, TokenStatus, Wait
from orchestra.core.values import masking
from orchestra.exceptions import InvalidInput

MAX_ITEMS = 50_000
MAX_ITEMS_OF_A_DESIGN = 1_000  # An author cannot have one request make work without bound.
MAX_COPIED_BYTES = 2**30
# Branch variables of at least this size are stored once, if their copies would reach this total.
SHARED_SIZE = 128
SHARED_TOTAL = 128 * 1024


def start(turn: Turn, token: TokenState, node: ActivitySpec, each: ForEachSpec) -> None:
    """Evaluate the list, make a token for each item, and start as many as may run at once."""
    if isinstance(node, TaskSpec) and node.approval:
        items = approvals.begin(turn, token, node)
    else:
        items = evaluate(turn, token, each.over, _as_count if each.counted else _as_list)
    if len(items) > MAX_ITEMS_OF_A_DESIGN and is_release(token.instance.version_id):
        limit = f"the limit for a design is {MAX_ITEMS_OF_A_DESIGN:,}"
        message = f"{node.id!r} has {len(items):,} items, and {limit}."
        raise Fault(kind=IncidentKind.BAD_VALUE, message=message)
    if not items and isinstance(node, TaskSpec) and not each.may_be_empty:
        message = f"{node.id!r} has an empty list, so there is nobody to ask."
        raise Fault(kind=IncidentKind.NO_CANDIDATES, message=message)
    if isinstance(node, CallSpec) and node.all_inputs:
        _refuse_too_many_copies(turn, token, len(items))
    token.wait(TokenStatus.ACTIVE, Wait.ITEMS)
    token.item_count = len(items)
    token.item_votes = 0
    # The list is empty, or its length alone decides the quorum, so no item need run.
    if not items or (each.quorum and each.quorum.verdict(len(items), 0, len(items))):
        token.items_unfinished = 0
        turn.push(token, Wait.GATHER)
        return
    at_once = min(each.concurrency or len(items), len(items))
    token.items_unfinished = len(items)
    token.items_started = at_once
    _share_large_values(turn, token, len(items))
    children = [turn.spawn(token, node.id, role=Role.ITEM, position=i) for i in range(len(items))]
    inherited = token.locals
    if each.quorum and inherited.get("outcome") is not None:
        inherited = {**inherited, "outcome": None}  # An earlier answer is no item's vote.
    if each.count_into:
        inherited = {**inherited, each.count_into: len(items)}
    for position, (child, item) in enumerate(zip(children, items, strict=True)):
        numbers = {name: first + position for name, first in each.counters.items()}
        child.locals = {**inherited, each.item: item, **numbers}
        # The item waits for room under `concurrency`, and not for a worker's slot.
        child.wait(TokenStatus.PARKED, Wait.SLOT)
    if token.role is Role.CALL:
        repeated_items.prepare(turn, token, children, items)
    if isinstance(each.over, Function):
        # An expression's text shows whether it reads a secret. A function's items must be compared.
        for position in masking.copies_among(items, *incidents.secret_sources(token)):
            children[position].secret_items = [*token.secret_items, each.item]
    # The agenda is a stack, so the first item is pushed last.
    for child in reversed(children[:at_once]):
        _start_item(turn, child)
    if token.added_approvers:
        approvals.ask_the_added_again(turn, token)


def _start_item(turn: Turn, item: TokenState) -> None:
    turn.push(item, repeated_items.first_stage(item))


def _refuse_too_many_copies(turn: Turn, token: TokenState, children: int) -> None:
    """Raise `Fault` if giving each child a copy of all the variables would store too much."""
    size = sum(values.size(name, value) for name, value in turn.variables(token).items())
    if size * children > MAX_COPIED_BYTES:
        message = (
            f"{token.node!r} would give each of {children:,} children a copy of {size:,} bytes of "
            "variables, which is past the limit of 1 GiB in all. Name the inputs that they need."
        )
        raise Fault(kind=IncidentKind.BAD_VALUE, message=message)


def _share_large_values(turn: Turn, token: TokenState, copies: int) -> None:
    """Store the token's large branch variables once, in a row to which the items will refer.

    `copies` is the number of items. Nothing is done if copies for them all would be small.
    """
    own = {name: value for name, value in token.locals.items() if not token.holder_of(name, value)}
    sizes = {name: values.size(name, value) for name, value in own.items()}
    large = {name: value for name, value in own.items() if sizes[name] >= SHARED_SIZE}
    if sum(sizes[name] for name in large) * copies >= SHARED_TOTAL:
        holder = turn.spawn(token.instance, token.node, keep=True)
        holder.locals = large
        # The holder is finished at once. It never moves, and `keep` has its row stored.
        turn.tree.remove(holder, TokenStatus.CONSUMED)
        token.shared = token.shared | {name: Shared(holder.id, v) for name, v in large.items()}


def _as_count(value: Any) -> list[Any]:
    """Turn a count into the items 0, 1, 2 and so on, or raise `EvaluationError`."""
    # Other engines take a count as text too, and JUEL's division gives a float.
    if whole := re.fullmatch(r"([0-9]{1,9})(\.0*)?", str(value)):
        value = int(whole[1])
    if type(value) is not int or not 0 <= value <= MAX_ITEMS:
        raise EvaluationError(f"expected a count up to {MAX_ITEMS:,}, but got {describe(value)}")
    return list(range(value))


def _as_list(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple | range):
        raise EvaluationError(f"for_each needs a list, but got {describe(value)}")
    if len(value) > MAX_ITEMS:
        raise EvaluationError(f"it gave {len(value):,} items, and the limit is {MAX_ITEMS:,}")
    try:
        items: list[Any] = values.clean(list(value), "items")
    except InvalidInput as error:
        raise EvaluationError(str(error).rstrip(".")) from None
    return items


def item_finished(turn: Turn, item: TokenState) -> None:
    """Keep an item's result, count its vote, and end the for-each if it need not go on."""
    if item.was_dropped_before:
        turn.tree.remove(item, TokenStatus.CANCELLED)
        item_gone(turn, item)
        return
    parent, node, each = _parent_and_node(turn, item)
    result = item.result
    counts = False
    enough = False
    is_raw = item.has_a_raw_result or not item.has_finished_before
    if each.result is not None and is_raw and not item.skipped:
        # A throwaway copy of the item lets the expression read the result's fields by name.
        reader = replace(
            item, locals={**item.locals, **(result if isinstance(result, dict) else {})}
        )
        result = mapped(turn, reader, {"result": each.result}, "for_each")["result"]
    if each.quorum and not item.skipped:
        readable = variables.fields_of(node, result) | {"result": result}
        counts = joins.counts(turn, item, each.quorum, **readable)
    elif each.until is not None and not item.skipped:
        done = {other.position: other.result for other in turn.tree.finished_items(parent)}
        done[item.position] = result
        results = [done[position] for position in sorted(done, key=lambda at: at or 0)]
        extra = {"results": results, "item_count": parent.item_count}
        enough = holds(turn, item, each.until, extra=extra)
    item.result = result
    # If the item took a message, the branch after the for-each is that message's handler too.
    parent.copy_from(item, TokenState.message_taken_by)
    if not item.instance.last_debt:  # Otherwise a compensation may yet read the item's values.
        del item.own_values, item.own_since
    turn.tree.remove(item, TokenStatus.CONSUMED)
    if counts:
        parent.item_votes += 1
    # Only an approval's token has a requester. One "send_back" answer ends the whole approval.
    is_approval = parent.requester is not None
    parent.items_unfinished -= 1
    added_approvers.note_over(parent, item, said_yes=counts)
    go_on(turn, parent, each, enough=enough or (is_approval and approvals.sends_back(result)))
    if is_approval and parent.status is TokenStatus.ACTIVE:
        approvals.after_an_answer(turn, parent)


def item_gone(turn: Turn, item: TokenState) -> None:
    """Count a dropped item as over, and go on with its for-each."""
    parent, _, each = _parent_and_node(turn, item)
    if parent.role is Role.CALL:
        repeated_items.remember_as_dropped(turn, parent, item)
    parent.items_unfinished -= 1
    added_approvers.note_over(parent, item, said_yes=False)
    go_on(turn, parent, each)


def go_on(turn: Turn, parent: TokenState, each: ForEachSpec, *, enough: bool = False) -> None:
    """Start as many more items as the concurrency allows, and end the for-each if it is done.

    It is done when no item is left, its quorum is decided, or the caller passes `enough`.
    """
    total, _, unfinished = added_approvers.listed_items(parent)
    started = parent.items_started
    decided = each.quorum and added_approvers.verdict(parent, each.quorum)
    # Items start in order, so this many may have begun: those that are over, plus the concurrency.
    allowed = min(total, total - unfinished + (each.concurrency or total))
    if started < allowed:
        parent.items_started = allowed
    for position in reversed(range(started, allowed)):
        _start_item(turn, turn.tree.unstarted_item(parent, position))
    # A quorum has let the branch go on already, so there is nothing to gather.
    if parent.detached:
        if not unfinished:
            turn.tree.remove(parent, TokenStatus.CONSUMED)
            turn.settle_later(turn.tree.scope(parent))
    elif parent.status is TokenStatus.ACTIVE and (enough or decided or not parent.items_unfinished):
        turn.push(parent, Wait.GATHER)


def gather(turn: Turn, token: TokenState, node: ActivitySpec, each: ForEachSpec) -> None:
    """Finish a for-each: withdraw the items that are left, and store the results."""
    is_a_call = token.role is Role.CALL  # Its results go to its function, and set no variable.
    may_go_on = each.quorum and each.quorum.rest == "ignore" and not is_a_call
    rest_go_on = may_go_on and token.items_unfinished
    if token.items_unfinished and not rest_go_on:
        # Each item is a cluster of its own, which this turn may not have loaded.
        turn.tree.load_all(token.instance)
        teardown.withdraw(turn, turn.tree.children(token, Role.ITEM))
        token.items_unfinished = 0
    results = _results(turn.tree.finished_items(token)) if node.into or is_a_call else None
    try:
        variables.check(
            turn, token.instance, {} if is_a_call else variables.written_by(node, results)
        )
    except InvalidInput as error:
        raise Fault(kind=IncidentKind.BAD_VALUE, message=str(error)) from None
    if each.quorum:
        outcome = each.quorum.verdict(token.item_count, token.item_votes, 0)
        if token.requester is not None:
            outcome = added_approvers.verdict(token, each.quorum)
            outcome = approvals.outcome(_results(turn.tree.finished_items(token)), outcome)
        token.set_locals({"outcome": outcome})
    routing.finish(turn, _leave_the_rest_running(turn, token) if rest_go_on else token, results)


def _leave_the_rest_running(turn: Turn, token: TokenState) -> TokenState:
    """Return a new token that leaves the node, while the old one waits for the remaining items."""
    teardown.win_race(turn, token)
    teardown.disarm(turn, token)
    token.wait(TokenStatus.ACTIVE, Wait.ITEMS)
    token.detached = True
    onward = turn.spawn(turn.tree.scope(token), token.node, like=token)
    # This makes `is_for_each` true, so that the new token adds no debt beside the items' own.
    onward.item_count = token.item_count
    return onward


def _results(items: list[TokenState]) -> list[Any]:
    return [item.result for item in items]


def _parent_and_node(turn: Turn, item: TokenState) -> tuple[TokenState, ActivitySpec, ForEachSpec]:
    """Return an item's parent token, its node, and that node's for-each options."""
    parent = turn.tree.parent(item)
    node = turn.node(item)
    assert parent
    assert isinstance(node, ActivitySpec)
    assert node.for_each
    return parent, node, node.for_each
