import pytest
from asgiref.sync import async_to_sync
from django.test.utils import CaptureQueriesContext

from orchestra import ForEach, Limit, Workflow, engine
from orchestra.core.kernel import partitions
from orchestra.definition.registry import registry
from orchestra.engine import wake
from orchestra.exceptions import InvalidInput, NotFound
from orchestra.models import Event, Pause, Token
from orchestra.store import fetching, pauses
from orchestra.store.database import alias
from orchestra.store.fetching import FetchOptions
from orchestra.workers import external
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.sweeps import SWEEPS, runner
from tests import jobs
from tests.database import connection
from tests.helpers import ending, fresh, notes, noting, signal, status, waiting, writes_nothing

pytestmark = pytest.mark.django_db

either_pause = pytest.mark.parametrize("what", [{"queue": "mail"}, {"workflow": "w"}], ids=str)


def job(flow, id, queue="mail", **options):
    return noting(flow, id, background=True, queue=queue, **options)


@pytest.fixture
def mailing(flow):
    flow.begin.then(job(flow, "send"))
    return flow


@pytest.fixture
def other():
    other = Workflow("other")
    other.begin.then(job(other, "other", queue="default"))
    return other


def leased(max_jobs=1, queue=None):
    fetched = fetching.fetch_jobs(alias(), FetchOptions(queue, max_jobs))
    return [columns["instance_id"] for _, columns in fetched.jobs]


def aside():
    return Token.objects.live().filter(line__gt=partitions.ASIDE).count()


@either_pause
@pytest.mark.parametrize("options", [{}, {"tenant": "acme", "priority": 3}], ids=str)
def test_a_paused_job_waits_untouched_and_the_jobs_behind_it_run(
    mailing, other, workflows, what, options
):
    instance = engine.start(mailing, **options)
    engine.start(other, **options)
    before = instance.tokens.values().get()
    history = instance.events.count()
    engine.pause(**what)
    workflows.advance(hours=1)
    assert notes() == ["other"]
    assert instance.tokens.values().get() | {"line": before["line"]} == before
    assert instance.events.count() == history
    assert engine.unpause(**what) is True
    workflows.drain()
    assert notes() == ["other", "send"]
    assert not Pause.objects.exists()


def test_a_paused_workflow_does_not_hold_up_another_on_its_queue(mailing):
    twin = Workflow("twin")
    twin.begin.then(job(twin, "send"))
    ids = [engine.start(flow).pk for flow in (mailing, twin) * 3]
    engine.pause(workflow=mailing)
    assert leased(10, "mail") == ids[1::2]


@either_pause
def test_jobs_keep_their_order_and_priority_through_a_pause(mailing, workflows, what):
    ids = []
    for priority in (0, 0, -1, 5, 0):
        ids.append(engine.start(mailing, priority=priority).pk)
        workflows._clock.shift(1)
    engine.pause(**what)
    assert leased(5) == []
    assert aside() == 5
    engine.unpause(**what)
    workflows._commit()
    assert leased(5) == [ids[n] for n in (3, 0, 1, 4, 2)]


def test_a_backlog_is_set_aside_over_several_fetches_each_of_which_gets_past_it(
    mailing, other, monkeypatch
):
    monkeypatch.setattr(pauses, "LOOKAHEADS", (2, 4))
    engine.pause(workflow=mailing)
    for _ in range(10):
        engine.start(mailing)
    behind = [engine.start(other).pk for _ in range(3)]
    assert leased() == behind[:1]
    assert aside() == 6
    assert leased() == behind[1:2]
    assert aside() == 10
    with CaptureQueriesContext(connection) as queries:
        assert leased() == behind[2:]
    assert sum("orchestra_pause" in query["sql"] for query in queries) == 1


def test_many_small_paused_partitions_are_set_aside_together(flow, other):
    each = ForEach(lambda ctx: list(range(100)))
    limit = Limit(concurrency=1, key=lambda ctx: ctx.locals["item"])
    flow.begin.then(job(flow, "send", for_each=each, limit=limit))
    engine.start(flow)
    engine.pause(workflow=flow)
    assert leased() == []
    assert aside() == 100


