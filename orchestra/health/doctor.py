"""Everything that `orchestra_doctor` asks."""

from collections.abc import Iterator

from orchestra.health import figures, handlers
from orchestra.models import Message, Resource
from orchestra.store import invariants


def errors(using: str) -> Iterator[str]:
    for what, ids in invariants.broken(using):
        if some := [str(id) for id in ids[:3]]:
            yield f"{ids.count()} instance(s): {what}. For example {', '.join(some)}."
    yield from handlers.missing(using)


def warnings(using: str) -> Iterator[str]:
    for name, age in figures.sweep_ages(using).items():
        if figures.is_stale(name, age):
            when = "has never run" if age is None else f"last ran {age.total_seconds():.0f} s ago"
            yield f"The {name} sweep {when}. Run orchestra_worker, or Celery beat."
    yield from handlers.doubtful(using)
    stuck = Message.objects.using(using).filter(status=Message.Status.KEPT, error__isnull=False)
    if message := stuck.order_by("id").first():
        yield (
            f"{stuck.count()} message(s) cannot start an instance, and are tried until they "
            f"expire. The oldest is {message.name!r}, for {message.starts!r}: {message.error}"
        )
    failing = Resource.objects.using(using).filter(
        status=Resource.Status.RELEASING, attempts__gte=3
    )
    if resource := failing.order_by("id").first():
        yield f"{failing.count()} resource(s) cannot be released. The oldest: {resource.error}"
    for queue, wait in figures.backlog(using).items():
        if wait > figures.LATE:
            yield (
                f"A job on the queue {queue!r} has been due for {wait.total_seconds():.0f} s. "
                "Run a worker on that queue, or if it was renamed, migrate its instances."
            )
