from datetime import timedelta

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from orchestra.models.base import EngineModel

# A worker writes its row at least every five seconds. After so long a silence it counts as gone.
SILENCE = timedelta(seconds=30)


class Worker(EngineModel):
    """A process of `orchestra_worker`, as its latest heartbeat described it."""

    id = models.UUIDField(primary_key=True)
    host = models.CharField(_("host"), max_length=255)
    pid = models.PositiveBigIntegerField(_("process id"))
    queues = models.JSONField(_("queues"), default=list)  # Empty if the worker serves all queues.
    slots = models.PositiveBigIntegerField(_("slots"))
    # The leases in hand: the fence of each, by the id of its token.
    jobs = models.JSONField(_("jobs"), default=dict)
    release = models.CharField(_("release"), max_length=64, blank=True)  # Of orchestra itself.
    started_at = models.DateTimeField(_("started"))
    last_seen_at = models.DateTimeField(_("last seen"))

    class Meta:
        verbose_name = _("worker")
        verbose_name_plural = _("workers")
        default_permissions = ("view",)

    def __str__(self) -> str:
        return f"{self.host}:{self.pid}"

    @property
    def _is_silent(self) -> bool:
        return self.last_seen_at <= timezone.now() - SILENCE
