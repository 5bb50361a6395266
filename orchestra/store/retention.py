"""Which finished families are old enough to delete, and deleting them."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import (
    DO_NOTHING,
    PROTECT,
    RESTRICT,
    Exists,
    ManyToOneRel,
    Model,
    OuterRef,
    Q,
    QuerySet,
)

from orchestra import log
from orchestra.core.kernel.notes import InstanceNotes
from orchestra.core.kernel.vocabulary import LIVE_INSTANCE, LIVE_TOKEN
from orchestra.core.values.durations import parse_duration
from orchestra.core.values.mistakes import Mistake, show, suggest
from orchestra.models import Event, Incident, Instance, Message, Resource, Task, Token
from orchestra.models.candidate import Candidate
from orchestra.models.notice import PendingNotice
from orchestra.models.sweep import Purge
from orchestra.store import locks, uploads
from orchestra.store.database import CHUNK, transact
from orchestra.store.legal_moves import FINAL_INSTANCE
from orchestra.store.seals import keys, removals
from orchestra.store.seals.chain import Chain
from orchestra.store.transitions import StatusTransitions

Ages = dict[str, timedelta | None]

USUAL_ROWS_PER_FAMILY = 50  # In any one table.
WAIT_FOR_NOTICES = timedelta(days=1)  # How long an undelivered notice keeps its family.

# The tables that hold parts of an instance, in the order of deletion, each with its lookup path to
# the instance.
_PARTS: dict[type[Model], str] = {
    PendingNotice: "instance",
    Event: "instance",
    Candidate: "task__instance",
    Task: "instance",
    Incident: "instance",
    Token: "instance",
    Resource: "instance",
    Message: "instance",
}


def read_policy(setting: dict[str, Any] | None) -> dict[str | None, Ages]:
    """Parse `RETENTION` into ages by status for each workflow. The key None has the default."""
    general = dict(setting or {})
    special = general.pop("workflows", {})
    if not isinstance(special, dict):
        raise Mistake("'workflows' is not a dict", "Give ages by status for each workflow's name.")
    ages = _ages(general, {})
    return {None: ages, **{name: _ages(own, ages) for name, own in special.items()}}


def _ages(given: object, inherited: Ages) -> Ages:
    """Return the age for each final status: its own, else that of "*", else the inherited one."""
    if not isinstance(given, dict):
        raise Mistake(f"{show(given)} is not a dict", "Give ages by status.")
    if unknown := given.keys() - {*FINAL_INSTANCE, "*"}:
        status = unknown.pop()
        raise Mistake(
            f"{show(status)} is no final status", suggest(status, map(str, [*FINAL_INSTANCE, "*"]))
        )
    own = {status: None if age is None else parse_duration(age) for status, age in given.items()}
    return {
        status: own.get(status, own.get("*", inherited.get(status))) for status in FINAL_INSTANCE
    }


def expired(using: str, policy: dict[str | None, Ages], now: datetime) -> QuerySet[Instance]:
    """Find the roots of families that may be purged.

    Every member is past its age, and there is no live successor, unreleased resource, running job,
    recent notice to deliver or protecting foreign key.
    """
    old = Q(pk__in=[])
    for workflow, ages in policy.items():
        of_workflow = (
            Q(workflow=workflow) if workflow else ~Q(workflow__in=[name for name in policy if name])
        )
        for status, age in ages.items():
            if age is not None:
                old |= of_workflow & Q(status=status, ended_at__lte=now - age)
    family = {"instance__root": OuterRef("pk")}
    needs: list[QuerySet[Any]] = [
        Instance.objects.filter(root=OuterRef("pk")).exclude(old),
        Instance.objects.filter(predecessor=OuterRef("pk"), status__in=LIVE_INSTANCE),
        Resource.objects.unreleased().filter(**family),
        Token.objects.filter(Q(status__in=LIVE_TOKEN) | Q(due_at__isnull=False), **family),
        PendingNotice.objects.filter(created_at__gt=now - WAIT_FOR_NOTICES, **family),
        *_protecting_rows(),
    ]
    return Instance.objects.using(using).filter(
        old, *(~Exists(rows) for rows in needs), parent=None
    )


def _site_keys(model: type[Model]) -> list[Any]:
    """Find the foreign keys that the site's own models have to one of ours."""
    return [
        relation.field
        for relation in model._meta.get_fields(include_hidden=True)
        if isinstance(relation, ManyToOneRel)
        if relation.field.model._meta.app_label != "orchestra"
    ]


