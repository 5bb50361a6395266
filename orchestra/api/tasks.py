"""The caller's own tasks. They need no permission: the task says who may act."""

from dataclasses import replace
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra import engine, tenancy
from orchestra.api.base import Action, Detail, Listing, Route
from orchestra.api.conventions import JSONParser, RowOut
from orchestra.api.fields import (
    AnyValue,
    FieldOut,
    Reason,
    RescheduleIn,
    Values,
    describe_fields,
    text,
    value_of,
)
from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.core.values import codec
from orchestra.core.values.facts import readable_values
from orchestra.engine.facts import revisions
from orchestra.engine.forms.building import is_formset
from orchestra.engine.forms.starting_values import Partial
from orchestra.engine.verbs.completing import complete_untrusted
from orchestra.engine.verbs.tasks import keep_typing
from orchestra.models import Task
from orchestra.reading.inbox import colleagues, request_details, rows
from orchestra.reading.narration import answers, people
from orchestra.reading.narration.subjects import shown_item


class TaskList(serializers.ListSerializer):
    def to_representation(self, tasks: Any) -> Any:
        # `TaskOut._row` finds these, and so makes no queries of its own for each task.
        tasks = list(tasks)
        decided = list(rows.decisions_among(self.context["request"].user, tasks))
        self.context["is_own_decision"] = {task: task in decided for task in tasks}
        found = rows.rows_for([task for task in tasks if task not in decided])
        rows.add_revisions([row for row in found if row.task.status in LIVE_TASK])
        self.context["rows"] = {row.task: row for row in found + rows.decided_rows_for(decided)}
        return super().to_representation(tasks)


def _is_own_decision(task: Task, context: Any) -> bool:
    """Say whether the caller or their stand-in completed a task. A list has asked for all."""
    known: dict[Task, bool] = context.setdefault("is_own_decision", {})
    if task not in known:
        known[task] = bool(rows.decisions_among(context["request"].user, [task]))
    return known[task]


class SeenOut(serializers.Serializer):
    subject = serializers.CharField()
    label = serializers.CharField()
    description = serializers.CharField()
    facts = Values()


class OutcomeOut(serializers.Serializer):
    outcome = serializers.CharField()
    label = serializers.CharField()


class TaskOut(RowOut):
    label = serializers.CharField()
    subject = serializers.CharField(source="instance.subject_id")
    outcomes = serializers.ListField(child=serializers.CharField())
    choices = serializers.SerializerMethodField(help_text="One for each button. Never empty.")
    outcome_label = serializers.SerializerMethodField(help_text="As it read when it was chosen.")
    request = serializers.UUIDField(source="instance.root_id")
    about = serializers.SerializerMethodField(help_text="The subject, as text.")
    description = serializers.SerializerMethodField()
    requester = serializers.SerializerMethodField()
    item = serializers.SerializerMethodField(help_text="The for-each item that it is about.")
    revision = serializers.SerializerMethodField(help_text="What was shown. Send it to complete.")
    seen = serializers.SerializerMethodField(
        help_text="What you or your stand-in saw at the answer."
    )

    class Meta:
        model = Task
        ref_name = "OrchestraTask"
        list_serializer_class = TaskList
        fields = ["id", "instance", "workflow", "node", "label", "subject", "status", "outcomes"]
        fields += ["assignee", "created_at", "due_at", "outcome", "completed_at"]
        fields += ["request", "about", "description", "requester", "item", "revision", "seen"]
        fields += ["choices", "outcome_label"]

    @extend_schema_field(OutcomeOut(many=True))
    def get_choices(self, task: Task) -> Any:
        return [{"outcome": outcome, "label": label} for outcome, label in task.choices]

    def get_outcome_label(self, task: Task) -> str:
        return people.outcome_of(task)

    def get_about(self, task: Task) -> str:
        if task.seen_record and _is_own_decision(task, self.context):
            return task.seen.subject
        self._row(task)  # It loads the subject.
        return str(task.instance.subject or "")

    def get_revision(self, task: Task) -> str | None:
        return self._row(task).revision or None

    @extend_schema_field(SeenOut(allow_null=True))
    def get_seen(self, task: Task) -> Any:
        if not (task.seen_record and _is_own_decision(task, self.context)):
            return None
        facts = readable_values(answers.public(task.seen_record["facts"], task.instance))
        return SeenOut(task.seen_record | {"facts": facts}).data

    def get_description(self, task: Task) -> str:
        return self._row(task).description

    def get_requester(self, task: Task) -> str:
        return self._row(task).requester

    @extend_schema_field(AnyValue)
    def get_item(self, task: Task) -> Any:
        return codec.encode(shown_item(task))

    def _row(self, task: Task) -> rows.Row:
        """Return the inbox's `Row` for a task, which has its description and its requester.

        A list has loaded all its rows together. Any other row is loaded here, once.
        """
        known: dict[Task, rows.Row] = self.context.setdefault("rows", {})
        if task not in known:
            is_decided = _is_own_decision(task, self.context)
            [known[task]] = rows.decided_rows_for([task]) if is_decided else rows.rows_for([task])
        return known[task]


class FormsetOut(serializers.Serializer):
    prefix = serializers.CharField(help_text="The name under which `data` takes the rows.")
    rows = serializers.ListField(child=Values())


