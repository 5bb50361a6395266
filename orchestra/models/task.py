from typing import Any, Self

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils.translation import gettext_lazy as _

from orchestra.definition.registry import node_label
from orchestra.kernel.host import Candidates
from orchestra.kernel.vocabulary import LIVE_TASK
from orchestra.models import eligibility
from orchestra.models.choices import TaskStatus
from orchestra.models.fields import ExactField, ValuesField, status_constraint, user_field
from orchestra.models.instance import Instance
from orchestra.models.token import Token


class TaskQuerySet(models.QuerySet["Task"]):
    def open(self) -> Self:
        return self.filter(status__in=LIVE_TASK)

    def actionable_by(self, user: Any) -> Self:
        """Keep the tasks that this user may claim or complete now. The verbs ask the same."""
        return self._allowed(user).filter(token__paused=False)

    def _allowed(self, user: Any) -> Self:
        """The same, with those of suspended instances, for which `complete` raises `Conflict`."""
        if user is None or not (user.is_authenticated and user.is_active):
            return self.none()
        rows = Candidate.objects.filter(task=OuterRef("pk"))
        offered = Q(assignee=None) & Exists(rows.filter(eligibility.names_user(user)))
        return self.open()._not_barring(user).filter(Q(assignee=user.pk) | offered)

    def _first_actionable_by(self, user: Any, count: int) -> list["Task"]:
        """Give the oldest of `actionable_by`, without reading all the open tasks."""
        if not user.is_active:
            return []
        tasks = self.open()._not_barring(user).filter(token__paused=False)
        names = eligibility.names_user(user, self.db)
        offers = Candidate.objects.filter(names, live=models.Value(True)).values("task")
        ways = [tasks.filter(assignee=user.pk), tasks.filter(assignee=None, pk__in=offers)]
        found = [task for way in ways for task in way.order_by("pk")[:count]]
        return sorted(found, key=lambda task: task.pk)[:count]

    def _not_barring(self, user: Any) -> Self:
        rows = Candidate.objects.filter(task=OuterRef("pk"), kind="exclude", value=str(user.pk))
        return self.filter(~Exists(rows))

    def _known_to(self, user: Any) -> Self:
        """Keep the tasks that are or were this user's business, whoever has them now."""
        rows = Candidate.objects.filter(task=OuterRef("pk"))
        offered = Exists(rows.filter(eligibility.names_user(user)))
        return self._not_barring(user).filter(
            Q(assignee=user.pk) | Q(completed_by=user.pk) | offered
        )


class Task(models.Model):
    """A person's piece of work."""

    Status = TaskStatus

    id = models.UUIDField(primary_key=True)
    instance = models.ForeignKey(
        Instance, models.CASCADE, related_name="tasks", verbose_name=_("instance")
    )
    token = models.ForeignKey(Token, models.CASCADE, related_name="tasks")
    workflow = ExactField(_("workflow"), max_length=200)
    node = ExactField(_("node"), max_length=200)
    status = models.CharField(_("status"), max_length=16, choices=TaskStatus)
    outcomes = ValuesField(_("outcomes"), default=list)
    assignee = user_field(_("assignee"))
    created_at = models.DateTimeField(_("opened"))
    due_at = models.DateTimeField(_("due"), null=True)
    outcome = ExactField(_("outcome"), max_length=200, blank=True)
    data = ValuesField(_("data"), default=dict)
    draft = ValuesField(_("draft"), default=dict)
    completed_by = user_field(_("completed by"))
    completed_at = models.DateTimeField(_("completed"), null=True)

    objects = TaskQuerySet.as_manager()

    class Meta:
        verbose_name = _("task")
        verbose_name_plural = _("tasks")
        default_permissions = ("view",)
        permissions = [("reassign_task", "Can reassign a task")]
        constraints = [status_constraint("task", TaskStatus)]
        indexes = [
            models.Index(fields=["status", "due_at"], name="orchestra_task_due"),
            models.Index(fields=["status", "id"], name="orchestra_task_by_status"),
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def label(self) -> str:
        return node_label(self.workflow, self.node)

    def candidates(self) -> models.QuerySet[Any]:
        """List the users to whom the task is offered while nobody holds it."""
        return eligibility.users_among(self._offer()).using(self._state.db)

    def _offer(self) -> Candidates:
        rows = list(self.candidate_rows.all())

        def named(kind: str) -> tuple[str, ...]:
            return tuple(row.value for row in rows if row.kind == kind)

        return Candidates(
            users=named("users"),
            groups=named("groups"),
            exclude=named("exclude"),
            permission="".join(named("permission")),
            anyone=bool(named("anyone")),
        )


class Candidate(models.Model):
    """One user, group or permission that a task is offered to, or one user it is kept from."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="candidate_rows")
    kind = models.CharField(max_length=16)
    value = models.CharField(max_length=200, blank=True)
    live = models.BooleanField(default=True)  # Its task may still be open.

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["live", "kind", "value"], name="orchestra_candidate_live")]

    def __str__(self) -> str:
        return f"{self.kind}: {self.value}"
