from django.db import models
from django.utils.translation import gettext_lazy as _

from orchestra.core.values.masking import MASK
from orchestra.definition.catalogue import catalogue
from orchestra.models.base import EngineModel
from orchestra.models.fields import ExactField


class Lane(EngineModel):
    """The row that admission to a lane locks."""

    id = models.CharField(max_length=32, primary_key=True)
    name = ExactField(_("name"), max_length=200)
    key = ExactField(_("key"), max_length=255, blank=True)
    limit = models.PositiveIntegerField(_("limit"))
    # The last ticket that was given to a queued instance. The lowest ticket is admitted first.
    tickets = models.PositiveBigIntegerField(default=0)

    class Meta:
        verbose_name = _("lane")
        verbose_name_plural = _("lanes")
        default_permissions = ("view",)

    def __str__(self) -> str:
        return f"{self.name} {self._shown_key}".strip()

    @property
    def _shown_key(self) -> str:
        """The key, or a mask if some workflow takes this lane's key from a secret variable."""
        return MASK if self.key and catalogue.lane_has_secret_key(self.name) else self.key
