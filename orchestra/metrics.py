"""A Prometheus collector. It reads the database, so register it in one process only."""

from collections.abc import Iterator, Mapping

from django.db.models import Count
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from orchestra.health import figures
from orchestra.models import Incident
from orchestra.store.database import alias
from orchestra.workers.slots import tidy_connections

__all__ = ["OrchestraCollector"]


class OrchestraCollector(Collector):
    def describe(self) -> list[GaugeMetricFamily]:
        return []  # Or registering would query the database, perhaps before it is migrated.

    def collect(self) -> Iterator[GaugeMetricFamily]:
        using = alias()
        tidy_connections()
        backlog = {queue: age.total_seconds() for queue, age in figures.backlog(using).items()}
        yield _gauge(
            "backlog_age_seconds", "Age of the oldest due job.", "queue", {"default": 0} | backlog
        )
        incidents = Incident.objects.using(using).open().values_list("instance__workflow")
        yield _gauge(
            "open_incidents", "Open incidents.", "workflow", dict(incidents.annotate(Count("id")))
        )
        overdue = figures.overdue_timers(using).count()
        yield GaugeMetricFamily("orchestra_overdue_timers", "Timers that are due.", value=overdue)
        ages = {
            name: float("inf") if age is None else age.total_seconds()
            for name, age in figures.sweep_ages(using).items()
        }
        yield _gauge("sweep_age_seconds", "Time since each sweep last ran.", "sweep", ages)


def _gauge(name: str, help: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"orchestra_{name}", help, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
