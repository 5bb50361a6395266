from functools import cache
from typing import TYPE_CHECKING, ClassVar, Self
from uuid import UUID

from django.apps import apps
from django.contrib.contenttypes.fields import GenericForeignKey
from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.utils.translation import gettext_lazy as _

from orchestra.core.kernel.vocabulary import LIVE_INSTANCE
from orchestra.definition.catalogue import catalogue
from orchestra.models.base import EngineModel, EngineQuerySet
from orchestra.models.choices import CleanupOutcome, InstanceStatus
from orchestra.models.fields import ExactField, ValuesField, status_constraint, user_field
from orchestra.models.presentation import ShownNode
from orchestra.models.version import WorkflowVersion

if TYPE_CHECKING:
    from orchestra.models import related


class InstanceQuerySet(EngineQuerySet["Instance"]):
    def live(self) -> Self:
        return self.filter(status__in=LIVE_INSTANCE)

    def for_subject(self, subject: models.Model) -> Self:
        kinds = subject_types(self.db, subject._meta.model)
        return self.filter(subject_type__in=kinds, subject_id=subject_key(subject))


def subject_types(using: str, model: type[models.Model]) -> list[ContentType]:
    """List the types under which an object of this model may be a subject."""
    types = ContentType.objects.db_manager(using).get_for_models(*models_of_one_row(model))
    return list(dict.fromkeys(types.values()))


@cache
def models_of_one_row(model: type[models.Model]) -> tuple[type[models.Model], ...]:
    """Return the models that inheritance gives the same primary keys as this one, and itself."""
    owner = _owner_of_the_key(model)
    others = (other for other in apps.get_models() if _owner_of_the_key(other) is owner)
    return tuple(dict.fromkeys([model, *others]))


def _owner_of_the_key(model: type[models.Model]) -> type[models.Model]:
    key = model._meta.pk
    link = key.remote_field
    return _owner_of_the_key(link.model) if link and link.parent_link else key.model


def subject_key(subject: models.Model) -> str:
    """Return a subject's primary key as the text that `Instance.subject_id` holds."""
    return str(subject._meta.pk.to_python(subject.pk))


