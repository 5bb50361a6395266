"""PostgreSQL's shortcut leases what a full fetch would, or else nothing."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.db import connection, connections, transaction
from django.utils import timezone

from orchestra import ForEach, Limit, Workflow, engine
from orchestra.engine.turn import offloading
from orchestra.models import Token
from orchestra.store import fetching, one_trip
from orchestra.store.fetches import Fetched, FetchOptions
from orchestra.store.jobs import jobs_of
from orchestra.workers.sweeps import SWEEPS, runner
from tests.helpers import DAY, noting, only_on, tables, writes_nothing

pytestmark = [pytest.mark.django_db, only_on("postgresql")]


def background(name, **options):
    flow = Workflow(name)
    return flow.begin.then(noting(flow, "s", background=True, **options)), flow


def described(job):
    token, cluster = job.token, job.cluster and sorted(token.id for token in job.cluster)
    return job.lease, vars(token.stored) | {"instance": vars(token.instance.stored)}, cluster


@pytest.mark.parametrize("queue", [None, "default", "mail"])
@pytest.mark.parametrize("max_jobs", [1, 3, 50])
def test_both_ways_lease_the_same_jobs_alike(flow, time_machine, queue, max_jobs):
    time_machine.move_to(timezone.now(), tick=False)
    watched, with_a_timer = background("watched")
    watched.after(DAY)
    flow.begin.then(flow.timer("t", after="PT0S")).then(noting(flow, "inline"))
    for workflow in (
        background("plain")[1],
        background("short", timeout="PT1.000001S")[1],
        background("long", timeout="P400D")[1],
        background("mail", queue="mail")[1],
        background("item", for_each=ForEach("[1]"))[1],
        with_a_timer,
        flow,
    ):
        time_machine.shift(timedelta(seconds=1))
        engine.start(workflow, variables={"day": DAY})
    engine.suspend(engine.start("plain"))
    time_machine.shift(timedelta(seconds=1))
    engine.start("plain", defer=True)
    with offloading.enabled():
        runner.run(SWEEPS["timeouts"])
    found = []
    for fetch in (fetching.fetch_jobs, one_trip.fetch):
        with transaction.atomic():
            jobs = jobs_of(fetch("default", FetchOptions(queue, max_jobs)))
            found.append(([described(job) for job in jobs], tables()))
            transaction.set_rollback(True)
    assert len(found[0][0]) == min(max_jobs, {None: 8, "default": 7, "mail": 2}[queue])
    assert found[1] == found[0]


@pytest.mark.parametrize(
    "make_unusual",
    [
        lambda: engine.start("plain", priority=1),
        lambda: engine.start("plain", priority=-1),
        lambda: engine.start("plain", tenant="acme"),
        lambda: engine.start(background("limited", limit=Limit(concurrency=1))[1]),
        lambda: engine.pause(workflow="plain"),
        lambda: engine.start("plain").tokens.update(memo={"lapses": 2}),
    ],
)
def test_the_shortcut_leaves_every_other_case_to_a_full_fetch(make_unusual):
    engine.start(background("plain")[1])
    make_unusual()
    with writes_nothing():
        assert one_trip.fetch("default", FetchOptions(max_jobs=5)) is None


def test_an_external_job_is_neither_leased_nor_in_the_way(flow):
    flow.begin.then(flow.external("s", "topic"))
    engine.start(flow)
    instance = engine.start(background("plain")[1])
    assert len(one_trip.fetch("default", FetchOptions(max_jobs=5)).jobs) == 1
    assert Token.objects.get(status="running").instance == instance


def test_the_planner_is_left_as_it_was_in_a_callers_transaction():
    one_trip.fetch("default", FetchOptions())
    with connection.cursor() as cursor:
        cursor.execute("SHOW enable_seqscan")
        assert cursor.fetchone() == ("on",)


@pytest.mark.parametrize("hour", [0.9, 1.3])
def test_a_timeout_is_as_long_while_the_connections_clocks_change(time_machine, monkeypatch, hour):
    now = datetime(2027, 10, 31, tzinfo=UTC) + timedelta(hours=hour)
    time_machine.move_to(now, tick=False)
    engine.start(background("short", timeout="PT10M")[1])
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL TIME ZONE 'Europe/Berlin'")
    monkeypatch.setattr(connections["default"], "timezone", ZoneInfo("Europe/Berlin"))
    [job] = jobs_of(one_trip.fetch("default", FetchOptions()))
    assert job.lease.deadline.astimezone(UTC) == now + timedelta(minutes=10)


def test_a_job_that_is_not_ready_is_not_leased_again():
    instance = engine.start(background("plain")[1])
    [(lease, _)] = one_trip.fetch("default", FetchOptions()).jobs
    with writes_nothing():
        assert one_trip.lease("default", [lease.token_id], Fetched()) == 0
    assert instance.tokens.get().fence == lease.fence
