"""The lock that orders a family's turns: the root's subject, then the root, then its tokens."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple
from uuid import UUID

from django.contrib.contenttypes.models import ContentType
from django.db import DatabaseError, router
from django.db.models import Model, QuerySet

from orchestra import conf
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.vocabulary import LIVE_TOKEN
from orchestra.models import Instance, Token
from orchestra.models.sweep import Purge
from orchestra.store import rows
from orchestra.store.database import RowGone, chunks, transient_error
from orchestra.store.loading import USUAL_TOKENS
from orchestra.store.sql import vendors
from orchestra.store.sql.table import query, query_each, table
from orchestra.store.transitions import StatusTransitions


class LockWait(Enum):
    """How long to wait for a lock: not at all, for the setting `LOCK_WAIT`, or without end."""

    NONE = auto()
    BOUNDED = auto()
    FULL = auto()


class Busy(Exception):
    """Someone else holds the lock, and the caller would not wait for it."""


@dataclass(frozen=True)
class Family:
    """A root instance and its descendants, identified by the rows that lock them all."""

    root_id: UUID
    subject_type_id: int | None = None
    subject_id: str = ""


def locking(queryset: QuerySet[Any, Any], *, skip: bool = False) -> QuerySet[Any, Any]:
    """Add FOR UPDATE to a queryset. With `skip`, rows that are locked already are left out."""
    return queryset.select_for_update(**vendors.lock_options(queryset.db, skip=skip))


def begin(using: str) -> None:
    """On SQLite, take the write lock. Call this first in a transaction that reads, then writes."""
    StatusTransitions(using).reserve()


class Locked(NamedTuple):
    """A family's root and subject, as they are under its lock."""

    root: InstanceState
    subject: Model | None
    top_level: list[TokenState] | None = None  # The root's live top-level tokens, if read.


def lock_family(
    using: str, family: Family, lock_wait: LockWait, *, with_top_level: bool = False
) -> Locked:
    """Lock a family. With `with_top_level`, also read those tokens if it takes no round trip."""
    instances = table(Instance, using)
    tokens = table(Token, using)
    found_tokens = None
    with waiting(using, lock_wait):
        begin(using)
        subject = lock_subject(using, family, lock_wait)
        condition, values = instances.where({"pk": family.root_id})
        condition += vendors.for_update(using, skip=lock_wait is LockWait.NONE)
        lock = instances.selection(rows.INSTANCE_COLUMNS, condition), values
        if with_top_level and vendors.can_send_several(using):
            condition, values = tokens.where({"cluster": family.root_id, "status__in": LIVE_TOKEN})
            read = tokens.selection(rows.TOKEN_COLUMNS, f"{condition} LIMIT {USUAL_TOKENS + 1}")
            found, found_tokens = query_each(using, [lock, (read, values)])
        else:
            found = list(query(using, *lock))
    if not found:
        # With SKIP LOCKED, a locked row and a missing row look the same.
        raise Busy if lock_wait is LockWait.NONE else RowGone(f"{family.root_id} has been purged.")
    root = rows.instance_from(*instances.read(rows.INSTANCE_COLUMNS, found))
    if not root.live and Purge.objects.using(using).filter(pk=root.id).exists():
        raise RowGone(f"{root.id} is being purged.")
    if found_tokens is None or len(found_tokens) > USUAL_TOKENS:
        return Locked(root, subject)
    columns = tokens.read(rows.TOKEN_COLUMNS, found_tokens)
    return Locked(root, subject, [rows.token_from(using, root, own) for own in columns])


def lock_subject(using: str, family: Family, lock_wait: LockWait = LockWait.FULL) -> Model | None:
    """Lock and return the family's subject, or None if it has none in this database.

    The subject is locked before the root, as it is in a view that saves it and then calls a verb.
    """
    model = subject_model(using, family.subject_type_id)
    if model is None or router.db_for_write(model) != using:
        return None
    subject = model._base_manager.using(using).filter(pk=family.subject_id).order_by()
    found = lock_object(subject, skip=lock_wait is LockWait.NONE)
    # With SKIP LOCKED, a locked subject and a deleted one look the same.
    if found is None and lock_wait is LockWait.NONE:
        raise Busy
    return found


def lock_object(one: QuerySet[Any, Any], *, skip: bool = False) -> Model | None:
    """Lock and load an object. If it has several tables, lock them in the order of `save()`."""
    for parent in reversed(one.model._meta.concrete_model._meta.get_parent_list()):
        row = parent._base_manager.using(one.db).filter(pk__in=one.values(parent._meta.pk.name))
        if not locking(row.order_by(), skip=skip):
            return None
    return next(iter(locking(one, skip=skip)), None)


def subject_model(using: str, subject_type_id: int | None) -> type[Model] | None:
    if subject_type_id is None:
        return None
    return ContentType.objects.db_manager(using).get_for_id(subject_type_id).model_class()


@contextmanager
def waiting(using: str, lock_wait: LockWait) -> Iterator[None]:
    """With `LockWait.BOUNDED`, time out the lock waits in the block, and raise `Busy`."""
    if lock_wait is not LockWait.BOUNDED or vendors.has_one_writer(using):
        yield
        return
    try:
        with vendors.lock_timeout(using, conf.get("LOCK_WAIT")):
            yield
    except DatabaseError as error:
        if transient_error(error):
            raise Busy from None
        raise


def lock_roots(
    using: str, ids: Collection[UUID], names: Sequence[str], *, may_wait: bool
) -> list[rows.Columns]:
    """Lock root instances, and return the columns `names` of each.

    Without `may_wait`, roots that are locked already are left out. Subjects are not locked, so the
    caller must run no user code.
    """
    begin(using)
    lock = vendors.for_update(using, skip=not may_wait)
    select = table(Instance, using).select
    return [row for chunk in chunks(ids) for row in select(names, {"pk__in": chunk}, lock=lock)]
