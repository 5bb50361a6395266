"""One job, from its claim to its report."""

import threading
from collections import ChainMap
from typing import Any

from django.utils import timezone

from orchestra import log
from orchestra.engine.steps import calls
from orchestra.engine.steps.context import StepContext
from orchestra.engine.turn.deferred import DeferredVerbs
from orchestra.engine.turn.locked import lost_a_race
from orchestra.engine.verbs import resources
from orchestra.exceptions import Fatal
from orchestra.kernel import clocks
from orchestra.kernel.host import Call, Fault, Success
from orchestra.kernel.incidents import ROLLOUT
from orchestra.kernel.triggers.base import Trigger
from orchestra.kernel.triggers.handover import Continue
from orchestra.kernel.triggers.jobs import Decline, LeaveForNewerCode, Report
from orchestra.kernel.vocabulary import IncidentKind, Role, Wait
from orchestra.store import django_internals, leases, loading, rows, versions
from orchestra.store.database import alias
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.reporting import Job, Reporter, Serves


class JobContext(StepContext):
    def __init__(self, job: Job, call: Call, over: threading.Event) -> None:
        super().__init__(job.using, call)
        self._job = job
        self._over = over
        self._acquired = 0
        self._depth = django_internals.atomic_depth(job.using)

    def acquire(self, kind: type, /, **params: Any) -> Any:
        if django_internals.atomic_depth(self._using) > self._depth:
            raise Fatal("Call ctx.acquire outside atomic(): a rollback would lose the record.")
        self._acquired += 1
        return resources.acquire(self._token, kind, self._acquired, params)

    @property
    def cancelled(self) -> bool:
        return self._over.is_set() or self._job.overdue


def claim(queue: str | None = None) -> Job | None:
    using = alias()
    if not (claimed := leases.claim(using, queue)):
        return None
    lease, columns = claimed
    id = columns.pop("instance_id")
    if columns["cluster"] == id:
        instance, lone = loading.load_instance_with_lone_token(using, id)
    else:
        instance = loading.load_instance(using, id)
        lone = None
    return Job(using, lease, rows.token_from(using, instance, columns), [lone] if lone else None)


def perform(job: Job, heartbeat: Heartbeat, serves: Serves = lambda queue: False) -> Job | None:
    """Run a job and report, which may claim another. If that fails, the lease lapses."""
    token = job.token
    names: dict[str, Any] = {
        "instance_id": token.instance.id,
        "token_id": token.id,
        "fence": token.fence,
    }
    if token.live and not token.instance.live and token.role is not Role.ABANDONED:
        return None
    try:
        with heartbeat.keeping(job.lease) as over:
            trigger: Trigger = Continue(**names)
            if token.waits_for is Wait.WORKER and (not token.live or _past_a_deadline(job)):
                trigger = Decline(**names)
            elif _is_for_newer_code(job):
                trigger = LeaveForNewerCode(**names)
            elif token.waits_for is Wait.WORKER:
                with DeferredVerbs(job.using, token.instance.root_id, in_a_turn=False) as verbs:
                    outcome = _run_step(job, over)
                trigger = Report(**names, outcome=outcome, deferred_verbs=tuple(verbs.take()))
            return Reporter(job, heartbeat, serves).report(trigger)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if not lost_a_race(error):  # A late result changes nothing.
            log.failure("job_failed", token.node, token.instance.id, token.node)
        return None


def _past_a_deadline(job: Job) -> bool:
    instance = job.token.instance
    now = timezone.now()
    while not clocks.overdue(instance, now) and instance.parent_id:
        instance = loading.load_instance(job.using, instance.parent_id)
    return clocks.overdue(instance, now) and job.token.role is not Role.ABANDONED


def _is_for_newer_code(job: Job) -> bool:
    """Say whether the job's version is newer than this process's, and is still rolling out.

    After `ROLLOUT` that deploy is taken to have been rolled back, and the job is run here.
    """
    instance = job.token.instance
    since = versions.newer_since(job.using, instance.workflow, instance.version_id)
    rolling_out = since is not None and timezone.now() < since + ROLLOUT
    return rolling_out and job.token.role is not Role.ABANDONED


def _run_step(job: Job, over: threading.Event) -> Success | Fault:
    token = job.token
    role = "compensate" if token.compensates is not None else "run"
    call = Call(token=token, role=role, variables=ChainMap(token.locals, token.instance.variables))
    ctx = JobContext(job, call, over)
    try:
        graph = versions.load(job.using, token.instance.version_id)
        function = calls.function_for(graph, call)
    except Fault as fault:
        return fault
    outcome: Success | Fault
    try:
        outcome = Success(result=function(ctx), locals=ctx.touched_locals())
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        outcome = calls.without_secrets(calls.fault_from(graph, call, error), ctx.touched_locals())
    if job.overdue:
        message = f"{token.node!r} ran past its timeout of {token.timeout}."
        return Fault(kind=IncidentKind.LEASE_LAPSED, message=message, retryable=True)
    return outcome
