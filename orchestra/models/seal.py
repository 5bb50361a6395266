from django.db import models

from orchestra.models.base import EngineModel

DIGEST_LENGTH = 40


class SealKind(models.TextChoices):
    EVENT = "event"
    FORGET = "forget"  # It replaces an event's earlier seals, since `forget` changed the event.
    PURGE = "purge"  # An instance's history was deleted on purpose.
    DAMAGED_PURGE = "damaged_purge"  # The same, but that history did not verify.
    DESIGN = "design"  # An event of a design, whose id is in `instance_id`.
    DESIGN_FORGET = "design_forget"


class Seal(EngineModel):
    """One link of the keyed hash chain over history. It has no foreign key, to outlive a purge."""

    Kind = SealKind

    position = models.PositiveBigIntegerField(primary_key=True)  # From 1, with no gaps.
    kind = models.CharField(max_length=16, choices=SealKind)
    at = models.DateTimeField()
    instance_id = models.UUIDField()
    sequence = models.PositiveBigIntegerField()  # The event's. It is 0 for a purge.
    # The sequence of the instance's sealed event before this one, or 0. It shows that a seal is
    # missing without a walk of the whole chain.
    follows = models.PositiveBigIntegerField()
    event_digest = models.CharField(max_length=DIGEST_LENGTH, blank=True)
    # The actor's key is digested apart, because deleting a user clears that key.
    actor_digest = models.CharField(max_length=DIGEST_LENGTH, blank=True)
    task_digest = models.CharField(max_length=DIGEST_LENGTH, blank=True)
    key_id = models.CharField(max_length=8)
    previous_link = models.CharField(max_length=DIGEST_LENGTH, blank=True)
    link = models.CharField(max_length=DIGEST_LENGTH)  # The keyed digest of all other columns.

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["instance_id", "sequence"], name="orchestra_seal_event")]

    def __str__(self) -> str:
        return f"{self.position}:{self.link}"
