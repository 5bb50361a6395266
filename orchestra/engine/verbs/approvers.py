"""Asking one more person in an approval."""

from typing import Any

from django.core.exceptions import PermissionDenied

from orchestra.core.kernel.ballots import NoVote
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.triggers.tasks import AddApprover
from orchestra.engine.acting import act
from orchestra.engine.arguments import By, Id, author
from orchestra.engine.turn.targets import locate
from orchestra.engine.verbs.tasks import authorized, ids_of, open_task
from orchestra.exceptions import InvalidInput
from orchestra.models import Task, eligibility
from orchestra.tracing import traced


@traced
def add_approver(task: Task | Id, user: Any, *, by: By, reason: str = "") -> None:
    """Ask one more person in the round of an approval's task. Their yes is then needed too."""
    target = locate(Task, task)
    who = author(by, reason)
    added = author(user)
    if added.key is None or not user.is_active:
        raise InvalidInput("An approver is an active user.")

    def prepare() -> Trigger:
        stored = open_task(target)
        actor = authorized(stored, by, who)
        if eligibility.confines_to_tenants():
            members = eligibility.active_users(stored.instance.tenant).using(target.using)
            if not members.filter(pk=added.key).exists():
                raise PermissionDenied(f"{user} is not in the tenant of the task {stored.node!r}.")
        return AddApprover(**ids_of(target), by=actor, user=added)

    try:
        act(target, prepare)
    except NoVote as refusal:
        raise PermissionDenied(str(refusal)) from None
