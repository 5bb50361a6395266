"""Define workflows. This module imports no model, so a settings file may import the package."""

from orchestra import beat
from orchestra.core.values.calendars import Calendar
from orchestra.definition.context import Context
from orchestra.definition.options import ForEach, Lane, Limit, Quorum, Retry, Schedule
from orchestra.definition.resources import resource
from orchestra.definition.wiring import Node, Step
from orchestra.definition.workflow import Workflow
from orchestra.formats.dmn import Decisions

__all__ = [
    "Calendar",
    "Context",
    "Decisions",
    "ForEach",
    "Lane",
    "Limit",
    "Node",
    "Quorum",
    "Retry",
    "Schedule",
    "Step",
    "Workflow",
    "beat",
    "resource",
]
