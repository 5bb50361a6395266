"""Who did what and when, as flat records for an auditor."""

import csv
import json
from collections.abc import Iterator
from io import StringIO
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.utils import timezone

from orchestra.core.values.facts import masked_record
from orchestra.core.values.masking import MASK, is_secret, masked, masked_answers
from orchestra.models import Event, Instance
from orchestra.models.version import nodes_of
from orchestra.reading.narration.spreadsheets import as_text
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
    "seen",
)
_INSTANCE_FIELDS = ("workflow", "tenant", "subject_type__app_label", "subject_type__model")
_INTERNAL_KEYS = ("form", "once", "on_behalf_of_id")


def download(instance: Instance) -> StreamingHttpResponse:
    """Respond with a file of what `orchestra_export --instance` prints."""
    return StreamingHttpResponse(
        csv_lines(instance.events.all()),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="history-{instance.pk}.csv"'},
    )


def csv_lines(events: QuerySet[Event]) -> Iterator[str]:
    """Yield a heading, and then a line of CSV for each event."""
    yield _csv_line(COLUMNS)
    for record in records(events):
        for name in ("details", "seen"):
            value = record[name]
            record[name] = (
                json.dumps(value, cls=DjangoJSONEncoder, ensure_ascii=False) if value else ""
            )
        yield _csv_line(tuple(as_text(str(record[name])) for name in COLUMNS))


def _csv_line(cells: tuple[str, ...]) -> str:
    csv.writer(line := StringIO()).writerow(cells)
    return line.getvalue()


def json_lines(events: QuerySet[Event]) -> Iterator[str]:
    for record in records(events):
        yield json.dumps(record, cls=DjangoJSONEncoder) + "\n"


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
    for name in ("answers", "changes"):
        if name in details:
            details[name] = [_masked_answer(answer) for answer in details[name]]
    seen = details.pop("seen", None)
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
        "seen": masked_record(seen) if seen else None,
    }


def _masked_answer(answer: dict[str, Any]) -> dict[str, Any]:
    """Mask an answer whose name is secret today, which it may not have been when it was stored."""
    if is_secret(answer.get("name", "")):
        return {"name": answer["name"], "label": answer["label"], "value": MASK}
    rows = [name for name in ("parts", "old_parts") if name in answer]
    return answer | {name: [_masked_answer(part) for part in answer[name]] for name in rows}
