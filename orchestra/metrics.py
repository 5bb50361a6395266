"""A Prometheus collector. It reads the database, so register it in one process only."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from django.db import close_old_connections, connections
from django.db.models import Count

from orchestra.extras import optional_imports, require
from orchestra.models import Incident
from orchestra.reading.health import backlogs, figures, pauses, workers
from orchestra.store import leases
from orchestra.store.database import alias, owns_transaction

with optional_imports():
    from prometheus_client.core import GaugeMetricFamily

__all__ = ["OrchestraCollector"]


class OrchestraCollector:
    def __init__(self) -> None:
        require("prometheus_client", extra="metrics")

    def describe(self) -> list[GaugeMetricFamily]:
        """Describe no metrics, so that registering the collector does not call `collect`.

        That would query the database, perhaps before it is migrated.
        """
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Read the gauges, and close the database connection if this call opened it.

        Prometheus's own server scrapes in threads that no request cycle tidies up after.
        """
        using = alias()
        was_connected = connections[using].connection is not None
        if owns_transaction(using):  # Or else it is a test's, which closing would end.
            close_old_connections()
        try:
            gauges = list(self._gauges(using))
        finally:
            if not was_connected:
                connections[using].close()
        return iter(gauges)

    def _gauges(self, using: str) -> Iterator[GaugeMetricFamily]:
        yield from _backlog_gauges(backlogs.of(leases.due(using)))
        waiting = {each.name: each.count for each in workers.unattended(leases.due_here(using))}
        yield _gauge(
            "unattended_jobs", "Due jobs that have no worker.", "queue", {"default": 0} | waiting
        )
        alive = workers.alive(using).count()
        yield GaugeMetricFamily("orchestra_workers", "Live worker processes.", value=alive)
        incidents = Incident.objects.using(using).open().values_list("instance__workflow")
        yield _gauge(
            "open_incidents", "Open incidents.", "workflow", dict(incidents.annotate(Count("id")))
        )
        yield from _pause_gauges(pauses.holdups(using))
        overdue = figures.overdue_timers(using).count()
        yield GaugeMetricFamily("orchestra_overdue_timers", "Timers that are due.", value=overdue)
        ages = {
            name: float("inf") if age is None else age.total_seconds()
            for name, age in figures.sweep_ages(using).items()
        }
        yield _gauge("sweep_age_seconds", "Time since each sweep last ran.", "sweep", ages)


def _backlog_gauges(found: list[backlogs.Backlog]) -> Iterator[GaugeMetricFamily]:
    """Yield a gauge of due jobs and a gauge of their age, for queues, topics and limits.

    The default queue is reported even when it has no backlog.
    """
    for kind, prefix in (("queue", ""), ("topic", "topic_"), ("limit", "limit_")):
        own = [backlog for backlog in found if backlog.kind == kind]
        always = {"default": 0} if kind == "queue" else {}
        counts = always | {backlog.name: backlog.count for backlog in own}
        ages = always | {backlog.name: backlog.age.total_seconds() for backlog in own}
        yield _gauge(f"{prefix}backlog_jobs", "Jobs that are due.", kind, counts)
        yield _gauge(f"{prefix}backlog_age_seconds", "Age of the oldest due job.", kind, ages)


def _pause_gauges(holdups: list[pauses.Holdup]) -> Iterator[GaugeMetricFamily]:
    """Yield a gauge of the due jobs that each pause holds, and a gauge of each pause's age."""
    labels = ["kind", "name"]
    jobs = GaugeMetricFamily("orchestra_paused_jobs", "Due jobs that a pause holds.", labels=labels)
    ages = GaugeMetricFamily("orchestra_pause_age_seconds", "Age of each pause.", labels=labels)
    for holdup in holdups:
        values = [holdup.pause._kind, holdup.pause._name]
        jobs.add_metric(values, holdup.jobs)
        ages.add_metric(values, holdup.age.total_seconds())
    yield from (jobs, ages)


def _gauge(name: str, help: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"orchestra_{name}", help, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