class TaskInFull(TaskOut):
    form = serializers.SerializerMethodField(help_text="The names that `data` takes.")
    form_fields = serializers.SerializerMethodField(help_text="Of the form, or of a formset's row.")
    formset = serializers.SerializerMethodField()
    facts = serializers.SerializerMethodField(help_text="As they are now, while it is yours.")
    add_approvers = serializers.BooleanField(source="_takes_more_approvers")

    class Meta(TaskOut.Meta):
        fields = [*TaskOut.Meta.fields, "form", "form_fields", "formset", "facts", "add_approvers"]
        ref_name = "OrchestraTaskInFull"

    def to_representation(self, task: Any) -> Any:
        # Build `_form`, the task's form, which the `get_form…` methods then describe.
        user = self.context["request"].user
        # A user who has lost access to the task gets no form, since a form shows current values.
        lost = rows.lost_to(user, [task])
        revision = "" if lost else revisions.of_task(task, user)
        is_decided = _is_own_decision(task, self.context)
        [row] = rows.decided_rows_for([task]) if is_decided else rows.rows_for([task], lost)
        self.context["rows"] = {task: replace(row, revision=revision)}
        self._facts = {} if lost else request_details.values_of_facts(task, user)
        self._form: Any = None if lost else engine.task_form(task, user=user)
        return super().to_representation(task)

    @extend_schema_field(Values)
    def get_facts(self, task: Task) -> Any:
        return Values().to_representation(self._facts)

    def get_form(self, task: Task) -> list[str]:
        if is_formset(self._form):
            return [self._form.prefix]
        return [] if self._form is None else list(self._form.fields)

    @extend_schema_field(FieldOut(many=True))
    def get_form_fields(self, task: Task) -> Any:
        form = self._form.empty_form if is_formset(self._form) else self._form
        return FieldOut(describe_fields(() if form is None else form), many=True).data

    @extend_schema_field(FormsetOut(allow_null=True))
    def get_formset(self, task: Task) -> Any:
        if not is_formset(self._form):
            return None
        lines = self._form.forms if self._form.is_bound else self._form.initial_forms
        values = [{field.name: value_of(field) for field in line} for line in lines]
        return FormsetOut({"prefix": self._form.prefix, "rows": values}).data


class TaskFilter(serializers.Serializer):
    workflow = text()
    node = text()
    subject = text(255, source="instance__subject_id")
    instance = serializers.UUIDField(required=False)


class CompleteIn(Reason):
    outcome = text(allow_null=True)
    revision = text(revisions.MAX_LENGTH, allow_null=True, help_text="The task's, as it was shown.")
    data = Values(required=False)


class DraftIn(Reason):
    data = Values()


class AssignIn(Reason):
    to = text(255, required=True, allow_blank=False, help_text="A login name or e-mail address.")


class TaskRoute(Route):
    model = Task
    serializer_class = TaskOut

    def get_queryset(self) -> Any:
        # A list has the tasks that the caller can act on now, and a read finds those that are or
        # were the caller's. An action finds any of the tenant's tasks, so that the verb can say why
        # the caller may not act.
        tasks: Any = rows.with_details(super().get_queryset())
        if isinstance(self, Listing):
            return tasks._all_actionable_by(self.request.user, tenancy.sole_tenant(self.request))
        return tasks if isinstance(self, Action) else tasks._known_to(self.request.user)


class Tasks(TaskRoute, Listing):
    """List the tasks that you can act on."""

    filters = TaskFilter


class OneTask(TaskRoute, Detail):
    """Read a task that is or was yours to act on."""

    serializer_class = TaskInFull


class Claim(TaskRoute, Action):
    """Take a task for yourself."""

    verb = engine.claim


class Unclaim(TaskRoute, Action):
    """Give a task back."""

    verb = engine.unclaim


class SaveDraft(TaskRoute, Action):
    """Keep unfinished answers for the task's form to start from."""

    takes = DraftIn
    # Unlike the public verb for drafts, this keeps the draft of an unclaimed task privately.
    verb = keep_typing


class ToAColleague(TaskRoute, Action):
    takes = AssignIn

    def post(self, request: Request, id: Any) -> Response:
        task = self.get_object()
        given = self.body_arguments()
        type(self).verb(task, colleagues.find(request, given.pop("to")), **given)
        return self.answer(task)


class Assign(ToAColleague):
    """Hand a task to a colleague."""

    verb = engine.assign


class AddApprover(ToAColleague):
    """Ask one more person in an approval. Their yes is then needed too."""

    verb = engine.add_approver


class RescheduleTask(TaskRoute, Action):
    """Move the time at which a task is due."""

    needs = {"POST": "reschedule_task"}
    takes = RescheduleIn
    verb = engine.reschedule


class Complete(TaskRoute, Action):
    """Complete a task. To send files, post `outcome` and the form's fields as multipart."""

    takes = CompleteIn
    # Unlike `engine.complete`, this refuses data for a task that has no form and no `into`.
    verb = complete_untrusted
    parser_classes = [JSONParser, MultiPartParser]

    def body_arguments(self) -> dict[str, Any]:
        """Return the verb's arguments from a JSON body, or from a multipart form with files."""
        request = self.request
        if not request.content_type.startswith("multipart/"):
            return super().body_arguments()
        data = Partial(dict(request.POST.lists()))
        named = {name: data.pop(name, [None])[-1] or None for name in ("outcome", "revision")}
        data.pop("csrfmiddlewaretoken", None)
        return {**named, "data": data, "files": request.FILES, "by": request.user}
