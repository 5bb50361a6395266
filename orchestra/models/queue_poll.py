from django.db import models

from orchestra.models.base import EngineModel


class QueuePoll(EngineModel):
    """When a worker last asked for the jobs of one queue or topic, or of all queues.

    `store.workers` also keeps here when each queue was last attended.
    """

    id = models.CharField(max_length=32, primary_key=True)  # A digest of what it asked for.
    polled_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.id
