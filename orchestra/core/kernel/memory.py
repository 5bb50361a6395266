"""A host that keeps its rows in dicts, so that the kernel can run with no database."""

from collections import deque
from collections.abc import Callable, Collection, Mapping
from copy import copy
from datetime import UTC, datetime, tzinfo
from itertools import count
from typing import Any
from uuid import UUID

from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.delta import Author, Candidates, Delta, Listener
from orchestra.core.kernel.faults import Success
from orchestra.core.kernel.host import Call, Person, Reader, TokenFilter
from orchestra.core.kernel.state import InstanceState, LanePlace, TokenState
from orchestra.core.values import Variables
from orchestra.core.values.facts import Fact

_ids = count(1)


class MemoryHost:
    """For the deadlock check and for tests. `code` is called in place of all user code."""

    zone: tzinfo = UTC
    confines_to_tenants = False

    def __init__(self, graphs: dict[str, Graph], code: Callable[[Call], Any]) -> None:
        self.graphs = graphs
        self.code = code
        self.deferred_verbs: deque[Callable[[Any], None]] = deque()
        self.instances: dict[UUID, InstanceState] = {}
        self.rows: dict[UUID, TokenState] = {}

    def new_instance(self, workflow: str, now: datetime, **fields: Any) -> InstanceState:
        id = self.new_id()
        fields = {"root_id": id, "version_id": workflow, **fields}
        return InstanceState(id=id, workflow=workflow, created_at=now, **fields)

    def commit(self, delta: Delta) -> None:
        """Keep a delta's instances, and those of its tokens that a later turn may need.

        The dicts are replaced and not changed, so that a caller can keep the old ones as snapshots.
        """
        tokens = {**self.rows, **delta.tokens}
        self.instances = {**self.instances, **delta.instances}
        self.rows = {
            id: token
            for id, token in tokens.items()
            if token.live
            or token.debt
            or (token.position is not None and token.parent_id in tokens)
        }

    def new_id(self) -> UUID:
        return UUID(int=next(_ids))

    def instance(self, id: UUID) -> InstanceState:
        """Return a copy of a kept instance, as if it had just been loaded from its row."""
        return copy(self.instances[id]).mark_stored()

    def child(
        self, parent: InstanceState, workflow: str, subject: Any, inputs: Variables, now: datetime
    ) -> InstanceState:
        family = {"root_id": parent.root_id, "parent_id": parent.id}
        return self.new_instance(workflow, now, variables=inputs, **family)

    def lane_place(self, name: str, key: str, limit: int) -> LanePlace:
        return LanePlace(f"{name} {key}", name, key, limit)

    def successor(self, instance: InstanceState, now: datetime) -> InstanceState:
        """Make the new instance that takes over when `instance` continues as new."""
        return self.new_instance(
            instance.workflow, now, root_id=instance.root_id, parent_id=instance.parent_id
        )

    def insert_when_needed(self, instance: InstanceState) -> None:
        pass  # Do nothing, since no SQL runs here that could need the instance's row.

    def live_children(self, instance: InstanceState) -> list[UUID]:
        return [
            id
            for id, other in self.instances.items()
            if other.parent_id == instance.id and other.live
        ]

    def now(self) -> datetime:
        """Return the earliest time there is, so that no cleanup turns overdue during a turn."""
        return datetime.min.replace(tzinfo=UTC)

    def tokens(self, instance: InstanceState, where: TokenFilter) -> list[TokenState]:
        own = [token for token in self.rows.values() if token.instance.id == instance.id]
        return where.apply_to(own, instance)

    def listeners(self, tenant: str, message: str) -> list[Listener]:
        return [
            Listener(token.id, token.address, token.instance.id, token.instance.root_id)
            for token in self.rows.values()
            if token.live and token.address and token.message_name == message
        ]

    def graph(self, workflow: str, version: str) -> Graph:
        return self.graphs[workflow]

    def is_for_another_engine(self, instance: InstanceState) -> bool:
        return False

    def has_older_code(self, token: TokenState) -> bool:
        return False

    def call(self, call: Call) -> Success:
        return call.accept(Success(result=self.code(call)))

    def resume(self, token: TokenState, variables: Mapping[str, Any], read: Reader) -> None:
        """Leave every function for a job, since this host runs none."""

    def facts(self, instance: InstanceState, variables: Mapping[str, Any] | None) -> list[Fact]:
        return []

    def text(self, token: TokenState) -> str:
        return ""

    def lists_facts(self, instance: InstanceState) -> bool:
        return False

    def outcome_label(self, token: TokenState, outcome: str | None) -> str:
        return ""

    def users(self, people: Collection[Person], tenant: str | None) -> list[Author]:
        """Take every person for an active user, whose key and name are the person's name."""
        return [Author(key=person.name, name=person.name) for person in people]

    def users_ever_in(self, people: Collection[Person], tenant: str) -> list[Author]:
        return self.users(people, tenant)

    def anyone_among(self, candidates: Candidates, tenant: str) -> bool:
        """Say that every task has someone who may act on it, since this host has no users."""
        return True

    def subject_is_gone(self, instance: InstanceState) -> bool:
        return False
