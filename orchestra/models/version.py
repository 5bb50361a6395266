from functools import lru_cache
from typing import TYPE_CHECKING, Any

from django.db import models
from django.utils.translation import gettext_lazy as _

from orchestra.models.base import EngineModel
from orchestra.models.fields import ExactField

if TYPE_CHECKING:
    from orchestra.models import related


class WorkflowVersion(EngineModel):
    """A workflow's document as it was at one time. The document never changes."""

    # As the key, the hash lets a graph be cached with no fear of a rolled-back or reused id. A
    # design's release has its own random id here instead.
    hash = models.CharField(_("hash"), max_length=64, primary_key=True)
    name = ExactField(_("workflow"), max_length=200)
    # For a release of a tenant's own design, that tenant. Each tenant counts its own versions.
    tenant = ExactField(_("tenant"), max_length=200, blank=True, default="", db_default="")
    number = models.PositiveIntegerField(_("number"))
    document = models.JSONField(_("document"))
    # Its nodes' labels when it was last deployed, for those that later code no longer has.
    labels = models.JSONField(null=True)
    # Likewise, for each node, a `presentation.InTheInbox`.
    in_the_inbox = models.JSONField(null=True)
    # The fingerprints of its functions and forms: see `graph.fingerprints`.
    bindings = models.JSONField(null=True)
    created_at = models.DateTimeField(_("first used"))

    # Django adds these attributes.
    instances: "related.Instances"

    class Meta:
        verbose_name = _("workflow version")
        verbose_name_plural = _("workflow versions")
        default_permissions = ("view",)
        permissions = [("cancel_all_workflowversion", "Can cancel all of a workflow's instances")]
        constraints = [
            models.UniqueConstraint(
                fields=["name", "tenant", "number"], name="orchestra_version_in_turn"
            )
        ]

    def __str__(self) -> str:
        return f"{self.name} v{self.number}"


@lru_cache(maxsize=256)
def nodes_of(using: str | None, version: str) -> dict[str, Any]:
    """Return a stored version's nodes as raw dicts, by id.

    The document is not parsed, so this works even for a version that this release cannot run.
    """
    document = WorkflowVersion.objects.using(using).get(pk=version).document
    return {node["id"]: node for node in document["nodes"]}


@lru_cache(maxsize=256)
def labels_of(using: str | None, version: str) -> dict[str, str]:
    """Return the labels that a version has stored, by node id."""
    found = WorkflowVersion.objects.using(using).values_list("labels", flat=True).get(pk=version)
    return found or {}
