"""Verbs on a whole instance."""

from collections.abc import Mapping
from typing import Any

from orchestra.engine.arguments import By, Id, author
from orchestra.engine.targets import locate
from orchestra.engine.turn import act
from orchestra.graph.values import clean_variables
from orchestra.kernel.triggers.instances import Cancel, SetVariables, Terminate
from orchestra.kernel.triggers.suspension import Resume, Suspend
from orchestra.models import Instance


def set_variables(
    instance: Instance | Id, variables: Mapping[str, Any], *, by: By = None, reason: str = ""
) -> None:
    """Set these variables, and leave the others as they are."""
    target = locate(Instance, instance)
    trigger = SetVariables(
        instance_id=target.id, by=author(by, reason), variables=clean_variables(variables)
    )
    act(target, trigger)


def cancel(instance: Instance | Id, *, by: By = None, reason: str = "") -> None:
    """Stop an instance, withdrawing its tokens, tasks and timers."""
    target = locate(Instance, instance)
    act(target, Cancel(instance_id=target.id, by=author(by, reason)))


def terminate(instance: Instance | Id, *, by: By = None, reason: str = "") -> None:
    """End an instance at once."""
    target = locate(Instance, instance)
    act(target, Terminate(instance_id=target.id, by=author(by, reason)))


def suspend(instance: Instance | Id, *, by: By = None, reason: str = "") -> None:
    """Hold an instance: no step is claimed, no timer fires, and no answer is taken."""
    target = locate(Instance, instance)
    act(target, Suspend(instance_id=target.id, by=author(by, reason)), runs_code=False)


def resume(instance: Instance | Id, *, by: By = None, reason: str = "") -> None:
    """Let a suspended instance go on."""
    target = locate(Instance, instance)
    act(target, Resume(instance_id=target.id, by=author(by, reason)))
