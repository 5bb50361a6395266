from datetime import datetime
from typing import TYPE_CHECKING, ClassVar, Self, TypedDict
from uuid import UUID

from django.db import models
from django.utils.translation import gettext_lazy as _

from orchestra.core.kernel.notes import TokenNotes
from orchestra.core.kernel.vocabulary import LIVE_TOKEN
from orchestra.models.base import EngineModel, EngineQuerySet
from orchestra.models.choices import TokenStatus, Wait
from orchestra.models.fields import DueField, ExactField, ValuesField, status_constraint
from orchestra.models.instance import Instance

if TYPE_CHECKING:
    from orchestra.models import related


class Progress(TypedDict):
    done: float
    total: float | None
    message: str


class LeaseNotes(TypedDict, total=False):
    fence: int
    progress: Progress
    # Of an external worker: the name that it gave, and when the step's timeout ends its lock.
    worker: str
    deadline: datetime | None


class TokenQuerySet(EngineQuerySet["Token"]):
    def live(self) -> Self:
        return self.filter(status__in=LIVE_TOKEN)

    def _withdrawn_but_running(self) -> Self:
        """Keep the jobs that were withdrawn while they ran, and are still waited for."""
        # Such a token keeps `due_at`, the time at which its lease lapses.
        return self._unpaused(TokenStatus.CANCELLED).filter(due_at__isnull=False)

    def _unpaused(self, status: str) -> Self:
        """Keep the tokens of one status that are not held back, as they are in a suspension."""
        # A bare False would become `NOT paused`, for which SQLite uses no index.
        return self.filter(status=status, paused=models.Value(False))


class Token(EngineModel):
    """A place where an instance is: a job, a wait, a timer, an arrival at a join."""

    Status = TokenStatus

    id = models.UUIDField(primary_key=True)
    # With a constraint, InnoDB would make a claim or a heartbeat wait for the instance's lock.
    instance = models.ForeignKey(
        Instance,
        models.CASCADE,
        related_name="tokens",
        verbose_name=_("instance"),
        db_index=False,
        db_constraint=False,
    )
    node = ExactField(_("node"), max_length=200)
    status = models.CharField(_("status"), max_length=16, choices=TokenStatus)
    # When a job may start, a timer fires, or a lease lapses.
    due_at = DueField(_("due"), null=True)
    attempts = models.PositiveIntegerField(_("attempts"), default=0)

    # The id of the flow by which the token came to its node.
    flow = ExactField(max_length=420, blank=True)
    parent_id = models.UUIDField(null=True)
    cluster = models.UUIDField()
    role = models.CharField(max_length=16)
    # The index of a for-each item in its list, or of a finished call in its function's record.
    position = models.PositiveIntegerField(null=True)
    debt = models.PositiveIntegerField(null=True)
    address = models.CharField(max_length=56, blank=True)
    # Held back from workers and messages. So are all the live tokens of a suspended instance, and
    # the message listeners of a whole instance while that instance waits to continue as new.
    paused = models.BooleanField(default=False)
    waits_for = models.CharField(_("waits for"), max_length=16, choices=Wait)
    locals = ValuesField(_("branch variables"), default=dict)
    # The kernel's notes, which `_notes` reads.
    memo = ValuesField(default=dict)
    queue = ExactField(_("queue"), max_length=200)
    # The name of the partition in which a job waits: see `core.kernel.partitions`.
    line = models.CharField(max_length=64, null=True)  # noqa: DJ001
    # What is known of the latest lease. It is written with no lock, so it is not in the memo.
    lease_notes = ValuesField(null=True)
    claimed_at = models.DateTimeField(null=True)  # When its latest lease began.
    fence = models.PositiveIntegerField(default=0)
    # How often this row has moved on to another node. It tells one visit from the next.
    visits = models.PositiveBigIntegerField(default=0)

    objects: ClassVar[TokenQuerySet] = TokenQuerySet.as_manager()  # type: ignore[assignment]

    # Django adds these attributes.
    instance_id: UUID
    incidents: "related.Incidents"
    tasks: "related.Tasks"

    class Meta:
        verbose_name = _("token")
        verbose_name_plural = _("tokens")
        default_permissions = ("view",)
        permissions = [
            ("signal_token", "Can answer a wait"),
            ("fire_token", "Can fire a timer"),
            ("move_token", "Can move a token"),
            ("reschedule_token", "Can move a timer"),
            ("work_external_token", "Can fetch and answer external steps"),
        ]
        constraints = [status_constraint("token", TokenStatus)]
        # On PostgreSQL a migration makes some of these partial: see migration 0008.
        indexes = [
            models.Index(fields=["instance", "status", "due_at"], name="orchestra_token_instance"),
            models.Index(fields=["cluster", "status"], name="orchestra_token_cluster"),
            models.Index(fields=["instance", "debt"], name="orchestra_token_debt"),
            models.Index(fields=["parent_id", "position"], name="orchestra_token_item"),
            models.Index(fields=["address", "status", "id"], name="orchestra_token_address"),
            models.Index(fields=["status", "paused", "due_at"], name="orchestra_token_due"),
            models.Index(
                fields=["status", "paused", "line", "due_at"], name="orchestra_token_line"
            ),
            models.Index(
                fields=["queue", "status", "paused", "line", "due_at"],
                name="orchestra_token_queue_line",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.instance._node_name(self.node)} ({self.get_status_display()})"

    @property
    def _version_id(self) -> str:
        """The version that has the token's node. For a function's call it may be a newer one."""
        return self._notes.version or self.instance.version_id

    @property
    def _notes(self) -> TokenNotes:
        return TokenNotes(self.memo)

    @property
    def _lease_notes(self) -> LeaseNotes:
        """The notes of the current lease. Notes that an earlier lease left are ignored."""
        notes: LeaseNotes | None = self.lease_notes
        return notes if notes and notes["fence"] == self.fence else {}

    @property
    def _progress(self) -> Progress | None:
        """What a running step last reported with `ctx.progress`, or None."""
        return self._lease_notes.get("progress") if self.status == TokenStatus.RUNNING else None
