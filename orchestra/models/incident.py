from typing import ClassVar, Self
from uuid import UUID

from django.db import models
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from orchestra.models import choices
from orchestra.models.base import EngineModel, EngineQuerySet
from orchestra.models.fields import ExactField, status_constraint, user_field
from orchestra.models.instance import Instance
from orchestra.models.token import Token


class IncidentQuerySet(EngineQuerySet["Incident"]):
    def open(self) -> Self:
        return self.filter(status=choices.IncidentStatus.OPEN)


class Incident(EngineModel):
    """A token that cannot go on until an operator acts."""

    Status = choices.IncidentStatus
    Kind = choices.IncidentKind
    Resolution = choices.Resolution

    id = models.UUIDField(primary_key=True)
    instance = models.ForeignKey(
        Instance, models.CASCADE, related_name="incidents", verbose_name=_("instance")
    )
    token = models.ForeignKey(Token, models.CASCADE, related_name="incidents")
    node = ExactField(_("node"), max_length=200)
    kind = models.CharField(_("kind"), max_length=32, choices=Kind)
    message = models.TextField(pgettext_lazy("of an error", "message"))
    traceback = models.TextField(_("traceback"), blank=True)
    # The same for incidents with one cause: see `core.kernel.causes`.
    fingerprint = models.CharField(_("cause"), max_length=32)
    status = models.CharField(_("status"), max_length=16, choices=Status)
    created_at = models.DateTimeField(_("opened"))
    resolution = models.CharField(_("resolution"), max_length=16, choices=Resolution, blank=True)
    resolved_at = models.DateTimeField(_("resolved"), null=True)
    resolved_by = user_field(_("resolved by"))
    reason = models.TextField(_("reason"), blank=True)
    # The token's id while the incident is open, so that a token has one at most.
    open_claim = models.UUIDField(null=True, unique=True)

    objects: ClassVar[IncidentQuerySet] = IncidentQuerySet.as_manager()  # type: ignore[assignment]

    # Django adds these attributes.
    instance_id: UUID
    token_id: UUID

    class Meta:
        verbose_name = _("incident")
        verbose_name_plural = _("incidents")
        default_permissions = ("view",)
        permissions = [
            ("retry_incident", "Can retry an incident"),
            ("skip_incident", "Can skip past an incident"),
            ("cancel_branch_incident", "Can cancel an incident's branch"),
            ("fail_incident", "Can fail an incident's instance"),
        ]
        constraints = [status_constraint("incident", choices.IncidentStatus)]
        indexes = [models.Index(fields=["status", "fingerprint"], name="orchestra_incident_cause")]

    def __str__(self) -> str:
        about = {"kind": self.get_kind_display(), "node": self.instance._node_name(self.node)}
        return _("%(kind)s at %(node)s") % about
