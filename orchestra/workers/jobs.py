"""One job, from its claim to its report."""

from collections import ChainMap
from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from orchestra.engine import calls
from orchestra.engine.context import StepContext
from orchestra.engine.requests import Inbox, queueing
from orchestra.engine.targets import locate
from orchestra.engine.turn import act_unattended, lost_a_race
from orchestra.exceptions import OrchestraError
from orchestra.kernel.host import Call, Fault, Success
from orchestra.kernel.state import Token
from orchestra.kernel.triggers.base import Trigger
from orchestra.kernel.triggers.jobs import Continue, Report
from orchestra.kernel.vocabulary import IncidentKind, Wait
from orchestra.models import Instance
from orchestra.store import leases, loading, rows, versions
from orchestra.store.database import alias
from orchestra.store.leases import Lease
from orchestra.workers.heartbeat import Heartbeat


@dataclass(frozen=True)
class Job:
    using: str
    lease: Lease
    token: Token

    @property
    def overdue(self) -> bool:
        return self.lease.deadline is not None and timezone.now() >= self.lease.deadline


def claim(queue: str | None = None) -> Job | None:
    using = alias()
    if not (claimed := leases.claim(using, queue)):
        return None
    lease, columns = claimed
    run = loading.load_run(using, columns.pop("instance_id"))
    return Job(using, lease, rows.token_from(run, columns))


def perform(job: Job, heartbeat: Heartbeat) -> None:
    token = job.token
    if not token.run.live:
        return
    names: dict[str, Any] = {"instance_id": token.run.id, "token_id": token.id}
    with heartbeat.keeping(job.lease):
        trigger: Trigger = Continue(**names, fence=token.fence)
        if token.waits_for is Wait.WORKER:
            with queueing(Inbox(job.using, {token.run.root_id})) as requested:
                outcome = _run_step(job)
            requests = tuple(requested())
            trigger = Report(**names, fence=token.fence, outcome=outcome, requests=requests)
        try:
            act_unattended(locate(Instance, token.run.id), trigger)
        except OrchestraError as error:
            if not lost_a_race(error):  # A late result changes nothing.
                raise


def _run_step(job: Job) -> Success | Fault:
    token = job.token
    call = Call(token=token, role="run", variables=ChainMap(token.locals, token.run.variables))
    ctx = StepContext(job.using, call)
    try:
        versions.load(job.using, token.run.version_id)
        function = calls.function_for(call)
    except Fault as fault:
        return fault
    outcome: Success | Fault
    try:
        outcome = Success(result=function(ctx), locals=ctx.touched_locals())
    except (Exception, SystemExit) as error:
        outcome = calls.fault_from(call, error)
    if job.overdue:
        message = f"{token.node!r} ran past its timeout of {token.memo['timeout']}."
        return Fault(kind=IncidentKind.LEASE_LAPSED, message=message, retryable=True)
    return outcome
