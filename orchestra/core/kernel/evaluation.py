"""Expressions and the functions that stand for them, worked out for one token."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from orchestra.core.expressions import EvaluationError, Reading, parse, untagged
from orchestra.core.expressions.errors import UnknownName
from orchestra.core.expressions.operators import describe, truth
from orchestra.core.graph.fields import MAX_NAME, Function
from orchestra.core.graph.specs import CallSpec, StepSpec
from orchestra.core.kernel import facts
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.host import Call
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import IncidentKind
from orchestra.core.values import Variables, clean_each
from orchestra.core.values.calendars import WorkingTime
from orchestra.core.values.cycles import parse_cycle
from orchestra.core.values.facts import values_of
from orchestra.core.values.mistakes import Mistake
from orchestra.core.values.moments import in_zone, parse_moment, within_the_calendar
from orchestra.exceptions import InvalidInput


def evaluate(
    turn: Turn,
    token: TokenState,
    expression: str | Function,
    convert: Callable[[Any], Any] = lambda value: value,
    *,
    reading: Reading | None = None,
    extra: dict[str, Any] | None = None,
    may_be_unset: bool = False,
) -> Any:
    """Return the value of an expression or a bound function for a token, or raise `Fault`.

    `convert` is applied to the value, and refuses a wrong one with `EvaluationError`. `extra` adds
    variables. `reading` collects the names that were read, for error messages. With
    `may_be_unset`, an expression that reads a name which does not exist gives None.
    """
    variables = turn.variables(token).new_child(extra)
    reads_facts = isinstance(expression, str) and "facts" in expression and "facts" not in variables
    if reads_facts and (present := facts.shown_at(turn, token)):
        variables = variables.new_child({"facts": values_of(present)})
    reading = reading or Reading({}, turn.now, turn.host.zone)
    reading.variables = variables

    def accept(success: Success) -> Success:
        # A generator or a queryset runs user code as it is read, so it is read within the call.
        return Success(result=convert(success.result))

    try:
        if isinstance(expression, Function):
            call = Call(token=token, role=expression.role, variables=variables, accept=accept)
            return turn.host.call(call).result
        return reading.evaluate(parse(expression), convert)
    except EvaluationError as error:
        if may_be_unset and isinstance(error, UnknownName):
            return None
        read = f" It read {reading}." if reading.read else ""
        why = "".join(f" {remark.rstrip('.')}." for remark in reading.remarks[:3])
        message = f"At {token.node!r}, {quote(expression)} failed: {error}.{why}{read}"
        raise Fault(kind=IncidentKind.BAD_EXPRESSION, message=message) from None


def holds(turn: Turn, token: TokenState, condition: str | Function, **options: Any) -> bool:
    """Say whether a condition is true for the token. `options` are passed on to `evaluate`."""
    # A function's result may be any truthy value. An expression's must pass `truth`.
    convert = bool if isinstance(condition, Function) else truth
    return bool(evaluate(turn, token, condition, convert, **options))


def time_of(
    turn: Turn, token: TokenState, expression: str | Function, since: datetime | None = None
) -> datetime:
    """Work out a time. A duration counts from `since` or now, and a date means its midnight."""
    moment: datetime = evaluate(turn, token, expression, partial(as_time, turn, since=since))
    return moment


def as_time(turn: Turn, value: Any, since: datetime | None = None) -> datetime:
    """Convert ISO 8601 text, working time, a duration or a date to a time.

    A cycle gives its next firing.
    """
    zone = turn.host.zone
    if isinstance(value, str):
        # Text that is no time, and a time that is out of range, both reach the error at the end.
        with suppress(Mistake):
            return parse_moment(value, since or turn.now, zone)
        with suppress(Mistake):
            if (cycle := parse_cycle(value, turn.now, zone)).times != 0:
                return cycle.first
    with suppress(OverflowError):
        if isinstance(value, WorkingTime):
            return value.after(turn.now, zone)
        if isinstance(value, timedelta):
            return within_the_calendar(turn.now + value)
        if isinstance(value, date):
            return in_zone(value, zone)
    raise EvaluationError(f"expected a time, but got {describe(value)}")


def name_from(turn: Turn, token: TokenState, expression: str | Function | None) -> str | None:
    """Work out a computed name or code, or return None if there is no expression."""

    def as_name(value: object) -> str:
        if not (isinstance(value, str) and value.isprintable() and 0 < len(value) <= MAX_NAME):
            raise EvaluationError(f"expected a name, but got {describe(value)}")
        return value

    return None if expression is None else str(evaluate(turn, token, expression, as_name))


def mapped(
    turn: Turn, token: TokenState, named: Mapping[str, str | Function], path: str
) -> Variables:
    """Work out a dict of expressions, as values that can be stored. `path` names it in errors."""
    found = ((name, evaluate(turn, token, expression)) for name, expression in named.items())
    return storable(found, path)


def storable(variables: Iterable[tuple[str, Any]], path: str) -> Variables:
    """Return plain copies of the variables, or raise `Fault` if one cannot be stored."""
    try:
        return clean_each(variables, path)
    except InvalidInput as error:
        raise Fault(kind=IncidentKind.BAD_VALUE, message=str(error)) from None


def inputs_of(turn: Turn, token: TokenState, node: CallSpec | StepSpec) -> Variables:
    """Work out what a child, or an external worker, is given."""
    inputs = dict(turn.variables(token)) if node.all_inputs else {}
    # The outcome belongs to this branch's last answer, and is not data to pass on.
    inputs.pop("outcome", None)
    return inputs | mapped(turn, token, node.inputs, "inputs")


def quote(expression: str | Function) -> str:
    """Return the words by which an error message refers to an expression or a function."""
    return "its function" if isinstance(expression, Function) else f"`{untagged(expression)}`"
