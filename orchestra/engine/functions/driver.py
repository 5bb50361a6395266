"""Resuming functions, and keeping the recent ones suspended so that they need no replay."""

import atexit
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from django.utils import timezone

from orchestra.core.kernel import record
from orchestra.core.kernel.advances import Advance, Beginning, Foresight, Raised, Trouble
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.host import Reader
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.vocabulary import CallKind, IncidentKind
from orchestra.core.values import codec
from orchestra.definition.bindings import binding, remedy
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.definition.signatures import signature_of
from orchestra.engine.functions.arguments import Arguments
from orchestra.engine.functions.run import Entry, Run, open_arguments
from orchestra.models.fields import new_id
from orchestra.store import loading, versions

MAX_SUSPENDED = 1_000
SHORT_RECORD = 50  # Entries. A turn replays no longer record, and leaves that to a worker.

_suspended: OrderedDict[UUID, Run] = OrderedDict()  # By token, the least recently used first.
_lock = threading.Lock()

# Set by the test kit, which keeps no function suspended. It is given each replay's advance and a
# way to replay once more, and returns the advance to use.
rehearse: Callable[[TokenState, Advance, Callable[[], Advance]], Advance] | None = None


def resume_if_quick(
    using: str, token: TokenState, variables: Mapping[str, Any], read: Reader
) -> Advance | None:
    """Resume a function within a turn, or return None if that is for a worker's job."""
    instance = token.instance
    if versions.is_rolling_out(using, instance.workflow, instance.version_id):
        return None
    return _resume(using, token, variables, read, may_replay=token.last_entry < SHORT_RECORD)


def resume(using: str, token: TokenState, variables: Mapping[str, Any]) -> Advance:
    """Resume a function from its stored record."""
    advance = _resume(using, token, variables, _reader(using, token), may_replay=True)
    assert advance
    return advance


def foresee(
    using: str, function: TokenState, call: TokenState, success: Success
) -> Foresight | None:
    """Work out what a function will do with a step's result, so that one commit stores both."""
    if rehearse or function.applied != function.last_entry:
        return None
    try:
        code = _code_of(using, function)
    except Fault:
        return None
    run = _up_to_date(using, function, code)
    result = record.as_stored(call, success.result)
    entry = Entry(
        CallKind.RUN, call.call_number, result, timezone.now(), None, success.is_flattened
    )
    stamp = new_id().hex
    if run.ending or not _goes_on(run, function, [entry], stamp):
        run.close()
        return None
    advance = _advance_of(using, function, run)
    # A worker's round runs no inline step, and would have to store the step's arguments.
    return Foresight(
        function.stamp, stamp, entry.at, None if advance.runs_inline_steps else advance
    )


def arguments_of(using: str, call: TokenState) -> Arguments:
    """Get from its function the arguments of a call, which were too large to store.

    Raises `Fault` if the function no longer makes the call.
    """
    if found := open_arguments.get(call.digest):
        return found
    assert call.parent_id
    problem = "The function no longer makes this call."
    for function in loading.load_tokens(using, call.instance, record.function_around(call)):
        code = _code_of(using, function)
        run = _up_to_date(using, function, code)
        pending = run.open.get(call.call_number)
        arguments: Arguments | None = pending.details.arguments if pending else None
        if isinstance(run.ending, Raised):
            problem, arguments = run.ending.fault.message, None
        _keep(function, run)
        if arguments:
            return arguments
    raise Fault(kind=IncidentKind.DEPLOYMENT, message=problem, may_pass=True)


def trouble_in_a_replay(using: str, token: TokenState) -> Fault | None:
    """Replay what a function has done so far, and return the fault if today's code cannot."""
    try:
        code = _code_of(using, token)
    except Fault as fault:
        return fault
    run = _replayed(token, code, _reader(using, token)(None), None)
    run.close()
    ending = run.ending
    if not isinstance(ending, Raised) or ending.trouble in (Trouble.ERROR, Trouble.FAILURE):
        return None
    return ending.fault if ending.trouble is not Trouble.BUG or run.read <= token.applied else None


@atexit.register
def forget() -> None:
    """Close every suspended function."""
    with _lock:
        runs = list(_suspended.values())
        _suspended.clear()
    for run in runs:
        run.close()


Code = tuple[Callable[..., Any], Definition]


