"""One execution of a function: reading its record, and noting what it decides beyond that."""

import contextvars
import hashlib
import inspect
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from orchestra.core.kernel.advances import (
    Advance,
    Continued,
    Ending,
    Raised,
    Request,
    Returned,
    Trouble,
)
from orchestra.core.kernel.notes import CallError
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.vocabulary import CallKind, IncidentKind
from orchestra.core.values import Variables, codec, masking
from orchestra.definition.definitions import Definition
from orchestra.definition.function_context import Answer
from orchestra.definition.signatures import RESULT, signature_of
from orchestra.engine.functions import lines
from orchestra.engine.functions.arguments import Arguments
from orchestra.engine.functions.blame import Place
from orchestra.engine.functions.comparison import Comparison, difference
from orchestra.engine.functions.context import Details, RunContext
from orchestra.engine.functions.errors import Errors
from orchestra.engine.functions.guard import Guard
from orchestra.engine.functions.scheduling import NOT_OURS, Call, ContinueAsNew, Scheduler, Stop
from orchestra.exceptions import Cancelled, DefinitionError, InvalidInput, StepError, StepFailed

MAX_CALLS = 10_000

# The arguments of the open calls of this process's runs, by their digest.
open_arguments: WeakValueDictionary[str, Arguments] = WeakValueDictionary()


class Entry(NamedTuple):
    """An entry of a record, which may be one that a step's result is about to become."""

    kind: str
    number: int
    value: str
    at: datetime
    error: CallError | None = None
    is_flattened: bool = False
    is_set_aside: bool = False

    @classmethod
    def of(cls, row: TokenState) -> "Entry":
        assert row.ended_at
        marks = (row.call_error, row.is_flattened, row.is_set_aside)
        return cls(row.call_kind, row.call_number, row.call_result, row.ended_at, *marks)


