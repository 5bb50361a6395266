"""Verbs that resolve an incident. Of two operators, the second gets `Conflict`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from orchestra.core.kernel.triggers.functions import RetryFromCall
from orchestra.core.kernel.triggers.incidents import Repair
from orchestra.core.kernel.vocabulary import Resolution
from orchestra.core.values import clean_variables
from orchestra.core.values.mistakes import show
from orchestra.engine.acting import act
from orchestra.engine.arguments import By, Id, author
from orchestra.engine.turn.targets import Target, locate
from orchestra.engine.verbs import skipped_calls
from orchestra.engine.verbs.skipped_calls import NO_RESULT
from orchestra.exceptions import InvalidInput
from orchestra.models import Incident
from orchestra.tracing import traced

Given = Mapping[str, Any] | None


@traced
def retry(
    incident: Incident | Id,
    *,
    variables: Given = None,
    from_call: int | None = None,
    by: By = None,
    reason: str = "",
) -> None:
    """Set any variables, reset the attempts, and try what failed again.

    In a function, `from_call` sets aside the calls from that number on, and has them made anew.
    """
    if from_call is None:
        _repair(locate(Incident, incident), Resolution.RETRY, variables, by, reason)
    elif type(from_call) is not int:
        raise InvalidInput(f"from_call is the number of a call, not {show(from_call)}.")
    else:
        kind = partial(RetryFromCall, number=from_call)
        _repair(locate(Incident, incident), Resolution.RETRY, variables, by, reason, kind)


@traced
def skip(
    incident: Incident | Id,
    *,
    variables: Given = None,
    result: Any = NO_RESULT,
    by: By = None,
    reason: str = "",
) -> None:
    """Set any variables, and move past the node. A function's call gives `result`."""
    target = locate(Incident, incident)
    given = skipped_calls.result_for(target, result, clean_variables(variables))
    _repair(target, Resolution.SKIP, variables, by, reason, partial(Repair, result=given))


@traced
def cancel_branch(incident: Incident | Id, *, by: By = None, reason: str = "") -> None:
    """Drop the incident's token, and let the other branches go on."""
    _repair(locate(Incident, incident), Resolution.CANCEL_BRANCH, None, by, reason)


@traced
def fail(incident: Incident | Id, *, by: By = None, reason: str = "") -> None:
    """Fail the incident's instance."""
    _repair(locate(Incident, incident), Resolution.FAIL, None, by, reason)


def _repair(
    target: Target,
    action: Resolution,
    variables: Given,
    by: By,
    reason: str,
    kind: Callable[..., Repair] = Repair,
) -> None:
    trigger = kind(
        instance_id=target.instance_id,
        token_id=target.token_id,
        incident_id=target.id,
        by=author(by, reason),
        action=action,
        variables=clean_variables(variables),
    )
    act(target, trigger)
