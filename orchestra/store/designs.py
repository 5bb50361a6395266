"""The rows of designs, their drafts and their releases."""

import re
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from orchestra.core.graph.document import version_of_release
from orchestra.core.kernel.delta import Author
from orchestra.definition.catalogue import Published
from orchestra.definition.definitions import Definition
from orchestra.exceptions import NotFound
from orchestra.models import Design, Release, WorkflowVersion
from orchestra.models.design import MAX_NAME, DesignEvent, EarlierDraft
from orchestra.models.fields import new_id
from orchestra.models.sweep import ScheduleMark
from orchestra.store import locks, versions
from orchestra.store.seals import keys
from orchestra.store.seals.chain import Chain
from orchestra.store.sql.table import Columns, table
from orchestra.store.transitions import StatusTransitions

NAME = re.compile(rf"[a-z0-9][a-z0-9_-]{{0,{MAX_NAME - 1}}}")
MAX_UNDO = 50
_LISTED = (
    "name",
    "tenant",
    "label",
    "release_id",
    "toolbox",
    "retired",
    "has_start_form",
    "starts",
)


def published(using: str, tenant: str, name: str | None = None) -> list[Published]:
    """Read a tenant's published designs, and the shared ones that those have not taken over."""
    if name is not None and not NAME.fullmatch(name):
        return []
    where: Columns = {"tenant__in": [tenant, ""]} | ({} if name is None else {"name": name})
    rows = [row for row in table(Design, using).select(_LISTED, where) if row["release_id"]]
    by_name = {row["name"]: row for row in sorted(rows, key=lambda row: row["tenant"])}
    return [
        Published(
            name=row["name"],
            tenant=row["tenant"],
            label=row["label"],
            version=version_of_release(row["release_id"]),
            toolbox=row["toolbox"],
            is_retired=row["retired"],
            has_start_form=row["has_start_form"],
            starts=row["starts"],
        )
        for _, row in sorted(by_name.items())
    ]


def labels(using: str, tenant: str | None) -> dict[str, str]:
    """Give published designs' labels by name. Where tenants' labels differ, the name serves."""
    if tenant is not None:
        return {design.name: design.label for design in published(using, tenant)}
    found: dict[str, str] = {}
    designs = Design.objects.using(using).filter(release__isnull=False)
    for name, label in designs.values_list("name", "label").distinct():
        found[name] = name if name in found else label
    return found


def tenants(using: str) -> list[str]:
    """Name the tenants that have published a design of their own."""
    own = Design.objects.using(using).filter(release__isnull=False).exclude(tenant="")
    return list(own.order_by("tenant").values_list("tenant", flat=True).distinct())


def scheduled(using: str) -> QuerySet[Design]:
    designs = Design.objects.using(using).filter(scheduled_since__isnull=False)
    return designs.only("name", "tenant", "cron", "zone", "scheduled_since")


def mark_key(design_id: UUID) -> str:
    """Return the key of a design's `ScheduleMark`. Tenants' designs may have the same name."""
    return f"design:{design_id.hex}"


def insert(using: str, columns: Columns, who: Author) -> UUID:
    row = {"id": new_id(), "changed_at": timezone.now(), "changed_by_id": who.key} | columns
    StatusTransitions(using).insert(Design, [row])
    return row["id"]  # type: ignore[no-any-return]


def lock(using: str, id: UUID) -> Design:
    """Lock a design's row until the end of the caller's transaction, and return it."""
    locks.begin(using)
    for design in locks.locking(Design.objects.using(using).filter(pk=id)):
        return design  # type: ignore[no-any-return]
    raise NotFound("The design has been deleted.")


def replace_draft(using: str, design: Design, draft: str, label: str, who: Author) -> bool:
    """Write a draft if the design is still at the revision that `design` has, and say if it was."""
    changes: Columns = {"draft": draft, "draft_label": label, "revision": design.revision + 1}
    changes |= {"changed_at": timezone.now(), "changed_by_id": who.key}
    writer = StatusTransitions(using)
    return bool(writer.move(Design, [design.pk], (), changes, revision=design.revision))


