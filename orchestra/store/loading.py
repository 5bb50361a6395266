"""Reading the kernel's state from rows."""

import re
from collections.abc import Collection, Iterator
from enum import Enum
from operator import itemgetter
from uuid import UUID

from django.db.models import Model, QuerySet

from orchestra import models
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.vocabulary import LIVE_TOKEN
from orchestra.exceptions import NotFound
from orchestra.store import django_internals, rows
from orchestra.store.database import chunks
from orchestra.store.sql import vendors
from orchestra.store.sql.table import Columns, Table, query, table

USUAL_TOKENS = 8


def load_instance(using: str, id: UUID) -> InstanceState:
    for columns in table(models.Instance, using).select(rows.INSTANCE_COLUMNS, {"pk": id}):
        return rows.instance_from(columns)
    raise NotFound(f"{id} has been purged.")


def load_instances(using: str, ids: Collection[UUID]) -> dict[UUID, InstanceState]:
    instances = table(models.Instance, using)
    return {
        columns["id"]: rows.instance_from(columns)
        for some in chunks(ids)
        for columns in instances.select(rows.INSTANCE_COLUMNS, {"pk__in": some})
    }


def load_live_tokens(
    using: str, instances: Collection[InstanceState]
) -> dict[UUID, list[TokenState]]:
    """Load all that some instances have, by instance. If that is very many, give none at all."""
    by_id = {instance.id: instance for instance in instances}
    most = USUAL_TOKENS * len(by_id)
    where = {"instance_id__in": list(by_id), "status__in": LIVE_TOKEN}
    names = ("instance_id", *rows.TOKEN_COLUMNS)
    found = table(models.Token, using).select(names, where, limit=most + 1) if by_id else []
    if len(found) > most:
        return {}
    tokens: dict[UUID, list[TokenState]] = {id: [] for id in by_id}
    for columns in found:
        instance = by_id[columns.pop("instance_id")]
        tokens[instance.id].append(rows.token_from(using, instance, columns))
    return tokens


def load_instance_with_lone_token(using: str, id: UUID) -> tuple[InstanceState, TokenState | None]:
    """In one statement, load an instance and its top-level token, if it has only one."""
    instances = table(models.Instance, using)
    tokens = table(models.Token, using)
    one, key = instances.where({"pk": id})
    live, cluster = tokens.where({"cluster": id, "status__in": LIVE_TOKEN})
    sql = (
        f"SELECT * FROM ({instances.selection(rows.INSTANCE_COLUMNS, one)}) one"
        f" JOIN ({tokens.selection(rows.TOKEN_COLUMNS, live)} LIMIT 2) token ON 1 = 1"
    )
    if not (found := query(using, sql, key + cluster)):
        return load_instance(using, id), None
    width = len(rows.INSTANCE_COLUMNS)
    instance = rows.instance_from(*instances.read(rows.INSTANCE_COLUMNS, [found[0][:width]]))
    token = rows.token_from(using, instance, *tokens.read(rows.TOKEN_COLUMNS, [found[0][width:]]))
    return instance, token if len(found) == 1 else None


def load_tokens(using: str, instance: InstanceState, where: TokenFilter) -> list[TokenState]:
    tokens = table(models.Token, using)
    found = list(_select(tokens, ["id"] if where.lock else [*rows.TOKEN_COLUMNS], instance, where))
    if where.lock:
        # By key alone: MariaDB would lock the entries of another index too, and so deadlock with
        # a claim. The filter is applied again, as a row may have changed in between.
        found = [
            columns
            for ids in chunks(columns["id"] for columns in found)
            for columns in tokens.select(
                rows.TOKEN_COLUMNS, {"pk__in": ids}, lock=vendors.for_update(using)
            )
            if columns["status"] in where.statuses
        ]
    found.sort(key=itemgetter("due_at", "id") if where.due_by else itemgetter("id"))
    return [rows.token_from(using, instance, columns) for columns in found]


def _select(
    tokens: Table, names: list[str], instance: InstanceState, where: TokenFilter
) -> Iterator[Columns]:
    asked = {
        "status__in": where.statuses,
        "debt": where.debt,
        "debt__isnull": False if where.in_debt else None,
        "waits_for__in": where.waits_for,
        "due_at__lte": where.due_by,
        "parent_id": where.parent,
        "role": where.role,
        "position": where.position,
    }
    wanted = {lookup: value for lookup, value in asked.items() if value is not None}
    if where.ids is not None or where.clusters is not None:
        lookup = "cluster__in" if where.ids is None else "pk__in"
        for some in chunks(where.ids or where.clusters or ()):
            yield from tokens.select(names, {lookup: some, **wanted}, limit=where.limit)
    elif where.cluster_of is not None:
        (condition, values) = tokens.where(wanted)
        (one, id) = tokens.where({"pk": where.cluster_of})
        cluster = tokens.listed(["cluster"])
        cluster_of = f"{cluster} = (SELECT {cluster} FROM {tokens.name} WHERE {one})"
        limit = f" LIMIT {where.limit:d}" if where.limit else ""
        yield from tokens.fetch(names, f"{cluster_of} AND {condition}{limit}", id + values)
    else:
        whose = {} if where.parent else {"instance_id": instance.id}
        order = ["due_at", "id"] if where.due_by else []
        yield from tokens.select(names, whose | wanted, order=order, limit=where.limit)


def refresh(using: str, row: Model) -> None:
    """Do what `refresh_from_db` does."""
    source = table(type(row), using)
    for columns in source.select(list(source.fields), {"pk": row.pk}):
        fill(using, row, columns)


def fill(using: str, row: Model, columns: Columns) -> None:
    vars(row).update({n: v.value if isinstance(v, Enum) else v for n, v in columns.items()})
    django_internals.forget_relations(row)
    row._state.db = using


def find_family(using: str, model: type[Model], id: UUID) -> tuple[UUID, UUID, Columns] | None:
    """Give the ids of a row's instance and token, and the id and subject of its family's root."""
    own: Columns = {"instance_id": id}
    if model is not models.Instance:
        names = ["instance_id"] if model is models.Token else ["instance_id", "token_id"]
        if not (found := table(model, using).select(names, {"pk": id})):
            return None
        [own] = found
    instances = table(models.Instance, using)
    about = ["id", "root_id", "subject_type_id", "subject_id"]
    if not (found := instances.select(about, {"pk": own["instance_id"]})):
        return None
    [root] = found
    if root["root_id"] != root["id"]:
        [root] = instances.select(about, {"pk": root["root_id"]})
    return own["instance_id"], own.get("token_id", id), root


def by_short_id(instances: QuerySet[models.Instance], text: str) -> QuerySet[models.Instance]:
    """Find instances by the end of their id, alone or after a label, as they are shown."""
    if not (short := re.search(r"(?:^|[\s#])([0-9a-f]{8})\s*$", text.lower())):
        return instances.none()
    return instances.alias(short=vendors.short_id(instances.db)).filter(short=short[1])
