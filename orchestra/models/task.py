from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self
from uuid import UUID

from django.db import models
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from orchestra.core.graph.document import is_release
from orchestra.core.kernel.delta import Candidates
from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.core.values.codec import HeldBy
from orchestra.core.values.facts import SeenRecord, values_of
from orchestra.definition.catalogue import catalogue
from orchestra.models import eligibility, presentation
from orchestra.models.access import Access
from orchestra.models.base import EngineModel, EngineQuerySet
from orchestra.models.choices import TaskStatus
from orchestra.models.fields import DueField, ExactField, ValuesField, status_constraint, user_field
from orchestra.models.instance import Instance
from orchestra.models.token import Token
from orchestra.models.version import nodes_of
from orchestra.words import site_words

if TYPE_CHECKING:
    from orchestra.models import related


class TaskQuerySet(EngineQuerySet["Task"]):
    def open(self) -> Self:
        return self.filter(status__in=LIVE_TASK)

    def actionable_by(self, user: Any) -> Self:
        """Keep the tasks that this user may claim or complete now, by the rule that verbs apply.

        The tasks of a suspended instance, whose tokens are `paused`, are left out.
        """
        # On a site without tenants no query is made here, so async code can call this method.
        return self._open_to(user, Access.may_act, reads_ahead=False)

    def completed_by(self, user: Any) -> Self:
        """Keep the tasks that this user has completed, for themselves or as a stand-in."""
        if user is None or user.pk is None:
            return self.none()
        return self.filter(completed_by=user.pk)

    def _actionable_by(self, user: Any, tenant: str | None) -> Self:
        """Do what `actionable_by` does, in the way that is fastest for a few known tasks.

        `tenant` is the tasks' tenant, or None if that is not known.
        """
        return self._open_to(user, Access.may_act, tenant=tenant)

    def _all_actionable_by(self, user: Any, tenant: str | None) -> Self:
        """Do what `actionable_by` does, in the way that is fastest for a long list.

        The user's groups are read first, so that the query can use indexes.
        """
        return self._open_to(user, Access.may_act_on_any_of_many, tenant=tenant)

    def _open_to(self, user: Any, rule: Callable[[Access], models.Q], **options: Any) -> Self:
        """Keep the open, unpaused tasks that a rule allows the user. `options` go to `_access`."""
        if not can_have_tasks(user):
            return self.none()
        tasks = self.open()
        return tasks.filter(rule(tasks._access(user, **options)), token__paused=False)

    def _known_to(self, user: Any) -> Self:
        """Keep the tasks that this user has, had or is offered, whoever holds them now."""
        return self.filter(self._access(user).knows())

    def _access(self, user: Any, tenant: str | None = None, *, reads_ahead: bool = True) -> Access:
        """Return an `Access`, which builds conditions for what the user may do with these tasks.

        Naming the tasks' one tenant spares the queries that find the user's tenants. With
        `reads_ahead`, the user's delegations are read first, which makes the conditions smaller.
        """
        access = partial(Access, user, using=self.db if reads_ahead else None)
        if not eligibility.confines_to_tenants():
            return access(None)
        if tenant is not None:
            return access([tenant])
        # No setting lists a user's tenants. So take the tenants of the tasks that concern the user,
        # and keep those of which the user is a member.
        near = self.filter(access(None).knows()).order_by()
        tenants = near.values_list("instance__tenant", flat=True).distinct()
        return access(eligibility.tenants_with(user, tenants, self.db))


def can_have_tasks(user: Any) -> bool:
    return user is not None and user.is_authenticated and user.is_active


class Seen(dict[str, Any]):
    """The values of the facts at a task's answer, by name. It is empty if there has been none.

    Its attributes are the texts that the task's page had then.
    """

    def __init__(self, record: SeenRecord | None) -> None:
        super().__init__(values_of(record["facts"]) if record else {})
        self.subject = record["subject"] if record else ""
        self.label = record["label"] if record else ""
        self.description = record["description"] if record else ""


