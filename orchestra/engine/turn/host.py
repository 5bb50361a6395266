"""The kernel's host: a family's rows, and user code run in the turn's transaction."""

import sys
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any
from uuid import UUID

from django.db import connections
from django.db.models import Model
from django.utils import timezone

from orchestra import log
from orchestra.core.expressions import EvaluationError
from orchestra.core.graph.document import is_release
from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.advances import Advance, Raised
from orchestra.core.kernel.delta import Author, Candidates, Listener
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.host import Call, Person, Reader, TokenFilter
from orchestra.core.kernel.incidents import secret_sources
from orchestra.core.kernel.state import InstanceState, LanePlace, TokenState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.vocabulary import LIVE_TOKEN, IncidentKind
from orchestra.core.values import Variables, storable_text
from orchestra.core.values.facts import Fact
from orchestra.definition.catalogue import catalogue
from orchestra.engine.arguments import author
from orchestra.engine.facts.showing import facts_in_a_turn, options_of
from orchestra.engine.functions import driver
from orchestra.engine.steps import calls, missing_code, parameters, wrapping
from orchestra.engine.steps.context import StepContext
from orchestra.engine.steps.savepoints import LazySavepoint
from orchestra.engine.turn import new_instances
from orchestra.engine.turn.deferred import DeferredVerbs
from orchestra.exceptions import RetryLater
from orchestra.models import Instance, eligibility, presentation
from orchestra.models.fields import new_id
from orchestra.store import (
    database,
    django_internals,
    instances,
    lanes,
    loading,
    messages,
    news,
    pauses,
    subjects,
    versions,
)
from orchestra.store.sql import vendors
from orchestra.words import as_the_site

MAX_FAMILY_OF_A_DESIGN = 1_000
_LIVE = frozenset(LIVE_TOKEN)


class ConnectionClosed(Exception):
    """An inline step has closed the connection, and with it undone its whole turn."""

    def __init__(self, node: str) -> None:
        super().__init__(f"{node!r} closed the database connection in the middle of a turn.")


class ReadingHost:
    """The part of a host that only reads, and so needs no lock."""

    def __init__(self, using: str, root: InstanceState) -> None:
        self.using = using
        self.root = root
        self.deferred_verbs: deque[Callable[[Any], None]] = deque()
        self._candidates_with_a_user: set[tuple[Candidates, str]] = set()
        self.know(None)
        log.hide(root.variables)

    @property
    def zone(self) -> tzinfo:
        return timezone.get_default_timezone()

    @property
    def confines_to_tenants(self) -> bool:
        """Whether only the users of an instance's tenant may act on its tasks."""
        return eligibility.confines_to_tenants()

    def new_id(self) -> UUID:
        return new_id()

    def now(self) -> datetime:
        return timezone.now()

    def tokens(self, instance: InstanceState, where: TokenFilter) -> list[TokenState]:
        """Filter the known tokens if they include all that could match, and else run a query."""
        wants_live_ones = instance is self.root and _LIVE.issuperset(where.statuses)
        known = self._known_tokens if wants_live_ones and not where.lock else None
        if known and (self._knows_all or any(token.id == where.cluster_of for token in known)):
            return where.apply_to(known, instance)
        return loading.load_tokens(self.using, instance, where)

    def know(self, tokens: list[TokenState] | None, *, are_all: bool = False) -> None:
        """Spare a query, given the root's live top-level tokens, or all of its live tokens."""
        self._known_tokens = tokens
        self._knows_all = are_all

    def graph(self, workflow: str, version: str) -> Graph:
        return versions.load(self.using, version)

    def live_children(self, instance: InstanceState) -> list[UUID]:
        children = Instance.objects.using(self.using).live().filter(parent=instance.id)
        return list(children.order_by("id").values_list("id", flat=True))

    def lane_place(self, name: str, key: str, limit: int) -> LanePlace:
        return lanes.place(name, key, limit)

    def is_for_another_engine(self, instance: InstanceState) -> bool:
        """Say whether the instance's workflow was read from a file written for another engine."""
        definition = catalogue.for_instance(instance)
        return definition is not None and definition.is_for_another_engine

    def has_older_code(self, token: TokenState) -> bool:
        """Say whether the token's version is newer than this process's code."""
        workflow = token.instance.workflow
        return versions.newer_since(self.using, workflow, token.version_id) is not None

    def lists_facts(self, instance: InstanceState) -> bool:
        return (options := options_of(instance)) is not None and options.listed is not None

    def text(self, token: TokenState) -> str:
        return news.text_of(token.instance.workflow, token.version_id, token.node)

    def outcome_label(self, token: TokenState, outcome: str | None) -> str:
        if not outcome:
            return ""
        node = presentation.shown_node(token.instance.workflow, token.version_id, token.node)
        with as_the_site():
            return storable_text(node.outcome_label(outcome), 200)

    def users(self, people: Collection[Person], tenant: str | None) -> list[Author]:
        """Resolve people to authors. Given a tenant, keep only its active users."""
        found = eligibility.users_named(self.using, people)
        if text := eligibility.login_that_is_anothers_key(self.using, people, found):
            message = f"{text!r} is one user's login and another's key. Use a function that gives"
            raise Fault(kind=IncidentKind.BAD_VALUE, message=f"{message} the user.")
        if tenant is not None:
            found = [user for user in found if user.is_active]
        if tenant is not None and self.confines_to_tenants:
            members = eligibility.active_users(tenant).using(self.using)
            found = list(members.filter(pk__in=[user.pk for user in found]))
        return [author(user) for user in found]

    def users_ever_in(self, people: Collection[Person], tenant: str) -> list[Author]:
        found = self.users(people, None)
        return [user for user in found if eligibility.was_ever_in(self.using, tenant, user.key)]

    def anyone_among(self, candidates: Candidates, tenant: str) -> bool:
        """Say whether at least one active user is among a task's candidates."""
        if candidates == Candidates(anyone=True) and not self.confines_to_tenants:
            return True
        for text in (*candidates.users, *candidates.exclude):
            if eligibility.key_from(text) is None:  # In `exclude`, it would quietly bar nobody.
                message = f"{text!r} is not the key of a user. Give users or their primary keys."
                raise Fault(kind=IncidentKind.BAD_VALUE, message=message)
        if (candidates, tenant) not in self._candidates_with_a_user:
            if not eligibility.users_among(candidates, tenant).using(self.using).exists():
                return False
            self._candidates_with_a_user.add((candidates, tenant))
        return True

    def subject_is_gone(self, instance: InstanceState) -> bool:
        return subjects.is_gone(self.using, instance.subject_type_id, instance.subject_id)


