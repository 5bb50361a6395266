from typing import ClassVar, Self
from uuid import UUID

from django.db import models
from django.utils.translation import gettext_lazy as _

from orchestra.core.values.masking import Secrets, hide, masked
from orchestra.models.base import EngineModel, EngineQuerySet
from orchestra.models.choices import ResourceStatus
from orchestra.models.fields import ExactField, ValuesField, status_constraint
from orchestra.models.instance import Instance

UNRELEASED = (ResourceStatus.ACQUIRING, ResourceStatus.HELD, ResourceStatus.RELEASING)


class ResourceQuerySet(EngineQuerySet["Resource"]):
    def unreleased(self) -> Self:
        return self.filter(status__in=UNRELEASED)


class Resource(EngineModel):
    """An outside thing. Its row exists before it does, and says `released` only once it is gone."""

    Status = ResourceStatus

    id = models.UUIDField(primary_key=True)
    instance = models.ForeignKey(
        Instance, models.PROTECT, related_name="resources", verbose_name=_("instance")
    )
    kind = ExactField(_("kind"), max_length=100)
    key = ExactField(_("key"), max_length=255)
    handle = ValuesField(_("handle"), null=True)
    status = models.CharField(_("status"), max_length=16, choices=ResourceStatus)
    created_at = models.DateTimeField(_("recorded"))
    due_at = models.DateTimeField(_("next attempt"), null=True)
    attempts = models.PositiveIntegerField(_("attempts at release"), default=0)
    error = models.TextField(_("last error"), blank=True)

    # The first of the instances that have held it, one continuing another.
    lineage = models.UUIDField(db_index=True)
    # Raised by each report from `acquire`, so that a release that missed the handle is repeated.
    generation = models.PositiveIntegerField(default=0)
    # The secrets that went into the handle, which the instance's variables may not have.
    secrets = ValuesField(null=True)

    objects: ClassVar[ResourceQuerySet] = ResourceQuerySet.as_manager()  # type: ignore[assignment]

    # Django adds these attributes.
    instance_id: UUID

    class Meta:
        verbose_name = _("resource")
        verbose_name_plural = _("resources")
        default_permissions = ("view",)
        permissions = [("release_resource", "Can release a resource now")]
        constraints = [status_constraint("resource", ResourceStatus)]
        indexes = [models.Index(fields=["status", "due_at"], name="orchestra_resource_due")]

    def __str__(self) -> str:
        return f"{self.kind} {self.key if self.handle is None else self._shown_handle}"

    @property
    def _shown_handle(self) -> str:
        """The handle that `acquire` returned, as text, with any secrets in it masked."""
        handle = masked(self.handle)
        if isinstance(handle, dict):
            handle = ", ".join(f"{name}: {value}" for name, value in handle.items())
        return hide(str(handle), self.instance.variables, Secrets(self.secrets or ()))
