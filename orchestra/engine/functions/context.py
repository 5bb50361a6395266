"""The `ctx` that a function is given."""

import inspect
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from random import Random
from typing import Any, NamedTuple, NoReturn, Protocol, TypeVar

from django.utils import timezone

from orchestra.core.expressions import EvaluationError
from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.kernel.advances import Request
from orchestra.core.kernel.nodes.message import as_key
from orchestra.core.kernel.vocabulary import CallKind, IncidentKind
from orchestra.core.values import Variables, clean_variables
from orchestra.core.values.durations import counts_months, parse_duration
from orchestra.core.values.mistakes import Mistake
from orchestra.core.values.moments import parse_moment
from orchestra.definition.called_nodes import why_not_callable
from orchestra.definition.definitions import Definition
from orchestra.definition.signatures import Signature, signature_of
from orchestra.engine import arguments as checks
from orchestra.engine.functions import lines
from orchestra.engine.functions.arguments import Arguments, Writer
from orchestra.engine.functions.scheduling import (
    Call,
    ContinueAsNew,
    First,
    Group,
    Pending,
    Scheduler,
    Task,
)
from orchestra.exceptions import InvalidInput

Made = TypeVar("Made", bound=Pending)


@dataclass
class Details:
    """What a call asks for."""

    request: Request
    arguments: Arguments
    signature: Signature | None = None  # Of a step.


class Execution(Protocol):
    """What the context needs of the function's run."""

    now: datetime
    function: Callable[..., Any]

    def set(self, variables: Variables) -> None: ...

    def changed(self, name: str) -> bool: ...

    def mistake(self, message: str, line: str, kind: IncidentKind = ...) -> Exception: ...


class Unawaited(NamedTuple):
    """A call or a group that has been made, and has not begun."""

    reference: "weakref.ref[Pending]"
    line: str
    maker: Task
    errors_met: int

    @property
    def is_excused(self) -> bool:
        """Whether an error may have kept its coroutine from the `await`."""
        return self.maker.errors_met > self.errors_met


