"""The errors and warnings that `orchestra_doctor` reports."""

from collections.abc import Iterator

from django.utils import timezone

from orchestra.models import Instance, Message, Resource, Sweep
from orchestra.reading.health import (
    backlogs,
    designs,
    figures,
    functions,
    handlers,
    notices,
    workers,
)
from orchestra.store import invariants, leases
from orchestra.store.seals import following, keys
from orchestra.store.sql import vendors


def errors(using: str) -> Iterator[str]:
    """Yield a sentence for each broken invariant, and for all that workflows need and lack."""
    for what, ids in invariants.broken(using):
        if examples := [str(id) for id in ids[:3]]:
            yield f"{ids.count()} instance(s): {what}. For example {', '.join(examples)}."
    yield from handlers.missing(using)
    yield from functions.differing(using)
    yield from designs.unfit(using)


def warnings(using: str) -> Iterator[str]:
    """Yield a sentence for each sign that work is late, stuck or failing."""
    for name, age in figures.sweep_ages(using).items():
        if figures.is_stale(name, age):
            when = "has never run" if age is None else f"last ran {age.total_seconds():.0f} s ago"
            yield f"The {name} sweep {when}. Run orchestra_worker, or Celery beat."
    yield from _held_up(using)
    yield from _sealing_behind(using)
    yield from handlers.doubtful(using)
    stuck = Message.objects.using(using).filter(status=Message.Status.KEPT, error__isnull=False)
    if message := stuck.order_by("id").first():
        yield (
            f"{stuck.count()} message(s) cannot start an instance, and are tried until they "
            f"expire. The oldest is {message.name!r}, for {message.starts!r}: {message.error}"
        )
    expired = figures.expired_messages(using)
    if newest := expired.order_by("expires_at").values_list("name", "pk").last():
        yield (
            f"{expired.count()} message(s) expired, and nothing received them. The newest is a "
            f"{newest[0]!r}, with the id {newest[1]}. Correct or discard them in the admin."
        )
    if ids := list(figures.long_waiting_to_continue(using).values_list("pk", flat=True)[:3]):
        yield (
            f"Some instances, such as {', '.join(map(str, ids))}, have waited for over an hour to "
            "continue as new, and take no message meanwhile. See what their handlers wait for."
        )
    hung = figures.hung_steps(using)
    if step := hung.order_by("claimed_at").first():
        yield (
            f"{hung.count()} step(s) that no timeout will end have run for over an hour, such as "
            f"{step.node!r} of instance {step.instance_id}, since {step.claimed_at:%Y-%m-%d %H:%M} "
            "UTC. If it hangs, restart its worker. If it needs that long, say so with timeout=."
        )
    failing = Resource.objects.using(using).filter(
        status=Resource.Status.RELEASING, attempts__gte=3
    )
    if resource := failing.order_by("id").first():
        yield f"{failing.count()} resource(s) cannot be released. The oldest: {resource.error}"
    yield from notices.warnings(using)
    yield from _waiting_jobs(using)


def _sealing_behind(using: str) -> Iterator[str]:
    since = following.first_unread(using) if keys.are_set() else None
    if since and since < timezone.now() - figures.LATE:
        yield (
            f"Sealing is behind: it has not reached the history since {since:%Y-%m-%d %H:%M} UTC. "
            "Until it does, a change to that history would go unnoticed."
        )


def _waiting_jobs(using: str) -> Iterator[str]:
    """Yield one warning for each queue or topic that has no worker, or whose jobs are late."""
    unattended = {backlog.name: backlog for backlog in workers.unattended(leases.due_here(using))}
    for name, backlog in unattended.items():
        yield (
            f"A job on the queue {name!r} has been due for {backlog.age.total_seconds():.0f} s, "
            "and the queue has no worker. "
            "Run a worker on that queue, or if it was renamed, migrate its instances."
        )
    for backlog in backlogs.neglected(using, figures.LATE):
        if backlog.kind == "queue" and backlog.name in unattended:
            continue
        yield (
            f"A job on the {backlog.kind} {backlog.name!r} has been due for "
            f"{backlog.age.total_seconds():.0f} s. "
            f"Run a worker on that {backlog.kind}, or if it was renamed, migrate its instances."
        )


def _held_up(using: str) -> Iterator[str]:
    """Yield warnings of what is stuck although the sweeps run, usually because of a lock."""
    long_ago = timezone.now() - figures.LATE
    leased = figures.running_jobs(using)
    overdue = {
        "timer(s) have not fired": figures.overdue_timers(using, figures.LATE),
        "lapsed lease(s) have not been taken back": leased.filter(due_at__lte=long_ago),
    }
    for what, tokens in overdue.items():
        if token := tokens.order_by("due_at").first():
            yield (
                f"{tokens.count()} {what}, such as one of instance {token.instance_id}, "
                f"due at {token.due_at:%Y-%m-%d %H:%M} UTC. It may be locked."
            )
    if late := Instance.objects.using(using).filter(check_at__lte=long_ago).first():
        yield f"The deadline of instance {late.pk} has not taken effect. It may be locked."
    for sweep in Sweep.objects.using(using).filter(failed__gt=0).order_by("name"):
        yield f"The {sweep.name} sweep failed in its last run: {sweep.last_error}"
    if (lock := vendors.oldest_lock_on_instances(using)) and lock[1] <= long_ago:
        yield (
            f"The database's process {lock[0]} has held a lock on instances since "
            f"{lock[1]:%Y-%m-%d %H:%M} UTC. Its worker may be frozen, or a step may hang."
        )