def _protecting_rows() -> Iterator[QuerySet[Any]]:
    """Yield a subquery for each of the site's foreign keys that would block a family's deletion."""
    roots: dict[type[Model], str] = {Instance: "root"}
    roots |= {model: f"{link}__root" for model, link in _PARTS.items()}
    for model, root in roots.items():
        for key in _site_keys(model):
            rule = key.remote_field.on_delete
            if rule in (PROTECT, RESTRICT) or (rule is DO_NOTHING and key.db_constraint):
                yield key.model._base_manager.filter(**{f"{key.name}__{root}": OuterRef("pk")})


def old_messages(using: str, setting: dict[str, Any] | None, now: datetime) -> QuerySet[Message]:
    """Find the expired messages older than the "*" age. They belong to no family."""
    messages = Message.objects.using(using).filter(status=Message.Status.EXPIRED)
    age = (setting or {}).get("*")
    if age is None:
        return messages.none()
    return messages.filter(expires_at__lte=now - parse_duration(age))


def purge(using: str, roots: list[UUID], eligible: QuerySet[Instance]) -> int:
    """Delete those of these families that are still `eligible` once locked, and count them."""

    def mark_and_delete() -> list[UUID]:
        marked = _mark(using, roots, eligible)
        finish(using, marked)
        return marked

    if _are_small(using, roots):  # Then a failure, as in a site's receiver, deletes nothing.
        return len(transact(using, mark_and_delete))
    marked = transact(using, partial(_mark, using, roots, eligible))
    finish(using, marked)
    return len(marked)


def _are_small(using: str, roots: list[UUID]) -> bool:
    """Say whether the families have few enough rows to delete in one transaction."""
    max_rows = CHUNK + USUAL_ROWS_PER_FAMILY * len(roots)
    parts = (Event.objects.using(using), Token.objects.using(using))
    return not any(
        rows.filter(instance__root__in=roots).order_by()[max_rows:].exists() for rows in parts
    )


def _mark(using: str, roots: list[UUID], eligible: QuerySet[Instance]) -> list[UUID]:
    """Mark the eligible families as being purged, skipping locked ones, and return their ids.

    Once this commits, verbs no longer find those families.
    """
    locks.begin(using)
    chain = Chain(using) if keys.are_set() else None
    transitions = StatusTransitions(using)
    rows = Instance.objects.using(using).filter(pk__in=roots)
    locked = list(locks.locking(rows, skip=True).values_list("pk", flat=True))
    unmarked = eligible.filter(~Exists(Purge.objects.filter(pk=OuterRef("pk"))), pk__in=locked)
    ids = list(unmarked.values_list("pk", flat=True))
    if chain:  # Only here, and not in `finish`: anyone who can write a row can write a `Purge`.
        removals.seal_purge(chain, ids)
    transitions.insert(Purge, [{"root_id": id} for id in ids])
    # Free the idempotency keys, or a repeated start would return an instance that is being purged.
    transitions.move(Instance, ids, FINAL_INSTANCE, {"start_claim": None})
    uploads.release(using, ids)
    redriven = Instance.objects.using(using).filter(
        status=Instance.Status.FAILED, successor__in=ids
    )
    for id, memo in redriven.values_list("pk", "memo"):  # It must not be redriven a second time.
        notes = InstanceNotes(memo)
        notes.successor_purged = True
        transitions.move(Instance, [id], [Instance.Status.FAILED], {"memo": notes.memo})
    return ids


def finish_interrupted(using: str) -> int:
    """Resume each interrupted purge, and count those that finish. A failure is logged."""
    count = 0
    for root in list(Purge.objects.using(using).values_list("pk", flat=True)):
        try:
            finish(using, [root])
            count += 1
        except Exception:
            log.failure("sweep_failed", f"retention on {root}", root)
    return count


def finish(using: str, roots: list[UUID]) -> None:
    """Delete families that `_mark` has marked as being purged.

    Their `Purge` rows go last, so that an interrupted purge can be resumed.
    """
    members = Instance.objects.using(using).filter(root__in=roots)
    for model, link in _PARTS.items():
        rows = model._base_manager.using(using).filter(**{f"{link}__in": members})
        erase(using, rows, cascade=bool(_site_keys(model)))
    for instances in (members.exclude(parent=None), members):
        erase(using, instances, cascade=True)
    # A predecessor that was purged meanwhile may have passed its files on to them.
    transact(using, lambda: uploads.drop_records(using, roots))
    erase(using, Purge.objects.using(using).filter(pk__in=roots))


def erase(using: str, rows: QuerySet[Any], *, cascade: bool = False) -> int:
    """Delete rows a chunk at a time, each chunk in its own transaction, and count them."""
    count = 0
    while ids := list(rows.order_by().values_list("pk", flat=True)[:CHUNK]):
        chunk = rows.model._base_manager.using(using).filter(pk__in=ids)
        count += transact(using, partial(StatusTransitions(using).erase, chunk, cascade=cascade))
    return count
