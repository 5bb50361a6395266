"""Define workflows. This module imports no model, so a settings file may import the package."""

from orchestra import beat
from orchestra.graph.context import Context
from orchestra.graph.options import ForEach, Lane, Quorum, Retry, Schedule
from orchestra.graph.resources import resource
from orchestra.graph.wiring import Node, Step
from orchestra.graph.workflow import Workflow

__all__ = [
    "Context",
    "ForEach",
    "Lane",
    "Node",
    "Quorum",
    "Retry",
    "Schedule",
    "Step",
    "Workflow",
    "beat",
    "resource",
]
