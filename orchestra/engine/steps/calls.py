"""Finding user code, and turning what it raises into a fault."""

import traceback
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import router
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.http import parse_http_date_safe

from orchestra.core.graph.graph import Graph
from orchestra.core.kernel import results
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.host import Call
from orchestra.core.kernel.vocabulary import IncidentKind
from orchestra.core.values import Variables, masking
from orchestra.core.values.durations import LONGEST, parse_duration
from orchestra.core.values.mistakes import Mistake
from orchestra.definition.bindings import binding, is_retried, remedy
from orchestra.definition.catalogue import catalogue
from orchestra.engine import arguments
from orchestra.exceptions import Fatal, InvalidInput, RetryLater, StepError
from orchestra.store import django_internals
from orchestra.store.database import causes, transient_error


class FinalFailure(Exception):
    """Raised by one of the engine's own steps, to fail by `error` and not be tried again.

    `history` is added to the event of the failed attempt.
    """

    def __init__(self, error: BaseException, history: Variables) -> None:
        super().__init__(type(error).__name__)
        self.error = error
        self.history = history


def function_for(graph: Graph, call: Call) -> Callable[[Any], Any]:
    """Return the function bound to a call's node and role, or raise a `deployment` fault."""
    workflow = graph.name
    node = call.token.node
    function: Callable[[Any], Any] | None = binding(graph, node, call.role)
    if function is not None:
        return function
    if not catalogue.for_graph(graph):
        message = f"The workflow {workflow!r} is not defined here. Deploy it."
    else:
        message = (
            f"{workflow!r} has no function for {node!r}, which this instance's version needs. "
            f"{remedy(graph, node, call.role, as_decorator=True)}."
        )
    raise Fault(kind=IncidentKind.DEPLOYMENT, message=message)


def from_the_write_database(result: Any) -> Any:
    """If user code returned a queryset with no `using()`, keep it from being read on a replica."""
    if isinstance(result, QuerySet) and not django_internals.names_its_database(result):
        return result.using(router.db_for_write(result.model))
    return result


def fault_from(
    graph: Graph, call: Call, error: BaseException, since: BaseException | None = None
) -> Fault:
    """Turn an exception from user code into a fault, which says whether and when to retry.

    `since` is an exception that was already being handled, and so is not one of the causes.
    """
    final = error if isinstance(error, FinalFailure) else None
    error = final.error if final else error
    name = type(error).__name__
    text = _text(error)
    fault = Fault(
        kind=IncidentKind.STEP_FAILED
        if call.role in ("run", "compensate")
        else IncidentKind.BAD_EXPRESSION,
        message=f"{name}: {text}" if text else name,
        traceback="".join(traceback.format_exception(error)),
        error=error,
        cause=name,
    )
    if final:
        fault.history = final.history
    elif isinstance(error, StepError) and call.role == "run":
        fault.kind = IncidentKind.UNCAUGHT_ERROR
        fault.code = _text(error.code)
        fault.cause = _text(error.message)
    elif isinstance(error, RetryLater) and call.role in ("run", "compensate"):
        try:
            fault.again_at = _time_asked_for(error.after)
            fault.message = "The step has asked to be run again later."
        except InvalidInput as mistake:
            fault.message = str(mistake)
            fault.retryable = True
        fault.may_have_had_an_effect = True  # It may be waiting for something that it has begun.
    elif not isinstance(error, Fatal):
        fault.retryable = is_retried(graph, call.token.node, error)
        fault.transient = transient_error(error, since) is not None
    fault.may_have_had_an_effect |= _gave_up_waiting(error, since)
    return fault


def with_locals(fault: Fault, call: Call, branch_variables: Variables | None) -> Fault:
    """Attach `ctx.locals` to the fault of a `RetryLater`, so that the next attempt sees them."""
    if fault.again_at is None or branch_variables is None:
        return fault
    try:
        # A `Success` only serves to carry the branch variables, copied and checked for storing.
        fault.progress = results.copied(call.token.node, Success(locals=branch_variables))
    except Fault as unstorable:
        return unstorable
    return fault


def _gave_up_waiting(error: BaseException, since: BaseException | None) -> bool:
    """Say whether a `TimeoutError` is among the causes. The remote call may then have succeeded."""
    return any(isinstance(cause, TimeoutError) for cause in causes(error, since))


def _time_asked_for(after: object) -> datetime:
    """Read `RetryLater`'s argument: a datetime, an HTTP date, a number of seconds or a duration."""
    if isinstance(after, datetime):
        return arguments.moment("The time of RetryLater", after)
    if isinstance(after, str) and (seconds := parse_http_date_safe(after)) is not None:
        return datetime.fromtimestamp(seconds, UTC)
    if isinstance(after, str) and after.strip().isdecimal():
        after = float(after)
    if isinstance(after, int | float) and 0 <= after <= LONGEST.total_seconds():
        after = timedelta(seconds=after)
    try:
        return timezone.now() + parse_duration(after)
    except Mistake as mistake:
        hint = "Give a duration, a number of seconds, or a time."
        raise InvalidInput(f"RetryLater: {mistake}. {hint}") from None


def without_secrets(fault: Fault, own_variables: list[object]) -> Fault:
    """Mask in a fault the secrets that only the failed step had, such as those in `ctx.locals`."""
    if own_variables:
        fault.message = masking.hide(fault.message, own_variables)
        if fault.code is None:
            fault.cause = masking.hide(fault.cause, own_variables)
        else:  # The cause is a business error's message, which its handler reads as it was raised.
            fault.secrets = [*fault.secrets, *masking.quoted_in(fault.cause, own_variables)]
        fault.traceback = masking.hide(fault.traceback, own_variables)
        fault.error = fault.error and masking.hide_in_error(fault.error, own_variables)
    return fault


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return "(its text cannot be shown)"
