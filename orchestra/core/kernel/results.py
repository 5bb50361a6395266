"""Copying what a step gave back, before anything else can change it."""

from dataclasses import replace

from orchestra.core import values
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.vocabulary import IncidentKind
from orchestra.core.values.decided import Decided
from orchestra.exceptions import InvalidInput


class EarlierOutcome(str):
    """Marks the `outcome` in a step's branch variables as given before a fork, and so no vote.

    An outcome that the step sets itself is a plain `str`, even if the text is the same.
    """


def copied(node: str, success: Success) -> Success:
    """Return a step's result and branch variables as plain copies, or raise `Fault`."""
    if success.is_a_copy:
        return success
    # A decision table's step wraps its value, with details for the step's event.
    if isinstance(decided := success.result, Decided):
        success = replace(success, result=decided.value, history=decided.history)
    try:
        result = values.clean(success.result, "result")
        if success.locals is None:
            return Success(
                result=result,
                history=success.history,
                is_a_copy=True,
                keeps_outcome=success.keeps_outcome,
            )
        locals = values.clean_variables(success.locals, "ctx.locals")
    except InvalidInput as error:
        raise unstorable(node, error) from None
    is_earlier = isinstance(success.locals.get("outcome"), EarlierOutcome)
    return Success(
        result=result,
        locals=locals,
        history=success.history,
        is_a_copy=True,
        keeps_outcome=is_earlier,
    )


def unstorable(node: str, reason: object) -> Fault:
    """Return the fault for a step that has run, but whose result or variables cannot be stored."""
    message = f"{node!r} ran, but what it gave back cannot be stored: {reason}"
    return Fault(kind=IncidentKind.BAD_VALUE, message=message, may_have_had_an_effect=True)
