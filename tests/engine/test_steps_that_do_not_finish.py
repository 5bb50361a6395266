"""What is kept of a step that asks to wait, fails, or gives back something odd."""

import asyncio
from collections.abc import Mapping
from datetime import datetime

import pytest

from orchestra import ForEach, Retry, Workflow, engine
from orchestra.core.kernel.notes import TokenNotes
from orchestra.engine.turn import offloading
from orchestra.exceptions import RetryLater, StepError
from orchestra.models import Token
from orchestra.workers.worker import Worker
from tests.database import atomic
from tests.helpers import (
    ending,
    events,
    failing,
    fresh,
    incident,
    notes,
    noting,
    only_on,
    signal,
    status,
    token_at,
)
from tests.races.test_worker import working
from tests.races.tools import uncommitted
from tests.testapp.models import Note
from tests.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)

both_kinds = pytest.mark.parametrize("background", [False, True])


@both_kinds
def test_a_verb_is_applied_though_the_step_then_asks_to_wait(flow, workflows, background):
    def poll(ctx):
        if "job" not in ctx.variables:
            engine.set_variables(ctx.instance, {"job": Note.objects.create(text="submitted").pk})
        raise RetryLater("PT1M")

    flow.begin.then(flow.step(poll, background=background))
    instance = engine.start(flow)
    workflows.advance(minutes=3)
    assert notes() == ["submitted"]
    assert fresh(instance).variables == {"job": Note.objects.get().pk}


@both_kinds
def test_each_item_that_polls_keeps_its_own_branch_variables(flow, workflows, background):
    submitted = []

    def poll(ctx):
        if "job" in ctx.locals:
            return ctx.locals["job"]
        submitted.append(ctx.locals["item"])
        ctx.locals["job"] = -ctx.locals["item"]
        raise RetryLater("PT1M")

    flow.begin.then(flow.step(poll, background=background, for_each=ForEach("[1, 2]"), into="jobs"))
    instance = engine.start(flow)
    workflows.advance(minutes=3)
    assert submitted == [1, 2]
    assert fresh(instance).variables == {"jobs": [-1, -2]}


def test_an_inline_step_that_only_asks_to_wait_keeps_no_writes(flow):
    def poll(ctx):
        Note.objects.create(text="half")
        raise RetryLater("PT1M")

    flow.begin.then(flow.step(poll))
    engine.start(flow)
    assert notes() == []


def test_the_history_says_that_a_failed_steps_verb_was_dropped(flow, workflows):
    def work(ctx):
        engine.set_variables(ctx.instance, {"half": True})
        raise ConnectionError

    flow.begin.then(flow.step(work, background=True, retry=Retry(1)))
    instance = engine.start(flow)
    workflows.drain()
    assert fresh(instance).variables == {}
    assert "dropped" in events(instance, "request_refused")[0].data["message"]


def test_a_verb_from_a_task_that_an_async_step_left_running_takes_effect(flow, settings):
    tasks = []

    async def later(instance):
        while await instance.tokens.live().filter(node="leave").aexists():
            await asyncio.sleep(0.01)
        await engine.aset_variables(instance.pk, {"late": True})

    async def leave(ctx):
        tasks.append(asyncio.create_task(later(ctx.instance)))

    flow.begin.then(flow.step(leave, background=True)).then(flow.wait("main"))
    instance = engine.start(flow)
    with working(settings):
        wait_until(lambda: tasks and tasks[0].done())
    assert fresh(instance).variables == {"late": True}


def test_a_result_is_copied_when_its_step_returns(flow):
    reused = {}

    async def answer(ctx):
        await asyncio.sleep(0.05)
        reused["n"] = ctx.locals["item"]
        return reused

    each = ForEach(lambda ctx: range(20))
    flow.begin.then(flow.step(answer, background=True, for_each=each, into="all"))
    instance = engine.start(flow)
    Worker(concurrency=20).run(drain=True)
    assert fresh(instance).variables["all"] == [{"n": n} for n in range(20)]


class Unreadable(Mapping):
    def __getitem__(self, name):
        raise OSError("The stream is closed.")

    def __iter__(self):
        return iter("a")

    def __len__(self):
        return 1


def test_a_result_that_raises_as_it_is_read_is_an_incident_and_is_undone(flow, workflows):
    undone = []
    step = flow.step(lambda ctx: Unreadable(), id="s", background=True, compensate=undone.append)
    flow.begin.then(step)
    instance = engine.start(flow)
    workflows.drain()
    assert "The stream is closed." in incident(instance).message
    engine.cancel(instance)
    workflows.drain()
    assert len(undone) == 1


@pytest.mark.slow
@both_kinds
@pytest.mark.parametrize("after", [None, "soon", -1, float("nan"), datetime(2030, 1, 1)])  # noqa: DTZ001
def test_a_wait_that_makes_no_sense_is_a_failed_attempt(flow, workflows, background, after):
    retry = Retry(3, on=OSError)
    flow.begin.then(failing(flow, "s", RetryLater(after), background=background, retry=retry))
    instance = engine.start(flow)
    workflows.drain()
    assert not instance.incidents.exists()
    workflows.advance(hours=1)
    assert len(events(instance, "step_failed")) == 3
    assert "RetryLater" in incident(instance).message


