from typing import TYPE_CHECKING

from django.db import models
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from orchestra.models.base import EngineModel
from orchestra.models.fields import ExactField, ValuesField, loose_user_field

if TYPE_CHECKING:
    from orchestra.models import related


class Batch(EngineModel):
    """An action that an operator has confirmed, with the very rows that they were shown."""

    id = models.UUIDField(primary_key=True)
    # A key of `ACTIONS` in `engine.verbs.repairs`, such as "retry_incident".
    action = models.CharField(_("action"), max_length=64)
    arguments = ValuesField(default=dict)  # They may hold secrets, so they go when it finishes.
    total = models.PositiveIntegerField(_("rows"))
    tenant = ExactField(_("tenant"), max_length=200, blank=True)
    created_by = loose_user_field(models.SET_NULL, null=True, verbose_name=_("confirmed by"))
    reason = models.TextField(_("reason"), blank=True)
    created_at = models.DateTimeField(_("confirmed"))
    finished_at = models.DateTimeField(_("finished"), null=True)

    # Django adds these attributes.
    items: "related.BatchItems"

    class Meta:
        verbose_name = _("bulk action")
        verbose_name_plural = _("bulk actions")
        default_permissions = ()
        indexes = [models.Index(fields=["finished_at"], name="orchestra_batch_finished")]

    def __str__(self) -> str:
        return f"{capfirst(self._meta.verbose_name)} {self.pk.hex[-8:]}"


class BatchItem(EngineModel):
    """One row of a batch. Its result is stored in the transaction that acts on the row."""

    class Result(models.TextChoices):
        PENDING = "pending", _("Not yet begun")
        DONE = "done", _("Done")
        AGAIN = "again", _("Failed again")
        HANDLED = "handled", _("Already handled")
        REFUSED = "refused", _("Refused")
        STOPPED = "stopped", _("Left out")

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="items", db_index=False)
    target = models.UUIDField()
    stamp = models.CharField(max_length=8, blank=True)  # Of the row, as it was shown.
    result = models.CharField(max_length=8, choices=Result, default=Result.PENDING)
    cause = models.CharField(max_length=300, blank=True)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["batch", "result", "id"], name="orchestra_batch_item")]

    def __str__(self) -> str:
        return f"{self.target}: {self.result}"
