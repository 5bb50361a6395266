"""The figures of one workflow over one period."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from statistics import median
from typing import Any
from uuid import UUID

from django.db.models import QuerySet, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.vocabulary import LIVE_INSTANCE, Role
from orchestra.models import Event, Instance, Token
from orchestra.reading.insight import conditions, sampling, visits
from orchestra.reading.insight.periods import Period
from orchestra.store import versions

HISTORIES_IN_A_SAMPLE = 250
MAX_EVENTS = 100_000


@dataclass(frozen=True)
class Part:
    """The figures of one day, week or month of the period."""

    period: Period
    started: int
    finished: int
    median: timedelta | None


@dataclass(frozen=True)
class Ending:
    status: str
    end_node: str | None  # None if it says nothing about this status.
    count: int
    share: float


@dataclass(frozen=True)
class NodeFigures:
    visits: int
    median_wait: timedelta | None
    slow_wait: timedelta | None  # The 90th percentile.
    total_wait: timedelta  # Of all visits, with those that are still open.
    former_ids: list[str]
    waiting: int
    failures: int
    rework: int  # The visits after an instance's first, at a node on a loop.


class Insight:
    """The figures of one workflow over a period, estimated from a sample if there are many.

    The figures for nodes cover the whole histories of the instances that started in the period.
    Outcomes and durations cover the instances that finished in it. Lateness also covers those
    that are still open.
    """

    def __init__(
        self, visible: QuerySet[Instance], workflow: str, period: Period, tenant: str = ""
    ) -> None:
        """`tenant` is the one whose own design some of the visible instances may be on."""
        self._tenant = tenant
        self.workflow = workflow
        self.period = period
        self._using = visible.db
        own = visible.filter(workflow=workflow)
        started = own.filter(conditions.started_in(period))
        finished = own.filter(conditions.finished_in(period))
        self._started = sampling.take(started, "created_at", "pk", "version", "status")
        self._finished = sampling.take(finished, "ended_at", "created_at", "status", "end_node")
        self.started = self._started.estimate(len(self._started.rows))
        self.finished = self._finished.estimate(len(self._finished.rows))
        self.starts_are_exact = self._started.is_whole
        self.ends_are_exact = self._finished.is_whole
        durations = [ended - created for ended, created, *_ in self._finished.rows]
        self.median = _median(durations)
        self.slow = _ninetieth_percentile(durations)
        self._open = own.filter(conditions.open_since(period))
        self._renames: dict[str, str] = {}
        self.histories_read = 0
        self.nodes = self._read_histories()
        self.nodes_are_exact = self.starts_are_exact and self.histories_read == self.started

    @cached_property
    def late_share(self) -> float | None:
        """The share of the finished and the open instances that were late, if there are any."""
        was_late = conditions.was_late(versions.open_to(self._using, self.workflow, self._tenant))
        samples = [self._finished, sampling.take(self._open, "created_at")]
        total = sum(len(sample.rows) * sample.weight for sample in samples)
        late = sum(s.instances.filter(was_late).count() * s.weight for s in samples if s.rows)
        return min(1, late / total) if total else None

    @cached_property
    def parts(self) -> list[Part]:
        """The counts and the median duration for each day, week or month of the period."""
        periods = self.period.parts()
        starts = [period.start for period in periods]

        def place(moment: datetime) -> int:
            return bisect_right(starts, moment) - 1

        started = Counter(place(created) for created, *_ in self._started.rows)
        durations = defaultdict(list)
        for ended, created, *_ in self._finished.rows:
            durations[place(ended)].append(ended - created)
        return [
            Part(
                period,
                self._started.estimate(started[number]),
                self._finished.estimate(len(durations[number])),
                _median(durations[number]),
            )
            for number, period in enumerate(periods)
        ]

    @cached_property
    def endings(self) -> list[Ending]:
        """How many instances finished with each status and end node, commonest first."""
        rows = self._finished.rows
        counts = Counter(
            (status, end_node if status in ("completed", "failed") else None)
            for *_, status, end_node in rows
        )
        return [
            Ending(status, end_node, self._finished.estimate(count), count / len(rows))
            for (status, end_node), count in counts.most_common()
        ]

    def _read_histories(self) -> dict[str, NodeFigures]:
        """Return each node's figures from up to `MAX_EVENTS` events, scaled to all instances."""
        rows = self._started.rows
        to_read = rows if self._started.is_whole else rows[:HISTORIES_IN_A_SAMPLE]
        tallies: visits.Tallies = defaultdict(visits.Tally)
        events_left = MAX_EVENTS
        for first in range(0, len(to_read), HISTORIES_IN_A_SAMPLE):
            if events_left > 0:
                chunk = to_read[first : first + HISTORIES_IN_A_SAMPLE]
                events_left -= self._tally(chunk, tallies, events_left)
        visits.merge_renamed(tallies, self._renames)
        # How many of the period's instances each history that was read stands for.
        weight = self._started.weight * len(rows) / max(self.histories_read, 1)
        return {
            node: NodeFigures(
                visits=round(tally.visits * weight),
                median_wait=_median(tally.waits),
                slow_wait=_ninetieth_percentile(tally.waits),
                total_wait=sum(tally.waits, tally.waited_so_far) * weight,
                former_ids=tally.former_ids,
                waiting=round(tally.waiting * weight),
                failures=round(tally.failures * weight),
                rework=round(tally.rework * weight),
            )
            for node, tally in tallies.items()
        }

    def _tally(self, rows: list[Any], tallies: visits.Tallies, max_events: int) -> int:
        """Add these instances' histories to the tallies, and return how many events were read."""
        by_id = {id: (version, status) for _, id, version, status in rows}
        events = Event.objects.using(self._using).filter(instance__in=by_id, kind__in=visits.KINDS)
        columns = ("instance_id", "kind", "node", "at", KT("data__flow"), KT("data__item"))
        call = KT("data__call")
        mapping = Cast(KT("data__mapping"), TextField())
        annotated = events.annotate(moves=mapping)
        event_rows = list(annotated.values_list(*columns, call, "moves")[:max_events])
        # `Event.Meta.ordering` sorts the rows by instance and sequence, as `groupby` needs.
        histories = [(id, list(group)) for id, group in groupby(event_rows, itemgetter(0))]
        if len(event_rows) == max_events:
            histories.pop()  # It may have been cut short.
        calls = self._calls({id for id, own in histories if any(row[-2] for row in own)})
        # If the limit was not reached, instances with no such events count as read too.
        self.histories_read += len(histories) if len(event_rows) == max_events else len(rows)
        for id, history_rows in histories:
            version, status = by_id[id]
            try:
                history = visits.History(versions.load(self._using, version), tallies)
            except Fault:  # A newer release stored its version.
                self.histories_read -= 1
                continue
            is_over = status not in LIVE_INSTANCE
            history.read((visits.EventRow(*row[1:]) for row in history_rows), is_over=is_over)
            history.time_calls(calls[id])
            self._renames |= history.renames
        return len(event_rows)

    def _calls(self, instances: set[UUID]) -> dict[UUID, list[visits.CallRow]]:
        """Return the calls of nodes that the instances' functions have made, by instance."""
        rows = Token.objects.using(self._using).filter(
            instance__in=instances, role=Role.CALL, memo__call__kind__in=["run", "ask"]
        )
        columns = ("node", "memo__call__made_at", "memo__call__ended_at")
        calls = defaultdict(list)
        for id, node, made_at, ended_at in rows.values_list("instance_id", *columns):
            end = ended_at and datetime.fromisoformat(ended_at)
            calls[id].append(visits.CallRow(node, datetime.fromisoformat(made_at), end))
        return calls


def _median(durations: list[timedelta]) -> timedelta | None:
    if not durations:
        return None
    return timedelta(seconds=median(duration.total_seconds() for duration in durations))


def _ninetieth_percentile(durations: list[timedelta]) -> timedelta | None:
    """Return the shortest of the durations that nine in ten do not exceed."""
    return sorted(durations)[math.ceil(len(durations) * 9 / 10) - 1] if durations else None
