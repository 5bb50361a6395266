"""A function's calls: making their tokens, finishing them, and setting them aside for a retry."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from orchestra.core.kernel import compensation, overruns, record, repeated_items, teardown
from orchestra.core.kernel.advances import Request
from orchestra.core.kernel.notes import CallError
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import CallKind, Role, TokenStatus, Wait

# If more calls than this begin at once, each is a cluster of its own, as a for-each's items are.
MAX_TOGETHER = 8


def begin(
    turn: Turn, function: TokenState, requests: Sequence[Request], withdrawn: Mapping[int, int]
) -> None:
    """Start a token for each request. One that is `withdrawn` already only gets its row."""
    is_apart = len(requests) > MAX_TOGETHER
    if is_apart:
        function.has_calls_apart = True
    keys = dict(function.keys_to_reuse)
    started = []
    for request in requests:
        call = _token_for(turn, function, request, is_apart=is_apart)
        if key := keys.pop(_identity(call), None):
            call.inherited_key = key
        if request.number in withdrawn:
            record.note_withdrawn(turn, call, withdrawn[request.number])
            turn.tree.remove(call, TokenStatus.CANCELLED)
        else:
            started.append(call)
    if function.keys_to_reuse:
        function.keys_to_reuse = keys
    if requests:
        function.call_count = requests[-1].number
        function.calls_digest = requests[-1].calls_digest
    # The agenda is a stack, so the first call is pushed last.
    for call in reversed(started):
        turn.push(call, Wait.ARRIVAL if call.has_a_node else Wait.START)


def _identity(call: TokenState) -> str:
    """Return what a call has in common with the same call made again."""
    return f"{call.call_place} {call.node} {call.digest}"


def _token_for(turn: Turn, function: TokenState, request: Request, *, is_apart: bool) -> TokenState:
    node = request.node or function.node
    call = turn.spawn(function, node, is_apart=is_apart, role=Role.CALL, keep=True)
    call.call_kind = request.kind
    call.call_number = request.number
    call.call_place = request.place
    call.digest = request.digest
    call.preview = request.preview
    call.call_line = request.line
    call.made_at = turn.now
    call.made_after = request.made_after
    if request.node and request.version != function.instance.version_id:
        call.version = request.version
    if request.secrets:
        call.given_secrets = list(request.secrets)
    if request.kind is CallKind.ASK:  # The function's branch may have an outcome already.
        call.set_locals({"outcome": None, **request.values})
    if request.kind is CallKind.RUN:
        call.arguments = request.arguments
    elif request.kind is CallKind.SLEEP:
        time = request.time
        call.wakes_at = turn.now + time if isinstance(time, timedelta) else time
    elif request.message:
        call.call_message = call.message_name = request.message
        call.message_key = request.key
    if record.is_a_receive(turn, call):
        function.has_listeners = True
    if request.races:
        call.races = list(request.races)
        call.decides = request.decides
    return call


def finish(turn: Turn, call: TokenState, result: Any) -> None:
    """Put a call's result into the record, and have its function go on."""
    teardown.disarm(turn, call)
    # The items of a for-each are compensated one by one, and a call that was skipped has no effect.
    if call.has_a_node and not (call.is_for_each or call.skipped):
        compensation.note_finished(turn, call, result)
    if call.inherited_key:
        clear_earlier_debts(turn, call)
    del call.result
    call.call_result = record.as_stored(call, result)
    function = record.function_of(turn, call)
    foresight = turn.foresights.get(call.id)
    if foresight and foresight.previous == function.stamp and function.status is TokenStatus.ACTIVE:
        if foresight.advance:
            turn.advances[function.id] = foresight.advance
        record.append(turn, function, call, foresight.stamp, foresight.at)
    else:
        record.append(turn, function, call)
    _go_on(turn, function, call)


def clear_earlier_debts(turn: Turn, call: TokenState) -> None:
    """Visits with one idempotency key have had one effect, which only the last has to undo."""
    made = turn.tree.finished_items(call) if call.is_for_each else [call]
    if latest := {visit.idempotency_key: visit for visit in made if visit.debt}:
        for visit in turn.tree.visits_to_undo(call.instance):
            is_repeated = latest.get(visit.idempotency_key, visit) is not visit
            if is_repeated and not overruns.holds_up_the_undo(turn, visit):
                compensation.clear_debt(visit)


