"""Writes to an instance's row that come before its first turn, or after its last."""

from uuid import UUID

from django.db import IntegrityError, transaction

from orchestra.core.kernel.state import InstanceState
from orchestra.exceptions import AlreadyRunning
from orchestra.models import Instance
from orchestra.store import rows
from orchestra.store.database import MAX_TRIES
from orchestra.store.legal_moves import FINAL_INSTANCE
from orchestra.store.sql.table import table
from orchestra.store.transitions import StatusTransitions


def insert(using: str, instances: list[InstanceState]) -> None:
    StatusTransitions(using).insert(
        Instance, [rows.instance_columns(instance) for instance in instances]
    )


def insert_with_keys(using: str, instance: InstanceState) -> Instance | None:
    """Insert an instance and reserve its idempotency key and unique key.

    Return None once it is inserted, or else the earlier instance with the same idempotency key.
    Raise `AlreadyRunning` if a live instance has the unique key.
    """
    columns = rows.instance_columns(instance)
    for tries_left in reversed(range(MAX_TRIES)):
        try:
            with transaction.atomic(using=using):
                insert(using, [instance])
            break
        except IntegrityError:
            if not tries_left:
                raise
        # If neither is found, the holder has finished since, and the key is free again.
        if earlier := _holder(using, "start_claim", columns):
            return earlier
        if holder := _holder(using, "live_claim", columns):
            key = instance.unique_key
            message = f"Instance {holder.id} of {instance.workflow!r} has the key {key!r}."
            raise AlreadyRunning(message, holder)
    return None


def _holder(using: str, claim: str, columns: rows.Columns) -> Instance | None:
    """Return the stored instance that has the same value in the unique column `claim`."""
    if columns[claim] is None:
        return None
    return Instance.objects.using(using).filter(**{claim: columns[claim]}).first()


def used_start_claims(using: str, claims: list[str]) -> set[str]:
    """Return those of these idempotency keys' digests that an instance already has."""
    found = table(Instance, using).select(["start_claim"], {"start_claim__in": claims})
    return {row["start_claim"] for row in found}


def free_unique_key(using: str, id: UUID) -> None:
    """Release a finished instance's unique key, so that a new instance can start with it."""
    StatusTransitions(using).move(Instance, [id], FINAL_INSTANCE, {"live_claim": None})
