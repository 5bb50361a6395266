import signal

import pytest
from celery import Celery
from django.db import transaction
from redis import Redis

from orchestra import Limit, beat, engine, tasks
from orchestra.engine import wake
from orchestra.engine.wake import redis as wake_redis
from orchestra.models import Sweep
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.worker import Worker
from tests.helpers import notes, noting, status
from tests.races.tools import Gate, Racer
from tests.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def app(redis, settings):
    settings.ORCHESTRA = {"WAKE": "celery", "REDIS_CACHE": "default"}
    with Celery(broker=redis.url, backend=redis.url, fixups=[]) as app:
        app.set_default()
        yield app


@pytest.mark.parametrize(
    "scheduler",
    ["celery.beat:PersistentScheduler", "django_celery_beat.schedulers:DatabaseScheduler"],
)
def test_a_real_worker_and_beat_run_a_step_and_a_timer(world, spawn, redis, scheduler, tmp_path):
    celery, env = (
        ("-m", "celery", "-A", "project.celery"),
        {"REDIS_URL": redis.url, "ORCHESTRA_WAKE": "celery"},
    )
    spawn(
        *celery,
        "worker",
        "-c",
        "1",
        "-Q",
        "celery,mail",
        "--without-mingle",
        "--without-gossip",
        **env,
    )
    spawn(*celery, "beat", "-S", scheduler, "-s", tmp_path / "beat", **env)
    instance = world.start("return", "timed")  # This process sends no hint, so beat must find it.
    wait_until(lambda: status(instance) == "completed", 90)
    assert world.marks() == ["started"] * 2
    assert Sweep.objects.filter(name="timeouts").exists() is True


def test_under_a_time_limit_each_step_has_the_whole_of_it(world, spawn, redis):
    instances = [world.start(2, "takes a while") for _ in range(3)]
    celery = ("-m", "celery", "-A", "project.celery")
    env = {"REDIS_URL": redis.url, "ORCHESTRA_WAKE": "celery", "settings": {"LEASE": 30}}
    spawn(*celery, "worker", "-c", "1", "--soft-time-limit", "5", "--without-mingle", **env)
    spawn(*celery, "call", "orchestra.tasks.work", **env)
    wait_until(lambda: {status(instance) for instance in instances} == {"completed"}, 90)
    assert world.marks(1) == ["1"] * 3


def test_tasks_do_not_pile_up_behind_a_rate(app, redis, flow, transactional_db, settings):
    settings.ORCHESTRA = {}
    flow.begin.then(noting(flow, "s", background=True, limit=Limit(rate=1, per="PT9S")))
    for _ in range(5):
        engine.start(flow)
    for _ in range(3):
        tasks.work("default")
    assert notes() == ["s"]
    wait_until(lambda: Redis.from_url(redis.url).llen("celery"))
    assert Redis.from_url(redis.url).llen("celery") == 1


def test_beat_has_a_job_for_each_sweep():
    assert [entry["args"] for entry in beat.schedule().values()] == [
        [],
        *([name] for name in SWEEPS),
    ]


def test_a_hint_is_published_after_the_commit_and_to_the_steps_queue(
    app, redis, flow, transactional_db
):
    flow.begin.then(
        noting(flow, "a", background=True), noting(flow, "b", background=True, queue="mail")
    )
    broker = Redis.from_url(redis.url)
    for commit in (False, True):
        with transaction.atomic():
            engine.start(flow)
            transaction.set_rollback(not commit)
        if not commit:
            assert broker.keys() == []
    wait_until(lambda: (broker.llen("celery"), broker.llen("mail")) == (1, 1))


def test_eager_mode_does_not_recurse(app, flow, transactional_db):
    app.conf.task_always_eager = True
    step = flow.step(lambda ctx: {"n": ctx.variables["n"] + 1}, id="s", background=True)
    flow.begin.then(step).when("n < 60").then(step)
    step.otherwise().then(flow.end("end"))
    assert status(engine.start(flow, variables={"n": 0})) == "completed"