class Instance(EngineModel):
    """One run of a workflow."""

    Status = InstanceStatus
    Cleanup = CleanupOutcome

    id = models.UUIDField(primary_key=True)
    workflow = ExactField(_("workflow"), max_length=200)
    version = models.ForeignKey(
        WorkflowVersion,
        models.PROTECT,
        related_name="instances",
        db_index=False,
        verbose_name=_("version"),
    )
    status = models.CharField(_("status"), max_length=16, choices=InstanceStatus)
    variables = ValuesField(_("variables"), default=dict)
    subject_type = models.ForeignKey(
        ContentType, models.SET_NULL, null=True, related_name="+", db_index=False
    )
    subject_id = ExactField(max_length=255, blank=True)
    subject = GenericForeignKey("subject_type", "subject_id")
    unique_key = ExactField(_("unique key"), max_length=255, blank=True)
    idempotency_key = ExactField(max_length=255, blank=True)
    tenant = ExactField(_("tenant"), max_length=200, blank=True)
    started_by = user_field(_("started by"))
    created_at = models.DateTimeField(_("started"))
    ended_at = models.DateTimeField(_("ended"), null=True)
    end_node = ExactField(_("last end reached"), max_length=200, blank=True)

    deadline = models.DateTimeField(_("deadline"), null=True)
    cleanup_outcome = models.CharField(
        _("cleanup"), max_length=16, choices=CleanupOutcome, blank=True
    )
    predecessor = models.OneToOneField(
        "self",
        models.DO_NOTHING,
        null=True,
        related_name="_successor",
        related_query_name="successor",
        db_constraint=False,
    )
    parent = models.ForeignKey(
        "self", models.DO_NOTHING, null=True, related_name="children", db_constraint=False
    )

    # The row that every turn of the family locks. A root points at itself.
    root = models.ForeignKey("self", models.DO_NOTHING, related_name="+", db_constraint=False)
    # Every turn raises this number, and events take their order from it.
    sequence = models.PositiveBigIntegerField(default=0)
    memo = ValuesField(default=dict)
    check_at = models.DateTimeField(null=True)  # When its next deadline must be enforced.
    # Set while the instance waits in a lane or has a place there. Tickets follow commit order.
    lane = models.CharField(max_length=32, null=True)  # noqa: DJ001
    ticket = models.PositiveBigIntegerField(null=True)
    # Hashes of the unique key, while the instance is live, and of the idempotency key. Each is
    # otherwise null, since MariaDB has no conditional unique constraints.
    live_claim = models.CharField(max_length=32, null=True)  # noqa: DJ001
    start_claim = models.CharField(max_length=32, null=True)  # noqa: DJ001

    objects: ClassVar[InstanceQuerySet] = InstanceQuerySet.as_manager()  # type: ignore[assignment]

    # Django adds these attributes.
    root_id: UUID
    parent_id: UUID | None
    predecessor_id: UUID | None
    children: "related.Instances"
    events: "related.Events"
    incidents: "related.Incidents"
    resources: "related.Resources"
    tasks: "related.Tasks"
    tokens: "related.Tokens"

    class Meta:
        verbose_name = _("instance")
        verbose_name_plural = _("instances")
        default_permissions = ("view",)
        permissions = [
            ("edit_variables_instance", "Can edit an instance's variables"),
            ("suspend_instance", "Can suspend an instance"),
            ("resume_instance", "Can resume an instance"),
            ("migrate_instance", "Can migrate an instance"),
            ("redrive_instance", "Can redrive an instance"),
            ("cancel_instance", "Can cancel an instance"),
            ("terminate_instance", "Can terminate an instance"),
            ("start_instance", "Can start an instance"),
        ]
        constraints = [
            status_constraint("instance", InstanceStatus),
            # With unique=True, PostgreSQL would keep a second index of each, for LIKE.
            models.UniqueConstraint(fields=["live_claim"], name="orchestra_instance_live_claim"),
            models.UniqueConstraint(fields=["start_claim"], name="orchestra_instance_start_claim"),
        ]
        # On PostgreSQL a migration makes some of these partial, and also the indexes of the
        # nullable foreign keys and of the claims: see migration 0008.
        indexes = [
            models.Index(fields=["unique_key"], name="orchestra_instance_key"),
            models.Index(fields=["ended_at"], name="orchestra_instance_ended"),
            models.Index(fields=["check_at"], name="orchestra_instance_deadline"),
            models.Index(fields=["lane", "status", "ticket"], name="orchestra_instance_lane"),
            models.Index(fields=["status", "id"], name="orchestra_instance_by_status"),
            models.Index(fields=["version", "status"], name="orchestra_instance_version"),
            models.Index(fields=["subject_type", "subject_id"], name="orchestra_instance_subject"),
            models.Index(
                fields=["workflow", "created_at", "tenant"], name="orchestra_instance_period"
            ),
            # A migration adds one more, on the short id, which each database spells in its own way.
        ]

    def __str__(self) -> str:
        return f"{self.label} {self.id.hex[-8:]}"

    @property
    def successor(self) -> "Instance | None":
        """The instance that took over from this one, by a continue-as-new or a redrive, or None."""
        return Instance.objects.using(self._state.db).filter(predecessor=self.pk).first()

    def latest(self) -> "Instance":
        """Return the last of this instance's successors, or the instance itself if it has none."""
        instances = Instance.objects.using(self._state.db)
        last = self.pk
        # Only ids are read on the way, since a chain may be long and its variables large.
        while id := instances.filter(predecessor=last).values_list("pk", flat=True).first():
            last = id
        return self if last == self.pk else instances.get(pk=last)

    @property
    def verdict(self) -> str:
        """The status in words, and how the `cleanup` branch went: "Failed, cleanup completed"."""
        cleanup = f", {self.get_cleanup_outcome_display()}" if self.cleanup_outcome else ""
        return f"{self.get_status_display()}{cleanup}"

    @property
    def label(self) -> str:
        definition = catalogue.for_instance(self)
        return str(definition.label) if definition else self.workflow

    def _node(self, id: str) -> ShownNode:
        """Return the object that gives the label, name and description of one of the nodes."""
        return ShownNode(self.workflow, id, catalogue.for_instance(self), lambda: self.version_id)

    def _node_name(self, id: str) -> str:
        return self._node(id).name
