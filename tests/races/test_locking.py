from contextlib import suppress

import pytest
from django.db import IntegrityError, OperationalError, connection, transaction

from orchestra import Workflow, engine
from orchestra.exceptions import Conflict
from orchestra.models import Token, WorkflowVersion
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.worker import Worker
from tests.helpers import (
    complete,
    fresh,
    incident,
    notes,
    noting,
    only_on,
    signal,
    status,
    waiting,
)
from tests.races.tools import Gate, Racer, race, uncommitted
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db(transaction=True)
servers = only_on("postgresql", "mysql")


def test_a_caller_that_catches_conflict_commits_none_of_the_turn(flow):
    def meddle(ctx):
        Note.objects.create(text="step")
        Token.objects.update(status="joining")

    flow.begin.then(flow.wait("w")).then(flow.step(meddle))
    instance = engine.start(flow)
    with transaction.atomic():
        with pytest.raises(Conflict):
            signal(instance, "w")
        Note.objects.create(text="caller")
    assert notes() == ["caller"]
    assert waiting(instance) == ["w"]


@servers
def test_a_view_that_saves_the_subject_first_does_not_deadlock_with_a_step_that_saves_it(flow):
    runs = []
    flow.begin.then(flow.task("a")).then(
        flow.step(lambda ctx: runs.append(1) or ctx.subject.save(), id="s")
    )
    flow.begin.then(flow.task("b"))
    subject = Note.objects.create()
    instance = engine.start(flow, subject=subject)
    with uncommitted(subject.save, then=lambda: complete(instance, "b")) as view:
        turn = Racer(lambda: complete(instance, "a")).until_blocked()
        assert runs == []
    assert view.outcome() is None
    assert turn.outcome() is None
    assert runs == [1]
    assert status(instance) == "completed"


@pytest.fixture
def deadlock(flow):
    """Runs a caller whose inline step loses a real deadlock."""
    left, right, gate, attempts = Note.objects.create(), Note.objects.create(), Gate(), []

    @flow.step
    def cross(ctx):
        attempts.append(ctx.attempt)
        left.save()
        gate.pause()
        right.save()

    flow.begin.then(flow.wait("w")).then(cross)
    instance = engine.start(flow)

    def rival():
        with transaction.atomic():
            # PostgreSQL's victim is the first to look for a deadlock; InnoDB's, the lighter one.
            Note.objects.bulk_create(Note() for _ in range(50))
            right.save()
            left.save()

    def run(caller):
        victim = Racer(lambda: caller(instance))
        gate.until_reached()
        if connection.vendor == "postgresql":
            with uncommitted(right.save, then=left.save) as other:
                gate.open()
                victim.until_blocked()
        else:
            other = Racer(rival).until_blocked()
            gate.open()
        assert other.outcome() is None
        return instance, victim.outcome(), attempts

    return run


@servers
def test_a_deadlock_in_the_engines_own_transaction_repeats_the_turn(deadlock):
    instance, outcome, attempts = deadlock(lambda instance: signal(instance, "w"))
    assert outcome is None
    assert attempts == [1, 1]
    assert status(instance) == "completed"


@servers
def test_a_deadlock_in_the_callers_transaction_is_no_failure_of_the_step(deadlock):
    instance, outcome, attempts = deadlock(
        transaction.atomic(lambda instance: signal(instance, "w"))
    )
    if connection.vendor == "mysql":
        assert type(outcome) is OperationalError
        assert outcome.args[0] == 1213
        assert waiting(instance) == ["w"]
    else:
        assert outcome is None
        assert waiting(instance) == ["cross"]
        Worker().drain()
        assert attempts == [1, 1]
        assert status(instance) == "completed"
    assert not instance.incidents.exists()


@servers
@pytest.mark.parametrize("released", [True, False])
def test_a_sweep_passes_a_locked_instance_and_comes_back_with_a_bounded_wait(
    flow, settings, released
):
    settings.ORCHESTRA = {"LOCK_WAIT": 15 if released else 0.2}
    flow.begin.then(flow.timer("t", after="PT0S"))
    busy, free = engine.start(flow), engine.start(flow)
    with uncommitted(lambda: engine.set_variables(busy, {})):
        sweep = Racer(lambda: runner.run(SWEEPS["timeouts"])).until_blocked()
        assert status(busy) == "running"
        assert status(free) == "completed"
        if not released:
            assert sweep.outcome().busy == 1
    assert sweep.outcome().failed == 0
    assert status(busy) == ("completed" if released else "running")


@servers
def test_a_sweep_does_not_take_a_locked_subject_for_a_deleted_one(settings):
    settings.ORCHESTRA = {"LOCK_WAIT": 15}
    flow = Workflow("w", subject=Note)
    read = flow.step(lambda ctx: {"text": ctx.subject.text}, id="read")
    flow.begin.then(flow.timer("t", after="PT0S")).then(read)
    instance = engine.start(flow, subject=Note.objects.create(text="old"))
    _, tally = race(lambda: Note.objects.update(text="new"), lambda: runner.run(SWEEPS["timeouts"]))
    assert tally.failed == 0
    assert fresh(instance).variables == {"text": "new"}


def test_two_new_versions_do_not_take_one_number():
    def deploy(node):
        def start():
            flow = Workflow("w", replace=True)
            flow.begin.then(flow.wait(node))
            return engine.start(flow).version.number

        return start

    assert race(deploy("a"), deploy("b")) == (1, 2)
    assert race(deploy("c"), deploy("c")) == (3, 3)
    assert WorkflowVersion.objects.count() == 3


@only_on("postgresql", "sqlite")
@pytest.mark.parametrize("defer", [False, True])
def test_a_deferred_constraint_reaches_the_caller_or_else_an_operator(flow, defer):
    dangle = flow.step(lambda ctx: Note.objects.create(about_id=999) and None, id="dangle")
    flow.begin.then(noting(flow, "a")).then(dangle)
    if defer:
        instance = engine.start(flow, defer=True)
        Worker().drain()
        assert incident(instance).node == "dangle"
        assert notes() == ["a"]
    else:
        with pytest.raises(IntegrityError):
            engine.start(flow)
        assert notes() == []


def test_a_hook_that_fails_after_the_commit_does_not_repeat_the_turn(flow):
    def hook():
        raise OperationalError(1213, "Deadlock")

    flow.begin.then(flow.wait("w")).then(flow.step(lambda ctx: transaction.on_commit(hook), id="s"))
    instance = engine.start(flow)
    with suppress(OperationalError):
        signal(instance, "w")
    assert fresh(instance).status == "completed"
