"""Reading the kernel's state from rows."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from orchestra import models
from orchestra.kernel.host import Where
from orchestra.kernel.state import Run, Token
from orchestra.store import rows
from orchestra.store.database import chunks
from orchestra.store.locks import locking


def load_run(using: str, id: UUID) -> Run:
    return rows.run_from(models.Instance.objects.using(using).values(*rows.RUN_COLUMNS).get(pk=id))


def load_tokens(using: str, run: Run, where: Where) -> list[Token]:
    everything = models.Token.objects.using(using)
    found = [
        columns
        for query in _queries(everything, run, where)
        for columns in query.values(*(["id"] if where.lock else rows.TOKEN_COLUMNS))
    ]
    if where.lock:
        # By key alone: MariaDB would lock the entries of another index too, and so deadlock with
        # a claim. The filter is applied again, as a row may have changed in between.
        found = [
            columns
            for ids in chunks(columns["id"] for columns in found)
            for columns in locking(everything.filter(pk__in=ids)).values(*rows.TOKEN_COLUMNS)
            if columns["status"] in where.statuses
        ]
    found.sort(key=itemgetter("due_at", "id") if where.due_by else itemgetter("id"))
    return [rows.token_from(run, columns) for columns in found]


def _queries(everything: QuerySet[Any], run: Run, where: Where) -> Iterator[QuerySet[Any]]:
    query = everything.filter(status__in=where.statuses)
    if where.debt is not None:
        query = query.filter(debt=where.debt)
    if where.in_debt:
        query = query.filter(debt__isnull=False)
    if where.waits_for is not None:
        query = query.filter(waits_for__in=where.waits_for)
    if where.due_by is not None:
        query = query.filter(due_at__lte=where.due_by).order_by("due_at", "id")
    if where.ids is not None:
        yield from (query.filter(pk__in=chunk) for chunk in chunks(where.ids))
    elif where.clusters is not None:
        yield from (query.filter(cluster__in=chunk) for chunk in chunks(where.clusters))
    elif where.parent is not None:
        position = {} if where.position is None else {"position": where.position}
        yield query.filter(parent_id=where.parent, **position)
    elif where.beside is not None:
        yield query.filter(cluster=everything.filter(pk=where.beside).values("cluster")[:1])
    else:
        yield query.filter(instance=run.id)[: where.limit]
