"""Calling a resource's own `acquire` and `release`, and storing what came of it."""

import traceback
from typing import Any
from uuid import UUID

from orchestra import log
from orchestra.core.kernel.incidents import MAX_MESSAGE
from orchestra.core.values import clean, storable_text
from orchestra.core.values.masking import Secrets, quoted_in
from orchestra.definition import resources as kinds
from orchestra.exceptions import NotFound
from orchestra.models import Resource, Token
from orchestra.store import locks, resources
from orchestra.store.database import transact

# When a release fails, this many tokens' locals are searched for secrets to mask.
MAX_TOKENS_SEARCHED = 100


def acquire(
    using: str, root_id: UUID, row: Resource, kind: type, params: dict[str, Any], *variables: object
) -> Any:
    """Call the resource's `acquire`, store the handle in its committed row, and return the handle.

    `variables` are what the step can read. Any of their secrets that the handle or `params` contain
    are stored in the row too, so that a failed release can mask those secrets.
    """
    handle = clean(kind().acquire(row.key, **params), "The handle")
    secrets = sorted(
        {*quoted_in(repr(handle), params), *quoted_in(f"{handle} {params}", variables)}
    )

    def report() -> None:
        # `resources.report` must not race with a turn that ends the instance or hands the row on.
        locks.lock_family(using, locks.Family(root_id), locks.LockWait.FULL)
        resources.report(using, row, handle, secrets)

    transact(using, report)
    return handle


def release(using: str, row: Resource) -> bool:
    """Call the resource's `release` for a leased row, and say whether the row is now released.

    An error is logged and stored in the row, for a later attempt. The result is also False if a
    newer handle has arrived meanwhile, since that handle has yet to be released.
    """
    try:
        if row.kind not in kinds.kinds:
            raise NotFound(f"No @resource({row.kind!r}) is defined here.")
        kinds.kinds[row.kind]().release(row.key, row.handle)
    except Exception as error:
        with log.hiding(*_secret_sources(using, row)):
            log.failure("release_failed", f"{row.kind} {row.key}", row.instance_id)
            reason = log.masked(traceback.format_exception_only(error)[-1].strip())
        resources.postpone(using, row, storable_text(reason, MAX_MESSAGE))
        return False
    return resources.released(using, row)


def _secret_sources(using: str, row: Resource) -> list[object]:
    """Return the values whose secrets must be masked in the error of a failed release."""
    tokens = Token.objects.using(using).filter(instance=row.instance_id)
    newest = list(tokens.order_by("-pk").values_list("pk", flat=True)[:MAX_TOKENS_SEARCHED])
    branch_variables = tokens.filter(pk__in=newest).order_by().values_list("locals", flat=True)
    return [row.handle, Secrets(row.secrets or ()), row.instance.variables, *branch_variables]
