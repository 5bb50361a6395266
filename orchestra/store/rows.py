"""The kernel's state as columns, and back."""

from dataclasses import fields
from functools import lru_cache
from uuid import UUID

from orchestra import models
from orchestra.kernel.state import Run, Shared, Token
from orchestra.kernel.vocabulary import Role, RunStatus, TokenStatus, Wait
from orchestra.models.fields import digest
from orchestra.store.sql.table import Columns as Columns
from orchestra.store.sql.table import table
from orchestra.values.codec import HeldBy

_NO_COLUMNS = ("stored", "run", "keep", "shared")
RUN_COLUMNS = tuple(field.name for field in fields(Run) if field.name not in _NO_COLUMNS)
TOKEN_COLUMNS = tuple(field.name for field in fields(Token) if field.name not in _NO_COLUMNS)


def run_from(columns: Columns) -> Run:
    return Run(**{**columns, "status": RunStatus(columns["status"])}).mark_stored()


def token_from(using: str, run: Run, columns: Columns) -> Token:
    words: Columns = {
        "status": TokenStatus(columns["status"]),
        "waits_for": Wait(columns["waits_for"]),
        "role": Role(columns["role"]),
    }
    token = Token(run=run, **(columns | words))
    token.shared = {
        name: Shared(value.token_id, _held_by(using, value.token_id)[name])
        for name, value in token.locals.items()
        if isinstance(value, HeldBy)
    }
    if token.shared:
        token.locals = token.locals | {name: found.value for name, found in token.shared.items()}
    return token.mark_stored()


@lru_cache(maxsize=16)
def _held_by(using: str, token_id: UUID) -> Columns:
    [holder] = table(models.Token, using).select(["locals"], {"pk": token_id})
    values: Columns = holder["locals"]
    return values


def _stored_locals(token: Token) -> Columns:
    if not token.shared:
        return token.locals
    holders = {name: token.holder_of(name, value) for name, value in token.locals.items()}
    return token.locals | {name: HeldBy(id) for name, id in holders.items() if id}


def run_columns(run: Run) -> Columns:
    columns = {name: getattr(run, name) for name in RUN_COLUMNS}
    columns["status"] = run.status.value
    columns["live_claim"] = live_claim(run)
    columns["start_claim"] = claim(run, run.idempotency_key)
    return columns


def token_columns(token: Token) -> Columns:
    return {name: getattr(token, name) for name in TOKEN_COLUMNS} | {
        "locals": _stored_locals(token)
    }


def live_claim(run: Run) -> str | None:
    return claim(run, run.unique_key) if run.live else None


def claim(run: Run, key: str) -> str | None:
    return digest(run.workflow, run.tenant, key) if key else None


def instance_of(run: Run, using: str) -> models.Instance:
    """Make the model object that a query would return once the run is stored."""
    instance = models.Instance(**run_columns(run))
    instance._state.adding, instance._state.db = False, using
    return instance


def changed(row: Run | Token) -> Columns:
    """Dicts are compared by identity, as equality cannot tell 1 from True or from 1.0."""
    before = vars(row.stored)
    changes = {
        name: value
        for name, value in vars(row).items()
        if value is not before[name] and name not in _NO_COLUMNS
        if isinstance(value, dict) or value != before[name]
    }
    if "locals" in changes and isinstance(row, Token):
        changes["locals"] = _stored_locals(row)
    return changes
