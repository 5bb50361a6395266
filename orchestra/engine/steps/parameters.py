"""Giving a step its arguments, and taking the dataclasses and models that it returns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from orchestra.core.kernel import results
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.host import Call
from orchestra.core.kernel.vocabulary import CallKind, IncidentKind
from orchestra.core.values import codec
from orchestra.definition.signatures import RESULT, signature_of
from orchestra.engine.functions import driver
from orchestra.engine.functions.arguments import Text
from orchestra.engine.steps.context import StepContext
from orchestra.exceptions import InvalidInput


def needs_its_function(call: Call) -> bool:
    """Say whether a step's arguments were not stored, so that getting them may take a replay."""
    return _is_run_by_a_function(call) and call.token.arguments is None


def _is_run_by_a_function(call: Call) -> bool:
    return call.role == "run" and call.token.call_kind == CallKind.RUN


def arguments_for(function: Callable[..., Any], ctx: StepContext, call: Call) -> dict[str, Any]:
    """Return what a step takes besides its context, or raise `Fault`.

    A step that a function runs has the arguments of that call. Any other reads variables, if it has
    a parameter with no default.
    """
    if call.role != "run":
        return {}
    signature = signature_of(function)
    try:
        if not _is_run_by_a_function(call):
            return signature.validated(call.variables) if signature.required else {}
        if (stored := call.token.arguments) is None:
            texts = driver.arguments_of(ctx._using, call.token).texts
        else:
            texts = {name: Text(*text) for name, text in stored.items()}
        plain = {name: codec.from_text(text.json) for name, text in texts.items()}
        ctx._handled.append(plain)
        signature.check_names(plain)
        return {
            name: signature.restore(name, value) if texts[name].is_flattened else value
            for name, value in plain.items()
        }
    except InvalidInput as error:
        message = f"{call.token.node!r} cannot be given its arguments. {error}"
        raise Fault(kind=IncidentKind.BAD_VALUE, message=message, cause="arguments") from None


def invoke(function: Callable[..., Any], ctx: StepContext, arguments: dict[str, Any]) -> Any:
    return signature_of(function).call(function, ctx, arguments) if arguments else function(ctx)


def copied(function: Callable[..., Any], node: str, success: Success) -> Success:
    """Return a plain copy of what a step gave back, or raise `Fault`."""
    try:
        return results.copied(node, success)
    except Fault as fault:
        try:
            plain = signature_of(function).flatten_models(RESULT, success.result)
        except InvalidInput as error:
            raise results.unstorable(node, error) from None
        if plain is None:
            raise fault from None
    return replace(results.copied(node, replace(success, result=plain.value)), is_flattened=True)
