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
from orchestra.store.sql.table import Columns, Table, table

USUAL_TOKENS = 8


def load_instance(using: str, id: UUID) -> InstanceState:
    for columns in table(models.Instance, using).select(rows.INSTANCE_COLUMNS, {"pk": id}):
        return rows.instance_from(columns)
    raise NotFound(f"{id} has been purged.")


def load_instances(using: str, ids: Collection[UUID]) -> dict[UUID, InstanceState]:
    instances = table(models.Instance, using)
    return {
        columns["id"]: rows.instance_from(columns)
        for chunk in chunks(ids)
        for columns in instances.select(rows.INSTANCE_COLUMNS, {"pk__in": chunk})
    }


def load_live_tokens(
    using: str, instances: Collection[InstanceState]
) -> dict[UUID, list[TokenState]]:
    """Load the live tokens of several instances, by instance id.

    Return `{}` if they average over `USUAL_TOKENS` each. Turns then load only what they need.
    """
    by_id = {instance.id: instance for instance in instances}
    max_tokens = USUAL_TOKENS * len(by_id)
    where = {"instance_id__in": list(by_id), "status__in": LIVE_TOKEN}
    names = ("instance_id", *rows.TOKEN_COLUMNS)
    found = table(models.Token, using).select(names, where, limit=max_tokens + 1) if by_id else []
    if len(found) > max_tokens:
        return {}
    tokens: dict[UUID, list[TokenState]] = {id: [] for id in by_id}
    for columns in found:
        instance = by_id[columns.pop("instance_id")]
        tokens[instance.id].append(rows.token_from(using, instance, columns))
    return tokens


def load_tokens(using: str, instance: InstanceState, where: TokenFilter) -> list[TokenState]:
    """Load an instance's tokens that match a filter, in order, and lock them if it asks."""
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
    """Translate a `TokenFilter` into queries, and yield the matching rows."""
    asked = {
        "status__in": where.statuses,
        "debt": where.debt,
        "debt__isnull": False if where.in_debt else None,
        "waits_for__in": where.waits_for,
        "due_at__lte": where.due_by,
        "parent_id": where.parent,
        "role": where.role,
        "position": where.position,
        "position__gte": where.from_position,
    }
    lookups = {lookup: value for lookup, value in asked.items() if value is not None}
    if where.ids is not None or where.clusters is not None:
        lookup = "cluster__in" if where.ids is None else "pk__in"
        for chunk in chunks(where.ids or where.clusters or ()):
            yield from tokens.select(names, {lookup: chunk, **lookups}, limit=where.limit)
    elif where.cluster_of is not None:
        (condition, values) = tokens.where(lookups)
        (id_condition, id) = tokens.where({"pk": where.cluster_of})
        cluster = tokens.column_list("cluster")
        cluster_of = f"{cluster} = (SELECT {cluster} FROM {tokens.name} WHERE {id_condition})"
        limit = f" LIMIT {where.limit:d}" if where.limit else ""
        yield from tokens.fetch(names, f"{cluster_of} AND {condition}{limit}", id + values)
    else:
        of_instance = {} if where.parent else {"instance_id": instance.id}
        order = ["due_at", "id"] if where.due_by else []
        yield from tokens.select(names, of_instance | lookups, order=order, limit=where.limit)


def refresh(using: str, row: Model) -> None:
    """Reload a model object as `refresh_from_db` does, but do nothing if its row has gone."""
    source = table(type(row), using)
    for columns in source.select(list(source.fields), {"pk": row.pk}):
        fill(using, row, columns)


def fill(using: str, row: Model, columns: Columns) -> None:
    """Set a model object's fields from column values, and drop its cached relations."""
    vars(row).update({n: v.value if isinstance(v, Enum) else v for n, v in columns.items()})
    django_internals.forget_relations(row)
    row._state.db = using


def find_family(using: str, model: type[Model], id: UUID) -> tuple[UUID, UUID, Columns] | None:
    """For an instance, token, task or incident, return what is needed to lock its family.

    That is its instance's id, its token's id (or else its own), and the root's id and subject
    columns. Return None if the row does not exist.
    """
    own: Columns = {"instance_id": id}
    if model is not models.Instance:
        names = ["instance_id"] if model is models.Token else ["instance_id", "token_id"]
        if not (found := table(model, using).select(names, {"pk": id})):
            return None
        [own] = found
    instances = table(models.Instance, using)
    root_columns = ["id", "root_id", "subject_type_id", "subject_id"]
    if not (found := instances.select(root_columns, {"pk": own["instance_id"]})):
        return None
    [root] = found
    if root["root_id"] != root["id"]:
        [root] = instances.select(root_columns, {"pk": root["root_id"]})
    return own["instance_id"], own.get("token_id", id), root


def by_short_id(instances: QuerySet[models.Instance], text: str) -> QuerySet[models.Instance]:
    """Filter instances by the last eight digits of their id, with which `text` must end."""
    if not (short := re.search(r"(?:^|[\s#])([0-9a-f]{8})\s*$", text.lower())):
        return instances.none()
    return instances.alias(short=vendors.short_id(instances.db)).filter(short=short[1])
