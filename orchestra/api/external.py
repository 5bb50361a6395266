"""External steps, by the protocol of Camunda 7's external tasks.

An external step is run by a program outside Django, which fetches jobs by topic over HTTP. The
protocol calls a job a task, and its lease a lock.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db import connections, transaction
from django.http import HttpRequest
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra import tenancy
from orchestra.api import disconnects, errors
from orchestra.api import external_bodies as bodies
from orchestra.api.base import Route
from orchestra.api.typed_values import date_text
from orchestra.core.values.mistakes import show
from orchestra.definition.catalogue import catalogue
from orchestra.exceptions import InvalidInput, NotFound
from orchestra.models import Token
from orchestra.store.connections import return_to_the_pool
from orchestra.store.fetches import FetchOptions
from orchestra.store.jobs import Job
from orchestra.workers import external
from orchestra.workers.external import Lock

MAX_POLL_SECONDS = 60  # A client that asks for more gets an empty list then, and asks again.
POLL_INTERVAL = 0.25
_ANSWERS = ("complete", "failure", "bpmnError", "extendLock", "lock", "unlock")

Task = dict[str, Any]
TopicRequest = tuple[FetchOptions, dict[str, Any]]  # With the topic's entry in the body.


def _describe(job: Job, worker: str, topic: dict[str, Any]) -> Task:
    """Return a job as Camunda's external task, with the variables that `topic` asks for."""
    token = job.token
    instance = token.instance
    assert token.due_at
    variables = external.local_inputs(job) if topic.get("localVariables") else token.inputs
    names = topic.get("variables")
    # Like a label, these two are no part of a version, and so come from today's file.
    definition = catalogue.for_instance(instance)
    tag = definition.version_tag if definition and definition.version == token.version_id else None
    properties = {"idempotencyKey": token.idempotency_key}
    if definition and topic.get("includeExtensionProperties"):
        properties |= definition.extension_properties.get(token.node, {})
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
        "businessKey": None,
        "processDefinitionVersionTag": tag,
        "errorMessage": token.reported_message,
        "errorDetails": token.reported_details,
        "retries": token.retries_left,
        "priority": instance.priority,
        "suspended": False,
        "createTime": token.offered_at and date_text(token.offered_at),
        "lockExpirationTime": date_text(token.due_at),
        "extensionProperties": properties,
        "variables": {n: v for n, v in variables.items() if names is None or n in names},
    }


def _one_and_any_of(topic: dict[str, Any], name: str) -> frozenset[str] | None:
    """Return the values that pass both a filter and its `…In` form, or None if neither is set."""
    several = frozenset(topic.get(f"{name}In") or ())
    if one := topic.get(name):
        return several & {one} if several else frozenset([one])
    return several or None


class ExternalRoute(Route):
    model = Token
    serializer_class = bodies.ExternalTaskOut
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

    takes = bodies.FetchIn
    gives_a_list = True
    pagination_class = None

    def dispatch(self, request: HttpRequest, *arguments: Any, **options: Any) -> Any:
        dispatch = super().dispatch

        def work(is_gone: disconnects.IsGone) -> Any:
            self._is_gone = is_gone
            return dispatch(request, *arguments, **options)

        # The watch begins before authentication, which is slow enough for a client to go meanwhile.
        return disconnects.watching(request, work)

    def post(self, request: Request) -> Response:
        given = self.body_arguments()
        requests = [
            (options, topic)
            for topic in given.get("topics") or ()
            for options in self._options_for(topic, given["workerId"])
        ]
        tasks = self._poll(given, requests)
        return Response(bodies.ExternalTaskOut(tasks, many=True).data)

    def _options_for(self, topic: dict[str, Any], worker: str) -> list[FetchOptions]:
        """Return a topic's fetches: one for each tenant that it names and the caller may see."""
        external.check_topic(topic["topicName"])
        options = FetchOptions(
            topic=topic["topicName"],
            tenant=tenancy.sole_tenant(self.request),
            workflows=_one_and_any_of(topic, "processDefinitionKey"),
            versions=_one_and_any_of(topic, "processDefinitionId"),
            worker=worker,
            lock_for=topic["lockDuration"],
        )
        tenants = [""] if topic.get("withoutTenantId") else topic.get("tenantIdIn")
        if not tenants:
            return [options]
        return [replace(options, tenant=one) for one in {*tenants} if options.tenant in (None, one)]

    def _poll(self, given: dict[str, Any], requests: list[TopicRequest]) -> list[Task]:
        """Fetch until there is a job, the time is up, or the client has gone."""
        patience = given.get("asyncResponseTimeout") or timedelta()
        until = time.monotonic() + min(patience.total_seconds(), MAX_POLL_SECONDS)
        while not self._is_gone():
            fetched = self._fetch(given, requests)
            if self._is_gone():
                external.give_back([job for job, _ in fetched])
                break
            if fetched or time.monotonic() >= until:
                return [task for _, task in fetched]
            # A waiting poll must not keep a pooled connection from other requests.
            return_to_the_pool()
            time.sleep(max(0, min(POLL_INTERVAL, until - time.monotonic())))
        return []

    def _fetch(self, given: dict[str, Any], requests: list[TopicRequest]) -> list[tuple[Job, Task]]:
        """Lock up to `maxTasks` jobs from the topics, without waiting."""
        fetched: list[tuple[Job, Task]] = []
        by_priority = bool(given.get("usePriority"))
        for options, topic in external.in_fetching_order(requests, by_priority=by_priority):
            if (room := given["maxTasks"] - len(fetched)) > 0:
                jobs = external.fetch(replace(options, max_jobs=room))
                fetched += [(job, _describe(job, options.worker, topic)) for job in jobs]
        return fetched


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

    takes = bodies.ResultIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        lock.complete(given.get("variables") or {}, given.get("localVariables") or {})


class FailExternal(Answer):
    """Fail the attempt. With no `retries` left, that opens an incident."""

    takes = bodies.FailureIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        lock.fail(
            given.get("errorMessage"),
            given.get("errorDetails"),
            # How many the worker has left. With none given, the failure is final.
            given.get("retries") or 0,
            given.get("retryTimeout"),
            given.get("variables"),
            given.get("localVariables"),
        )


class RaiseError(Answer):
    """Raise a business error, for `on_error` to catch."""

    takes = bodies.ErrorIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        message = given.get("errorMessage") or ""
        lock.raise_error(given["errorCode"], message, given.get("variables") or {})


class ExtendLock(Answer):
    """Have the lock last for so long from now."""

    takes = bodies.ExtendIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        lock.extend(given["newDuration"])


class Relock(Answer):
    """Have the lock last for so long from now."""

    takes = bodies.LockIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        lock.extend(given["lockDuration"])


class Unlock(Answer):
    """Give the job back, at the cost of no attempt."""

    takes = bodies.UnlockIn

    def apply(self, lock: Lock, given: dict[str, Any]) -> None:
        lock.unlock()


class NoSuchOperation(ExternalRoute):
    """Answers the rest of the protocol's URLs in JSON, which its clients can show."""

    needs = dict.fromkeys(["GET", "POST"], "work_external_token")
    schema: Any = None

    def post(self, request: Request, rest: str = "") -> Response:
        id, _, action = rest.partition("/")
        if request.method == "POST" and action in _ANSWERS:
            raise NotFound(f"There is no external task {show(id)}.")
        raise InvalidInput(
            f"{request.method} {show(request.path, 200)} is not supported. "
            f"Post to fetchAndLock, or to a task's {', '.join(_ANSWERS)}, with no slash at the end."
        )

    get = put = post
