"""The bodies of Camunda 7's external-task protocol. A field either works or is refused by name."""

from datetime import timedelta
from typing import Any, ClassVar

from rest_framework import serializers

from orchestra.api.fields import text
from orchestra.api.typed_values import TypedValues
from orchestra.core.values import storable_text
from orchestra.core.values.durations import LONGEST
from orchestra.core.values.mistakes import suggest

MAX_TOPICS = 100
MAX_FILTER_VALUES = 100


class Milliseconds(serializers.IntegerField):
    def __init__(self, min_value: int = 1, **options: Any) -> None:
        maximum = LONGEST // timedelta(milliseconds=1)
        super().__init__(min_value=min_value, max_value=maximum, **options)

    def run_validation(self, *data: Any) -> Any:
        # Validate a number of milliseconds, and return it as a `timedelta`.
        count = super().run_validation(*data)
        return None if count is None else timedelta(milliseconds=count)


class ErrorText(serializers.CharField):
    """A worker's account of an error. It is made storable, since a refusal would lose the error."""

    def __init__(self, cut_at: int) -> None:
        super().__init__(required=False, allow_null=True, allow_blank=True, trim_whitespace=False)
        self._cut_at = cut_at

    def to_internal_value(self, data: Any) -> str:
        return storable_text(super().to_internal_value(data), self._cut_at)


def optional(field: Any, **options: Any) -> Any:
    return field(required=False, allow_null=True, **options)


def _any_of() -> Any:
    return optional(serializers.ListField, child=text(), max_length=MAX_FILTER_VALUES)


class Body(serializers.Serializer):
    """Refuses a field that it lacks, unless it is empty: clients send unset options that way."""

    unsupported: ClassVar[dict[str, str]] = {}  # The protocol's fields that it lacks, with advice.

    def to_internal_value(self, data: Any) -> Any:
        for name, value in data.items() if isinstance(data, dict) else ():
            if value and name not in self.fields:
                if name in self.unsupported:
                    cause = f"This is not supported. {self.unsupported[name]}"
                else:
                    cause = f"There is no such field. {suggest(name, self.fields)}"
                raise serializers.ValidationError({storable_text(name, 200): [cause]})
        return super().to_internal_value(data)


class TopicIn(Body):
    topicName = text(required=True, allow_blank=False)
    lockDuration = Milliseconds()
    variables = optional(serializers.ListField, child=text())
    localVariables = optional(serializers.BooleanField)
    processDefinitionId = text(allow_null=True)
    processDefinitionIdIn = _any_of()
    processDefinitionKey = text(allow_null=True)
    processDefinitionKeyIn = _any_of()
    tenantIdIn = _any_of()
    withoutTenantId = optional(serializers.BooleanField)
    deserializeValues = optional(
        serializers.BooleanField, help_text="It concerns the type Object, which no job has."
    )
    includeExtensionProperties = optional(serializers.BooleanField)

    unsupported = {
        "businessKey": "An instance has no business key.",
        "processVariables": "Give such jobs a topic of their own.",
        "processDefinitionVersionTag": "Use processDefinitionId.",
    }

    def validate(self, data: Any) -> Any:
        if data.get("withoutTenantId") and data.get("tenantIdIn"):
            raise serializers.ValidationError({"withoutTenantId": "Give this or tenantIdIn."})
        return data


class FromWorker(Body):
    workerId = text(required=True, allow_blank=False)


class FetchIn(FromWorker):
    maxTasks = serializers.IntegerField(min_value=0)
    usePriority = optional(serializers.BooleanField)
    asyncResponseTimeout = optional(Milliseconds, min_value=0)
    topics = optional(TopicIn, many=True, max_length=MAX_TOPICS)

    unsupported = {"sorting": "Jobs go by priority, and then by how long they have been due."}


class ResultIn(FromWorker):
    variables = optional(TypedValues)
    localVariables = optional(TypedValues)


class FailureIn(ResultIn):
    errorMessage = ErrorText(cut_at=100_000)
    errorDetails = ErrorText(cut_at=1_000_000)
    retries = optional(serializers.IntegerField, min_value=0)
    retryTimeout = optional(Milliseconds, min_value=0)


class ErrorIn(FromWorker):
    errorCode = text(required=True, allow_blank=False)
    errorMessage = ErrorText(cut_at=100_000)
    variables = optional(TypedValues)


class ExtendIn(FromWorker):
    newDuration = Milliseconds()


class LockIn(FromWorker):
    lockDuration = Milliseconds()


class UnlockIn(serializers.Serializer):
    def validate_empty_values(self, data: Any) -> Any:
        # Camunda's Java client posts `null`.
        return super().validate_empty_values({} if data is None else data)


class ExternalTaskOut(serializers.Serializer):
    id = serializers.CharField()
    topicName = serializers.CharField()
    workerId = serializers.CharField()
    activityId = serializers.CharField()
    activityInstanceId = serializers.CharField(help_text="The idempotency key.")
    executionId = serializers.CharField()
    processDefinitionId = serializers.CharField()
    processDefinitionKey = serializers.CharField()
    processDefinitionVersionTag = serializers.CharField(allow_null=True)
    processInstanceId = serializers.CharField()
    tenantId = serializers.CharField(allow_null=True)
    businessKey = serializers.CharField(allow_null=True)
    errorMessage = serializers.CharField(allow_null=True)
    errorDetails = serializers.CharField(allow_null=True)
    retries = serializers.IntegerField(allow_null=True)
    priority = serializers.IntegerField()
    suspended = serializers.BooleanField()
    createTime = serializers.CharField(allow_null=True)
    lockExpirationTime = serializers.CharField()
    extensionProperties = serializers.DictField(child=serializers.CharField())
    variables = TypedValues()
