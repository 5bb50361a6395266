"""What a worker asks of a fetch, and what it gets."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q

from orchestra.store import rows
from orchestra.store.leases import Lease


@dataclass(frozen=True)
class FetchOptions:
    """Which jobs a worker asks for, and how many."""

    queue: str | None = None  # None for any.
    max_jobs: int = 1
    alone: bool = True  # Whether the worker has no other job, and so may take a poison job.
    due_since: datetime | None = None  # A hint that older jobs need not be looked for just now.
    may_take_the_shortcut: bool = True  # False if `one_trip` has just been of no use.
    # The remaining fields are for external workers only.
    topic: str | None = None
    tenant: str | None = None
    workflows: frozenset[str] | None = None
    versions: frozenset[str] | None = None
    priority: int | None = None
    worker: str = ""
    lock_for: timedelta | None = None

    @property
    def only(self) -> Q:
        """Match the tokens of the workflows and versions that are asked for. It may be empty."""
        lookups = {"instance__workflow__in": self.workflows, "instance__version__in": self.versions}
        return Q(**{lookup: names for lookup, names in lookups.items() if names is not None})


@dataclass
class Fetched:
    """The jobs that a fetch leased, each with its token's columns, and what the fetch saw."""

    jobs: list[tuple[Lease, rows.Columns]] = field(default_factory=list)
    again_at: datetime | None = None  # When a limit that has held a job back may let it go.
    may_have_more: bool = False  # Another fetch should follow when a slot is free.
    must_run_alone: bool = False  # The next job is a poison job, and the worker has other work.
    met_a_limit: bool = False  # A due job had a limit, whether or not the limit held it back.
    took_the_shortcut: bool = False
    # Only PostgreSQL gives the rest: the rows of instances, the ids of the jobs that are their
    # instance's only top-level token, and, from the shortcut, when the last job had been due.
    instances: dict[UUID, rows.Columns] = field(default_factory=dict)
    sole_tokens: set[UUID] = field(default_factory=set)
    last_due_at: datetime | None = None
    # The shortcut may also give all the live top-level tokens of some of the jobs' instances.
    clusters: list[rows.Columns] = field(default_factory=list)
