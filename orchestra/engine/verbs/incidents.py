"""Verbs that resolve an incident. Of two operators, the second gets `Conflict`."""

from collections.abc import Mapping
from typing import Any

from orchestra.core.kernel.triggers.incidents import Repair
from orchestra.core.kernel.vocabulary import Resolution
from orchestra.core.values import clean_variables
from orchestra.engine.acting import act
from orchestra.engine.arguments import By, Id, author
from orchestra.engine.turn.targets import locate
from orchestra.models import Incident
from orchestra.tracing import traced

Given = Mapping[str, Any] | None


@traced
def retry(
    incident: Incident | Id, *, variables: Given = None, by: By = None, reason: str = ""
) -> None:
    """Set any variables, reset the attempts, and try what failed again."""
    _repair(incident, Resolution.RETRY, variables, by, reason)


@traced
def skip(
    incident: Incident | Id, *, variables: Given = None, by: By = None, reason: str = ""
) -> None:
    """Set any variables, and move past the node."""
    _repair(incident, Resolution.SKIP, variables, by, reason)


@traced
def cancel_branch(incident: Incident | Id, *, by: By = None, reason: str = "") -> None:
    """Drop the incident's token, and let the other branches go on."""
    _repair(incident, Resolution.CANCEL_BRANCH, None, by, reason)


@traced
def fail(incident: Incident | Id, *, by: By = None, reason: str = "") -> None:
    """Fail the incident's instance."""
    _repair(incident, Resolution.FAIL, None, by, reason)


def _repair(
    incident: Incident | Id, action: Resolution, variables: Given, by: By, reason: str
) -> None:
    target = locate(Incident, incident)
    trigger = Repair(
        instance_id=target.instance_id,
        token_id=target.token_id,
        incident_id=target.id,
        by=author(by, reason),
        action=action,
        variables=clean_variables(variables),
    )
    act(target, trigger)
