"""Who did what and when, as flat records for an auditor."""

from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from orchestra.core.values.masking import masked, masked_answers
from orchestra.models import Event
from orchestra.models.version import nodes_of
from orchestra.store.database import CHUNK, alias

COLUMNS = (
    "at",
    "workflow",
    "instance",
    "sequence",
    "tenant",
    "subject",
    "event",
    "node",
    "user",
    "user_id",
    "on_behalf_of",
    "outcome",
    "reason",
    "details",
)
_INSTANCE_FIELDS = ("workflow", "tenant", "subject_type__app_label", "subject_type__model")
_INTERNAL_KEYS = ("form", "once", "on_behalf_of_id")


def records(events: QuerySet[Event]) -> Iterator[dict[str, Any]]:
    """Yield a flat record for each event, ordered by instance and then by sequence.

    It reads in chunks by key, because a connection pooler allows no server-side cursor.
    """
    columns = ["instance", "sequence", "at", "kind", "node", "actor", "actor_name", "data"]
    columns += [f"instance__{name}" for name in (*_INSTANCE_FIELDS, "subject_id", "version")]
    events = events.order_by("instance_id", "sequence")
    rest = events
    while keys := list(rest.values_list("pk", "instance", "sequence")[:CHUNK]):
        # The data is fetched apart, since MySQL runs out of memory if it sorts large rows.
        rows = Event.objects.filter(pk__in=[key[0] for key in keys]).order_by().values(*columns)
        yield from map(_record, sorted(rows, key=lambda row: (row["instance"], row["sequence"])))
        _, instance, sequence = keys[-1]
        rest = events.filter(instance__gte=instance).exclude(
            instance=instance, sequence__lte=sequence
        )


def _record(row: dict[str, Any]) -> dict[str, Any]:
    details = {name: value for name, value in row["data"].items() if name not in _INTERNAL_KEYS}
    if "answers" in details:  # Release 1.1 stored a secret's answers in clear.
        node = nodes_of(alias(), row["instance__version"]).get(row["node"], {})
        details["answers"] = masked_answers(details["answers"], node.get("into") or "")
    workflow, tenant, app, model = (row[f"instance__{name}"] for name in _INSTANCE_FIELDS)
    return {
        "at": timezone.localtime(row["at"]).isoformat(),
        "workflow": workflow,
        "instance": str(row["instance"]),
        "sequence": row["sequence"],
        "tenant": tenant,
        "subject": f"{app}.{model} {row['instance__subject_id']}" if model else "",
        "event": row["kind"],
        "node": row["node"],
        "user": row["actor_name"],
        "user_id": "" if row["actor"] is None else str(row["actor"]),
        "on_behalf_of": details.pop("on_behalf_of", ""),
        "outcome": details.pop("outcome", None) or "",
        "reason": details.pop("reason", ""),
        "details": masked(details),
    }