@either_pause
def test_a_chain_of_jobs_stops_after_the_step_during_which_it_is_paused(flow, workflows, what):
    pause = flow.step(lambda ctx: engine.pause(**what) and None, id="pause", background=True)
    flow.begin.then(pause).then(job(flow, "send"))
    instance = engine.start(flow)
    workflows.drain()
    assert waiting(instance) == ["send"]
    assert instance.tokens.live().get().attempts == 0
    engine.unpause(**what)
    workflows.drain()
    assert notes() == ["send"]


def test_a_job_under_two_pauses_waits_for_both_to_end(mailing, workflows):
    instance = engine.start(mailing)
    engine.pause(queue="mail")
    engine.pause(workflow=mailing)
    workflows.drain()
    engine.unpause(queue="mail")
    workflows.drain()
    assert status(instance) == "running"
    engine.unpause(workflow=mailing)
    workflows.drain()
    assert status(instance) == "completed"


def test_an_external_job_is_held_and_its_topic_stays_known(flow, workflows):
    flow.begin.then(flow.external("print", topic="print"))
    instance = engine.start(flow)
    engine.pause(workflow=flow)
    assert external.fetch(FetchOptions(topic="print", worker="printer")) == []
    assert aside() == 1
    defined = registry.pop("w")
    external.check_topic("print")
    registry["w"] = defined
    engine.unpause(workflow=flow)
    workflows.answer("print")
    assert status(instance) == "completed"


def test_tasks_timers_messages_and_inline_steps_go_on(flow, workflows):
    last = flow.begin.then(flow.wait("w")).then(flow.timer("t", after="PT1H"))
    last.then(flow.receive("r", "go")).then(noting(flow, "inline")).then(job(flow, "send"))
    engine.pause(workflow=flow)
    engine.pause(queue="default")
    instance = engine.start(flow, defer=True)
    workflows.drain()
    signal(instance, "w")
    workflows.advance(hours=1)
    engine.send("go")
    workflows.drain()
    assert notes() == ["inline"]
    assert waiting(instance) == ["send"]


@either_pause
def test_compensations_and_the_cleanup_run(flow, workflows, what):
    undone = []
    flow.begin.then(job(flow, "pay", compensate=undone.append)).then(job(flow, "ship"))
    flow.cleanup.then(job(flow, "tidy"))
    instance = engine.start(flow)
    jobs.perform(jobs.fetch_one(), Heartbeat())
    engine.pause(**what)
    workflows.drain()
    engine.cancel(instance)
    workflows.drain()
    assert notes() == ["pay", "tidy"]
    assert len(undone) == 1
    assert ending(instance) == ("cancelled", "completed")


def test_a_running_instance_compensates_by_function_branch_and_child(flow, workflows):
    undone = []
    refund = Workflow("refund")
    refund.begin.then(job(refund, "refund"))
    book = noting(flow, "book")
    book.on_compensation().then(job(flow, "unbook")).then(flow.call("call", refund))
    last = flow.begin.then(noting(flow, "pay", compensate=undone.append)).then(book)
    last.then(flow.compensate("undo")).then(flow.wait("w")).then(job(flow, "onward"))
    for what in ({"queue": "mail"}, {"queue": "default"}, {"workflow": flow}):
        engine.pause(**what)
    instance = engine.start(flow)
    workflows.drain()
    signal(instance, "w")
    workflows.drain()
    assert notes() == ["pay", "book", "unbook", "refund"]
    assert len(undone) == 1
    assert waiting(instance) == ["onward"]


def test_a_child_of_a_cleanup_runs(flow, workflows):
    child = Workflow("child")
    child.begin.then(job(child, "tidy"))
    flow.begin.then(flow.wait("w"))
    flow.cleanup.then(flow.call("call", child))
    instance = engine.start(flow)
    engine.pause(queue="mail")
    engine.cancel(instance)
    workflows.drain()
    assert ending(instance) == ("cancelled", "completed")


def test_a_job_that_is_set_aside_can_be_suspended_and_resumed(mailing, workflows):
    instance = engine.start(mailing)
    engine.pause(queue="mail")
    workflows.drain()
    engine.suspend(instance)
    engine.resume(instance)
    workflows.drain()
    engine.suspend(instance)
    engine.unpause(queue="mail")
    workflows.drain()
    assert notes() == []
    engine.resume(instance)
    workflows.drain()
    assert notes() == ["send"]


