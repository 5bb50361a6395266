"""The verbs. Each joins the caller's transaction, acts on the stored row, and refreshes the object
that it was given.
"""

from orchestra.engine.arguments import SYSTEM
from orchestra.engine.publishing import activate, publish, retire
from orchestra.engine.verbs.approvers import add_approver
from orchestra.engine.verbs.comments import comment
from orchestra.engine.verbs.completing import complete
from orchestra.engine.verbs.delegations import delegate, undelegate
from orchestra.engine.verbs.erasure import forget
from orchestra.engine.verbs.incidents import cancel_branch, fail, retry, skip
from orchestra.engine.verbs.instances import (
    cancel,
    cancel_all,
    redrive,
    resume,
    set_variables,
    suspend,
    terminate,
    unset_variables,
)
from orchestra.engine.verbs.leavers import hand_over
from orchestra.engine.verbs.links import link
from orchestra.engine.verbs.messages import broadcast, send
from orchestra.engine.verbs.pauses import pause, unpause
from orchestra.engine.verbs.results import aresult, result
from orchestra.engine.verbs.starts import start, start_many
from orchestra.engine.verbs.tasks import assign, claim, save_draft, task_form, unclaim
from orchestra.engine.verbs.tokens import fire, move, reschedule, signal
from orchestra.engine.verbs.twins import twin_of
from orchestra.engine.verbs.versions import migrate

__all__ = [
    "SYSTEM",
    "aactivate",
    "aadd_approver",
    "aassign",
    "abroadcast",
    "acancel",
    "acancel_all",
    "acancel_branch",
    "aclaim",
    "acomment",
    "acomplete",
    "activate",
    "add_approver",
    "adelegate",
    "afail",
    "afire",
    "aforget",
    "ahand_over",
    "alink",
    "amigrate",
    "amove",
    "apause",
    "apublish",
    "aredrive",
    "areschedule",
    "aresult",
    "aresume",
    "aretire",
    "aretry",
    "asave_draft",
    "asend",
    "aset_variables",
    "asignal",
    "askip",
    "assign",
    "astart",
    "astart_many",
    "asuspend",
    "atask_form",
    "aterminate",
    "aunclaim",
    "aundelegate",
    "aunpause",
    "aunset_variables",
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
    "forget",
    "hand_over",
    "link",
    "migrate",
    "move",
    "pause",
    "publish",
    "redrive",
    "reschedule",
    "result",
    "resume",
    "retire",
    "retry",
    "save_draft",
    "send",
    "set_variables",
    "signal",
    "skip",
    "start",
    "start_many",
    "suspend",
    "task_form",
    "terminate",
    "unclaim",
    "undelegate",
    "unpause",
    "unset_variables",
]

aactivate = twin_of(activate)
aadd_approver = twin_of(add_approver)
aassign = twin_of(assign)
abroadcast = twin_of(broadcast)
acancel = twin_of(cancel)
acancel_all = twin_of(cancel_all)
acancel_branch = twin_of(cancel_branch)
aclaim = twin_of(claim)
acomment = twin_of(comment)
acomplete = twin_of(complete)
adelegate = twin_of(delegate)
afail = twin_of(fail)
afire = twin_of(fire)
aforget = twin_of(forget)
ahand_over = twin_of(hand_over)
alink = twin_of(link)
amigrate = twin_of(migrate)
amove = twin_of(move)
apause = twin_of(pause)
apublish = twin_of(publish)
aredrive = twin_of(redrive)
areschedule = twin_of(reschedule)
aresume = twin_of(resume)
aretire = twin_of(retire)
aretry = twin_of(retry)
asave_draft = twin_of(save_draft)
asend = twin_of(send)
aset_variables = twin_of(set_variables)
asignal = twin_of(signal)
askip = twin_of(skip)
astart = twin_of(start)
astart_many = twin_of(start_many)
asuspend = twin_of(suspend)
atask_form = twin_of(task_form)
aterminate = twin_of(terminate)
aunclaim = twin_of(unclaim)
aundelegate = twin_of(undelegate)
aunpause = twin_of(unpause)
aunset_variables = twin_of(unset_variables)
