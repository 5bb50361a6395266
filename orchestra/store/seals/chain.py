"""The chain's lock, and adding seals to the chain."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Exists, Max, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from orchestra.models import Event, Instance, Sweep
from orchestra.models.design import DesignEvent
from orchestra.models.seal import Seal
from orchestra.models.sweep import Purge
from orchestra.store import locks, sweeps
from orchestra.store.database import chunks
from orchestra.store.seals import entries, releases
from orchestra.store.seals.entries import Digests, Entry
from orchestra.store.seals.keys import Key, Keys
from orchestra.store.transitions import StatusTransitions

SWEEP = "seals"
MAX_RANGES = 100  # In one query. SQLite limits the depth of an expression.


class SealRow(NamedTuple):
    """The columns of a `Seal`, which are much quicker to read than the model."""

    position: int
    kind: str
    at: datetime
    instance_id: UUID
    sequence: int
    follows: int
    event_digest: str
    actor_digest: str
    task_digest: str
    key_id: str
    previous_link: str
    link: str = ""

    @property
    def digests(self) -> Digests:
        return Digests(self.event_digest, self.actor_digest, self.task_digest)

    def link_by(self, key: Key) -> str:
        """Compute the link that the holder of a key would give this seal."""
        return key.digest(
            "link",
            self.position,
            self.kind,
            entries.milliseconds(self.at),
            self.instance_id.hex,
            self.sequence,
            self.follows,
            self.event_digest,
            self.actor_digest,
            self.task_digest,
            self.previous_link,
        )

    def maker_among(self, keys: Keys) -> Key | None:
        """Return the key that made this seal, or None if the seal is altered or its key unknown."""
        key = keys.by_id.get(self.key_id)
        return key if key and self.link_by(key) == self.link else None


class Head(NamedTuple):
    """The last seal of a chain, which vouches for all the seals before it."""

    position: int = 0
    link: str = ""

    def __str__(self) -> str:
        return f"{self.position}:{self.link}"


class Addition(NamedTuple):
    """What a new seal says."""

    kind: str
    instance_id: UUID
    sequence: int = 0
    follows: int = 0
    digests: Digests = Digests()


def rows_of(seals: QuerySet[Seal]) -> list[SealRow]:
    return list(map(SealRow._make, seals.values_list(*SealRow._fields)))


def head(using: str) -> Head:
    last = Seal.objects.using(using).order_by("-position").values_list("position", "link").first()
    return Head(*last or ())


def last_sealed(instance: str) -> Subquery:
    """Select the sequence of the last sealed event of the instance in an outer query's column."""
    seals = Seal.objects.filter(instance_id=OuterRef(instance)).order_by("-sequence")
    return Subquery(seals.values("sequence")[:1])


def is_being_purged(root: str) -> Exists:
    return Exists(Purge.objects.filter(pk=OuterRef(root)))


def newest_by_instance(events: QuerySet[Event]) -> dict[UUID, int]:
    """Give the highest sequence that each instance has among some events."""
    return dict(events.order_by().values_list("instance_id").annotate(Max("sequence")))


class Chain:
    """The chain, locked until the end of the caller's transaction.

    Its lock is the row of the `seals` sweep. Only that sweep, `forget`, purges and the verbs on
    designs take the lock. Seals have no foreign keys, so adding one locks no row that a turn needs.
    """

    def __init__(self, using: str, lock_wait: locks.LockWait = locks.LockWait.FULL) -> None:
        self.using = using
        self.keys = Keys()
        locks.begin(using)
        record = locks.locking(Sweep.objects.using(using).filter(pk=SWEEP))
        with locks.waiting(using, lock_wait):
            while not (cursors := list(record.values_list("cursor", flat=True))):
                sweeps.cursor(using, SWEEP)  # It inserts the row.
        self.cursor: Any = cursors[0]
        if not Seal.objects.using(using).exists():  # Later, designs' events are sealed as written.
            self.seal_design_events(DesignEvent.objects.using(using).all())

    def seal_design_events(self, events: QuerySet[DesignEvent]) -> None:
        kind, key = Seal.Kind.DESIGN.value, self.keys.newest
        self.append(
            Addition(kind, entry.design_id, entry.sequence, 0, entry.digests(key))
            for entry in releases.load(events)
        )

    def append(self, additions: Iterable[Addition]) -> int:
        """Add a seal for each addition, and count them."""
        if not (additions := list(additions)):
            return 0
        key, now = self.keys.newest, timezone.now()
        position, link = head(self.using)
        rows = []
        for kind, instance_id, sequence, follows, digests in additions:
            position += 1
            seal = SealRow(
                position, kind, now, instance_id, sequence, follows, *digests, key.id, link
            )
            link = seal.link_by(key)
            rows.append(seal._asdict() | {"link": link})
        StatusTransitions(self.using).insert(Seal, rows)
        return len(rows)

    def seal_up_to(self, sequences: Mapping[UUID, int]) -> int:
        """Seal each instance's events from its last seal up to a sequence, and count them.

        An instance's events commit in order, and are sealed in order. So an event with no seal that
        comes before a sealed one was inserted later, and is left for verification to name.
        """
        count = 0
        for ids in chunks(sequences):
            instances = Instance.objects.using(self.using).filter(
                ~is_being_purged("root"), pk__in=ids
            )
            last: dict[UUID, int] = {}
            ranges: dict[tuple[int, int], list[UUID]] = defaultdict(list)
            for id, reached, sealed in instances.values_list("pk", "sequence", last_sealed("pk")):
                last[id] = sealed or 0
                # No turn has written an event beyond the sequence that its instance has reached.
                if (end := min(sequences[id], reached)) > last[id]:
                    ranges[last[id], end].append(id)
            for some in chunks(ranges.items(), MAX_RANGES):
                unsealed = Q()
                for (start, end), members in some:
                    unsealed |= Q(instance__in=members, sequence__gt=start, sequence__lte=end)
                found = entries.load(entries.sealable(self.using).filter(unsealed))
                count += self.append(self._additions(found, last))
        return count

    def _additions(self, found: list[Entry], last: dict[UUID, int]) -> Iterator[Addition]:
        """Yield each entry's seal, in order. `last` has each instance's last sealed sequence."""
        kind = Seal.Kind.EVENT.value
        for entry in sorted(found, key=attrgetter("sequence", "id")):
            id = entry.instance_id
            yield Addition(kind, id, entry.sequence, last[id], entry.digests(self.keys.newest))
            last[id] = entry.sequence
