"""Jobs that a worker in another language runs. It holds a lease as any worker does."""

import random
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TypeVar

from django.utils import timezone

from orchestra.core.graph.specs import StepSpec
from orchestra.core.kernel import partitions
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.triggers.jobs import Decline, ExternalReport, WorkerFailure
from orchestra.core.kernel.vocabulary import IncidentKind
from orchestra.core.values import Variables
from orchestra.core.values.mistakes import show, suggest
from orchestra.definition.catalogue import catalogue
from orchestra.engine.acting import act_unattended
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.models import Instance, Token
from orchestra.models.version import nodes_of
from orchestra.store import fetching, leases, rows
from orchestra.store.database import alias, transact
from orchestra.store.fetches import FetchOptions
from orchestra.store.jobs import Job, jobs_of
from orchestra.store.leases import Lease
from orchestra.store.partitions import jobs_under
from orchestra.workers import jobs

T = TypeVar("T")


def check_topic(topic: str) -> None:
    """Raise `InvalidInput` unless the current code has the topic, or a live job is on it."""
    topics = {
        node.topic
        for definition in catalogue.all_in_code()
        if not definition.problems
        for node in definition.graph.nodes.values()
        if isinstance(node, StepSpec) and node.topic
    }
    beginning = partitions.topic_part(topic)
    waiting = Token.objects.using(alias()).filter(
        jobs_under(beginning) | jobs_under(partitions.aside_of(beginning)),
        status__in=[Token.Status.READY, Token.Status.RUNNING],
        # Both values are listed so that the index on (status, paused, line) can serve the range.
        paused__in=[False, True],
    )
    if topic not in topics and not waiting.exists():
        raise InvalidInput(f"No workflow has the topic {show(topic)}. {suggest(topic, topics)}")


def in_fetching_order(
    requests: list[tuple[FetchOptions, T]], *, by_priority: bool
) -> list[tuple[FetchOptions, T]]:
    """Order a worker's fetches. Each comes with something of the caller's, which stays with it.

    With `by_priority`, a fetch is split into one for each priority that has a due job.
    """
    # In another order each time, so that a busy topic starves no other.
    requests = random.sample(requests, len(requests))
    if not by_priority or len(requests) == 1:
        return requests
    topics = {options.topic for options, _ in requests}
    due = {topic: fetching.due_priorities(alias(), topic) for topic in topics}
    split = [
        (replace(options, priority=priority), extra)
        for options, extra in requests
        for priority in due[options.topic]
    ]
    return sorted(split, key=lambda request: -(request[0].priority or 0))


def fetch(options: FetchOptions) -> list[Job]:
    """Lease a topic's jobs for an external worker, leaving out any that must no longer run."""
    fetched = []
    for job in jobs_of(fetching.fetch_jobs(alias(), options)):
        # The job was withdrawn or is past a deadline, so it is given back. The other triggers are
        # about this process's own code, which an external worker does not run.
        if isinstance(trigger := jobs.instead_of_a_step(job), Decline):
            with jobs.logging_a_failure(job):
                act_unattended(locate(Instance, trigger.instance_id), trigger)
        elif not jobs.is_void(job):
            # A stored input may be only a reference to a value in another token's row.
            inputs = rows.with_shared_values(job.using, job.token.inputs)
            job.token.inputs = inputs | job.token.reported_locals
            fetched.append(job)
    return fetched


def local_inputs(job: Job) -> Variables:
    """Return a fetched job's inputs, without those that are only variables of its instance."""
    token = job.token
    named = nodes_of(job.using, token.version_id)[token.node].get("inputs", ())
    own = {*named, *token.locals, *token.reported_locals}
    return {name: value for name, value in token.inputs.items() if name in own}


def give_back(fetched: list[Job]) -> None:
    """Unlock jobs that never reached their worker, at the cost of no attempt."""
    for job in fetched:
        with jobs.logging_a_failure(job):
            act_unattended(locate(Instance, job.token.instance.id), Decline(**job.names))


@dataclass(frozen=True)
class Lock:
    """The lease of an external worker. Each method is an answer that the worker can give."""

    token: Token

    @classmethod
    def find(cls, token: Token, fence: int, worker: str | None) -> "Lock":
        """Return the lock on a token, or raise an error if it is over or is another worker's."""
        holder = token._lease_notes.get("worker")
        if token.fence != fence or holder is None:
            raise Conflict("The lock is over.")
        if worker not in (None, holder):
            raise InvalidInput(f"The task is locked under another workerId than {show(worker)}.")
        return cls(token)

    def complete(self, variables: Variables, own_variables: Variables) -> None:
        """Report success. `variables` are the step's result, and `own_variables` its branch's."""
        self._report(Success(result=variables, locals=own_variables or None))

    def fail(
        self,
        message: str | None,
        details: str | None,
        retries: int,
        backoff: timedelta | None,
        variables: Variables | None = None,
        own_variables: Variables | None = None,
    ) -> None:
        """Report a failure. With `retries` above 0, the job may be tried again after `backoff`.

        `variables` are set on the instance. Only the job's later attempts get `own_variables`.
        """
        fault = Fault(
            kind=IncidentKind.STEP_FAILED,
            message=message or "The worker reported a failure.",
            traceback=details or "",
            cause="external",
            retryable=retries > 0,
            backoff=backoff,
        )
        failure = WorkerFailure(message, details, retries, own_variables or {})
        self._report(fault, variables, failure)

    def raise_error(self, code: str, message: str, variables: Variables) -> None:
        """Report a business error, which an `on_error` boundary can catch by its code."""
        text = f"{code}: {message}" if message else code
        fault = Fault(kind=IncidentKind.UNCAUGHT_ERROR, message=text, code=code, cause=message)
        self._report(fault, variables=variables)

    def extend(self, length: timedelta) -> None:
        """Renew the lease for `length`, up to the timeout. Raise `Conflict` if it is over."""
        if not transact(alias(), lambda: leases.extend_by(alias(), self._lease, length)):
            raise Conflict("The lock is over.")

    def unlock(self) -> None:
        """Leave the job for another worker, at the cost of no attempt."""
        token = self.token
        if not token.due_at or token.due_at <= timezone.now():
            raise Conflict("The lock is over.")
        decline = Decline(instance_id=token.instance_id, token_id=token.pk, fence=token.fence)
        act_unattended(locate(Instance, token.instance_id), decline)

    @property
    def _lease(self) -> Lease:
        """The lease as the token's row describes it. Taking it always used up an attempt."""
        token = self.token
        return Lease(
            token.pk, token.fence, token._lease_notes.get("deadline"), True, token.attempts
        )

    def _report(
        self,
        outcome: Success | Fault,
        variables: Variables | None = None,
        failure: WorkerFailure | None = None,
    ) -> None:
        token = self.token
        report = ExternalReport(
            instance_id=token.instance_id,
            token_id=token.pk,
            fence=token.fence,
            outcome=outcome,
            variables=variables or {},
            failure=failure,
        )
        act_unattended(locate(Instance, token.instance_id), report)
