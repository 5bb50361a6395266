from django.db import models

from orchestra.models.base import EngineModel


class Candidate(EngineModel):
    """One user, group or permission that a task names. `kind` says in what capacity."""

    # Whom it is offered to, or with "exclude" kept from.
    OFFER_KINDS = ("users", "groups", "permission", "anyone", "exclude")
    # "held": a user who has or had it. "held_for": the user for whom a stand-in has claimed it.
    HOLDER_KINDS = ("held", "held_for")
    # "claimant": the user whose task it is by a claim, and so only while it is offered to them.
    # "approver": another approver in the round of an approval's task, who cannot stand in on it.

    task = models.ForeignKey("orchestra.Task", models.CASCADE, related_name="candidate_rows")
    kind = models.CharField(max_length=16)
    value = models.CharField(max_length=200, blank=True)
    live = models.BooleanField(default=True)  # Its task may still be open.

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["live", "kind", "value"], name="orchestra_candidate_live")]

    def __str__(self) -> str:
        return f"{self.kind}: {self.value}"
