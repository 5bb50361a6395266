from uuid import UUID

from django.db import models
from django.utils.translation import gettext_lazy as _

from orchestra.models.base import EngineModel
from orchestra.models.choices import EventKind
from orchestra.models.fields import ExactField, ValuesField, user_field
from orchestra.models.instance import Instance


class Event(EngineModel):
    """One line of an instance's history. Lines are only ever added."""

    Kind = EventKind

    instance = models.ForeignKey(Instance, models.CASCADE, related_name="events", db_index=False)
    sequence = models.PositiveBigIntegerField()
    kind = models.CharField(_("what"), max_length=32, choices=EventKind)
    node = ExactField(_("node"), max_length=200, blank=True)
    at = models.DateTimeField(_("when"))
    actor = user_field(_("actor"))
    actor_name = models.CharField(_("who"), max_length=200, blank=True)
    data = ValuesField(_("details"), default=dict)

    # Django adds these attributes.
    instance_id: UUID

    class Meta:
        verbose_name = _("event")
        verbose_name_plural = _("events")
        default_permissions = ()
        ordering = ["instance_id", "sequence"]
        constraints = [
            models.UniqueConstraint(fields=["instance", "sequence"], name="orchestra_event_order")
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.node}".strip()
