from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import IntegrityError, OperationalError
from django.utils import timezone

from orchestra import Retry, Workflow, engine
from orchestra.core.kernel import visit
from orchestra.definition.registry import registry
from orchestra.exceptions import Fatal, StepError
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.database import ALIAS, atomic, connection, on_commit
from tests.helpers import (
    HOUR,
    events,
    failing,
    fresh,
    incident,
    notes,
    noting,
    only_on,
    status,
    token_at,
    waiting,
)
from tests.testapp.models import Memo, Note

pytestmark = pytest.mark.django_db
either_way = pytest.mark.parametrize("background", [False, True])


def crash():
    raise RuntimeError("boom")


def duplicate():
    Note.objects.create(key="k")


def swallow():
    with suppress(IntegrityError):
        duplicate()


@pytest.mark.parametrize("fault", [crash, duplicate, swallow])
def test_a_failed_inline_step_leaves_no_row_and_no_hook(
    flow, fault, django_capture_on_commit_callbacks
):
    faults, hooks = [fault], []

    def write(ctx):
        on_commit(lambda: hooks.append("ran"))
        with atomic():
            Note.objects.create(text="row", key="k")
        if faults:
            faults.pop()()

    flow.begin.then(noting(flow, "before")).then(flow.step(write))
    with django_capture_on_commit_callbacks(using=ALIAS, execute=True):
        instance = engine.start(flow)
        assert notes() == ["before"]
        assert incident(instance).kind == "step_failed"
        engine.retry(incident(instance))
    assert notes() == ["before", "row"]
    assert hooks == ["ran"]
    assert status(instance) == "completed"


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


@either_way
@pytest.mark.parametrize(
    "error",
    [
        ValueError("a\0b"),
        ValueError("\ud800"),
        ValueError("x" * 5_000_000),
        Unprintable(),
        StepError("\0"),
    ],
    ids=["nul", "surrogate", "huge", "unprintable", "code"],
)
def test_any_exception_makes_a_readable_incident(flow, workflows, error, background):
    flow.begin.then(failing(flow, "s", error, background=background))
    instance = engine.start(flow)
    workflows.advance(minutes=5)
    found = incident(instance)
    assert found.message.startswith(type(error).__name__)
    assert len(found.message) <= 2_000
    assert "raise error" in found.traceback


@either_way
def test_an_unstorable_result_is_an_incident_at_once(flow, workflows, background):
    flow.begin.then(noting(flow, "s", {"a": [object()]}, background=background))
    instance = engine.start(flow)
    workflows.drain()
    assert "result.a[0] is of type object" in incident(instance).message
    assert notes() == (["s"] if background else [])


@either_way
def test_retries_back_off_and_keep_one_idempotency_key(flow, workflows, background):
    calls, began = [], timezone.now()

    @flow.step(background=background, retry=Retry(4, backoff="PT10S", factor=3, max_backoff="PT1M"))
    def flaky(ctx):
        calls.append(
            (ctx.attempt, round((timezone.now() - began).total_seconds()), ctx.idempotency_key)
        )
        raise OSError

    flow.begin.then(flaky)
    instance = engine.start(flow)
    workflows.advance(seconds=200)
    engine.retry(incident(instance))
    workflows.drain()
    assert [call[:2] for call in calls] == [(1, 0), (2, 10), (3, 40), (4, 100), (1, 200)]
    assert len({call[2] for call in calls}) == 1


@either_way
def test_each_visit_has_its_own_idempotency_key(flow, workflows, background):
    def count(ctx):
        return {"keys": [*ctx.variables["keys"], ctx.idempotency_key]}

    step = flow.begin.then(flow.step(count, background=background))
    step.when("len(keys) < 3").then(step)
    step.otherwise().then(flow.end("end"))
    instance = engine.start(flow, variables={"keys": []})
    workflows.drain()
    assert len(set(fresh(instance).variables["keys"])) == 3


@pytest.mark.parametrize(
    ("options", "error", "attempts"),
    [
        ({}, OSError(), 1),
        ({"background": True}, OSError(), 3),
        ({"background": True}, SystemExit(), 3),
        ({"background": True}, Fatal(), 1),
        ({"retry": Retry(5, on=OSError)}, KeyError(), 1),
    ],
)
def test_how_many_attempts_a_step_gets(flow, workflows, options, error, attempts):
    flow.begin.then(failing(flow, "s", error, **options))
    instance = engine.start(flow)
    workflows.advance(timedelta(hours=1))
    assert len(events(instance, "step_failed")) == attempts
    assert incident(instance).node == "s"


def test_on_failure_can_fail_the_instance(flow):
    flow.begin.then(flow.task("t"), failing(flow, "s", on_failure="fail"))
    instance = engine.start(flow)
    assert instance.status == "failed"
    assert instance.tasks.get().status == "cancelled"


