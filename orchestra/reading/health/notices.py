"""The doctor's warnings about notices."""

from collections.abc import Iterator

from django.db.models import Count
from django.utils import timezone

from orchestra import conf
from orchestra.models.notice import PendingNotice
from orchestra.reading.health import figures
from orchestra.store import notices, recipients


def warnings(using: str) -> Iterator[str]:
    """Yield a sentence for each notifier whose notices fail or wait, and if no operator is told."""
    rows = PendingNotice.objects.using(using).order_by("notifier")
    for name, count in rows.failing().values_list("notifier").annotate(Count("pk")):
        if oldest := rows.failing().filter(notifier=name).order_by("created_at").first():
            error = oldest.error or "The notifier has not answered."
            yield f"{count} notice(s) keep failing in {name}. The oldest: {error}"
    late = rows.filter(due_at__lte=timezone.now() - figures.LATE)
    for name, count in late.values_list("notifier").annotate(Count("pk")):
        advice = "Run orchestra_worker, or Celery beat. If one runs, a notifier may hang."
        if name not in ("", *notices.notifiers()):
            advice = "The settings lack that notifier. Put it back, or delete them in the admin."
        yield f"{count} notice(s) for {name or 'any notifier'} are overdue. {advice}"
    if (group := conf.get("OPERATORS")) and not recipients.operators(
        None, "orchestra.view_incident"
    ):
        yield (
            f"Nobody is told of incidents. The group {group!r} needs an active member with the "
            "permission view_incident, and a site with tenants needs TENANT_USERS."
        )
