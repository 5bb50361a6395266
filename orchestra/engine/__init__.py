"""The verbs. Each joins the caller's transaction, acts on the stored row, and refreshes the object
that it was given.
"""

from orchestra.engine.arguments import SYSTEM
from orchestra.engine.verbs.comments import comment
from orchestra.engine.verbs.delegations import delegate, undelegate
from orchestra.engine.verbs.incidents import cancel_branch, fail, retry, skip
from orchestra.engine.verbs.instances import (
    cancel,
    cancel_all,
    redrive,
    resume,
    set_variables,
    start,
    suspend,
    terminate,
    unset_variables,
)
from orchestra.engine.verbs.links import link
from orchestra.engine.verbs.messages import broadcast, send
from orchestra.engine.verbs.tasks import assign, claim, complete, save_draft, task_form, unclaim
from orchestra.engine.verbs.tokens import fire, move, reschedule, signal
from orchestra.engine.verbs.versions import migrate

__all__ = [
    "SYSTEM",
    "assign",
    "broadcast",
    "cancel",
    "cancel_all",
    "cancel_branch",
    "claim",
    "comment",
    "complete",
    "delegate",
    "fail",
    "fire",
    "link",
    "migrate",
    "move",
    "redrive",
    "reschedule",
    "resume",
    "retry",
    "save_draft",
    "send",
    "set_variables",
    "signal",
    "skip",
    "start",
    "suspend",
    "task_form",
    "terminate",
    "unclaim",
    "undelegate",
    "unset_variables",
]