@either_way
@pytest.mark.parametrize(("code", "place"), [("declined", "named"), ("other", "any")])
def test_a_business_error_goes_to_its_catcher(flow, workflows, background, code, place):
    step = flow.begin.then(failing(flow, "s", StepError(code, "No funds"), background=background))
    step.on_error().then(flow.step(lambda ctx: str(ctx.error), id="any", into="any"))
    step.on_error("declined").then(flow.step(lambda ctx: str(ctx.error), id="named", into="named"))
    instance = engine.start(flow)
    workflows.drain()
    assert fresh(instance).variables == {place: f"{code}: No funds"}


def test_an_uncaught_business_error_is_an_incident_and_a_bug_is_not_caught(flow):
    bug = failing(flow, "bug")
    flow.begin.then(failing(flow, "s", StepError("x"), retry=Retry(3), on_failure="fail"), bug)
    bug.on_error().then(flow.end("caught"))
    kinds = dict(engine.start(flow).incidents.values_list("node", "kind"))
    assert kinds == {"s": "uncaught_error", "bug": "step_failed"}


def test_a_long_turn_is_handed_to_a_worker_and_an_endless_one_stopped(flow, workflows, monkeypatch):
    monkeypatch.setattr("orchestra.core.kernel.turn.MAX_VISITS", 50)
    monkeypatch.setattr(visit, "MAX_STREAK", 220)
    spin = flow.choice("spin")
    flow.begin.then(spin, flow.wait("other"))
    spin.then(spin)
    instance = engine.start(flow)
    assert len(events(instance, "node_entered")) == 49
    workflows.drain()
    assert incident(instance).kind == "endless_loop"
    assert waiting(instance) == ["other", "spin"]


def test_an_error_that_the_caller_is_handling_is_not_the_steps(flow):
    flow.begin.then(failing(flow, "s"))
    try:
        raise OperationalError(1213, "Deadlock")
    except OperationalError:
        assert incident(engine.start(flow)).kind == "step_failed"


def test_the_subject_is_of_the_declared_proxy():
    flow = Workflow("w", subject=Memo)
    flow.begin.then(flow.step(lambda ctx: type(ctx.subject).__name__, id="s", into="s"))
    assert engine.start(flow, subject=Memo.objects.create()).variables == {"s": "Memo"}


@only_on("postgresql")
def test_a_failed_steps_copy_is_undone(flow):
    def load(ctx):
        with (
            connection.cursor() as cursor,
            cursor.copy("COPY testapp_note (text) FROM STDIN") as rows,
        ):
            rows.write_row(["row"])
        raise RuntimeError

    flow.begin.then(flow.step(load))
    assert incident(engine.start(flow)).node == "load"
    assert notes() == []


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("background", [False, True])
def test_only_an_inline_step_runs_in_a_transaction(flow, workflows, background):
    flow.begin.then(
        flow.step(lambda ctx: connection.in_atomic_block, id="s", into="s", background=background)
    )
    instance = engine.start(flow)
    workflows.drain()
    assert fresh(instance).variables == {"s": not background}


def test_a_heartbeat_extends_a_lease_up_to_the_steps_timeout(flow, workflows, settings):
    settings.ORCHESTRA = {"LEASE": 60}
    flow.begin.then(noting(flow, "s", background=True, timeout="PT100S"))
    instance, job, zero = engine.start(flow), jobs.fetch_one(), timezone.now()
    heartbeat, expiries = Heartbeat(), []
    with heartbeat.keeping(job.lease):
        for _ in range(3):
            workflows.advance(seconds=30)
            heartbeat.beat()
            expiries.append(round((token_at(instance, "s").due_at - zero) / timedelta(seconds=1)))
    assert expiries == [90, 100, 100]


def test_a_missing_handler_costs_no_attempt_and_never_fails_the_instance(flow, workflows):
    step = flow.step(
        lambda ctx: ctx.attempt,
        id="s",
        into="s",
        background=True,
        retry=Retry(3),
        on_failure="fail",
    )
    flow.begin.then(step)
    instance = engine.start(flow)
    function = registry["w"].rebind(("s", "run"), None)
    workflows.advance(HOUR)
    assert status(instance) == "running"
    assert incident(instance).kind == "deployment"
    assert token_at(instance, "s").attempts == 0
    registry["w"].rebind(("s", "run"), function)
    engine.retry(incident(instance))
    workflows.drain()
    assert fresh(instance).variables == {"s": 1}


def test_a_turn_stops_at_5000_nodes_and_leaves_a_job(flow):
    spin = flow.begin.then(flow.choice("spin"))
    spin.then(spin)
    instance = engine.start(flow)
    assert 4_990 < len(events(instance, "node_entered")) <= 5_000
    assert jobs.fetch_one().token.node == "spin"