def test_a_sweep_puts_back_what_an_interrupted_unpause_left_aside(mailing, other):
    instance, still_paused = engine.start(mailing), engine.start(other)
    pause = engine.pause(queue="mail")
    engine.pause(workflow=other)
    assert leased() == []
    pauses.remove(alias(), pause.pk)
    runner.run(SWEEPS["stalled"])
    assert leased(2) == [instance.pk]
    assert partitions.is_aside(still_paused.tokens.get().line)
    assert not Event.objects.filter(kind="incident_opened").exists()


def test_unpausing_wakes_the_workers(mailing, workflows):
    engine.start(mailing)
    engine.pause(workflow=mailing)
    workflows.drain()
    hints = []
    with wake.listening(hints.append, None):
        engine.unpause(workflow=mailing)
        workflows._commit()
    assert set(hints) == {"mail"}


def test_a_pause_says_who_and_why_and_a_second_one_keeps_its_beginning(
    mailing, workflows, user, caplog
):
    first = engine.pause(workflow=mailing, starts=True)
    workflows.advance(hours=1)
    second = async_to_sync(engine.apause)(workflow="w", by=user, reason="The relay is down.")
    assert second == Pause.objects.get()
    assert second.created_at == first.created_at
    assert second.created_by == user
    assert second.reason == "The relay is down."
    assert not second.starts
    assert async_to_sync(engine.aunpause)(workflow="w", reason="It is back.") is True
    assert engine.unpause(workflow="w") is False
    workflows.drain()
    assert [record.event for record in caplog.records] == ["paused", "paused", "unpaused"]
    assert "It is back." in caplog.records[-1].message


def test_forgetting_a_person_unlinks_their_pause(mailing, user):
    pause = engine.pause(queue="mail", by=user)
    engine.forget(user)
    assert fresh(pause).created_by is None


def test_what_the_code_no_longer_has_can_be_paused_while_it_has_jobs_and_then_unpaused(mailing):
    instance = engine.start(mailing)
    del registry["w"]
    engine.pause(queue="mail")
    engine.pause(workflow="w")
    engine.terminate(instance)
    assert engine.unpause(queue="mail")
    assert engine.unpause(workflow="w")


@pytest.mark.parametrize("verb", [engine.pause, engine.unpause])
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, InvalidInput, "either a queue or a workflow"),
        ({"queue": "mail", "workflow": "w"}, InvalidInput, "but not both"),
        ({"queue": "mial"}, NotFound, "no queue 'mial'. Did you mean 'mail'"),
        ({"queue": "Mail"}, NotFound, "Did you mean 'mail'"),
        ({"queue": ""}, NotFound, "no queue ''"),
        ({"queue": "other"}, NotFound, "Did you mean the workflow of that name"),
        ({"workflow": "mail"}, NotFound, "Did you mean the queue of that name"),
        ({"workflow": "othre"}, NotFound, "no workflow 'othre'. Did you mean 'other'"),
        ({"queue": ["mail"]}, InvalidInput, "queue must be text"),
        ({"workflow": "w\0"}, InvalidInput, "workflow contains NUL"),
        ({"queue": "mail", "by": "ann"}, InvalidInput, "Expected a saved user"),
    ],
)
def test_a_bad_argument_is_named(mailing, other, verb, arguments, error, message):
    with writes_nothing(), pytest.raises(error, match=message):
        verb(**arguments)


def test_only_a_workflow_refuses_starts(mailing):
    with pytest.raises(InvalidInput, match="Only a workflow can refuse starts"):
        engine.pause(queue="mail", starts=True)
    with pytest.raises(InvalidInput, match="starts is True or False, not 'no'"):
        engine.pause(workflow="w", starts="no")


def test_one_fetch_sets_aside_only_some_hundreds_of_jobs(flow, other):
    flow.begin.then(job(flow, "send", for_each=ForEach(lambda ctx: list(range(700)))))
    engine.start(flow)
    engine.pause(workflow=flow)
    behind = engine.start(other)
    assert leased() == [behind.pk]
    assert 500 < aside() < 700
