"""The verbs. Each joins the caller's transaction, acts on the stored row, and refreshes the object
that it was given.
"""

from orchestra.engine.arguments import SYSTEM
from orchestra.engine.incidents import cancel_branch, fail, retry, skip
from orchestra.engine.instances import cancel, set_variables, terminate
from orchestra.engine.starting import start
from orchestra.engine.tasks import claim, complete, unclaim
from orchestra.engine.waits import signal

__all__ = [
    "SYSTEM",
    "cancel",
    "cancel_branch",
    "claim",
    "complete",
    "fail",
    "retry",
    "set_variables",
    "signal",
    "skip",
    "start",
    "terminate",
    "unclaim",
]
