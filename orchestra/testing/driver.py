"""The driver behind the `workflows` fixture and `WorkflowTestMixin`."""

import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from copy import deepcopy
from datetime import datetime, timedelta
from typing import Any, Self
from unittest import TestCase, mock

from django.db.models import Min, Q, QuerySet
from django.utils import timezone

from orchestra import beat
from orchestra.core.values import clean_variables
from orchestra.definition.catalogue import catalogue
from orchestra.definition.options import Schedule
from orchestra.definition.registry import registry
from orchestra.definition.schedules import slots
from orchestra.definition.toolbox import toolboxes
from orchestra.definition.wiring import Node
from orchestra.engine.functions import driver as functions
from orchestra.exceptions import Fatal, StepError
from orchestra.extras import optional_imports, require
from orchestra.models import Event, Instance, Message, Resource, Token
from orchestra.models.notice import PendingNotice
from orchestra.store import designs, django_internals, fetching, invariants
from orchestra.store.database import alias
from orchestra.store.fetches import FetchOptions
from orchestra.testing.rehearsal import Rehearsal
from orchestra.workers import external
from orchestra.workers.worker import Worker

with optional_imports():
    import time_machine

__tracebackhide__ = __unittest = True  # Both runners then point at the line in the test.


class Driver:
    """Runs a test's workflows with no worker process, and controls the clock.

    It works inside the test's transaction. The clock stands still until `advance` moves it.
    """

    def __enter__(self) -> Self:
        require("time_machine", extra="test")
        self._undo = ExitStack()
        self._clock = self._undo.enter_context(time_machine.travel(timezone.now(), tick=False))
        # The commit hooks that were registered before this point are not the driver's to run.
        self._hooks = django_internals.count_commit_hooks(alias())
        self._rehearsal = Rehearsal(self._clock)
        self._undo.enter_context(mock.patch.object(functions, "rehearse", self._rehearsal))
        functions.forget()
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        self._undo.close()
        if kind is None:
            self._rehearsal.check()

    def drain(self) -> None:
        """Run the commit hooks, background steps and sweeps that are due, until none is."""
        self._drain()

    def _drain(self, not_due: Collection[str] = ()) -> None:
        Worker().drain(self._commit, not_due)
        self._rehearsal.check()

    def _commit(self) -> None:
        """Run the commit hooks, since nothing really commits inside a test."""
        django_internals.run_commit_hooks(alias(), since=self._hooks)

    def advance(self, span: timedelta = timedelta(), /, **units: float) -> None:
        """Move the clock, as in `advance(days=3)`, stopping to drain at each time that is due."""
        end = timezone.now() + span + timedelta(**units)
        self.drain()
        last_runs = dict.fromkeys(beat.PERIODS, timezone.now())
        while timezone.now() < end:
            self._move_to(min([end, *self._due_times()]))
            now = timezone.now()
            # On the way, each sweep waits out its period, as it does in a worker.
            not_due = {
                name
                for name, period in beat.PERIODS.items()
                if now < min(end, last_runs[name] + timedelta(seconds=period))
            }
            last_runs |= dict.fromkeys(last_runs.keys() - not_due, now)
            self._drain(not_due)

    def stub(
        self, step: Callable[..., Any] | str, *, returns: Any = None, raises: Any = None
    ) -> Callable[..., Any]:
        """Replace a step or a function until the test ends. Returns the mock that stands in."""
        # A handler of a BPMN element is a plain function.
        bound = [
            (flow.name, key)
            for flow in catalogue.all_in_code()
            for key, function in flow.bindings.items()
            if key[1] == "run"
            if step in (function, key[0], f"{flow.name}.{key[0]}")
            or (isinstance(step, Node) and (step._draft.name, step.id) == (flow.name, key[0]))
        ]
        tools = [
            tool
            for toolbox in toolboxes.values()
            for tool in toolbox._steps.values()
            if step in (tool.function, tool.name, f"{toolbox.name}.{tool.name}")
        ]
        # A function may serve several steps, and all are stubbed. An id must name only one.
        count = len(bound) + len(tools)
        if not count or (count > 1 and isinstance(step, str)):
            raise LookupError(f"{count} steps are {step!r}. Pass the step, or 'workflow.id'.")
        replacement = mock.Mock(return_value=returns, side_effect=raises)
        if bound:  # A function's calls are checked against the step's own signature.
            name, key = bound[0]
            if catalogue.find(name).graph.nodes[key[0]].kind == "function":
                replacement = mock.AsyncMock(return_value=returns, side_effect=raises)
            replacement.__wrapped__ = catalogue.find(name).bindings[key]
        for tool in tools:
            self._undo.enter_context(mock.patch.object(tool, "function", replacement))
        for name, key in bound:
            rebind = registry[name].rebind
            # The inner call installs the mock now, and returns the function to put back at the end.
            self._undo.callback(rebind, key, rebind(key, replacement))
        return replacement

    def answer(
        self,
        topic: str,
        *,
        returns: Mapping[str, Any] | None = None,
        raises: Exception | None = None,
    ) -> dict[str, Any]:
        """Do the next external step on a topic, as its worker would, and return the step's inputs.

        The step succeeds with the variables in `returns`, unless `raises` is given. A `StepError`
        is reported as a business error, a `Fatal` as a final failure, and any other exception as a
        failure to be retried.
        """
        self.drain()
        external.check_topic(topic)
        if not (jobs := external.fetch(FetchOptions(topic=topic, worker="test"))):
            raise AssertionError(f"No job on the topic {topic!r} can be fetched now.")
        token = jobs[0].token
        lock = external.Lock(Token.objects.using(alias()).get(pk=token.id))
        if raises is None:
            lock.complete(clean_variables(returns), {})
        elif isinstance(raises, StepError):
            lock.raise_error(raises.code, raises.message, {})
        else:
            # The third argument is how many retries the worker has left. With 0, none is made.
            lock.fail(str(raises), None, 0 if isinstance(raises, Fatal) else sys.maxsize, None)
        self.drain()
        return deepcopy(token.inputs)

    def assert_waiting_at(self, instance: Instance, *nodes: Any) -> None:
        """Check that the instance's live tokens are at exactly these nodes, in any order.

        Watchers, such as timeouts, are left out. So is the token of a scope, race, for-each or
        function that only waits for the tokens inside it. A function that only sleeps or receives
        is at its own node.
        """
        tokens = Token.objects.using(alias()).live().filter(instance=instance.pk)
        inner = ["race", "scope", "items", "slot", "calls"]
        containers = Q(waits_for__in=inner) & ~Q(status="error")
        waiting = tokens.exclude(Q(role="watcher") | containers)
        at_nodes = [token for token in tokens if token._notes.has_a_node]
        elsewhere = {token.parent_id for token in at_nodes if token.role == "call"}
        elsewhere |= {token.pk for token in waiting}
        idle = {t.parent_id: t.node for t in waiting if not t._notes.has_a_node}
        actual = [token.node for token in waiting if token._notes.has_a_node]
        actual = sorted(actual + [node for id, node in idle.items() if id not in elsewhere])
        if actual != sorted(_ids(nodes)):
            _fail(instance, f"is waiting at {actual}, not at {sorted(_ids(nodes))}")

    def assert_path(self, instance: Instance, *nodes: Any) -> None:
        """Check every node that the instance has entered, in order."""
        events = Event.objects.using(alias()).filter(instance=instance.pk, kind="node_entered")
        if (actual := list(events.values_list("node", flat=True))) != _ids(nodes):
            _fail(instance, f"went through {actual}, not {_ids(nodes)}")

    def assert_consistent(self) -> None:
        """Check that nothing has stalled silently, and nothing is left on a finished instance."""
        if violations := invariants.violations(alias()):
            raise AssertionError("\n".join(violations))

    def _move_to(self, moment: datetime) -> None:
        self._clock.move_to(moment)
        if timezone.now() < moment:  # The clock keeps a float, which may have rounded down.
            self._clock.shift(timedelta(microseconds=1))

    def _due_times(self) -> list[datetime]:
        """Return the next time at which each kind of thing, such as a timer, falls due."""
        now = timezone.now()
        columns: list[tuple[QuerySet[Any], str]] = [
            (Token.objects.all(), "due_at"),
            (Instance.objects.all(), "check_at"),
            (Resource.objects.all(), "due_at"),
            (PendingNotice.objects.all(), "due_at"),
            (Message.objects.filter(status=Message.Status.KEPT), "expires_at"),
        ]
        times = []
        for rows, column in columns:
            later = rows.using(alias()).filter(**{f"{column}__gt": now})
            times.append(later.aggregate(first=Min(column))["first"])
        schedules = [flow.schedule for flow in catalogue.all_in_code() if flow.schedule]
        schedules += [Schedule(one.cron, zone=one.zone) for one in designs.scheduled(alias())]
        times += [next(slots(schedule, now), None) for schedule in schedules]
        # A job that is due already may be held back until a limit's rate allows it.
        times.append(fetching.next_fetchable_at(alias(), None))
        return [time for time in times if time and time > now]


def _ids(nodes: tuple[Any, ...]) -> list[str]:
    return [getattr(node, "id", node) for node in nodes]


def _fail(instance: Instance, finding: str) -> None:
    """Raise an `AssertionError` that also gives the instance's status and open incidents."""
    stored = Instance.objects.using(alias()).get(pk=instance.pk)
    incidents = [f"\n{incident}: {incident.message}" for incident in stored.incidents.open()]
    for token in stored.tokens.live():
        if token._notes.difference and (
            event := stored.events.filter(kind="step_postponed").last()
        ):
            incidents.append(f"\n{event.data['message']}")
    raise AssertionError(f"{stored} ({stored.status}) {finding}.{''.join(incidents)}")


class WorkflowTestMixin:
    """Gives a `TestCase` the driver, as `self.workflows`."""

    def setUp(self) -> None:
        assert isinstance(self, TestCase)
        self.workflows = self.enterContext(Driver())
        super().setUp()  # type: ignore[misc]
