"""Figures that show whether workers and sweeps are keeping up."""

from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from orchestra import beat
from orchestra.models import Sweep, Task, Token

# Cron runs once a minute at best.
LATE = timedelta(minutes=5)


def overdue_timers(using: str, by: timedelta = timedelta()) -> QuerySet[Token]:
    parked = Token.objects.using(using)._unpaused(Token.Status.PARKED)
    return parked.filter(due_at__lte=timezone.now() - by)


def sweep_ages(using: str) -> dict[str, timedelta | None]:
    """Give the time since each sweep last ran, or None if it never has."""
    ran = Sweep.objects.using(using).values_list("name", "last_run_at")
    ages = {name: timezone.now() - last for name, last in ran if last}
    return {name: ages.get(name) for name in beat.PERIODS}


def is_stale(name: str, age: timedelta | None) -> bool:
    return age is None or age > LATE + timedelta(seconds=beat.PERIODS[name])


def overdue_tasks(using: str) -> QuerySet[Task]:
    return Task.objects.using(using).open().filter(due_at__lte=timezone.now())


def failing_steps(using: str) -> QuerySet[Token]:
    """List the steps whose last attempt failed, and that have more to come."""
    steps = Token.objects.using(using).filter(waits_for__in=["worker", "start"])
    is_next = Q(status="ready") | Q(status="running", waits_for="start")
    failing = (is_next & Q(attempts__gte=1)) | Q(status="running", attempts__gte=2)
    return steps.filter(failing, status__in=["ready", "running"])
