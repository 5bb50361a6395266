"""A function: Python that decides which calls to make. Each call is a token under the function's.

The kernel runs none of it. The host or a worker's job resumes the function, and gives an `Advance`.
"""

from functools import partial

from orchestra.core.graph.specs import FunctionSpec
from orchestra.core.kernel import (
    calls,
    closing,
    compensation,
    errors,
    incidents,
    record,
    routing,
    variables,
)
from orchestra.core.kernel.advances import Advance, Continued, Raised, Returned, Trouble
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.nodes import end, message, timer
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import CallKind, EventKind, TokenStatus, Wait
from orchestra.core.values import masking

_DIFFERENCES = {Trouble.OTHER_CALLS: "calls", Trouble.OTHER_ARGUMENTS: "arguments"}


def start(turn: Turn, token: TokenState, node: FunctionSpec) -> None:
    """Start the function, or one of its sleeps or receives, whose tokens are at its node too."""
    if token.call_kind == CallKind.SLEEP:
        assert token.wakes_at
        timer.park(turn, token, token.wakes_at)
    elif token.call_kind == CallKind.RECEIVE:
        message.listen(token, token.message_name, token.message_key)
    else:
        token.is_function = True
        _note_secret_items(turn, token)
        go_on(turn, token)


def _note_secret_items(turn: Turn, token: TokenState) -> None:
    """Note the for-each items around a function that its calls inherit, and must not show."""
    graph = turn.graph(token.instance)
    for id in reversed(list(graph.around(token.node))):
        each = getattr(graph.nodes[id], "for_each", None)
        if each and masking.reads_a_secret(each.over, token.secret_items):
            token.secret_items = [*token.secret_items, each.item]


def go_on(turn: Turn, token: TokenState) -> None:
    """Let the function read its new entries in this turn if that is quick, or else in a job."""
    if token.only_continues:
        end.continue_as_new(turn, token)
        return
    token.waits_for = Wait.GATHER
    if token.failed_since is not None:  # It has been retried or redriven.
        calls.repeat_what_failed(turn, token)
    advance = turn.advances.pop(token.id, None)
    if advance is None and not turn.offloads:
        advance = turn.host.resume(token, turn.variables(token), partial(record.read, turn, token))
    if advance:
        take(turn, token, advance)
    else:
        token.queue = token.instance.job_queue or token.queue
        token.wait(TokenStatus.READY, Wait.WORKER, turn.now)
        record.hold_back_messages(turn, token, is_behind=True)


def take(turn: Turn, token: TokenState, advance: Advance) -> None:
    """Do what a resumed function has decided."""
    token.wait(TokenStatus.READY, Wait.GATHER)
    token.attempts = 0
    del token.difference
    ending = advance.ending
    trouble = ending.trouble if isinstance(ending, Raised) else None
    missed_the_stop = advance.read < token.stop_entry
    if (advance.epoch, advance.stop_entry) != (token.epoch, token.stop_entry):
        turn.push(token, Wait.GATHER)  # The record has changed under it.
    elif isinstance(ending, Raised) and trouble in (Trouble.MISSING_CODE, *_DIFFERENCES):
        _wait_for_other_code(turn, token, ending)
    elif missed_the_stop and not (trouble is Trouble.BUG and advance.read <= token.applied):
        # It ended before it came to the stop, so it has nothing to clean up.
        _end(turn, token, Returned(None))
    elif isinstance(ending, Raised) and trouble is Trouble.BUG:
        # Nothing that led up to a bug is done. Mended code may decide otherwise.
        if ending.since is not None and ending.since <= token.applied:
            token.failed_since = ending.since
            token.failed_calls = list(ending.calls)
        _halt(turn, token, ending.fault)
    else:
        _apply(turn, token, advance)


def _apply(turn: Turn, token: TokenState, advance: Advance) -> None:
    try:
        variables.write(turn, token, advance.variables)
        if isinstance(advance.ending, Continued) and not token.stop_entry:
            variables.write(turn, token, advance.ending.variables)
    except Fault as fault:
        _halt(turn, token, fault)
        return
    if beginning := advance.beginning:
        token.epoch = token.stamp = beginning.epoch
        token.keep = True
        record.mark(turn, token, CallKind.BEGIN, beginning.arguments, beginning.epoch, beginning.at)
    token.forget_failures()
    if advance.has_cut_a_cleanup_short:
        compensation.note_left_out(token.instance)
    token.applied = advance.read
    token.function_line = advance.line
    if advance.changes:
        token.changes = [*token.changes, *advance.changes]
    calls.withdraw(turn, token, advance.withdrawn)
    calls.begin(turn, token, advance.requests, advance.withdrawn)
    if advance.ending:
        _end(turn, token, advance.ending)
    elif token.last_entry > advance.read:  # More calls have finished meanwhile.
        turn.push(token, Wait.GATHER)
    else:
        token.wait(TokenStatus.ACTIVE, Wait.CALLS)
        record.hold_back_messages(turn, token, is_behind=False)


def _end(turn: Turn, token: TokenState, ending: Returned | Continued | Raised) -> None:
    token.is_over = True
    left = record.open_calls(turn, token)
    calls.withdraw(turn, token, {call.call_number: token.applied for call in left})
    if isinstance(ending, Raised):
        _raise(turn, token, ending)
    elif token.stop_entry:  # Its branch has gone on without it, and takes no result.
        turn.push(token, Wait.ROUTE)
    elif isinstance(ending, Returned):
        turn.record(token, EventKind.STEP_COMPLETED, attempt=1)
        routing.finish(turn, token, ending.result)
    elif token.instance.was_stopped:  # In a cleanup branch, continuing as new is a plain end.
        routing.finish(turn, token)
    else:
        token.only_continues = True
        end.continue_as_new(turn, token)


def _raise(turn: Turn, token: TokenState, raised: Raised) -> None:
    """Deal with a `StepError` or a `StepFailed` that the function has let out."""
    fault = raised.fault
    token.failed_since = raised.since
    token.failed_calls = list(raised.calls)
    if raised.trouble is Trouble.FAILURE:
        closing.fail(turn, token.instance, at=token.node, message=incidents.summary(token, fault))
        return
    assert fault.code is not None
    # No catcher takes an error of a function that cleans up, as none takes a compensation's.
    if token.stop_entry or not (
        errors.catch(
            turn, token, fault.code, fault.cause, alias=raised.alias, secrets=fault.secrets
        )
        or errors.catch_above(turn, token, raised.alias or fault.code, fault.cause, fault.secrets)
    ):
        fault.cause = fault.code
        incidents.halt(turn, token, fault)


def _wait_for_other_code(turn: Turn, token: TokenState, raised: Raised) -> None:
    """Leave the function for a process whose code fits its record, and at last open an incident."""
    if raised.trouble in _DIFFERENCES:
        token.difference = _DIFFERENCES[raised.trouble]
    _halt(turn, token, raised.fault)


def _halt(turn: Turn, token: TokenState, fault: Fault) -> None:
    incidents.halt(turn, token, fault)
    record.hold_back_messages(turn, token, is_behind=True)
