"""A function's record: the rows of its calls, from which it is replayed.

Each call is a token under the function's, and keeps its row. One that finishes becomes an
**entry**, and its `position` is its place in the order of finishing. Entry 0 is the function's
beginning, and a stop is an entry too. A replay reads the entries in order.

Each entry has a random **stamp**, and names the stamp before it. A process that holds the function
suspended can thus tell whether what it has read was committed. The **epoch** names the whole
record, and changes when calls are set aside.
"""

from datetime import datetime
from typing import Any

from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import FINAL_TOKEN, CallKind, Role, TokenStatus, Wait
from orchestra.core.values import codec


def call_around(turn: Turn, token: TokenState) -> TokenState | None:
    """Return the call that a token is, or that it is an item or a watcher of, or None."""
    while token.role in (Role.ITEM, Role.WATCHER) and (parent := turn.tree.parent(token)):
        token = parent
    return token if token.role is Role.CALL else None


def function_of(turn: Turn, call: TokenState) -> TokenState:
    function = turn.tree.parent(call)
    assert function
    return function


def function_around(call: TokenState) -> TokenFilter:
    """Return the filter for the stored token of a call's function."""
    assert call.parent_id
    return TokenFilter(ids=[call.parent_id])


def open_calls(turn: Turn, function: TokenState) -> list[TokenState]:
    if function.has_calls_apart:
        turn.tree.load_all(function.instance)
    return list(turn.tree.children(function, Role.CALL))


def read(turn: Turn, function: TokenState, since: int | None) -> list[TokenState]:
    """Return the entries from the position `since` on, or with None the rows of all the calls."""
    if since is None:
        if function.stored:
            turn.tree.load(function.instance, rows_of(function, None))
        below = (token for token in turn.delta.tokens.values() if token.parent_id == function.id)
        return [token for token in below if token.role is Role.CALL]
    if function.stored and since <= function.stored.last_entry:
        turn.tree.load(function.instance, rows_of(function, since))
    return [turn.tree.at(function, at) for at in range(since, function.last_entry + 1)]


def rows_of(function: TokenState, since: int | None) -> TokenFilter:
    """Return the filter for the stored rows that `read` gives."""
    statuses = tuple(TokenStatus) if since is None else FINAL_TOKEN
    return TokenFilter(statuses=statuses, parent=function.id, role=Role.CALL, from_position=since)


def as_stored(call: TokenState, result: Any) -> str:
    """Return a call's result as its entry holds it. Text keeps the order of a dict's keys."""
    if call.call_kind == CallKind.ASK:
        result = {"outcome": call.locals.get("outcome"), "result": result}
    return codec.to_text(result)


def append(
    turn: Turn,
    function: TokenState,
    row: TokenState,
    stamp: str | None = None,
    at: datetime | None = None,
) -> None:
    """End a call's token, and make it the record's next entry."""
    turn.tree.remove(row, TokenStatus.CONSUMED)
    row.position = function.last_entry = function.last_entry + 1
    row.previous_stamp = function.stamp
    row.ended_at = at or turn.now
    del row.arguments, row.given_secrets
    function.stamp = stamp or turn.host.new_id().hex
    turn.tree.add(row)


def mark(
    turn: Turn,
    function: TokenState,
    kind: CallKind,
    value: str,
    stamp: str | None = None,
    at: datetime | None = None,
) -> None:
    """Add an entry that is no call: the function's beginning, or its stop."""
    row = turn.spawn(function, function.node, role=Role.CALL, keep=True)
    row.locals = {}
    row.call_kind = kind
    row.call_result = value
    append(turn, function, row, stamp, at)


def note_withdrawn(turn: Turn, call: TokenState, after: int) -> None:
    """Note on a call that is about to be withdrawn which entry has led to that."""
    call.withdrawn_after = after
    call.ended_at = turn.now
    del call.arguments, call.given_secrets


def leave_a_row(turn: Turn, call: TokenState) -> None:
    """Put a withdrawn row in the place of a call that is about to leave its function."""
    function = function_of(turn, call)
    row = turn.spawn(function, call.node, like=call, role=Role.CALL, keep=True)
    row.copy_from(call, TokenState.call)
    note_withdrawn(turn, row, function.last_entry + 1)
    turn.tree.remove(row, TokenStatus.CANCELLED)


def wake(turn: Turn, function: TokenState) -> None:
    """Have a waiting function read its new entries. In any other state it is going to anyway."""
    if function.status is TokenStatus.ACTIVE:
        turn.push(function, Wait.GATHER)


def is_a_receive(turn: Turn, call: TokenState) -> bool:
    if call.call_kind == CallKind.ASK:
        return turn.node(call).kind == "receive"
    return call.call_kind == CallKind.RECEIVE


def hold_back_messages(turn: Turn, function: TokenState, *, is_behind: bool) -> None:
    """Pause each open `receive` while its function has entries to read, or let it go on.

    One of those entries may lead to its withdrawal, and it must then have consumed nothing.
    """
    if function.has_listeners:
        listeners = [call for call in open_calls(turn, function) if is_a_receive(turn, call)]
        for listener in listeners:
            if listener.is_held_back != is_behind:
                listener.is_held_back = is_behind
        if not listeners:
            del function.has_listeners
