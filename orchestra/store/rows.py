"""The kernel's state as columns, and back."""

from dataclasses import fields
from functools import lru_cache
from uuid import UUID

from orchestra import models
from orchestra.core.kernel.state import InstanceState, Shared, TokenState
from orchestra.core.kernel.vocabulary import InstanceStatus, Role, TokenStatus, Wait
from orchestra.core.values.codec import HeldBy
from orchestra.models.fields import digest
from orchestra.store.sql.table import Columns as Columns
from orchestra.store.sql.table import table

_NO_COLUMNS = ("stored", "instance", "keep", "shared", "from_owners")
INSTANCE_COLUMNS = tuple(
    field.name for field in fields(InstanceState) if field.name not in _NO_COLUMNS
)
TOKEN_COLUMNS = tuple(field.name for field in fields(TokenState) if field.name not in _NO_COLUMNS)


def instance_from(columns: Columns) -> InstanceState:
    instance = InstanceState(**columns)
    instance.status = InstanceStatus(instance.status)
    return instance.mark_stored()


def token_from(using: str, instance: InstanceState, columns: Columns) -> TokenState:
    """Build a token's state from its row, loading any locals that another token's row holds."""
    token = TokenState(instance=instance, **columns)
    token.status = TokenStatus(token.status)
    token.waits_for = Wait(token.waits_for)
    token.role = Role(token.role)
    token.shared = {
        name: Shared(value.token_id, _held_by(using, value.token_id)[name])
        for name, value in token.locals.items()
        if isinstance(value, HeldBy)
    }
    if token.shared:
        token.locals = token.locals | {name: found.value for name, found in token.shared.items()}
    return token.mark_stored()


def with_shared_values(using: str, stored: Columns) -> Columns:
    """Resolve the `HeldBy` references in stored variables. The values are cached: do not mutate."""
    return {
        name: _held_by(using, value.token_id)[name] if isinstance(value, HeldBy) else value
        for name, value in stored.items()
    }


@lru_cache(maxsize=16)
def _held_by(using: str, token_id: UUID) -> Columns:
    """Return the locals stored in the row of a token to which other tokens refer."""
    [holder] = table(models.Token, using).select(["locals"], {"pk": token_id})
    values: Columns = holder["locals"]
    return values


def _stored_locals(token: TokenState) -> Columns:
    """Return a token's locals for storing, with a `HeldBy` reference for each shared value."""
    if not token.shared:
        return token.locals
    holders = {name: token.holder_of(name, value) for name, value in token.locals.items()}
    return token.locals | {name: HeldBy(id) for name, id in holders.items() if id}


def instance_columns(instance: InstanceState) -> Columns:
    columns = {name: getattr(instance, name) for name in INSTANCE_COLUMNS}
    columns["status"] = instance.status.value
    columns["live_claim"] = live_claim(instance)
    columns["start_claim"] = key_digest(instance, instance.idempotency_key)
    return columns


def token_columns(token: TokenState) -> Columns:
    return {name: getattr(token, name) for name in TOKEN_COLUMNS} | {
        "locals": _stored_locals(token)
    }


def live_claim(instance: InstanceState) -> str | None:
    """Return the digest of the instance's unique key while it is live, and otherwise None."""
    return key_digest(instance, instance.unique_key) if instance.live else None


def key_digest(instance: InstanceState, key: str) -> str | None:
    """Return the digest by which a unique index reserves a key for one workflow and tenant."""
    return digest(instance.workflow, instance.tenant, key) if key else None


def model_of(instance: InstanceState, using: str) -> models.Instance:
    """Make the model object that a query would return once the instance is stored."""
    model = models.Instance(**instance_columns(instance))
    model._state.adding = False
    model._state.db = using
    return model


def changed(row: InstanceState | TokenState) -> Columns:
    """Return the columns that differ from when the row was loaded.

    Dicts are compared by identity, as equality cannot tell 1 from True or from 1.0.
    """
    before = vars(row.stored)
    changes = {
        name: value
        for name, value in vars(row).items()
        if value is not before[name] and name not in _NO_COLUMNS
        if isinstance(value, dict) or value != before[name]
    }
    if "locals" in changes and isinstance(row, TokenState):
        changes["locals"] = _stored_locals(row)
    return changes
