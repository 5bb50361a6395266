"""External steps, by the protocol of Camunda 7's external tasks.

An external step is run by a program outside Django, which fetches jobs by topic over HTTP. The
protocol calls a job a task, and its lease a lock.
"""

import random
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import connections, transaction
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra import tenancy
from orchestra.api import errors
from orchestra.api.base import Route
from orchestra.api.fields import text
from orchestra.api.typed_values import TypedValues, date_text
from orchestra.core.values.durations import LONGEST
from orchestra.models import Token
from orchestra.store.connections import return_to_the_pool
from orchestra.store.fetches import FetchOptions
from orchestra.store.jobs import Job
from orchestra.workers import external
from orchestra.workers.external import Lock

MAX_POLL_SECONDS = 60  # A client that asks for more gets an empty list then, and asks again.
POLL_INTERVAL = 0.25
MAX_TOPICS = 100
# Ignoring any other option of a topic would give a worker tasks that it did not ask for.
_IGNORED_OPTIONS = ("localVariables", "deserializeValues", "includeExtensionProperties")


class Milliseconds(serializers.IntegerField):
    def __init__(self, min_value: int = 1, **options: Any) -> None:
        maximum = LONGEST // timedelta(milliseconds=1)
        super().__init__(min_value=min_value, max_value=maximum, **options)

    def run_validation(self, *data: Any) -> Any:
        # Validate a number of milliseconds, and return it as a `timedelta`.
        count = super().run_validation(*data)
        return None if count is None else timedelta(milliseconds=count)


def optional(field: Any, **options: Any) -> Any:
    return field(required=False, allow_null=True, **options)


class TopicIn(serializers.Serializer):
    topicName = text(required=True, allow_blank=False)
    lockDuration = Milliseconds()
    variables = optional(serializers.ListField, child=text())

    def to_internal_value(self, data: Any) -> Any:
        # Refuse any option that is set, unless it is supported or can safely be ignored.
        for name, value in data.items() if isinstance(data, dict) else ():
            if value and name not in (*self.fields, *_IGNORED_OPTIONS):
                raise serializers.ValidationError(
                    {f"{name!a:.100}": "This filter is not supported."}
                )
        return super().to_internal_value(data)


class FromWorker(serializers.Serializer):
    workerId = text(required=True, allow_blank=False)


class FetchIn(FromWorker):
    maxTasks = serializers.IntegerField(min_value=0)
    asyncResponseTimeout = optional(Milliseconds, min_value=0)
    topics = TopicIn(many=True, max_length=MAX_TOPICS)


class ResultIn(FromWorker):
    variables = optional(TypedValues)
    localVariables = optional(TypedValues)


class FailureIn(FromWorker):
    errorMessage = text(100_000, allow_null=True)
    errorDetails = text(1_000_000, allow_null=True)
    retries = optional(serializers.IntegerField, min_value=0)
    retryTimeout = optional(Milliseconds, min_value=0)


class ErrorIn(FromWorker):
    errorCode = text(required=True, allow_blank=False)
    errorMessage = text(100_000, allow_null=True)
    variables = optional(TypedValues)


class ExtendIn(FromWorker):
    newDuration = Milliseconds()


class LockIn(FromWorker):
    lockDuration = Milliseconds()


class UnlockIn(serializers.Serializer):
    pass


class ExternalTaskOut(serializers.Serializer):
    id = serializers.CharField()
    topicName = serializers.CharField()
    workerId = serializers.CharField()
    activityId = serializers.CharField()
    activityInstanceId = serializers.CharField(help_text="The idempotency key.")
    executionId = serializers.CharField()
    processDefinitionId = serializers.CharField()
    processDefinitionKey = serializers.CharField()
    processInstanceId = serializers.CharField()
    tenantId = serializers.CharField(allow_null=True)
    businessKey = serializers.CharField(allow_null=True)
    errorMessage = serializers.CharField(allow_null=True)
    errorDetails = serializers.CharField(allow_null=True)
    retries = serializers.IntegerField(allow_null=True)
    priority = serializers.IntegerField()
    suspended = serializers.BooleanField()
    lockExpirationTime = serializers.CharField()
    extensionProperties = serializers.DictField(child=serializers.CharField())
    variables = TypedValues()


