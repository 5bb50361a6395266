"""Workflows that are designed in the admin. `orchestra.designs` reads the JSON that they hold."""

from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db import models
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from orchestra.models.base import EngineModel
from orchestra.models.fields import ExactField, loose_user_field
from orchestra.models.version import WorkflowVersion

if TYPE_CHECKING:
    from orchestra.models import related

MAX_NAME = 50


class Design(EngineModel):
    """A workflow of one tenant, or with no tenant a shared one, and its one draft."""

    id = models.UUIDField(primary_key=True)
    name = ExactField(_("name"), max_length=MAX_NAME)
    tenant = ExactField(_("tenant"), max_length=200, blank=True)
    toolbox = ExactField(_("toolbox"), max_length=200)
    # A blueprint as JSON. It is kept as text, which every database gives back exactly.
    draft = models.TextField()
    draft_label = models.CharField(_("label"), max_length=200)
    # Every change to the draft raises this number, and is guarded on it.
    revision = models.PositiveBigIntegerField(default=1)
    changed_at = models.DateTimeField(_("changed"))
    changed_by = loose_user_field(models.SET_NULL, null=True, verbose_name=_("changed by"))

    # The release that new instances start on, unless the design is retired.
    release = models.ForeignKey(
        "Release", models.DO_NOTHING, null=True, related_name="+", db_constraint=False
    )
    retired = models.BooleanField(_("retired"), default=False)
    # These repeat what the active release says, for the queries that choose among designs.
    label = models.CharField(max_length=200, blank=True)
    has_start_form = models.BooleanField(default=False)
    starts = models.JSONField(default=list)  # The messages that start it.
    cron = models.CharField(max_length=200, blank=True)
    zone = models.CharField(max_length=200, blank=True)
    scheduled_since = models.DateTimeField(null=True)  # Null unless that schedule is in force.

    # Django adds these attributes.
    release_id: UUID | None
    releases: "related.Releases"
    events: "related.DesignEvents"

    class Meta:
        verbose_name = _("design")
        verbose_name_plural = _("designs")
        permissions = [("publish_design", "Can publish, roll back and retire a design")]
        constraints = [
            models.UniqueConstraint(fields=["tenant", "name"], name="orchestra_design_name")
        ]

    def __str__(self) -> str:
        return self.draft_label


class Release(EngineModel):
    """A design as it was published. It never changes."""

    id = models.UUIDField(primary_key=True)
    design = models.ForeignKey(Design, models.PROTECT, related_name="releases", db_index=False)
    number = models.PositiveIntegerField(_("number"))
    # Each release is a version of its own, with the same number. So an instance's version names it.
    version = models.OneToOneField(WorkflowVersion, models.PROTECT, related_name="+")
    blueprint = models.TextField()
    note = models.TextField(_("note"), blank=True)
    published_at = models.DateTimeField(_("published"))
    published_by = loose_user_field(models.SET_NULL, null=True, verbose_name=_("published by"))

    # Django adds these attributes.
    design_id: UUID
    version_id: str

    class Meta:
        verbose_name = _("release")
        verbose_name_plural = _("releases")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["design", "number"], name="orchestra_release_number")
        ]

    def __str__(self) -> str:
        return gettext("Release %(number)d") % {"number": self.number}


class DesignEventKind(models.TextChoices):
    PUBLISHED = "published", _("Published")
    ACTIVATED = "activated", _("Activated")
    RETIRED = "retired", _("Retired")


class DesignEvent(EngineModel):
    """One line of a design's history. Lines are only ever added."""

    Kind = DesignEventKind

    design = models.ForeignKey(Design, models.PROTECT, related_name="events", db_index=False)
    sequence = models.PositiveBigIntegerField()
    kind = models.CharField(_("what"), max_length=16, choices=DesignEventKind)
    release = models.ForeignKey(Release, models.PROTECT, related_name="+")
    at = models.DateTimeField(_("when"))
    actor = loose_user_field(models.SET_NULL, null=True)
    actor_name = models.CharField(_("who"), max_length=200, blank=True)
    reason = models.TextField(_("reason"), blank=True)
    # The names of the saved trials that ended elsewhere, which the publisher acknowledged.
    failed_trials = models.JSONField(default=list)

    # Django adds these attributes.
    design_id: UUID
    release_id: UUID
    actor_id: Any

    class Meta:
        default_permissions = ()
        ordering = ["design_id", "sequence"]
        constraints = [
            models.UniqueConstraint(fields=["design", "sequence"], name="orchestra_design_event")
        ]

    def __str__(self) -> str:
        return self.kind


class EarlierDraft(EngineModel):
    """A draft that undo, or with `is_undone` redo, can bring back."""

    id = models.UUIDField(primary_key=True)
    design = models.ForeignKey(Design, models.CASCADE, related_name="+", db_index=False)
    revision = models.PositiveBigIntegerField()  # The design's, when this draft was put aside.
    is_undone = models.BooleanField()
    draft = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["design", "revision"], name="orchestra_earlier_draft")
        ]

    def __str__(self) -> str:
        return str(self.revision)


class Trial(EngineModel):
    """Answers that were tried on a design's draft and saved, with where they must lead."""

    id = models.UUIDField(primary_key=True)
    design = models.ForeignKey(Design, models.CASCADE, related_name="+")
    name = models.CharField(_("name"), max_length=200)
    script = models.TextField()  # As JSON.
    saved_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name
