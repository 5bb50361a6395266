"""The verbs. Each joins the caller's transaction, acts on the stored row, and refreshes the object
that it was given.
"""

from orchestra.engine import announcing, lanes  # noqa: F401  They follow every turn.
from orchestra.engine.arguments import SYSTEM
from orchestra.engine.forms import task_form
from orchestra.engine.incidents import cancel_branch, fail, retry, skip
from orchestra.engine.instances import cancel, cancel_all, resume, set_variables, suspend, terminate
from orchestra.engine.links import link
from orchestra.engine.messages import broadcast, send
from orchestra.engine.migrating import migrate
from orchestra.engine.redriving import redrive
from orchestra.engine.starting import start
from orchestra.engine.tasks import assign, claim, complete, save_draft, unclaim
from orchestra.engine.tokens import fire, move, signal

__all__ = [
    "SYSTEM",
    "assign",
    "broadcast",
    "cancel",
    "cancel_all",
    "cancel_branch",
    "claim",
    "complete",
    "fail",
    "fire",
    "link",
    "migrate",
    "move",
    "redrive",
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
]