class Run:
    """A function that is suspended between entries. Only one thread uses it at a time."""

    def __init__(
        self,
        token: TokenState,
        function: Callable[..., Any],
        definition: Definition,
        seed: str,
        rows: Iterable[TokenState],
    ) -> None:
        """Prepare to replay from the beginning. `rows` are those of all the token's calls."""
        self.function = function
        self.definition = definition
        self.epoch = token.epoch or seed
        self.stamp = self.epoch  # Of the last entry that has been read.
        self.read = -1
        self.now: datetime
        self.ending: Ending | None = None
        self.open: dict[int, Call] = {}  # By number.
        self._token = token
        self._scheduler = Scheduler(self, seed)
        self._ctx = RunContext(self, self._scheduler, definition)
        # A request's language or time zone must not reach the function.
        self._context = contextvars.Context()
        # It lasts for the replay. After that, `go_on` compares the calls by their digest.
        self._comparison: Comparison | None = Comparison(token, rows)
        self._places: dict[int, Place] = {}  # Of every call, by number.
        self._secrets: set[str] = set()
        self._errors = Errors(token.node, self._scheduler, self._places, self._secrets)
        self._changed: dict[str, bool] = {}
        # The count and the digest of the calls that have tokens, and of all the calls.
        self._applied = self._made = (token.call_count, token.calls_digest)
        # What has been decided and may not have been applied, with the entry that led to it.
        self._requests: list[Request] = []
        self._withdrawn: dict[int, int] = {}
        self._variables: list[tuple[int, Variables]] = []
        self._changes: dict[str, int] = {}

    def replay(self, entries: Iterable[Entry]) -> None:
        """Read the whole record, and compare the function's calls with it."""
        assert self._comparison
        self._read(entries)
        if not _is_a_fault(self.ending):
            self._differ(self._comparison.check_the_rest(self.open, self.read))
        self._comparison = None

    def go_on(self, token: TokenState, entries: list[Entry]) -> bool:
        """Read new entries. Return False if other code has advanced the function differently."""
        if self.read < token.stop_entry:  # Only a replay sees which calls the stop has withdrawn.
            return False
        self._token = token
        if entries:
            self._read(entries)
        applied = [request for request in self._requests if request.number <= token.call_count]
        if applied:
            self._applied = (applied[-1].number, applied[-1].calls_digest)
            del self._requests[: len(applied)]
        self._withdrawn = {n: at for n, at in self._withdrawn.items() if at > token.applied}
        self._variables = [(at, values) for at, values in self._variables if at > token.applied]
        self._changes = {
            name: at for name, at in self._changes.items() if name not in token.changes
        }
        decided_at = [*(request.made_after for request in self._requests), *self._changes.values()]
        is_in_step = self._applied == (token.call_count, token.calls_digest)
        is_in_step &= all(at > token.applied for at in decided_at)
        return is_in_step and not (
            self.ending and (self.read <= token.applied or _differs(self.ending))
        )

    def advance(self) -> Advance:
        """Return all that the function has decided, and that its token has yet to show."""
        main = self._scheduler.main
        return Advance(
            epoch=self._token.epoch,
            read=self.read,
            stop_entry=self._token.stop_entry,
            requests=list(self._requests),
            withdrawn=dict(self._withdrawn),
            variables={name: value for _, set in self._variables for name, value in set.items()},
            changes=list(self._changes),
            line=lines.of_a_wait(main and main.coroutine, with_source=True),
            has_cut_a_cleanup_short=self._scheduler.has_cut_a_cleanup_short,
            ending=self.ending,
        )

    def close(self) -> None:
        """Unwind the function now. The garbage collector would run its `finally` in any thread."""
        if not self._scheduler.is_closed:
            with Guard().refusing_queries(GeneratorExit):
                self._context.run(self._scheduler.close)
            self.open = {}

    # Reading the record.

    def _read(self, entries: Iterable[Entry]) -> None:
        guard = Guard()
        with guard.refusing_queries(self._error_for_a_query):
            for entry in entries:
                if self.ending:
                    break
                self.read += 1
                if not entry.is_set_aside:
                    self.now = entry.at
                    self._context.run(self._take, entry)
        if guard.has_seen_a_transaction_open:
            self.ending = self._errors.mistake(
                "It awaits inside atomic(). Move the transaction into a step.", self._line
            )

    def _take(self, entry: Entry) -> None:
        """Give the function one entry, and run it until it waits again."""
        if entry.kind == CallKind.BEGIN:
            self._begin(codec.from_text(entry.value))
        elif entry.kind == CallKind.STOP:
            self._scheduler.stop(Stop(entry.value, is_of_the_function=True))
        elif call := self.open.pop(entry.number, None):
            self._finish(call, entry)
        elif entry.number not in self._places:  # Or else the function has withdrawn the call.
            self._differ((self._comparison or Comparison(self._token, ())).lack_of(entry.number))
        if self.ending:
            return
        self._scheduler.run()
        is_over = self._scheduler.is_over
        if (line := self._ctx._line_never_awaited(is_over=is_over)) is not None:
            self.mistake("A call is never awaited. Await it, or give it to ctx.start.", line)
        if is_over:
            self.ending = self.ending or self._ending_of(*self._scheduler.ending())
        elif not (self.open or self.is_before_the_stop):
            self.ending = self.ending or self._errors.mistake(
                "Its coroutines wait for each other.", self._line
            )

    def _begin(self, variables: Variables) -> None:
        signature = signature_of(self.function)
        items = masking.Secrets(variables.get(name) for name in self._token.secret_items)
        self._note_secrets({**variables, "": items})
        try:
            arguments = signature.validated(variables)
        except InvalidInput as error:
            if self._token.epoch:
                self._differ(difference(self._token, f"It began with other parameters. {error}"))
            else:
                self.ending = self._errors.mistake(str(error), "", IncidentKind.BAD_VALUE)
            return

        async def main() -> Any:
            result = signature.call(self.function, self._ctx, arguments)
            return await result if inspect.iscoroutine(result) else result  # A stub is not async.

        self._scheduler.begin(main())

    def _finish(self, call: Call, entry: Entry) -> None:
        details: Details = call.details
        call.details = None
        if entry.error:
            call.end(error=self._errors.of_a_call(call.number, entry.error))
            return
        result = codec.from_text(entry.value)
        node = details.request.node
        into = self.definition.nodes.get(node, {}).get("into") or node
        self._note_secrets({node: result, into: result})
        if entry.is_flattened and details.signature:
            try:
                result = details.signature.restore(RESULT, result)
            except InvalidInput as unfit:
                what = f"Call {call.number}, of {details.request.node!r}, has a result on record"
                self._differ(difference(self._token, f"{what} that cannot be read now. {unfit}"))
                return
        call.end(_as_given(details.request.kind, result))

    def _note_secrets(self, variables: Variables) -> None:
        found = map(str, masking.secrets_in(variables))
        self._secrets.update(one for one in found if len(one) >= masking.MIN_SECRET_LENGTH)

    # What the scheduler and the context call.

    @property
    def is_before_the_stop(self) -> bool:
        """Whether it has been stopped since. It must then come to the stop, whatever goes wrong."""
        return self.read < self._token.stop_entry

    def is_withdrawn(self, call: Call) -> bool:
        return bool(self._comparison and self._comparison.was_withdrawn(call.number, self.read))

    def begun(self, call: Call) -> None:
        details: Details = call.details
        place = _as_text(call.place)
        comparison = self._comparison
        if comparison and (row := comparison.match(place)):
            call.number = row.call_number
            self._differ(comparison.check_a_match(row, details, self._secrets))
        else:
            if comparison:
                self._differ(comparison.check_a_new_call(details.request, place, self.read))
            call.number = self._request(call, place)
        self._places[call.number] = call.place
        self.open[call.number] = call
        if details.arguments.is_large:
            details.arguments = open_arguments.setdefault(
                details.arguments.digest, details.arguments
            )
        # A function that is stopped at the limit may still clean up.
        if len(self._places) > MAX_CALLS * (2 if self._token.stop_entry else 1):
            message = f"It has made {MAX_CALLS:,} calls, the limit. Use ctx.continue_as_new sooner."
            self.ending = self.ending or self._errors.mistake(
                message, details.request.line, IncidentKind.ENDLESS_LOOP
            )

    def withdrawn(self, call: Call) -> None:
        del self.open[call.number]
        call.details = None
        if not (self._comparison and self._comparison.has_ended(call.number)):
            self._withdrawn[call.number] = self.read

    def set(self, variables: Variables) -> None:
        self._note_secrets(variables)
        if self.read > self._token.applied:
            self._variables.append((self.read, variables))

    def changed(self, name: str) -> bool:
        if name not in self._changed:
            is_new = self.read > self._token.applied and name not in self._token.changes
            self._changed[name] = is_new or name in self._token.changes
            if is_new:
                self._changes[name] = self.read
        return self._changed[name]

    def mistake(
        self, message: str, line: str, kind: IncidentKind = IncidentKind.STEP_FAILED
    ) -> Exception:
        """Return the error to raise for a misuse. Catching it does not spare the incident."""
        if not self.is_before_the_stop:
            self.ending = self.ending or self._errors.mistake(message, line, kind)
        return DefinitionError(f"{line}: {message}")

    def _error_for_a_query(self) -> Exception:
        return self.mistake("It runs a query. Move that into a step.", lines.here())

    def _request(self, call: Call, place: str) -> int:
        """Note a call that needs a token, and return its number."""
        details: Details = call.details
        request, given = details.request, details.arguments
        graph = self.definition.graph
        request.number = self._made[0] + 1
        request.place = place
        request.version = graph.version
        request.digest = given.digest
        if request.kind is not CallKind.RECEIVE:  # Whoever knows a message's key can send it.
            request.secrets = given.secrets(self._secrets)
            request.preview = given.preview(request.secrets)
        request.made_after = self.read
        request.races = tuple(map(_as_text, call.races))
        request.decides = None if call.decides is None else _as_text(call.decides)
        if request.kind is CallKind.RUN:
            request.is_inline = not getattr(graph.nodes[request.node], "background", False)
            if request.is_inline or not given.is_large:
                request.arguments = {name: list(text) for name, text in given.texts.items()}
        made = f"{self._made[1]} {place} {request.node} {request.message} {given.digest}"
        request.calls_digest = hashlib.sha256(made.encode()).hexdigest()[:16]
        self._made = (request.number, request.calls_digest)
        self._requests.append(request)
        return request.number

    # Endings.

    def _differ(self, found: Raised | None) -> None:
        if found and not _is_a_fault(self.ending):
            self.ending = found

    @property
    def _line(self) -> str:
        return lines.of_a_wait(self._scheduler.main and self._scheduler.main.coroutine)

    def _is_a_part_of_the_stop(self, error: BaseException) -> bool:
        """Say whether an error is the stop, or was on its way out when the stop came."""
        stop = self._token.stop_entry
        is_older = self._scheduler.blame(error).entry < stop
        return 0 < stop <= self.read and (is_older or isinstance(error, Cancelled))

    def _ending_of(self, result: Any, error: BaseException | None) -> Ending:
        if isinstance(error, ContinueAsNew):
            return Continued(error.variables)
        if error is not None and self._is_a_part_of_the_stop(error):
            return Returned(None)
        if isinstance(error, StepError | StepFailed):
            return self._errors.let_out(error)
        if isinstance(error, RuntimeError) and "event loop" in str(error):
            return self._errors.mistake(NOT_OURS, lines.of_an_error(error))
        if error is not None:
            # If earlier code got further than this, the error has led to no call.
            return self._errors.crash(error, has_led_to_calls=self.read > self._token.applied)
        try:
            plain = signature_of(self.function).flatten(RESULT, result)
        except InvalidInput as unstorable:
            return self._errors.mistake(
                f"What it returned cannot be stored: {unstorable}", "", IncidentKind.BAD_VALUE
            )
        return Returned(plain.value)


def _is_a_fault(ending: Ending | None) -> bool:
    """Say whether a run has stopped short of what its function would do."""
    return isinstance(ending, Raised) and ending.trouble not in (Trouble.ERROR, Trouble.FAILURE)


def _differs(ending: Ending) -> bool:
    return isinstance(ending, Raised) and ending.trouble is Trouble.OTHER_CALLS


def _as_text(place: Place) -> str:
    return ".".join(map(str, place))


def _as_given(kind: CallKind, result: Any) -> Any:
    """Return a call's recorded result as the function gets it."""
    if kind is CallKind.RECEIVE:
        return Answer(result or {})
    if kind is not CallKind.ASK:
        return result if kind is CallKind.RUN else None
    own = result["result"]
    answer = Answer(own if isinstance(own, dict) else {} if own is None else {"results": own})
    if result["outcome"] is not None:
        answer["outcome"] = result["outcome"]
    return answer
