"""With no worker about, whoever caused a notice tries once to deliver it, after their commit."""

from django.db.models import Q

from orchestra.core.kernel.delta import Delta
from orchestra.models.notice import PendingNotice
from orchestra.store import news, notices
from orchestra.store.database import chunks
from orchestra.workers.notices import attempts, couriers


def is_needed(delta: Delta) -> bool:
    """Say whether a turn wrote a notice that this process's own sweeps will not deliver."""
    return not couriers.is_on_duty() and any(news.rows_for(delta))


def deliver_after(using: str, delta: Delta) -> None:
    """Try the notices that a turn wrote, and any that are due about the same instances."""
    if is_needed(delta):
        for ids in chunks(delta.instances):
            deliver(using, Q(instance__in=ids))


def deliver(using: str, which: Q) -> None:
    """Try the notices that are due and match `which`, unless a worker will."""
    if couriers.is_on_duty() or notices.was_worker_seen(using):
        return
    for id in list(notices.new(using).filter(which).order_by("pk").values_list("pk", flat=True)):
        notices.copy_for_notifiers(using, id)
    for notifier in notices.notifiers():
        attempts.deliver(PendingNotice.objects.using(using).filter(which, notifier=notifier))
