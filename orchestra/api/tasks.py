"""The caller's own tasks. They need no permission: the task says who may act."""

from typing import Any

from rest_framework import serializers
from rest_framework.parsers import JSONParser, MultiPartParser

from orchestra import engine
from orchestra.api.base import Action, Detail, Listing, Route
from orchestra.api.fields import Reason, Values, text
from orchestra.kernel.vocabulary import LIVE_TASK
from orchestra.models import Task
from orchestra.narration.summary import load_subjects


class TaskOut(serializers.ModelSerializer):
    label = serializers.CharField()
    subject = serializers.CharField(source="instance.subject_id")
    outcomes = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Task
        ref_name = "OrchestraTask"
        fields = ["id", "instance", "workflow", "node", "label", "subject", "status", "outcomes"]
        fields += ["assignee", "created_at", "due_at", "outcome"]


class TaskInFull(TaskOut):
    about = serializers.SerializerMethodField(help_text="The subject, as text.")
    form = serializers.SerializerMethodField(help_text="The names that `data` takes.")

    class Meta(TaskOut.Meta):
        fields = [*TaskOut.Meta.fields, "about", "form"]
        ref_name = "OrchestraTaskInFull"

    def get_about(self, task: Task) -> str:
        load_subjects([task.instance])
        return str(task.instance.subject or "")

    def get_form(self, task: Task) -> list[str]:
        form = None if task.status not in LIVE_TASK else engine.task_form(task)
        return [] if form is None else list(form.fields)


class TaskFilter(serializers.Serializer):
    workflow = text()
    node = text()
    instance = serializers.UUIDField(required=False)


class CompleteIn(Reason):
    outcome = text(allow_null=True)
    data = Values(required=False)


class TaskRoute(Route):
    model = Task
    serializer_class = TaskOut

    def get_queryset(self) -> Any:
        tasks: Any = super().get_queryset().select_related("instance")
        if isinstance(self, Listing):
            return tasks.actionable_by(self.request.user)
        # Someone who may not act, and tries to, is told so by the verb.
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


class Complete(TaskRoute, Action):
    """Complete a task. To send files, post `outcome` and the form's fields as multipart."""

    takes = CompleteIn
    verb = engine.complete
    parser_classes = [JSONParser, MultiPartParser]

    def given(self) -> dict[str, Any]:
        request = self.request
        if not request.content_type.startswith("multipart/"):
            return super().given()
        data = request.POST.copy()
        outcome = data.pop("outcome", [None])[-1] or None
        return {"outcome": outcome, "data": data, "files": request.FILES, "by": request.user}
