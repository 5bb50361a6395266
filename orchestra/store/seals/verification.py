"""Comparing history with the chain, a page at a time, so that memory does not grow with either.

It takes no lock. `forget` and a purge commit their seals no later than their changes. So when an
event differs from its seal, any seal that explains the difference can be read afterwards.
"""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.fields.json import KT

from orchestra.models import Design, Event, Instance, Task
from orchestra.models.seal import Seal
from orchestra.store.database import CHUNK, chunks
from orchestra.store.legal_moves import FINAL_INSTANCE
from orchestra.store.seals import chain, entries, publishing
from orchestra.store.seals.chain import Head, SealRow
from orchestra.store.seals.entries import Entry
from orchestra.store.seals.findings import Damage, Problem, Totals
from orchestra.store.seals.keys import Key, Keys

WINDOW = 10_000  # Rows that one query examines, of which it returns few.
# While a new key is being deployed, processes seal with the old one too.
KEY_OVERLAP = timedelta(days=1)
_PURGES = (Seal.Kind.PURGE, Seal.Kind.DAMAGED_PURGE)


class Verification:
    """One check of history. Iterate over a method's problems, and then read `totals`."""

    def __init__(self, using: str) -> None:
        self._using = using
        self._keys = Keys()
        self.on_progress: Callable[[int], None] = lambda rows: None
        self._seals = Seal.objects.using(using)
        self._events = Event.objects.using(using)
        self._tasks = Task.objects.using(using).filter(status=Task.Status.COMPLETED)
        self._instances = Instance.objects.using(using)
        self._designs = Design.objects.using(using)
        self._unknown_key_id: str | None = None  # That of the last seal, if its key is unknown.
        self.totals = Totals(chain.head(using))

    def size(self) -> int:
        """Count the rows that `of_everything` will report progress on."""
        tables = (self._seals, self._events, self._tasks, self._instances, self._designs)
        return sum(rows.count() for rows in tables)

    def of_everything(
        self, kept_head: Head | None = None, only: Q | None = None
    ) -> Iterator[Problem]:
        """Check the whole chain, and the history of all instances or of those matching `only`."""
        yield from self._against(kept_head) if kept_head else ()
        for problem in self._in_chain_and_history():
            if only is None or self._may_concern(only, problem):
                yield problem

    def _may_concern(self, only: Q, problem: Problem) -> bool:
        """Say whether a problem may be about an instance that matches, or that used to.

        An instance's first event seals its workflow and tenant, which may be what was altered.
        """
        if problem.instance is None or problem.sequence == 1:
            return True
        return not self._instances.filter(~only, pk=problem.instance).exists()

    def _in_chain_and_history(self) -> Iterator[Problem]:
        order = _ChainOrder(self._keys)
        for page in self._pages(self._seals.filter(position__lte=self.totals.head.position)):
            yield from order.check([seal for seal, _ in page])
            yield from self._in_seals(page, may_lack_seals=order.is_broken)
        yield from self._without_seals(self._events, self._tasks, self._instances)
        for window in self._windows(self._designs, CHUNK):
            yield from publishing.without_seals(window, self.totals)

    def of_instances(self, ids: list[UUID]) -> Iterator[Problem]:
        """Check some instances by their own seals. This cannot tell that the chain is whole."""
        for page in self._pages(self._seals.filter(instance_id__in=ids)):
            yield from self._in_seals(page, may_lack_seals=True)
        yield from self._without_seals(
            self._events.filter(instance__in=ids),
            self._tasks.filter(instance__in=ids),
            self._instances.filter(pk__in=ids),
        )

    def _against(self, kept: Head) -> Iterator[Problem]:
        link = self._seals.filter(position=kept.position).values_list("link", flat=True).first()
        if kept.position > self.totals.head.position:
            yield Problem(Damage.CUT_SHORT, position=kept.position)
        elif (link or "") != kept.link:
            yield Problem(Damage.OTHER_HEAD, position=kept.position)

    def _pages(self, seals: QuerySet[Seal]) -> Iterator[list[tuple[SealRow, int | None]]]:
        """Yield pages of seals in the chain's order, each seal with the id of its event."""
        event = Event.objects.filter(
            instance=OuterRef("instance_id"), sequence=OuterRef("sequence")
        )
        columns = (*SealRow._fields, Subquery(event.order_by().values("pk")))
        rest = seals
        while rows := list(rest.order_by("position").values_list(*columns)[:CHUNK]):
            yield [(SealRow._make(row[:-1]), row[-1]) for row in rows]
            self.on_progress(len(rows))
            rest = seals.filter(position__gt=rows[-1][0])

    def _in_seals(
        self, page: list[tuple[SealRow, int | None]], *, may_lack_seals: bool
    ) -> Iterator[Problem]:
        """Check each seal of a page, and compare each genuine one with its event."""
        events = self._events.filter(pk__in=[id for _, id in page if id is not None])
        by_id = {entry.id: entry for entry in entries.load(events)}
        genuine = []
        suspects = []
        of_designs = []
        for seal, event_id in page:
            if (key := seal.maker_among(self._keys)) is None:
                yield from self._not_genuine(seal)
                continue
            self._unknown_key_id = None
            genuine.append(seal)
            if seal.kind in _PURGES:
                self.totals.purged += 1
                if seal.kind == Seal.Kind.DAMAGED_PURGE:
                    yield Problem(Damage.PURGED_WITH_DAMAGE, seal.instance_id)
                continue
            if seal.kind in (Seal.Kind.FORGET, Seal.Kind.DESIGN_FORGET):
                self.totals.forgotten += 1
            else:
                self.totals.sealed += 1
            if seal.kind in publishing.KINDS:
                of_designs.append(seal)
                continue
            entry = None if event_id is None else by_id.get(event_id)
            if damage := _damage(entry, seal, key):
                suspects.append((seal, damage, entry))
        yield from self._unexplained(suspects) if suspects else ()
        yield from publishing.in_seals(self._using, self._keys, of_designs)
        yield from self._missing_before(genuine) if may_lack_seals else ()

    def _not_genuine(self, seal: SealRow) -> Iterator[Problem]:
        """Report a seal that none of the keys made. A run of one unknown key is one problem."""
        if seal.key_id in self._keys.by_id:
            yield Problem(Damage.SEAL_ALTERED, position=seal.position)
        elif seal.key_id != self._unknown_key_id:
            self._unknown_key_id = seal.key_id
            yield Problem(Damage.UNKNOWN_KEY, position=seal.position)

    def _unexplained(
        self, suspects: list[tuple[SealRow, Damage, Entry | None]]
    ) -> Iterator[Problem]:
        """Report the differences for which no genuine seal of a purge or of `forget` accounts."""
        removals = self._seals.exclude(kind=Seal.Kind.EVENT).filter(
            instance_id__in={seal.instance_id for seal, _, _ in suspects},
            sequence__in={0, *(seal.sequence for seal, _, _ in suspects)},
        )
        latest = {
            (seal.instance_id, seal.sequence): seal.position
            for seal in chain.rows_of(removals.order_by("position"))
            if seal.maker_among(self._keys)
        }
        for seal, damage, entry in suspects:
            is_replaced = latest.get((seal.instance_id, seal.sequence), 0) > seal.position
            is_gone = entry is None or (damage is Damage.TASK_DISAGREES and entry.task is None)
            if not is_replaced and not (is_gone and (seal.instance_id, 0) in latest):
                yield _problem(damage, seal.instance_id, seal.sequence, entry)

    def _missing_before(self, seals: list[SealRow]) -> Iterator[Problem]:
        """Name the events whose seals should come before these ones, and do not."""
        earlier = Seal.objects.filter(
            instance_id=OuterRef("instance_id"), sequence=OuterRef("follows")
        )
        positions = [seal.position for seal in seals if seal.follows]
        orphans = self._seals.filter(~Exists(earlier), position__in=positions).order_by("position")
        for instance, sequence in orphans.values_list("instance_id", "follows"):
            yield Problem(Damage.REMOVED_WITH_SEAL, instance, sequence)

    def _without_seals(
        self, events: QuerySet[Event], tasks: QuerySet[Task], instances: QuerySet[Instance]
    ) -> Iterator[Problem]:
        """Check the rows that no seal leads to."""
        for window in self._windows(events, WINDOW):
            yield from self._in_unsealed(window)
        for window in self._windows(tasks, CHUNK):
            yield from self._tasks_without_events(window)
        ends = Event.objects.filter(instance=OuterRef("pk"), kind=Event.Kind.FINISHED)
        for window in self._windows(instances, WINDOW):
            ended = window.filter(~chain.is_being_purged("root"), status__in=FINAL_INSTANCE)
            for id in ended.filter(~Exists(ends)).values_list("pk", flat=True):
                yield Problem(Damage.END_WITHOUT_EVENT, id)

    def _windows(self, rows: QuerySet[Any], size: int) -> Iterator[QuerySet[Any]]:
        """Cut rows into ranges of their keys, each with up to `size` rows."""
        rest = rows = rows.order_by()
        while ends := list(rest.order_by("pk").values_list("pk", flat=True)[size - 1 : size]):
            yield rest.filter(pk__lte=ends[0])
            self.on_progress(size)
            rest = rows.filter(pk__gt=ends[0])
        yield rest
        self.on_progress(rest.count())

    def _in_unsealed(self, events: QuerySet[Event]) -> Iterator[Problem]:
        """Count the events that wait for a seal, and name those that the sweep has passed by."""
        seal = Seal.objects.filter(instance_id=OuterRef("instance"), sequence=OuterRef("sequence"))
        unsealed = (events & entries.sealable(self._using)).filter(~Exists(seal))
        columns = ("pk", "instance", "sequence", "kind", "at", "instance__sequence")
        rows = unsealed.values_list(*columns, chain.last_sealed("instance"))
        answers = []
        for id, instance, sequence, kind, at, reached, last_sealed in rows:
            if not (last_sealed or 0) < sequence <= reached:
                yield Problem(Damage.INSERTED, instance, sequence)
                continue
            self.totals.unsealed += 1
            self.totals.unsealed_since = min(at, self.totals.unsealed_since or at)
            if kind == Event.Kind.TASK_COMPLETED:
                answers.append(id)
        for ids in chunks(answers):
            for entry in entries.load(self._events.filter(pk__in=ids)):
                # If the event has gone too, a purge took the task after the event was read.
                if not entry.task_agrees() and self._events.filter(pk=entry.id).exists():
                    yield _problem(Damage.TASK_DISAGREES, entry.instance_id, entry.sequence, entry)

    def _tasks_without_events(self, tasks: QuerySet[Task]) -> Iterator[Problem]:
        instances = dict(tasks.values_list("pk", "instance"))
        answers = self._events.filter(
            instance__in=set(instances.values()), kind=Event.Kind.TASK_COMPLETED
        )
        for stored in answers.order_by().values_list(KT("data__task__$uuid"), flat=True):
            if id := entries.task_id(stored):
                instances.pop(id, None)
        # A purge deletes events before tasks.
        left = self._tasks.filter(~chain.is_being_purged("instance__root"), pk__in=list(instances))
        for task, instance in left.values_list("pk", "instance"):
            yield Problem(Damage.TASK_WITHOUT_EVENT, instance, task=task)


