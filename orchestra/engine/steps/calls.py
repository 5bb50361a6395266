"""Finding user code, and turning what it raises into a fault."""

import traceback
from collections.abc import Callable
from typing import Any

from orchestra.definition.bindings import binding, remedy
from orchestra.definition.registry import registry
from orchestra.exceptions import Fatal, StepError
from orchestra.graph.graph import Graph
from orchestra.kernel.host import Call, Fault
from orchestra.kernel.vocabulary import IncidentKind
from orchestra.store.database import transient_error
from orchestra.values import Variables, masking


def function_for(graph: Graph, call: Call) -> Callable[[Any], Any]:
    workflow = graph.name
    node = call.token.node
    function: Callable[[Any], Any] | None = binding(graph, node, call.role)
    if function is not None:
        return function
    if workflow not in registry:
        message = f"The workflow {workflow!r} is not defined here. Deploy it."
    else:
        message = (
            f"{workflow!r} has no function for {node!r}, which this instance's version needs. "
            f"{remedy(graph, node, call.role, as_decorator=True)}."
        )
    raise Fault(kind=IncidentKind.DEPLOYMENT, message=message)


def fault_from(
    graph: Graph, call: Call, error: BaseException, since: BaseException | None = None
) -> Fault:
    name = type(error).__name__
    text = _text(error)
    fault = Fault(
        kind=IncidentKind.STEP_FAILED
        if call.role in ("run", "compensate")
        else IncidentKind.BAD_EXPRESSION,
        message=f"{name}: {text}" if text else name,
        traceback="".join(traceback.format_exception(error)),
        cause=name,
    )
    if isinstance(error, StepError) and call.role == "run":
        fault.kind = IncidentKind.UNCAUGHT_ERROR
        fault.code = _text(error.code)
        fault.cause = _text(error.message)
    elif not isinstance(error, Fatal):
        kinds = binding(graph, call.token.node, "retry_on") or BaseException
        fault.retryable = isinstance(error, kinds)
        fault.transient = transient_error(error, since) is not None
    return fault


def without_secrets(fault: Fault, own_variables: Variables | None) -> Fault:
    """Mask what a step that failed had just put in `ctx.locals`, which nothing else will see."""
    if own_variables:
        fault.message = masking.hide(fault.message, own_variables)
        fault.traceback = masking.hide(fault.traceback, own_variables)
    return fault


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return "(its text cannot be shown)"