def fail(turn: Turn, call: TokenState, error: CallError) -> None:
    """Put a call's error into the record, for its function to get at the `await`."""
    repeated_items.remember(turn, call)
    teardown.withdraw_below(turn, call)
    # An earlier attempt may have had its effect, so the step is compensated all the same.
    if compensation.may_have_run(call):
        compensation.add_debt(turn, call, call.late_result)
    call.call_error = error
    function = record.function_of(turn, call)
    record.append(turn, function, call)
    _go_on(turn, function, call)


def _go_on(turn: Turn, function: TokenState, entry: TokenState) -> None:
    """Wake the function. The losers of a `first` go now, since it may resume only in a worker."""
    record.wake(turn, function)
    if entry.decides is not None:
        losers = [call for call in record.open_calls(turn, function) if entry.decides in call.races]
        withdraw(turn, function, {call.call_number: function.last_entry for call in losers})


def withdraw(turn: Turn, function: TokenState, numbers: Mapping[int, int]) -> None:
    """Withdraw those of some calls that are open. Each number has the entry that led to this."""
    if numbers:
        calls = [call for call in record.open_calls(turn, function) if call.call_number in numbers]
        for call in calls:
            repeated_items.remember(turn, call)
            record.note_withdrawn(turn, call, numbers[call.call_number])
        teardown.withdraw(turn, calls)


def repeat_what_failed(turn: Turn, function: TokenState) -> None:
    """Set aside the call whose error got out of a function, and all that the error led to."""
    since = function.failed_since
    assert since is not None
    failed = set(function.failed_calls)
    _keep_the_key(function, in_the_record(turn, function))
    _set_aside(turn, function, since, lambda call: call.call_number in failed)


def repeat_from(turn: Turn, function: TokenState, first: TokenState) -> None:
    """Set aside a call and all the later ones."""
    number = first.call_number
    made = in_the_record(turn, function)
    later = [call for call in made if call.call_number >= number]
    since = min(call.made_after for call in later)
    failed = set(function.failed_calls)
    if function.failed_since is not None:
        since = min(since, function.failed_since)
        _keep_the_key(function, [call for call in made if call not in later])
    _set_aside(turn, function, since, lambda call: call in later or call.call_number in failed)


def _keep_the_key(function: TokenState, calls: list[TokenState]) -> None:
    """Have the call whose error got out made again with its key, as a retry on a graph is."""
    since = function.failed_since or 0
    failed = (call for call in calls if call.call_number in function.failed_calls)
    causes = (call for call in failed if call.call_error and call.made_after < since)
    keys = {_identity(call): call.idempotency_key for call in causes}
    function.keys_to_reuse = function.keys_to_reuse | keys


def in_the_record(turn: Turn, function: TokenState) -> list[TokenState]:
    """List a function's calls, less those that have been set aside."""
    rows = record.read(turn, function, None)
    return [row for row in rows if row.call_number and not row.is_set_aside]


def _set_aside(
    turn: Turn, function: TokenState, since: int, is_void: Callable[[TokenState], bool]
) -> None:
    """Take calls out of the record, so that the function goes on afresh from the entry `since`.

    Their rows stay, and so do their compensations. An earlier call that was withdrawn from that
    entry on is made again with the idempotency key that it had, as it may have had its effect.
    """
    calls = in_the_record(turn, function)
    void = {call for call in calls if is_void(call)}
    reopened = {call for call in calls if call.withdrawn_after >= since} - void
    withdraw(turn, function, {call.call_number: since for call in void if call.live})
    keys = {_identity(call): call.idempotency_key for call in reopened}
    function.keys_to_reuse = function.keys_to_reuse | keys
    for call in void | reopened:
        call.is_set_aside = True  # An entry keeps its position, and a replay passes over it.
    function.applied = min(function.applied, since - 1)
    function.epoch = turn.host.new_id().hex
    del function.failed_since, function.failed_calls, function.is_over, function.difference
