"""Acquiring a resource for a step, and releasing one for a sweep or an operator."""

from functools import partial
from typing import Any

from orchestra.core.kernel.incidents import secret_sources
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.triggers.instances import AddToHistory
from orchestra.core.kernel.triggers.jobs import Acquire
from orchestra.core.kernel.vocabulary import EventKind
from orchestra.core.values import Variables
from orchestra.definition import resources as kinds
from orchestra.engine.acting import act, act_unattended
from orchestra.engine.after_commit import admission, queue
from orchestra.engine.arguments import By, author
from orchestra.engine.steps import resources as user_code
from orchestra.engine.turn.targets import locate
from orchestra.engine.verbs.bulk import Recurred
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.models import Instance, Resource
from orchestra.store import loading, resources
from orchestra.store.database import RowGone, alias


def acquire(
    token: TokenState, kind: type, ordinal: int, params: dict[str, Any], locals: Variables | None
) -> Any:
    """Record a resource in a turn, then acquire it, and return its handle.

    `ordinal` is 1 for the step's first call of `ctx.acquire`, 2 for its second, and so on. If an
    earlier attempt has acquired the resource, that handle is returned.
    """
    name = kinds.name_of(kind)
    target = locate(Instance, token.instance.id)
    using = target.using
    # Every attempt of the step makes the same key, and so finds an earlier attempt's resource.
    key = f"{token.idempotency_key}-{name}-{ordinal}"
    recorded = []

    def record() -> Acquire:
        """Find or insert the resource's row under the family's lock, and return the trigger.

        The row commits with the turn. If the step has been withdrawn, the trigger raises
        `Conflict`, and the insert is rolled back.
        """
        recorded.append(resources.record(using, loading.load_instance(using, target.id), name, key))
        return Acquire(
            instance_id=target.id, token_id=token.id, fence=token.fence, kind=name, key=key
        )

    act_unattended(target, record)
    row = recorded[-1]  # The turn may have been repeated.
    if row.status == Resource.Status.HELD:
        return row.handle
    readable = (*secret_sources(token), locals)
    return user_code.acquire(using, target.family.root_id, row, kind, params, *readable)


def lease(using: str, row: Resource) -> None:
    """Reserve a resource for this process to release, or raise `Conflict` if another has."""
    if not resources.lease(using, row):
        raise Conflict("Someone else is releasing the resource.")


def release(using: str, row: Resource) -> bool:
    """Try to release a leased resource, and say whether that succeeded.

    Either way, its instance no longer needs its place in a lane, so admission runs.
    """
    worked = user_code.release(using, row)
    owner = Instance.objects.using(using).filter(pk=row.instance_id)
    if lane := owner.values_list("lane", flat=True).first():
        queue.after_commit(using, partial(admission.admit_and_run, using, lane))
    return worked


def request_release(id: Any, *, by: By, reason: str = "") -> None:
    """Lease a resource for `release_now`, and record in the history who asked for the release."""
    using = alias()
    if (stored := Resource.objects.using(using).filter(pk=id).first()) is None:
        raise RowGone("The resource has been purged.")

    def lease_and_record() -> AddToHistory:
        if Resource.objects.using(using).get(pk=id).status == Resource.Status.RELEASED:
            raise Conflict("The resource has been released already.")
        if not (row := resources.releasable(using).filter(pk=id).first()):
            raise InvalidInput("The resource may be in use. Cancel its instance to release it.")
        lease(using, row)
        return AddToHistory(
            instance_id=row.instance_id,
            by=author(by, reason),
            kind=EventKind.RELEASE_REQUESTED,
            details={"resource": row.kind, "key": row.key},
        )

    act(locate(Instance, stored.instance_id), lease_and_record, runs_code=False)


def release_now(id: Any) -> None:
    """Release the resource with this id, which `request_release` has leased for an operator.

    This runs after the request has committed, so that the site's `release` runs with no lock held.
    If the resource is still not released, raise `Recurred`, which the operator's bulk action counts
    as "failed again". The `resources` sweep goes on trying.
    """
    using = alias()
    if not release(using, Resource.objects.using(using).get(pk=id)):
        # A release that fails stores its error in the row and does not raise, so read the row
        # again.
        raise Recurred(Resource.objects.using(using).get(pk=id).error)