def timed_out_somewhere():
    try:
        raise TimeoutError
    except TimeoutError as error:
        try:
            raise OSError("The client gave up.") from error
        except OSError as outer:
            return outer


@pytest.mark.parametrize(
    ("error", "count"),
    [(RetryLater("PT1M"), 1), (timed_out_somewhere(), 1), (ConnectionRefusedError(), 0)],
)
def test_a_step_that_may_have_had_an_effect_is_compensated(flow, workflows, error, count):
    undone = []
    create = failing(flow, "create", error, background=True, compensate=undone.append)
    flow.begin.then(create).after("PT10M").then(flow.compensate("undo"))
    instance = engine.start(flow)
    workflows.advance(minutes=11)
    assert len(undone) == count
    assert status(instance) == "completed"


@pytest.mark.parametrize("how", ["step", "end"])
@pytest.mark.parametrize("catcher", ["scope", "instance", "caller"])
def test_an_error_in_an_undo_branch_is_not_caught_outside_it(flow, workflows, how, catcher):
    scope = flow.begin.then(flow.scope("scope"))
    book = noting(scope, "book")
    scope.begin.then(book).then(scope.compensate("undo"))
    book.on_compensation().then(
        scope.end("refund", error="refused")
        if how == "end"
        else failing(scope, "refund", StepError("refused"))
    )
    root = flow
    if catcher == "caller":
        root = Workflow("caller")
        root.begin.then(root.call("call", flow)).on_error("refused").then(root.end("caught"))
    else:
        (scope if catcher == "scope" else flow.during).on_error().then(flow.end("caught"))
    instance = engine.start(root)
    workflows.drain()
    assert status(instance) == "running"
    stopped = instance.children.get() if catcher == "caller" else instance
    assert incident(stopped).node == "refund"


def test_an_error_in_an_undo_branch_can_be_caught_within_it(flow, workflows):
    book = flow.begin.then(noting(flow, "book"))
    book.then(flow.compensate("undo"))
    refund = book.on_compensation().then(failing(flow, "refund", StepError("refused")))
    refund.on_error().then(noting(flow, "voucher"))
    instance = engine.start(flow)
    workflows.drain()
    assert notes() == ["book", "voucher"]
    assert ending(instance) == ("completed", "")


def test_an_error_in_a_childs_cleanup_is_not_caught_by_its_parent(flow, workflows):
    child = Workflow("child")
    child.begin.then(child.wait("work"))
    child.cleanup.then(failing(child, "refund", StepError("refused")))
    flow.begin.then(flow.call("call", child)).on_error("refused").then(flow.end("caught"))
    instance = engine.start(flow).children.get()
    engine.cancel(instance)
    assert incident(instance).node == "refund"


@only_on("postgresql", "mysql")
@both_kinds
def test_a_step_that_never_gets_its_lock_pauses_and_then_opens_an_incident(
    flow, workflows, background
):
    row, runs = Note.objects.create(text="row"), []

    def lock(ctx):
        runs.append(ctx.attempt)
        with atomic():
            Note.objects.select_for_update(nowait=True).get(pk=row.pk)

    flow.begin.then(flow.wait("main")).then(flow.step(lock, background=background))
    instance = engine.start(flow)
    with uncommitted(lambda: Note.objects.select_for_update().get(pk=row.pk)):
        signal(instance, "main")
        workflows.drain()
        assert not instance.incidents.exists()
        workflows.advance(hours=1)
    assert "lock" in incident(instance).message
    assert set(runs) == {1}
    assert len(runs) < 30
    engine.retry(incident(instance))
    workflows.drain()
    assert status(instance) == "completed"


def test_a_redrive_starts_the_count_of_lock_failures_afresh(flow):
    flow.begin.then(failing(flow, "s"))
    instance = engine.start(flow)
    token = token_at(instance, "s")
    memo = token.memo | {"lock_failures": 15}
    Token.objects.filter(pk=token.pk, status=token.status).update(memo=memo)
    engine.fail(incident(instance))
    with offloading.enabled():
        again = engine.redrive(instance)
    assert TokenNotes(token_at(again, "s").memo).lock_failures == 0


def test_an_inline_step_keeps_the_row_that_it_notes_and_is_compensated(flow, workflows):
    def poll(ctx):
        if "job" not in ctx.locals:
            ctx.locals["job"] = Note.objects.create(text="submitted").pk
        raise RetryLater("PT1M")

    def undo(ctx):
        Note.objects.filter(pk=ctx.locals["job"]).update(text="withdrawn")

    flow.begin.then(flow.step(poll, compensate=undo)).after("PT5M").then(flow.compensate("undo"))
    engine.start(flow)
    assert notes() == ["submitted"]
    workflows.advance(minutes=6)
    assert notes() == ["withdrawn"]


def test_an_inline_step_keeps_no_writes_if_its_note_cannot_be_stored(flow):
    def poll(ctx):
        ctx.locals["job"] = [Note.objects.create(text="submitted").pk, object()]
        raise RetryLater("PT1M")

    flow.begin.then(flow.step(poll))
    assert incident(engine.start(flow)).kind == "bad_value"
    assert notes() == []
