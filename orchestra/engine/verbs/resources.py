"""Acquiring a resource for a step, and releasing one."""

import traceback
from typing import Any

from orchestra import log
from orchestra.definition import resources as kinds
from orchestra.engine.after_commit import admission, queue
from orchestra.engine.turn.locked import act_unattended
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.kernel.state import Token
from orchestra.kernel.triggers.jobs import Acquire
from orchestra.models import Instance, Resource
from orchestra.store import loading, locks, resources
from orchestra.store.database import transact
from orchestra.values import clean, scrub
from orchestra.values.masking import hide


def acquire(token: Token, kind: type, ordinal: int, params: dict[str, Any]) -> Any:
    name, target = kinds.name_of(kind), locate(Instance, token.run.id)
    using, key = target.using, f"{token.idempotency_key}-{name}-{ordinal}"
    rows = []

    def record() -> Acquire:
        rows.append(resources.record(using, loading.load_run(using, target.id), name, key))
        return Acquire(
            instance_id=target.id, token_id=token.id, fence=token.fence, kind=name, key=key
        )

    act_unattended(target, record)
    if rows[-1].status == Resource.Status.HELD:
        return rows[-1].handle
    handle = clean(kind().acquire(key, **params), "The handle")

    def report() -> None:
        locks.lock_family(using, locks.Family(target.family.root_id), locks.Patience.FULL)
        resources.report(using, rows[-1], handle)

    transact(using, report)
    return handle


def claim(using: str, row: Resource) -> None:
    if not resources.claim(using, row):
        raise Conflict("Someone else is releasing the resource.")


def release(using: str, row: Resource) -> bool:
    """Make one attempt at a claimed row, outside any transaction. Returns whether it worked."""
    try:
        if row.kind not in kinds.kinds:
            raise NotFound(f"No @resource({row.kind!r}) is defined here.")
        kinds.kinds[row.kind]().release(row.key, row.handle)
    except Exception as error:
        log.failure("release_failed", f"{row.kind} {row.key}", row.instance_id)
        reason = traceback.format_exception_only(error)[-1].strip()
        resources.postpone(using, row, scrub(hide(reason, {"handle": row.handle}), 2_000))
        worked = False
    else:
        worked = resources.released(using, row)
    owner = Instance.objects.using(using).filter(pk=row.instance_id)
    if lane := owner.values_list("lane", flat=True).first():
        queue.after_commit(using, lambda: admission.admit_and_run(using, lane))
    return worked


def release_now(using: str, id: Any) -> None:
    """For an operator, who need not wait for the backoff."""
    stored = Resource.objects.using(using).get(pk=id)
    if stored.status == Resource.Status.RELEASED:
        raise Conflict("The resource has been released already.")
    if not (row := resources.releasable(using).filter(pk=id).first()):
        raise InvalidInput("The resource may be in use. Cancel its instance to release it.")
    claim(using, row)
    if not release(using, row):
        raise InvalidInput(f"The release failed: {Resource.objects.using(using).get(pk=id).error}")
