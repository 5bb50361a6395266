"""Everything that can set a turn off. A trigger refuses before it changes anything."""

from orchestra.kernel.triggers.base import Trigger, decide
from orchestra.kernel.triggers.incidents import Repair
from orchestra.kernel.triggers.instances import Cancel, SetVariables, Start, Terminate
from orchestra.kernel.triggers.jobs import Continue, Lapse, Report
from orchestra.kernel.triggers.tasks import CompleteTask, HandTask
from orchestra.kernel.triggers.waits import FireTimers, Signal

__all__ = [
    "Cancel",
    "CompleteTask",
    "Continue",
    "FireTimers",
    "HandTask",
    "Lapse",
    "Repair",
    "Report",
    "SetVariables",
    "Signal",
    "Start",
    "Terminate",
    "Trigger",
    "decide",
]