class Task(EngineModel):
    """A person's piece of work."""

    Status = TaskStatus
    # The engine knows what a page shows, and models cannot import it. The app sets this.
    _revision_of: ClassVar[Any]

    id = models.UUIDField(primary_key=True)
    instance = models.ForeignKey(
        Instance, models.CASCADE, related_name="tasks", verbose_name=_("instance")
    )
    token = models.ForeignKey(Token, models.CASCADE, related_name="tasks")
    workflow = ExactField(_("workflow"), max_length=200)
    # In a design, the version of the release that gives its label and form. An answered task keeps
    # that release when its instance is migrated. In a function's call, the version that has its
    # node, if that is not the instance's.
    release_version = models.CharField(max_length=64, null=True)  # noqa: DJ001
    node = ExactField(_("node"), max_length=200)
    status = models.CharField(_("status"), max_length=16, choices=TaskStatus)
    outcomes = ValuesField(_("outcomes"), default=list)
    assignee = user_field(_("assignee"))
    created_at = models.DateTimeField(_("opened"))
    due_at = DueField(_("due"), null=True)
    outcome = ExactField(_("outcome"), max_length=200, blank=True)
    data = ValuesField(_("data"), default=dict)
    draft = ValuesField(_("draft"), default=dict)
    # A `SeenRecord`, with its secrets. It is null until the task is answered, and before 1.2.
    seen_record = ValuesField(null=True)
    completed_by = user_field(_("completed by"))
    completed_at = models.DateTimeField(_("completed"), null=True)

    objects: ClassVar[TaskQuerySet] = TaskQuerySet.as_manager()  # type: ignore[assignment]

    # Django adds these attributes.
    instance_id: UUID
    token_id: UUID
    candidate_rows: "related.Candidates"

    class Meta:
        verbose_name = _("task")
        verbose_name_plural = _("tasks")
        default_permissions = ("view",)
        permissions = [
            ("reassign_task", "Can reassign a task"),
            ("delegate_task", "Can name a stand-in for any user"),
            ("reschedule_task", "Can move a task's due time"),
        ]
        constraints = [status_constraint("task", TaskStatus)]
        indexes = [
            models.Index(fields=["status", "due_at"], name="orchestra_task_due"),
            models.Index(fields=["status", "id"], name="orchestra_task_by_status"),
            models.Index(fields=["assignee", "status", "id"], name="orchestra_task_held"),
            models.Index(fields=["completed_by", "completed_at"], name="orchestra_task_decided"),
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def label(self) -> str:
        return self._title or self._node.label

    @property
    def _title(self) -> str:
        """The name that was computed for this task, or ""."""
        today = self._node.today
        is_computed = today and "title" in today.nodes.get(self.node, ())
        return self.token._notes.title if is_computed else ""

    @property
    def choices(self) -> list[tuple[str, str]]:
        """An outcome and a label for each button. A task with no outcomes has one, for ""."""
        return self._node.choices(self.outcomes) or [("", gettext("Done"))]

    @property
    def _outcome_label(self) -> str:
        """The label that the chosen outcome had when it was chosen, or "" if it had none."""
        label = (self.seen_record or {}).get("outcome_label")
        return site_words(label or "")

    @property
    def revision(self) -> str:
        """A signed record of what the task's page shows now, to pass to `engine.complete`."""
        return str(self._revision_of(self))

    @property
    def seen(self) -> Seen:
        return Seen(self.seen_record)

    @property
    def _version_id(self) -> str:
        """The version in which the open task's node is looked up."""
        own = self.release_version
        return own if own and not is_release(own) else self.instance.version_id

    @property
    def _node(self) -> presentation.ShownNode:
        """The object that gives the label, description and form of the task's node."""
        today = catalogue.for_version(self.workflow, self.release_version)
        return presentation.ShownNode(
            self.workflow,
            self.node,
            today,
            lambda: self.release_version or self.instance.version_id,
            may_be_of_a_release=bool(self.release_version),
        )

    @property
    def item(self) -> Any:
        """The for-each item that the task is about, or None if the task is in no for-each."""
        name = self._item_name
        value = self.token.locals.get(name) if name else None
        # A large value is stored once, in another token's row, and `HeldBy` points to that row.
        if isinstance(value, HeldBy):
            return Token.objects.using(self._state.db).get(pk=value.token_id).locals[name]
        return value

    @property
    def _item_name(self) -> str | None:
        """The name of the variable that holds the item of the nearest for-each, or None."""
        nodes = nodes_of(self._state.db, self._version_id)
        node = nodes.get(self.node)
        while node and "for_each" not in node:
            node = nodes.get(node.get("scope", ""))
        return node["for_each"].get("item", "item") if node else None

    @property
    def _is_approval(self) -> bool:
        """Whether the task is one approver's vote in a `flow.approval`."""
        return self.token._notes.asks_an_approver

    @property
    def _takes_more_approvers(self) -> bool:
        """Whether the task belongs to an approval with `add_approvers=True`."""
        node = nodes_of(self._state.db, self._version_id).get(self.node, {})
        return bool(node.get("approval", {}).get("add_approvers"))

    def candidates(self) -> models.QuerySet[Any]:
        """List the users to whom the task is offered while nobody holds it."""
        tenant = self.instance.tenant if eligibility.confines_to_tenants() else None
        return eligibility.users_among(self._offer(), tenant).using(self._state.db)

    def _held_for(self) -> str | None:
        """Return the key of the absent user for whom a stand-in has claimed the task, or None."""
        return next(iter(self._named_as("held_for")), None)

    def _claimant(self) -> str | None:
        """Return the key of the user who has the task by a claim, or None if it was assigned."""
        if self.assignee_id is None or not (claimants := self._named_as("claimant")):
            return None
        holder = self._held_for() or str(self.assignee_id)
        return holder if holder in claimants else None

    def _named_as(self, kind: str) -> list[str]:
        """List the values of the task's `Candidate` rows of one kind."""
        return [row.value for row in self.candidate_rows.all() if row.kind == kind]

    def _offer(self) -> Candidates:
        """Rebuild, from the `Candidate` rows, the description of whom the task is offered to."""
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
