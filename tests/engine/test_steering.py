"""Suspend, resume, move and fire, and verbs that a step calls."""

from contextlib import suppress

import pytest
from django.db.models.signals import post_save

from orchestra import Workflow, engine
from orchestra.exceptions import Conflict, Fatal, InvalidInput
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.database import atomic
from tests.helpers import (
    DAY,
    complete,
    events,
    fresh,
    notes,
    noting,
    signal,
    status,
    token_at,
    waiting,
    writes_nothing,
)
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db


def test_nothing_moves_while_an_instance_is_suspended(flow, workflows):
    flow.begin.then(flow.wait("w"), flow.task("t"), noting(flow, "job", background=True))
    flow.begin.then(flow.timer("timer", after=DAY)).then(noting(flow, "fired"))
    instance = engine.start(flow)
    engine.suspend(instance)
    with writes_nothing():
        workflows.advance(days=2)
        for verb in (
            lambda: signal(instance, "w"),
            lambda: complete(instance, "t"),
            lambda: engine.suspend(instance),
        ):
            with pytest.raises(Conflict, match="suspended"):
                verb()
    engine.resume(instance)
    workflows.drain()
    assert sorted(notes()) == ["fired", "job"]


def test_a_step_that_was_running_keeps_its_result_until_the_resume(flow):
    flow.begin.then(noting(flow, "job", {"a": 1}, background=True)).then(noting(flow, "next"))
    instance, job = engine.start(flow), jobs.fetch_one()
    engine.suspend(instance)
    jobs.perform(job, Heartbeat())
    assert notes() == ["job"]
    assert fresh(instance).variables == {"a": 1}
    assert jobs.fetch_one() is None
    engine.resume(instance)
    assert notes() == ["job", "next"]
    assert instance.status == "completed"


def test_a_token_is_moved_within_its_scope(flow, user):
    scope, join = flow.scope("scope"), flow.parallel("join")
    scope.begin.then(scope.wait("inner"))
    flow.begin.then(flow.task("t"), scope).then(join).then(flow.wait("after"))
    instance = engine.start(flow)
    with writes_nothing(), pytest.raises(InvalidInput, match="no node in the scope"):
        engine.move(token_at(instance, "t"), "inner")
    engine.move(token_at(instance, "t"), join, by=user)
    signal(instance, "inner")
    assert waiting(instance) == ["after"]
    assert instance.tasks.get().status == "cancelled"
    assert events(instance, "token_moved")[0].actor == user


def test_a_timer_is_fired_now(flow):
    flow.begin.then(flow.wait("w")).after(DAY, id="late").then(noting(flow, "fired"))
    instance = engine.start(flow)
    with pytest.raises(InvalidInput, match="not waiting for a time"):
        engine.fire(token_at(instance, "w"))
    engine.fire(token := token_at(instance, "late"))
    with pytest.raises(Conflict):
        engine.fire(token)
    assert notes() == ["fired"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("fails", [False, True])
def test_a_verb_from_a_step_is_applied_after_it_or_dropped_with_it(
    flow, workflows, background, fails
):
    def stop(ctx):
        engine.set_variables(ctx.instance, {"a": "verb"})
        with suppress(KeyError), atomic():
            engine.set_variables(ctx.instance, {"undone": True})
            raise KeyError
        engine.cancel(ctx.instance)
        if fails:
            raise Fatal
        return {"a": "step"}

    flow.begin.then(flow.step(stop, background=background)).then(noting(flow, "next"))
    instance = engine.start(flow)
    workflows.drain()
    expected = ("running", {}) if fails else ("cancelled", {"a": "verb"})
    assert (status(instance), fresh(instance).variables, notes()) == (*expected, [])


def test_a_model_signal_in_a_childs_step_can_answer_the_parent(flow):
    child = Workflow("child")
    child.begin.then(child.wait("w")).then(noting(child, "saved"))
    flow.begin.then(flow.call("c", child), flow.wait("answer"))
    parent = engine.start(flow)

    def receiver(**signal):
        for _ in range(2):
            engine.signal(token_at(parent, "answer"))

    post_save.connect(receiver, sender=Note)
    signal(parent.children.get(), "w")
    post_save.disconnect(receiver, sender=Note)
    assert status(parent) == "completed"
    assert len(events(parent, "request_refused")) == 1