class LockedHost(ReadingHost):
    """For a turn that holds the lock of its family."""

    def __init__(
        self,
        using: str,
        root: InstanceState,
        subject: Model | None,
        *,
        owned: bool,
        check_constraints: bool = False,
        is_unattended: bool = False,
    ) -> None:
        super().__init__(using, root)
        self.owned = owned  # The transaction is the engine's own, so the turn can be repeated.
        self.added_commit_hooks = False
        # In a first turn: the workflow, until it is known that no pause refuses the start. That is
        # asked before any user code runs, or else with the turn's write.
        self.unchecked_start = ""
        self._is_unattended = is_unattended
        self._subject = subject  # As it was locked. Any SQL from user code may outdate it.
        self._check_constraints = check_constraints  # Check deferred constraints after each step.
        self._unstored: list[InstanceState] = []
        self._deferred = DeferredVerbs(using, root.id, in_a_turn=True)

    def instance(self, id: UUID) -> InstanceState:
        return self.root if id == self.root.id else loading.load_instance(self.using, id)

    def child(
        self, parent: InstanceState, workflow: str, subject: Any, inputs: Variables, now: datetime
    ) -> InstanceState:
        """Build an instance of the `workflow` that `parent` calls. Its row is written later."""
        if is_release(parent.version_id):
            self._check_room_for_a_child()
        child = new_instances.new_child(self.using, parent, workflow, subject, inputs, now)
        self.insert_when_needed(child)
        return child

    def _check_room_for_a_child(self) -> None:
        """Raise `Fault` if the family is full. Designs that call each other would have no end."""
        stored = Instance.objects.using(self.using).filter(root=self.root.id).count()
        if stored + len(self._unstored) >= MAX_FAMILY_OF_A_DESIGN:
            message = f"Its family has {MAX_FAMILY_OF_A_DESIGN:,} instances, a design's limit."
            raise Fault(kind=IncidentKind.ENDLESS_LOOP, message=message)

    def successor(self, instance: InstanceState, now: datetime) -> InstanceState:
        """Build the instance as which `instance` continues as new. Its row is written later."""
        successor = new_instances.new_successor(self.using, instance, now)
        self.insert_when_needed(successor)
        return successor

    def insert_when_needed(self, instance: InstanceState) -> None:
        """Note a new instance. Its row is inserted early only if user code runs SQL."""
        self._unstored.append(instance)
        # A root's successor is a new family, but verbs on that family must be deferred too.
        self._deferred.roots.add(instance.root_id)

    def listeners(self, tenant: str, message: str) -> list[Listener]:
        return messages.listeners(self.using, tenant, message)

    def facts(self, instance: InstanceState, variables: Mapping[str, Any] | None) -> list[Fact]:
        """Read the instance's present facts, with its subject locked, or raise `Fault`."""
        return facts_in_a_turn(self.using, instance, variables)

    def resume(
        self, token: TokenState, variables: Mapping[str, Any], read: Reader
    ) -> Advance | None:
        advance = driver.resume_if_quick(self.using, token, variables, read)
        # In a caller's thread, `SystemExit` may be the web server ending the request.
        error = (
            advance.ending.fault.error if advance and isinstance(advance.ending, Raised) else None
        )
        if isinstance(error, SystemExit) and not self._is_unattended:
            raise error
        return advance

    def prepare(self, make: Callable[[], Trigger]) -> Trigger:
        """Call `make` for the turn's trigger, and collect the commit hooks and verbs it causes.

        `make` may save the subject, and so run the site's signal receivers.
        """
        earlier_hooks = django_internals.count_commit_hooks(self.using)
        with self._deferred:
            trigger = make()
        self._collect_hooks_and_verbs(earlier_hooks)
        self._subject = None  # The copy that was locked may be out of date now.
        return trigger

    def call(self, call: Call) -> Success:
        """Run user code in a savepoint, and return its result or raise a `Fault`.

        A failure undoes only that code's writes. An error that has undone the whole transaction, or
        for which the turn should be repeated, is raised as it is.
        """
        # A rollback could not undo what a step has done outside the database.
        if self.unchecked_start:
            pauses.check_start(self.using, self.unchecked_start)
            self.unchecked_start = ""
        token = call.token
        graph = versions.load(self.using, token.version_id)
        function = calls.function_for(graph, call)
        missing_code.refuse_outdated(self.using, graph, call)
        # The verb may have been called in an `except` block, whose error is not the step's.
        handling = sys.exception()
        log.hide(*secret_sources(token))
        ctx = StepContext(self.using, call, self._subject if token.instance is self.root else None)
        earlier_hooks = django_internals.count_commit_hooks(self.using)
        savepoint = LazySavepoint(self.using, earlier_hooks, before=self._store_new_instances)
        try:
            with self._deferred, savepoint:
                outcome = self._run(function, ctx, call)
                if self._check_constraints and savepoint.used:
                    connections[self.using].check_constraints()
                if isinstance(outcome, Success):
                    # Within the savepoint, so that a result that cannot be stored undoes the
                    # writes.
                    outcome = call.accept(outcome)
        except (Fault, EvaluationError):
            raise
        except BaseException as error:
            # In a caller's thread, `SystemExit` may be the web server ending the request, and so is
            # not the step's failure.
            is_step_failure = self._is_unattended and not isinstance(error, KeyboardInterrupt)
            if not (isinstance(error, Exception) or is_step_failure):
                raise
            fault = calls.fault_from(graph, call, error, handling)
            fault.may_have_had_an_effect = False  # Its writes have been undone.
            if savepoint.was_closed:
                raise ConnectionClosed(token.node) from error
            if savepoint.lost or (fault.transient and self._fails_the_whole_turn(token)):
                raise
            raise calls.without_secrets(fault, ctx._own_secret_sources()) from None
        finally:
            log.hide(*ctx._own_secret_sources())
            # The code ran SQL, and so may have changed the subject since it was locked.
            if savepoint.used:
                self._subject = None
        self._collect_hooks_and_verbs(earlier_hooks, token.instance.id, token.node)
        if isinstance(outcome, Fault):
            raise outcome
        return outcome

    def _run(self, function: Callable[[Any], Any], ctx: StepContext, call: Call) -> Success | Fault:
        """Call the function inside the step wrappers.

        If it raises `RetryLater` after changing `ctx.locals` or calling a verb, the fault is
        returned instead of raised, so that the savepoint keeps what the step did.
        """
        arguments = parameters.arguments_for(function, ctx, call)
        try:
            with wrapping.around(ctx, call):
                result = calls.from_the_write_database(parameters.invoke(function, ctx, arguments))
        except RetryLater as error:
            fault = calls.fault_from(versions.load(self.using, call.token.version_id), call, error)
            has_new_locals = ctx.touched_locals() not in (None, call.token.locals)
            if not (fault.again_at and (has_new_locals or self._deferred.has_any())):
                raise
            fault = calls.with_locals(fault, call, ctx.touched_locals())
            # The locals cannot be stored, so the step has failed and its writes are undone.
            if not fault.again_at:
                raise fault from None
            return fault
        log.hide(result if isinstance(result, dict) else None)
        success = Success(result=result, locals=ctx.touched_locals())
        return (
            parameters.copied(function, call.token.node, success) if call.role == "run" else success
        )

    def _fails_the_whole_turn(self, token: TokenState) -> bool:
        """Say whether a transient error ends the turn, or else only postpones this token."""
        if self.owned:
            # A token that has been postponed for a lock before is postponed again, with no repeat.
            return database.will_be_repeated() and not token.lock_failures
        return not vendors.survives_a_deadlock(self.using)

    def _collect_hooks_and_verbs(
        self, earlier_hooks: int, instance_id: UUID | str = "", node: str = ""
    ) -> None:
        """Guard the commit hooks that user code added, and queue the verbs that it called."""
        if django_internals.guard_commit_hooks(self.using, earlier_hooks, instance_id, node):
            self.added_commit_hooks = True
        for trigger in self._deferred.take():
            self.deferred_verbs.append(trigger.as_deferred_verb)

    def _store_new_instances(self) -> None:
        """Insert the turn's new instances, before user code runs SQL that may need their rows."""
        new = self._unstored
        self._unstored = []
        for instance in new:  # A predecessor has the unique key until the turn commits.
            instance.stored = replace(instance, unique_key="")
        instances.insert(self.using, [instance.stored for instance in new if instance.stored])