@pytest.mark.parametrize("how", ["celery", "redis"])
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["down", "frozen"])
def test_requests_and_sweeps_go_on_without_the_broker(
    app, redis, settings, flow, transactional_db, how, fault, monkeypatch
):
    settings.ORCHESTRA = {"WAKE": how, "REDIS_CACHE": "default"}
    # No socket ever gives up, so a request that waited for one would never finish.
    monkeypatch.setattr(f"orchestra.engine.wake.{how}.SOCKET_TIMEOUT", 3600)
    flow.begin.then(flow.timer("t", after="PT0S")).then(noting(flow, "b", background=True))
    flow.begin.then(noting(flow, "a", background=True))
    redis.send(fault)
    instance = Racer(lambda: engine.start(flow)).outcome()
    assert wake.breaker.resting_until > 0
    tasks.sweep("timeouts")
    tasks.work()
    assert status(instance) == "completed"
    assert notes() == ["a", "b"]


def test_redis_wakes_a_worker_that_would_not_poll(redis, settings, flow, transactional_db, request):
    settings.ORCHESTRA = {"WAKE": "redis", "POLL": 3600}
    flow.begin.then(noting(flow, "a", background=True))
    running = Worker()
    racer = Racer(running.run)
    request.addfinalizer(running.stopping.set)
    wait_until(
        lambda: (
            Redis.from_url(redis.url).pubsub_channels()
            and Sweep.objects.exclude(last_run_at=None).count() == sum(map(beat.is_on, SWEEPS))
        )
    )
    for _ in range(2):
        instance = engine.start(flow)
        wait_until(lambda: status(instance) == "completed")  # noqa: B023
    running.stopping.set()
    assert racer.outcome() is None


def test_the_sweep_lock_spares_a_duplicate_and_expires(redis, settings, db):
    settings.ORCHESTRA = {"REDIS_CACHE": "default"}
    server = Redis.from_url(redis.url)
    with wake.turn_to_sweep("timeouts") as ours:
        runner.run_unless_running(SWEEPS["timeouts"])
        assert ours is True
        assert Sweep.objects.count() == 0
        assert 0 < server.ttl(*server.keys()) <= 30
    runner.run_unless_running(SWEEPS["timeouts"])
    assert Sweep.objects.count() == 1


def test_a_sweep_lock_that_is_granted_late_is_given_back(redis, settings, db, monkeypatch):
    settings.ORCHESTRA = {"WAKE": "redis"}
    gate, server = Gate(), wake_redis._server
    monkeypatch.setattr(wake_redis, "_server", lambda name: gate.pause() or server(name))
    with wake.turn_to_sweep("timeouts") as ours:
        assert ours
    gate.open()
    wait_until(lambda: not wake.breaker.resting_until)
    with wake.turn_to_sweep("timeouts") as ours:
        assert ours


def test_late_acknowledgement_runs_no_step_twice(world, spawn, redis, tmp_path):
    """The task of a process that dies is delivered again, while the job's lease is still live."""
    (tmp_path / "late.py").write_text(
        "from project.celery import app\n"
        "app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True)\n"
    )
    celery = ("-m", "celery", "-A", "late")
    env = {"REDIS_URL": redis.url, "ORCHESTRA_WAKE": "celery", "settings": {"LEASE": 600}}
    env["PYTHONPATH"] = str(tmp_path)
    dies, follows = world.start("die"), world.start("return")
    spawn(*celery, "worker", "-c", "1", "--without-mingle", "--without-gossip", **env)
    spawn(*celery, "call", "orchestra.tasks.work", **env)
    wait_until(lambda: status(follows) == "completed", 90)  # Only the second delivery can run it.
    assert world.marks(1) == ["1", "1"]
    assert dies.tokens.live().get().attempts == 1