class _ChainOrder:
    """Checks that each seal follows from the one before, and that no retired key comes back."""

    def __init__(self, keys: Keys) -> None:
        self._ages = {id: age for age, id in enumerate(keys.by_id)}
        self._last = Head()
        self._newest_age = len(self._ages)
        self._newest_since: datetime | None = None
        self._retired_age = len(self._ages)  # Keys of this age or more may no longer seal.
        self.is_broken = False

    def check(self, seals: list[SealRow]) -> Iterator[Problem]:
        for seal in seals:
            if seal.position > self._last.position + 1:
                self.is_broken = True
                yield Problem(Damage.SEALS_MISSING, position=seal.position)
            elif seal.previous_link != self._last.link:
                self.is_broken = True
                yield Problem(Damage.SEAL_OUT_OF_PLACE, position=seal.position)
            self._last = Head(seal.position, seal.link)
            if self._has_retired_key(seal):
                yield Problem(Damage.RETIRED_KEY, position=seal.position)

    def _has_retired_key(self, seal: SealRow) -> bool:
        """Say whether a newer key had sealed for over `KEY_OVERLAP` before this seal.

        Only the newer key's seals tell the time, since whoever has the old key can give any.
        """
        if (age := self._ages.get(seal.key_id)) is None:
            return False
        if age < self._newest_age:
            self._newest_age, self._newest_since = age, seal.at
        elif age == self._newest_age and seal.at - (self._newest_since or seal.at) > KEY_OVERLAP:
            self._retired_age = age + 1
        return age >= self._retired_age


def _damage(entry: Entry | None, seal: SealRow, key: Key) -> Damage | None:
    if entry is None:
        return Damage.REMOVED
    digests = seal.digests
    if not entry.event_matches(key, digests):
        return Damage.ALTERED
    if entry.is_answer and not (entry.task_matches(key, digests) and entry.task_agrees()):
        return Damage.TASK_DISAGREES
    return None


def _problem(damage: Damage, instance: UUID, sequence: int, entry: Entry | None) -> Problem:
    return Problem(damage, instance, sequence, entry.task.id if entry and entry.task else None)
