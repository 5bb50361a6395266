"""What the seal of a design's event covers: the event, with its release if it published one.

Stored seals depend on what goes into each digest, so that may not change.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from orchestra.models import Release
from orchestra.models.design import DesignEvent
from orchestra.store.database import CHUNK
from orchestra.store.seals.entries import Digests, milliseconds, parsed
from orchestra.store.seals.keys import Key

_PLAIN = ("number", "blueprint", "version", "version__name", "version__tenant", "version__number")
_JSON_OF_A_VERSION = ("document", "labels", "in_the_inbox", "bindings")


@dataclass(slots=True)
class PublishedRelease:
    note: str
    published_by_id: Any
    content: list[object]  # All else that the release and its version say.


@dataclass(slots=True)
class DesignEntry:
    """A design's event, with the columns of its design and release that are sealed with it."""

    id: int
    design_id: UUID
    sequence: int
    kind: str
    release_id: UUID
    at: datetime
    actor_id: Any
    actor_name: str
    reason: str
    name: str
    tenant: str
    toolbox: str
    failed_trials: Any
    release: PublishedRelease | None = None

    def digests(self, key: Key) -> Digests:
        """Return the digests of a seal. The release's takes the place of a task's."""
        actor = self._actor_digest(key, self.actor_id)
        return Digests(self._event_digest(key), actor, self._release_digest(key))

    def event_matches(self, key: Key, sealed: Digests) -> bool:
        is_unchanged = self._event_digest(key) == sealed.event_digest
        return is_unchanged and self._actor_digest(key, self.actor_id) in ("", sealed.actor_digest)

    def release_matches(self, key: Key, sealed: Digests) -> bool:
        is_unchanged = self._release_digest(key) == sealed.task_digest
        publisher = self.release.published_by_id if self.release else None
        return is_unchanged and self._actor_digest(key, publisher) in ("", sealed.actor_digest)

    def _event_digest(self, key: Key) -> str:
        return key.digest(
            "design_event",
            self.design_id.hex,
            self.sequence,
            self.kind,
            self.release_id.hex,
            milliseconds(self.at),
            self.actor_name,
            self.reason,
            self.failed_trials,
            [self.name, self.tenant, self.toolbox],
        )

    def _actor_digest(self, key: Key, actor: Any) -> str:
        """Digest a user's key apart, because deleting the user clears that key."""
        if actor is None:
            return ""
        return key.digest("actor", self.design_id.hex, self.sequence, str(actor))

    def _release_digest(self, key: Key) -> str:
        if self.release is None:
            return ""
        return key.digest("release", self.release_id.hex, self.release.note, self.release.content)


def load(events: QuerySet[DesignEvent]) -> Iterator[DesignEntry]:
    """Read some events as entries, oldest first. Releases may be large, so each is read alone."""
    rest = rows = events.order_by("pk").values_list(
        "pk",
        "design_id",
        "sequence",
        "kind",
        "release_id",
        "at",
        "actor",
        "actor_name",
        "reason",
        "design__name",
        "design__tenant",
        "design__toolbox",
        Cast("failed_trials", TextField()),
    )
    while page := list(rest[:CHUNK]):
        for *row, failed_trials in page:
            entry = DesignEntry(*row, parsed(failed_trials))  # type: ignore[call-arg]
            if entry.kind == DesignEvent.Kind.PUBLISHED:
                entry.release = _release(events.db, entry.release_id)
            yield entry
        rest = rows.filter(pk__gt=page[-1][0])


def _release(using: str, id: UUID) -> PublishedRelease | None:
    texts = {name: Cast(f"version__{name}", TextField()) for name in _JSON_OF_A_VERSION}
    stored = Release.objects.using(using).filter(pk=id)
    for row in stored.values("note", "published_by", "design", "published_at", *_PLAIN, **texts):
        content = [row["design"].hex, milliseconds(row["published_at"])]
        content += [row[name] for name in _PLAIN]
        content += [parsed(row[name]) for name in texts]
        return PublishedRelease(row["note"], row["published_by"], content)
    return None
