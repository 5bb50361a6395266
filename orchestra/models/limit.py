from django.db import models

from orchestra.models.base import EngineModel


class LimitUse(EngineModel):
    """What a limit has let through, for one key. A fetch locks this row while it counts."""

    id = models.CharField(max_length=32, primary_key=True)
    # The token and the fence of each lease that may still be live.
    leases = models.JSONField(default=list)
    # When its latest attempts began, in microseconds since 1970, the oldest first.
    claims = models.JSONField(default=list)
    # The token and the fence of each attempt that has been leased, and is not known to have begun.
    unbegun = models.JSONField(null=True)
    # From when those leases no longer count.
    expires_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.id
