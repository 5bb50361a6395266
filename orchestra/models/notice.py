from datetime import timedelta
from typing import ClassVar, Self

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from orchestra.models.base import EngineModel, EngineQuerySet
from orchestra.models.fields import ExactField, ValuesField
from orchestra.models.instance import Instance
from orchestra.models.task import Task

MANY_ATTEMPTS = 3
LONG_UNDELIVERED = timedelta(minutes=5)


class NoticeKind(models.TextChoices):
    TASK_OFFERED = "task_offered", _("Task offered")
    TASK_ASSIGNED = "task_assigned", _("Task assigned")
    TASK_ESCALATED = "task_escalated", _("Task escalated")
    TASK_REMINDER = "task_reminder", _("Reminder")
    TASK_WITHDRAWN = "task_withdrawn", _("Task withdrawn")
    COMMENT = "comment", _("Comment")
    REQUEST_ENDED = "request_ended", _("Request ended")
    STAND_IN_NAMED = "stand_in_named", _("Stand-in named")
    INCIDENT_OPENED = "incident_opened", _("Incident opened")
    INSTANCE_FAILED = "instance_failed", _("Instance failed")
    NOTIFY = "notify", _("From a workflow")


class PendingNoticeQuerySet(EngineQuerySet["PendingNotice"]):
    def due(self) -> Self:
        return self.filter(due_at__lte=timezone.now())

    def failing(self) -> Self:
        """Keep the notices that have failed many times, or have failed and are long undelivered."""
        is_old = models.Q(created_at__lte=timezone.now() - LONG_UNDELIVERED)
        return self.filter(models.Q(attempts__gte=MANY_ATTEMPTS) | (is_old & ~models.Q(error="")))


class PendingNotice(EngineModel):
    """News that has not reached everyone yet. The row is deleted once it has.

    The commit that causes the news writes one row, with no notifier. Whoever delivers that row
    first replaces it with a copy for each notifier, so that each notifier is retried on its own.
    """

    Kind = NoticeKind

    id = models.UUIDField(primary_key=True)
    news_id = models.UUIDField()  # The copies for the several notifiers share it.
    kind = models.CharField(_("kind"), max_length=32, choices=NoticeKind)
    # Neither key has a constraint, since the previous release purges without knowing this table.
    instance = models.ForeignKey(
        Instance, models.DO_NOTHING, null=True, related_name="+", db_constraint=False
    )
    task = models.ForeignKey(
        Task, models.DO_NOTHING, null=True, related_name="+", db_constraint=False, db_index=False
    )
    sequence = models.PositiveBigIntegerField(null=True)  # Of the instance's event that it tells.
    data = ValuesField(default=dict)  # A `store.news.Details`.
    # Operators' notices with the same cause are merged, and their counts are added.
    cause = models.CharField(max_length=32, blank=True)
    count = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(_("created"))

    notifier = ExactField(_("notifier"), max_length=200, blank=True)
    # During an attempt, this is when the attempt's lease lapses.
    due_at = models.DateTimeField(_("next attempt"))
    fence = models.PositiveBigIntegerField(default=0)  # Rises with each lease.
    attempts = models.PositiveIntegerField(_("attempts"), default=0)
    error = models.TextField(_("last error"), blank=True)
    # Recipients are tried in the order of their keys, as text. All up to `tried_up_to` have been
    # told, except those in `missed`.
    tried_up_to = models.TextField(blank=True)
    missed = models.JSONField(default=list)

    objects: ClassVar[PendingNoticeQuerySet] = PendingNoticeQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        verbose_name = _("undelivered notice")
        verbose_name_plural = _("undelivered notices")
        default_permissions = ("delete", "view")
        indexes = [
            models.Index(fields=["notifier", "due_at"], name="orchestra_notice_due"),
            models.Index(fields=["cause"], name="orchestra_notice_cause"),
        ]

    def __str__(self) -> str:
        return self.get_kind_display()
