"""Whom each kind of notice is for, and what it says."""

from orchestra.engine.after_commit import notices, queue
from orchestra.models.notice import NoticeKind, PendingNotice
from orchestra.reading import mail
from orchestra.reading.notices import operators, people, requests, tasks
from orchestra.reading.notices.base import News
from orchestra.workers.notices import attempts, unattended

KINDS: dict[str, type[News]] = {
    NoticeKind.TASK_OFFERED: tasks.Offer,
    NoticeKind.TASK_ASSIGNED: tasks.Assignment,
    NoticeKind.TASK_ESCALATED: tasks.Assignment,
    NoticeKind.TASK_REMINDER: tasks.Reminder,
    NoticeKind.TASK_WITHDRAWN: tasks.Withdrawal,
    NoticeKind.COMMENT: requests.Comment,
    NoticeKind.REQUEST_ENDED: requests.Ending,
    NoticeKind.NOTIFY: requests.Notification,
    NoticeKind.STAND_IN_NAMED: people.StandIn,
    NoticeKind.INCIDENT_OPENED: operators.Incidents,
    NoticeKind.INSTANCE_FAILED: operators.Failures,
}


def read(row: PendingNotice) -> News:
    return KINDS[row.kind](row)


def subscribe() -> None:
    """Give the workers the means to word notices, and have turns deliver when no worker does."""
    attempts.use(read, mail.send)
    notices.use(unattended.deliver)
    queue.subscribe(unattended.deliver_after, is_needed=unattended.is_needed)