def _resume(
    using: str, token: TokenState, variables: Mapping[str, Any], read: Reader, *, may_replay: bool
) -> Advance | None:
    try:
        code = _code_of(using, token)
    except Fault as fault:
        ending = Raised(Trouble.MISSING_CODE, fault)
        return Advance(epoch=token.epoch, stop_entry=token.stop_entry, ending=ending)
    if run := _caught_up(token, code, read):
        return _advance_of(using, token, run)
    if not may_replay:
        return None
    beginning = None
    if token.epoch is None:
        arguments = codec.to_text(signature_of(code[0]).among(variables))
        beginning = Beginning(new_id().hex, arguments, timezone.now())
    rows = [] if beginning else read(None)

    def replay() -> Advance:
        advance = _advance_of(using, token, _replayed(token, code, rows, beginning))
        return replace(advance, beginning=beginning) if beginning else advance

    return rehearse(token, replay(), replay) if rehearse else replay()


def _code_of(using: str, token: TokenState) -> Code:
    """Return the deployed function and its workflow, or raise a `deployment` fault."""
    graph = versions.load(using, token.version_id)
    definition = catalogue.for_graph(graph)
    if definition is None or definition.problems:
        message = f"The workflow {graph.name!r} is not defined here, or has errors. Deploy it."
        raise Fault(kind=IncidentKind.DEPLOYMENT, message=message)
    function = binding(graph, token.node, "run")
    kind = definition.nodes.get(token.node, {}).get("kind", "function")
    if function is None or kind != "function":
        advice = remedy(graph, token.node, "run", as_decorator=True)
        message = f"{graph.name!r} no longer has the function {token.node!r}. {advice}."
        raise Fault(kind=IncidentKind.DEPLOYMENT, message=message)
    return function, definition


def _reader(using: str, token: TokenState) -> Reader:
    return partial(_read_stored, using, token)


def _read_stored(using: str, token: TokenState, since: int | None) -> list[TokenState]:
    rows = loading.load_tokens(using, token.instance, record.rows_of(token, since))
    return rows if since is None else _entries_among(token, rows)


def _entries_among(token: TokenState, rows: list[TokenState]) -> list[TokenState]:
    """Return the entries in order. With no lock, rows may be newer than the function's token."""
    entries = {row.position: row for row in rows if row.position is not None}
    return [entries[at] for at in sorted(entries) if at <= token.last_entry]


def _up_to_date(using: str, token: TokenState, code: Code) -> Run:
    """Return a run that has read the stored record: the suspended one, or else a replay."""
    read = _reader(using, token)
    return _caught_up(token, code, read) or _replayed(token, code, read(None), None)


def _caught_up(token: TokenState, code: Code, read: Reader) -> Run | None:
    """Take a suspended run and give it the new entries, or return None if it takes a replay."""
    with _lock:
        run = _suspended.pop(token.id, None)
    if run is None:
        return None
    is_usable = (run.function, run.definition) == code and run.epoch == token.epoch
    rows = read(run.read + 1) if is_usable and run.read < token.last_entry else []
    stamp = rows[0].previous_stamp if rows else token.stamp if is_usable else None
    if stamp == run.stamp and _goes_on(run, token, list(map(Entry.of, rows)), token.stamp):
        return run
    run.close()
    return None


def _goes_on(run: Run, token: TokenState, entries: list[Entry], stamp: str) -> bool:
    run.stamp = stamp
    try:
        return run.go_on(token, entries)
    except BaseException:
        run.close()
        raise


def _replayed(
    token: TokenState, code: Code, rows: list[TokenState], beginning: Beginning | None
) -> Run:
    if beginning:
        seed = stamp = beginning.epoch
        entries = [Entry(CallKind.BEGIN, 0, beginning.arguments, beginning.at)]
    else:
        ended = _entries_among(token, rows)
        seed, stamp = ended[0].previous_stamp, token.stamp  # The first epoch outlasts any retry.
        entries = list(map(Entry.of, ended))
    run = Run(token, *code, seed, rows)
    run.stamp = stamp
    try:
        run.replay(entries)
    except BaseException:
        run.close()
        raise
    return run


def _advance_of(using: str, token: TokenState, run: Run) -> Advance:
    """Return what a run has decided, and put the run away."""
    advance = run.advance()
    graph = run.definition.graph
    _keep(token, run)
    if advance.requests and graph.version != token.instance.version_id:
        versions.store(using, graph)
    return advance


def _keep(token: TokenState, run: Run) -> None:
    """Keep a run suspended, unless it has ended. The least recently used may have to go."""
    surplus = [run]
    if not (run.ending or rehearse):
        with _lock:
            surplus = [other] if (other := _suspended.pop(token.id, None)) else []
            _suspended[token.id] = run
            if len(_suspended) > MAX_SUSPENDED:
                surplus.append(_suspended.popitem(last=False)[1])
    for unwanted in surplus:
        unwanted.close()
