from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra import engine
from orchestra.api.base import Action, Detail, Listing, Route
from orchestra.api.conventions import RowOut
from orchestra.api.fields import Reason, Values, WithVariables, text
from orchestra.definition.catalogue import catalogue
from orchestra.engine.turn.new_instances import subject_by_key
from orchestra.models import Instance, Token
from orchestra.reading.narration.subjects import unique_key_of
from orchestra.store.database import alias

MAX_TOKENS = 200


class ProgressOut(serializers.Serializer):
    done = serializers.FloatField()
    total = serializers.FloatField(allow_null=True)
    message = serializers.CharField(allow_blank=True)

    class Meta:
        ref_name = "OrchestraProgress"


class TokenOut(RowOut):
    progress = ProgressOut(source="_progress", allow_null=True)

    class Meta:
        model = Token
        fields = ["id", "node", "status", "due_at", "progress"]
        ref_name = "OrchestraToken"


class InstanceOut(RowOut):
    subject = serializers.CharField(source="subject_id")
    unique_key = serializers.SerializerMethodField()

    class Meta:
        model = Instance
        ref_name = "OrchestraInstance"
        fields = ["id", "workflow", "status", "subject", "unique_key", "tenant", "parent"]
        fields += ["created_at", "ended_at", "end_node", "cleanup_outcome", "deadline"]

    def get_unique_key(self, instance: Instance) -> str:
        return unique_key_of(instance)


class InstanceInFull(InstanceOut):
    version = serializers.IntegerField(source="version.number")
    variables = Values()
    tokens = TokenOut(many=True, source="live_tokens")

    class Meta(InstanceOut.Meta):
        fields = [*InstanceOut.Meta.fields, "version", "variables", "tokens"]
        ref_name = "OrchestraInstanceInFull"

    def to_representation(self, instance: Any) -> Any:
        instance.live_tokens = instance.tokens.live().order_by("pk")[:MAX_TOKENS]
        return super().to_representation(instance)


class InstanceFilter(serializers.Serializer):
    workflow = text()
    unique_key = text(255)
    subject = text(255, source="subject_id")
    status = serializers.ChoiceField(Instance.Status.values, required=False)


class StartIn(WithVariables):
    workflow = text(required=True, allow_blank=False)
    subject = text(255)
    unique_key = text(255)
    tenant = text()
    priority = serializers.IntegerField(required=False, min_value=-100, max_value=100)
    defer = serializers.BooleanField(required=False)
    timeout = text()
    run_timeout = text()
    cleanup_allowance = text()


class CancelIn(Reason):
    within = text()
    only_at = serializers.ListField(child=text(), required=False)


class InstanceRoute(Route):
    model = Instance
    serializer_class = InstanceOut


class Instances(InstanceRoute, Listing):
    """List instances, or start one."""

    filters = InstanceFilter
    takes = StartIn
    creates = True
    needs = {"GET": "view_instance", "POST": "start_instance"}

    def get_queryset(self) -> Any:
        return super().get_queryset().defer("variables", "memo")

    def post(self, request: Request) -> Response:
        given = self.creation_arguments()
        tenant = given.get("tenant", "")
        workflow = catalogue.find(given.pop("workflow"), tenant, even_if_retired=True)
        if "subject" in given:
            given["subject"] = subject_by_key(alias(), workflow, given["subject"])
        return self.answer(engine.start(workflow.name, **given))


class OneInstance(InstanceRoute, Detail):
    """Read an instance, with its variables and live tokens."""

    needs = {"GET": "view_instance"}
    serializer_class = InstanceInFull


class Cancel(InstanceRoute, Action):
    """Cancel an instance."""

    needs = {"POST": "cancel_instance"}
    takes = CancelIn
    verb = engine.cancel
