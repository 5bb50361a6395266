"""Loading the jobs that a fetch has leased."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.utils import timezone

from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.vocabulary import TokenStatus
from orchestra.store import loading, rows
from orchestra.store.database import alias
from orchestra.store.fetches import Fetched
from orchestra.store.leases import Lease


@dataclass(frozen=True)
class Job:
    using: str
    lease: Lease
    token: TokenState
    # The live tokens of its cluster, if they were read together with its instance.
    cluster: list[TokenState] | None = None

    @property
    def names(self) -> dict[str, Any]:
        """The keyword arguments that identify this job in a trigger."""
        token = self.token
        return {"instance_id": token.instance.id, "token_id": token.id, "fence": self.lease.fence}

    @property
    def overdue(self) -> bool:
        return self.lease.deadline is not None and timezone.now() >= self.lease.deadline


def jobs_of(fetched: Fetched) -> list[Job]:
    """Load whatever else is needed to run the jobs that have been leased."""
    using = alias()
    instances = {id: rows.instance_from(columns) for id, columns in fetched.instances.items()}
    unread = {columns["instance_id"] for _, columns in fetched.jobs} - instances.keys()
    instances |= loading.load_instances(using, unread)
    tokens = [
        rows.token_from(using, instances[columns.pop("instance_id")], columns)
        for _, columns in fetched.jobs
    ]
    live: dict[UUID, list[TokenState]] = {}
    for columns in fetched.clusters:
        if instance := instances.get(columns.pop("instance_id")):
            live.setdefault(instance.id, []).append(rows.token_from(using, instance, columns))
    # A token whose cluster is its instance's id is at the top level, and in no for-each item.
    in_company = {
        token.instance
        for token in tokens
        if token.id not in fetched.sole_tokens and token.cluster == token.instance.id
        if token.instance.id not in live
    }
    # They are read after their instances, so a turn that comes between shows in its sequence.
    live |= loading.load_live_tokens(using, in_company)
    jobs = []
    for token, (lease, _) in zip(tokens, fetched.jobs, strict=True):
        is_sole = token.id in fetched.sole_tokens
        cluster = [token] if is_sole else _settled_cluster(token, live.get(token.instance.id))
        jobs.append(Job(using, lease, token, cluster))
    return jobs


def _settled_cluster(token: TokenState, live: list[TokenState] | None) -> list[TokenState] | None:
    """Return the live tokens of a job's cluster, or None if another of them is a job too.

    The other job could be leased without a turn, so its copy here could go stale unnoticed. `live`
    has all the instance's live tokens, or is None if they were not read.
    """
    cluster = [other for other in live or () if other.cluster == token.cluster]
    jobs = [peer.id for peer in cluster if peer.status in (TokenStatus.READY, TokenStatus.RUNNING)]
    return cluster if jobs == [token.id] else None