class RunContext:
    """Each method first asks for the current coroutine, which raises once the run is closed."""

    def __init__(self, run: Execution, scheduler: Scheduler, definition: Definition) -> None:
        self._run = run
        self._scheduler = scheduler
        self._definition = definition
        self._writer = Writer()
        self._dropped: list[Unawaited] = []

    def run(self, step: Any, /, *args: Any, **kwargs: Any) -> Call:
        with self._checking("run") as line:
            self._check_the_node(step, line, as_a_step=True)
            signature = signature_of(self._definition.bindings[step.id, "run"])
            given = self._writer.write(signature, signature.by_name(args, kwargs))
        return self._call(Request(kind=CallKind.RUN, node=step.id, line=line), given, signature)

    def ask(self, node: Any, /, **values: Any) -> Call:
        with self._checking("ask") as line:
            self._check_the_node(node, line, as_a_step=False)
            values = clean_variables(values, "values")
        request = Request(kind=CallKind.ASK, node=node.id, line=line, values=values)
        return self._call(request, Arguments.of_plain(values))

    def sleep(self, time: Any, /) -> Call:
        with self._checking("sleep") as line:
            if counts_months(time):
                time = parse_moment(time, self._run.now, timezone.get_default_timezone())
            is_a_moment = isinstance(time, datetime)
            time = checks.moment("The time", time) if is_a_moment else parse_duration(time)
        given = Arguments.of_plain({"until" if is_a_moment else "for": time})
        return self._call(Request(kind=CallKind.SLEEP, line=line, time=time), given)

    def receive(self, message: str, /, key: object = "") -> Call:
        with self._checking("receive") as line:
            if not (message := checks.text("The message's name", message, MAX_NAME)):
                raise InvalidInput("The message needs a name.")
            text = as_key(key)
        request = Request(kind=CallKind.RECEIVE, line=line, message=message, key=text)
        return self._call(request, Arguments.of_plain({"key": text} if text else {}))

    def all(self, calls: Iterable[Any], /, *more: Any) -> Group:
        with self._checking("all") as line:
            if more or not isinstance(calls, Iterable):
                raise InvalidInput("Give it one list of calls.")
        # Reading the calls may run the function's own code, whose errors are not mistakes of ours.
        return self._made(Group(self._scheduler, self._members("all", list(calls))), line)

    def first(self, *calls: Any) -> Group:
        with self._checking("first") as line:
            if not calls:
                raise InvalidInput("Give it at least one call.")
        return self._made(First(self._scheduler, self._members("first", list(calls))), line)

    def start(self, call: Any, /) -> Pending:
        [pending] = self._members("start", [call])
        self._scheduler.start(pending)
        return pending

    def now(self) -> datetime:
        with self._checking("now"):
            return self._run.now

    @property
    def random(self) -> Random:
        return self._scheduler.current.random

    def set(self, /, **variables: Any) -> None:
        with self._checking("set"):
            self._run.set(clean_variables(variables))

    def continue_as_new(self, /, **variables: Any) -> NoReturn:
        with self._checking("continue_as_new"):
            flat = signature_of(self._run.function).with_models_flattened(variables)
            raise ContinueAsNew(clean_variables(flat))

    def changed(self, name: str, /) -> bool:
        with self._checking("changed"):
            return self._run.changed(checks.text("The name", name, MAX_NAME))

    def __getattr__(self, name: str) -> NoReturn:
        is_a_steps = name in ("subject", "variables", "instance")
        remedy = " Read it in a step, or take a variable as a parameter." if is_a_steps else ""
        raise AttributeError(f"A function's ctx has no {name!r}.{remedy}")

    def _refuse_a_direct_call(self, step: str) -> NoReturn:
        """A step calls this if it is itself called with this context."""
        self._scheduler.current  # noqa: B018
        remedy = "Use `await ctx.run(step, …)`."
        message = f"It calls the step {step!r} directly, which every replay would repeat. {remedy}"
        raise self._run.mistake(message, lines.here())

    @contextmanager
    def _checking(self, method: str) -> Iterator[str]:
        """Give the line of the call, and report a bad argument as a mistake of the function's."""
        self._scheduler.current  # noqa: B018
        line = lines.here()
        try:
            yield line
        except (InvalidInput, Mistake, EvaluationError) as error:
            message = f"ctx.{method}: {str(error).rstrip('.')}. {getattr(error, 'hint', '')}"
            raise self._run.mistake(message.strip(), line, IncidentKind.BAD_VALUE) from None

    def _check_the_node(self, node: Any, line: str, *, as_a_step: bool) -> None:
        if wrong := why_not_callable(self._definition.graph, node, as_a_step=as_a_step):
            verb = "run" if as_a_step else "ask"
            raise self._run.mistake(f"ctx.{verb}: {wrong[0]}. {wrong[1]}", line)

    def _call(self, request: Request, given: Arguments, signature: Signature | None = None) -> Call:
        return self._made(Call(self._scheduler, Details(request, given, signature)), request.line)

    def _made(self, pending: Made, line: str) -> Made:
        """Note a call or a group, to report it if the function never awaits it."""
        maker = self._scheduler.current
        unawaited, dropped, key = self._scheduler.unawaited, self._dropped, id(pending)

        def when_dropped(reference: object) -> None:
            if lost := unawaited.pop(key, None):
                dropped.append(lost)

        callback: Callable[[Any], None] = when_dropped
        unawaited[key] = Unawaited(weakref.ref(pending, callback), line, maker, maker.errors_met)
        return pending

    def _members(self, method: str, given: list[Any]) -> list[Pending]:
        members: dict[int, Pending] = {}
        with self._checking(method):
            for one in given:
                if isinstance(one, Pending):
                    self._scheduler.unawaited.pop(id(one), None)
                    members[id(one)] = one
                elif inspect.iscoroutine(one):
                    members[id(one)] = members.get(id(one)) or Task(self._scheduler, one)
                else:
                    raise InvalidInput(
                        f"It takes calls and coroutines, not a {type(one).__name__}."
                    )
        return [members[id(one)] for one in given]

    def _line_never_awaited(self, *, is_over: bool) -> str | None:
        """Return the line of a call that can no longer be awaited, if there is one."""
        lost = [*self._dropped, *(self._scheduler.unawaited.values() if is_over else ())]
        self._dropped.clear()
        return next((one.line for one in lost if not one.is_excused), None)