def _describe(job: Job, worker: str, names: list[str] | None) -> dict[str, Any]:
    """Return a job as Camunda's external task, with only the variables in `names`, if given."""
    token = job.token
    instance = token.instance
    assert token.due_at
    return {
        # The fence comes back in the URL of each answer, so that a lapsed lock's answer is refused.
        "id": f"{token.id}_{token.fence}",
        "topicName": token.topic,
        "workerId": worker,
        "activityId": token.node,
        "activityInstanceId": token.idempotency_key,
        "executionId": token.id,
        "processDefinitionId": instance.version_id,
        "processDefinitionKey": instance.workflow,
        "processInstanceId": instance.id,
        "tenantId": instance.tenant or None,
        **dict.fromkeys(["businessKey", "errorMessage", "errorDetails"]),
        "retries": token.retries_left,
        "priority": instance.priority,
        "suspended": False,
        "lockExpirationTime": date_text(token.due_at),
        "extensionProperties": {"idempotencyKey": token.idempotency_key},
        "variables": {n: v for n, v in token.inputs.items() if names is None or n in names},
    }


class ExternalRoute(Route):
    model = Token
    serializer_class = ExternalTaskOut
    needs = {"POST": "work_external_token"}

    @classmethod
    def as_view(cls, **options: Any) -> Any:
        """Return the view, exempt from `ATOMIC_REQUESTS` on every database.

        A long poll must hold no transaction while it waits.
        """
        view = super().as_view(**options)
        for using in connections:
            view = transaction.non_atomic_requests(using)(view)
        return view

    def get_exception_handler(self) -> Callable[..., Any]:
        return _respond


def _respond(error: Exception, context: Any) -> Response | None:
    """Handle an error as other routes do, adding the `type` and `message` that clients show."""
    if response := errors.respond(error, context):
        response.data |= {"type": type(error).__name__, "message": response.data["detail"]}
    return response


class FetchAndLock(ExternalRoute):
    """Lock some of the jobs on these topics, and if there are none, wait for one."""

    takes = FetchIn
    gives_a_list = True

    def post(self, request: Request) -> Response:
        given = self.body_arguments()
        for topic in given["topics"]:
            external.check_topic(topic["topicName"])
        patience = (given.get("asyncResponseTimeout") or timedelta()).total_seconds()
        # This is a long poll: with no job to give, the request waits and tries again until then.
        until = time.monotonic() + min(patience, MAX_POLL_SECONDS)
        while not (tasks := self._fetch(given)) and time.monotonic() < until:
            # A waiting poll must not keep a pooled connection from other requests.
            return_to_the_pool()
            time.sleep(max(0, min(POLL_INTERVAL, until - time.monotonic())))
        return Response(ExternalTaskOut(tasks, many=True).data)

    def _fetch(self, given: dict[str, Any]) -> list[dict[str, Any]]:
        """Lock up to `maxTasks` jobs from the topics, without waiting."""
        tasks: list[dict[str, Any]] = []
        # In another order each time, so that a busy topic starves no other.
        for topic in random.sample(given["topics"], len(given["topics"])):
            if len(tasks) < given["maxTasks"]:
                options = FetchOptions(
                    max_jobs=given["maxTasks"] - len(tasks),
                    topic=topic["topicName"],
                    tenant=tenancy.sole_tenant(self.request),
                    worker=given["workerId"],
                    lock_for=topic["lockDuration"],
                )
                names = topic.get("variables")
                tasks += [_describe(job, options.worker, names) for job in external.fetch(options)]
        return tasks


class Answer(ExternalRoute):
    gives_nothing = True

    def post(self, request: Request, id: Any, fence: int) -> Response:
        # Check that the worker still holds the lock that the URL names, and apply its answer.
        token = self.get_object()
        given = self.body_arguments()
        self.apply(Lock.find(token, fence, given.get("workerId")), given)
        return Response(status=204)

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        """Carry out the worker's answer on its `lock`. `given` is the validated body."""
        raise NotImplementedError


class CompleteExternal(Answer):
    """Finish the step, with variables to set."""

    takes = ResultIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        lock.complete(given.get("variables") or {}, given.get("localVariables") or {})


class FailExternal(Answer):
    """Fail the attempt. With no `retries` left, that opens an incident."""

    takes = FailureIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        texts = (given.get("errorMessage") or "", given.get("errorDetails") or "")
        # `retries` is how many the worker has left. With none given, the failure is final.
        lock.fail(*texts, given.get("retries") or 0, given.get("retryTimeout"))


class RaiseError(Answer):
    """Raise a business error, for `on_error` to catch."""

    takes = ErrorIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        message = given.get("errorMessage") or ""
        lock.raise_error(given["errorCode"], message, given.get("variables") or {})


class ExtendLock(Answer):
    """Have the lock last for so long from now."""

    takes = ExtendIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        lock.extend(given["newDuration"])


class Relock(Answer):
    """Have the lock last for so long from now."""

    takes = LockIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        lock.extend(given["lockDuration"])


class Unlock(Answer):
    """Give the job back, at the cost of no attempt."""

    takes = UnlockIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        lock.unlock()
