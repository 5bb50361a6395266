"""Resuming a function in a slot, without its family's lock."""

from collections import ChainMap
from dataclasses import replace

from orchestra.core.kernel.faults import Success
from orchestra.core.kernel.triggers.functions import Resumed
from orchestra.core.kernel.triggers.jobs import Report
from orchestra.core.kernel.vocabulary import CallKind, Role, TokenStatus
from orchestra.engine.functions import driver
from orchestra.store import branches
from orchestra.store.jobs import Job


def resume(job: Job) -> Resumed:
    token = job.token
    token.from_owners = branches.from_owners(job.using, token.instance, token)
    variables = ChainMap(token.locals, token.from_owners, token.instance.variables)
    return Resumed(**job.names, advance=driver.resume(job.using, token, variables))


def with_foresight(job: Job, report: Report) -> Report:
    """If a step is the only job of its function, add what the function will do next.

    That spares the function a job of its own, and so a commit.
    """
    call, success = job.token, report.outcome
    if call.call_kind != CallKind.RUN or not isinstance(success, Success) or report.deferred_verbs:
        return report
    for function in job.cluster or ():
        is_waiting = function.id == call.parent_id and function.status is TokenStatus.ACTIVE
        if is_waiting and call.role is Role.CALL and not function.has_calls_apart:
            return replace(report, foresight=driver.foresee(job.using, function, call, success))
    return report