def put_aside(using: str, design: Design, *, is_undone: bool) -> None:
    """Keep the draft that `design` has, for undo or redo to bring back."""
    row = {"id": new_id(), "design_id": design.pk, "revision": design.revision}
    StatusTransitions(using).insert(
        EarlierDraft, [row | {"draft": design.draft, "is_undone": is_undone}]
    )


def drop_what_cannot_come_back(using: str, design: Design) -> None:
    """After an edit, delete the drafts that were undone, and those that are too far back."""
    earlier = EarlierDraft.objects.using(using).filter(design=design.pk)
    kept = earlier.filter(is_undone=False).order_by("-revision").values_list("pk", flat=True)
    StatusTransitions(using).erase(earlier.exclude(pk__in=list(kept[:MAX_UNDO])))


def take_back(using: str, design: Design, *, is_undone: bool) -> str | None:
    """Remove and return the draft that was last put aside by an edit, or else by an undo."""
    earlier = EarlierDraft.objects.using(using).filter(design=design.pk, is_undone=is_undone)
    if (last := earlier.order_by("-revision").first()) is None:
        return None
    StatusTransitions(using).erase(earlier.filter(pk=last.pk))
    return last.draft


def erase(using: str, design: Design) -> None:
    StatusTransitions(using).erase(Design.objects.filter(pk=design.pk), cascade=True)


def add_release(
    using: str, id: UUID, design: Design, definition: Definition, note: str, who: Author
) -> Release:
    """Store a locked design's draft as a release, with the version that `definition` has."""
    writer = StatusTransitions(using)
    version = versions.next_row(using, definition.graph, definition)
    writer.insert(WorkflowVersion, [version])
    row: Columns = {"id": id, "design_id": design.pk, "blueprint": design.draft, "note": note}
    row |= {"number": version["number"], "version_id": version["hash"]}
    row |= {"published_at": version["created_at"], "published_by_id": who.key}
    writer.insert(Release, [row])
    return Release.objects.using(using).get(pk=id)


def activate(using: str, design: Design, release: Release, definition: Definition) -> None:
    """Have a locked design's new instances start on a release."""
    schedule = definition.schedule
    times = {"cron": schedule.cron, "zone": str(schedule.zone)} if schedule else {}
    goes_on = times == {"cron": design.cron, "zone": design.zone} and design.scheduled_since
    since: datetime | None = design.scheduled_since if goes_on else timezone.now()
    requests = definition.requests
    changes: Columns = {
        "release_id": release.pk,
        "retired": False,
        "label": str(definition.label),
        "has_start_form": requests.start_form is not None and requests.starters != [],
        "starts": sorted(definition.graph.starts),
        "cron": "",
        "zone": "",
        "scheduled_since": since if schedule else None,
    }
    StatusTransitions(using).note(Design, design.pk, changes | times)
    if not schedule:
        _forget_the_schedule(using, design)


def retire(using: str, design: Design) -> None:
    StatusTransitions(using).note(Design, design.pk, {"retired": True, "scheduled_since": None})
    _forget_the_schedule(using, design)


def _forget_the_schedule(using: str, design: Design) -> None:
    StatusTransitions(using).erase(ScheduleMark.objects.filter(pk=mark_key(design.pk)))


def record(
    using: str, design: Design, kind: str, release_id: UUID | None, who: Author, **details: Any
) -> None:
    """Add a line to the history of a locked design, and seal it."""
    chain = Chain(using) if keys.are_set() else None
    events = DesignEvent.objects.using(using).filter(design=design.pk)
    last = events.order_by("-sequence").values_list("sequence", flat=True).first() or 0
    row: Columns = {"design_id": design.pk, "sequence": last + 1, "kind": kind}
    row |= {"release_id": release_id, "at": timezone.now()}
    row |= {"actor_id": who.key, "actor_name": who.name, "reason": who.reason}
    StatusTransitions(using).insert(DesignEvent, [row | details])
    if chain:
        chain.seal_design_events(events.filter(sequence=row["sequence"]))
