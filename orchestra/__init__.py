"""Define workflows. This module imports no model, so a settings file may import the package."""

from typing import TYPE_CHECKING

from orchestra import beat
from orchestra.core.values.calendars import Calendar
from orchestra.definition.context import Context
from orchestra.definition.function_context import FunctionContext
from orchestra.definition.notices import Notice
from orchestra.definition.options import ForEach, Lane, Limit, Quorum, Retry, Schedule
from orchestra.definition.resources import resource
from orchestra.definition.toolbox import Toolbox
from orchestra.definition.wiring import Node, Step
from orchestra.definition.workflow import Workflow

if TYPE_CHECKING:
    from orchestra.formats.dmn import Decisions
else:

    def __getattr__(name: str) -> type:
        """Import `Decisions` at its first use, so that a site with no DMN file never loads it."""
        if name != "Decisions":
            raise AttributeError(f"module 'orchestra' has no attribute {name!r}")
        from orchestra.formats.dmn import Decisions

        return Decisions


__all__ = [
    "Calendar",
    "Context",
    "Decisions",
    "ForEach",
    "FunctionContext",
    "Lane",
    "Limit",
    "Node",
    "Notice",
    "Quorum",
    "Retry",
    "Schedule",
    "Step",
    "Toolbox",
    "Workflow",
    "beat",
    "resource",
]
