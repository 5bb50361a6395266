"""Figures that show whether workers and sweeps are keeping up."""

from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.fields.json import KT
from django.utils import timezone

from orchestra import beat
from orchestra.core.kernel.notes import TokenNotes
from orchestra.models import Event, Instance, Message, Sweep, Task, Token

# How overdue work must be to count as late. Sweeps from cron run once a minute at best.
LATE = timedelta(minutes=5)
HUNG = timedelta(hours=1)  # For one attempt at a step that has no timeout.
MAX_HUNG = 20_000  # SQLite takes only so many values in one query.


def overdue_timers(using: str, by: timedelta = timedelta()) -> QuerySet[Token]:
    """List the timers and timeouts that came due at least `by` ago, and have not fired.

    Those of a suspended instance are left out.
    """
    parked = Token.objects.using(using)._unpaused(Token.Status.PARKED)
    return parked.filter(due_at__lte=timezone.now() - by)


def running_jobs(using: str) -> QuerySet[Token]:
    # Naming both values of `paused` lets the query use the index.
    return Token.objects.using(using).filter(status=Token.Status.RUNNING, paused__in=[False, True])


def sweep_ages(using: str) -> dict[str, timedelta | None]:
    """Give the time since each sweep last ran, or None if it never has."""
    ran = Sweep.objects.using(using).values_list("name", "last_run_at")
    ages = {name: timezone.now() - last for name, last in ran if last}
    return {name: ages.get(name) for name in beat.PERIODS if beat.is_on(name)}


def is_stale(name: str, age: timedelta | None) -> bool:
    """Say whether a sweep has never run, or is more than `LATE` behind its period."""
    return age is None or age > LATE + timedelta(seconds=beat.PERIODS[name])


def overdue_tasks(using: str) -> QuerySet[Task]:
    return Task.objects.using(using).open().filter(due_at__lte=timezone.now())


def failing_steps(using: str) -> QuerySet[Token]:
    """List the steps whose last attempt failed, and that have more to come."""
    steps = Token.objects.using(using).filter(waits_for__in=["worker", "start"])
    # A background step's attempt is counted when it is leased, so a running one has failed only if
    # this is at least its second. An inline step, at "start", is counted when its turn commits.
    is_next = Q(status="ready") | Q(status="running", waits_for="start")
    failing = (is_next & Q(attempts__gte=1)) | Q(status="running", attempts__gte=2)
    return steps.filter(failing, status__in=["ready", "running"])


def postponed_steps(using: str) -> QuerySet[Token]:
    """List the steps that raised `RetryLater`, and whose time to run again has not come."""
    attempts = Event.objects.filter(
        instance=OuterRef("instance"),
        node=OuterRef("node"),
        kind__in=[Event.Kind.STEP_POSTPONED, Event.Kind.STEP_FAILED],
    )
    latest = Subquery(attempts.order_by("-sequence").values("kind")[:1])
    waiting = Token.objects.using(using)._unpaused(Token.Status.READY)
    return waiting.alias(latest=latest).filter(
        due_at__gt=timezone.now(), latest=Event.Kind.STEP_POSTPONED
    )


def hung_steps(using: str) -> QuerySet[Token]:
    """List the steps that no timeout will end, and whose attempt has been running for `HUNG`."""
    tokens = Token.objects.using(using)
    long_ago = timezone.now() - HUNG
    ids = [
        id
        for leased in (running_jobs(using), tokens._withdrawn_but_running())
        for id, memo in leased.filter(claimed_at__lte=long_ago).values_list("pk", "memo")
        if TokenNotes(memo).timeout is None
    ]
    return tokens.filter(pk__in=ids[:MAX_HUNG])


def long_waiting_to_continue(using: str) -> QuerySet[Instance]:
    """List the instances that reached a `continue_as_new` end over `HUNG` ago, and still run.

    Such an instance waits for its remaining work before a new instance takes over from it.
    """
    arrivals = Event.objects.filter(
        instance=OuterRef("pk"),
        kind=Event.Kind.NODE_ENTERED,
        node=OuterRef("end"),
        at__lte=timezone.now() - HUNG,
    )
    # The note "continues" has the id of the end node at which the instance waits to continue.
    running = Instance.objects.using(using).filter(status=Instance.Status.RUNNING)
    return (
        running.filter(memo__has_key="continues")
        .annotate(end=KT("memo__continues"))
        .filter(Exists(arrivals))
    )


def expired_messages(using: str) -> QuerySet[Message]:
    """List the messages that nothing received, and that no operator has dealt with."""
    return Message.objects.using(using).filter(status=Message.Status.EXPIRED, discarded_by=None)
