"""The kernel's host: the locked family's rows, and user code run in the turn's transaction."""

import sys
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any
from uuid import UUID

from django.db import connections
from django.db.models import Model
from django.utils import timezone

from orchestra.engine.arguments import author
from orchestra.engine.steps import calls
from orchestra.engine.steps.context import StepContext
from orchestra.engine.steps.savepoints import LazySavepoint
from orchestra.engine.turn import new_instances
from orchestra.engine.turn.deferred import Inbox, queueing
from orchestra.expressions import EvaluationError
from orchestra.graph.graph import Graph
from orchestra.kernel.delta import Author, Listener
from orchestra.kernel.host import Call, Candidates, Fault, Person, Success, Where
from orchestra.kernel.state import Run, Token
from orchestra.kernel.triggers.base import Trigger
from orchestra.kernel.vocabulary import IncidentKind
from orchestra.models import Instance, eligibility
from orchestra.models.fields import new_id
from orchestra.store import loading, messages, rows, versions
from orchestra.store.transitions import StatusTransitions


class DatabaseHost:
    def __init__(
        self, using: str, root: Run, subject: Model | None, *, owned: bool, careful: bool = False
    ) -> None:
        self.using = using
        self.root = root
        self._subject = subject  # As it was locked. Any SQL from user code may outdate it.
        self._owned = owned
        self._careful = careful
        self._staffed: set[Candidates] = set()
        self._unstored: list[Run] = []
        self.inbox = Inbox(using, {root.id}, turn_root=root.id)
        self.requests: deque[Callable[[Any], None]] = deque()

    @property
    def zone(self) -> tzinfo:
        return timezone.get_default_timezone()

    def new_id(self) -> UUID:
        return new_id()

    def run(self, id: UUID) -> Run:
        return self.root if id == self.root.id else loading.load_run(self.using, id)

    def child(self, parent: Run, workflow: str, subject: Any, now: datetime) -> Run:
        self.adopt(child := new_instances.new_child(self.using, parent, workflow, subject, now))
        return child

    def successor(self, run: Run, now: datetime) -> Run:
        self.adopt(successor := new_instances.new_successor(self.using, run, now))
        return successor

    def adopt(self, run: Run) -> None:
        self._unstored.append(run)
        self.inbox.roots.add(run.root_id)

    def live_children(self, run: Run) -> list[UUID]:
        children = Instance.objects.using(self.using).live().filter(parent=run.id)
        return list(children.order_by("id").values_list("id", flat=True))

    def now(self) -> datetime:
        return timezone.now()

    def _store_children(self) -> None:
        """Give `ctx.instance` a row before user code can look for it or refer to it."""
        children, self._unstored = self._unstored, []
        for child in children:  # A predecessor has the unique key until the turn commits.
            child.stored = replace(child, unique_key="")
        columns = [rows.run_columns(child.stored) for child in children if child.stored]
        StatusTransitions(self.using).insert(Instance, columns)

    def tokens(self, run: Run, where: Where) -> list[Token]:
        return loading.load_tokens(self.using, run, where)

    def listeners(self, tenant: str, message: str) -> list[Listener]:
        return messages.listeners(self.using, tenant, message)

    def graph(self, run: Run) -> Graph:
        return versions.load(self.using, run.version_id)

    def has_older_code(self, run: Run) -> bool:
        return versions.newer_since(self.using, run.workflow, run.version_id) is not None

    def users(self, people: Collection[Person], *, inactive_too: bool = False) -> list[Author]:
        found = eligibility.users_named(self.using, people)
        return [author(user) for user in found if inactive_too or user.is_active]

    def anyone_among(self, candidates: Candidates) -> bool:
        for text in (*candidates.users, *candidates.exclude):
            if eligibility.key_from(text) is None:  # In `exclude`, it would quietly bar nobody.
                message = f"{text!r} is not the key of a user. Give users or their primary keys."
                raise Fault(kind=IncidentKind.BAD_VALUE, message=message)
        users = eligibility.users_among(candidates).using(self.using)
        if candidates in self._staffed or users.exists():
            self._staffed.add(candidates)
        return candidates in self._staffed

    def prepare(self, make: Callable[[], Trigger]) -> Trigger:
        """Make the turn's trigger with code that may save the subject, and so call verbs."""
        with queueing(self.inbox) as requested:
            trigger = make()
        self._subject = None
        self.requests.extend(request.as_request for request in requested())
        return trigger

    def call(self, call: Call) -> Success:
        graph = self.graph(call.token.run)
        function, since = calls.function_for(graph, call), sys.exception()
        ctx = StepContext(self.using, call, self._subject if call.token.run is self.root else None)
        savepoint = LazySavepoint(self.using, before=self._store_children)
        try:
            with queueing(self.inbox) as requested, savepoint:
                result = function(ctx)
                if self._careful and savepoint.used:
                    connections[self.using].check_constraints()
                success = call.accept(Success(result=result, locals=ctx.touched_locals()))
            self.requests.extend(trigger.as_request for trigger in requested())
            return success
        except (Fault, EvaluationError):
            raise
        except Exception as error:
            fault = calls.fault_from(graph, call, error, since)
            # Only PostgreSQL can undo one step of someone else's transaction and carry on.
            repeatable = self._owned or connections[self.using].vendor != "postgresql"
            if savepoint.lost or (fault.passing and repeatable):
                raise
            raise calls.without_secrets(fault, ctx.touched_locals()) from None
        finally:
            if savepoint.used:
                self._subject = None
