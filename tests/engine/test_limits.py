"""Limits, priorities and tenants: which job a claim takes next."""

import os
from decimal import Decimal
from uuid import uuid4

import pytest
from django.core import checks
from django.utils import timezone
from prometheus_client import CollectorRegistry

from orchestra import Limit, Workflow, engine
from orchestra.exceptions import DefinitionError, InvalidInput
from orchestra.metrics import OrchestraCollector
from orchestra.models import Token
from orchestra.models.limit import LimitUse
from orchestra.reading.health import doctor
from orchestra.store import fetching
from orchestra.store.fetching import FetchOptions
from orchestra.store.jobs import jobs_of
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.database import ALIAS, connection
from tests.helpers import HOUR, failing, incident, notes, noting, only_on, status, writes_nothing

pytestmark = pytest.mark.django_db


def limited(flow, **limit):
    flow.begin.then(noting(flow, "s", background=True, limit=Limit(**limit)))
    return flow


def plain(name="plain"):
    flow = Workflow(name)
    flow.begin.then(noting(flow, name, background=True))
    return flow


def claim(most=16):
    return jobs_of(fetching.fetch_jobs(ALIAS, FetchOptions(max_jobs=most)))


def start(flow, count, **options):
    return [engine.start(flow, **options) for _ in range(count)]


def test_a_place_comes_free_when_its_step_reports(flow):
    start(limited(flow, concurrency=2), 4)
    first, _ = claim()
    assert claim() == []
    assert sorted(Token.objects.values_list("attempts", flat=True)) == [0, 0, 1, 1]
    jobs.perform(first, Heartbeat())
    assert len(claim()) == 1


def test_a_withdrawn_step_keeps_its_place_until_it_reports(flow):
    start(limited(flow, concurrency=1), 2)
    [job] = claim()
    engine.cancel(job.token.instance.id)
    assert claim() == []
    jobs.perform(job, Heartbeat())
    assert len(claim()) == 1


def test_a_rate_holds_after_an_outage(flow, workflows):
    limited(flow, rate=3, per="PT1M")
    start(flow, 1)
    workflows.advance(hours=5)
    start(flow, 10)
    workflows.advance(seconds=59)
    assert len(notes()) == 1 + 3
    workflows.advance(seconds=61)
    assert len(notes()) == 1 + 9


def test_the_next_step_of_an_instance_is_held_to_its_limit_too(flow, workflows):
    limit = Limit(rate=1, per="PT1H", name="service")
    first, second = (noting(flow, id, background=True, limit=limit) for id in "ab")
    flow.begin.then(first).then(second)
    engine.start(flow)
    workflows.drain()
    assert notes() == ["a"]
    workflows.advance(hours=1)
    assert notes() == ["a", "b"]


def test_each_key_has_its_own_limit_which_tenants_share(flow):
    limited(flow, concurrency=1, key="host")
    for host, tenant in [("a", "x"), ("a", "y"), ("b", "x"), ("b", "x")]:
        engine.start(flow, variables={"host": host}, tenant=tenant)
    assert sorted(job.token.instance.variables["host"] for job in claim()) == ["a", "b"]


def test_a_retry_after_a_bad_key_does_not_slip_past_the_limit(flow):
    limited(flow, concurrency=1, key="host")
    engine.start(flow, variables={"host": "a"})
    broken = engine.start(flow)
    engine.retry(incident(broken), variables={"host": "a"})
    assert len(claim()) == 1


def test_very_many_keys_that_are_held_back_keep_no_other_waiting(flow, workflows):
    limited(flow, rate=1, per="P1D", key="n")
    engine.start_many(flow, ({"variables": {"n": n % 100}} for n in range(200)))
    workflows.drain()
    assert len(notes()) == 100
    engine.start(flow, variables={"n": "new"})
    assert len(claim()) == 1


def test_a_long_line_that_is_held_back_is_left_as_it_is(flow, workflows):
    limited(flow, rate=1, per="P1D", key="n")
    for key in range(12):
        start(flow, 12, variables={"n": key})
    workflows.drain()
    with writes_nothing():
        assert fetching.fetch_jobs(ALIAS, FetchOptions(max_jobs=16)).again_at > timezone.now()
    assert Token.objects.filter(due_at__lte=timezone.now()).count() == 12 * 11


def test_a_migration_brings_a_waiting_job_under_the_new_limit(flow):
    flow.begin.then(noting(flow, "s", background=True))
    instances = start(flow, 3)
    limited(Workflow("w", replace=True), concurrency=1)
    for instance in instances:
        engine.migrate(instance)
    assert len(claim()) == 1


def test_a_limits_row_is_deleted_once_it_counts_nothing(flow, workflows):
    start(limited(flow, rate=1, per="P1D"), 1)
    workflows.advance(hours=23)
    assert LimitUse.objects.count() == 1
    workflows.advance(hours=3)
    assert LimitUse.objects.count() == 0


def test_a_higher_priority_goes_first(workflows):
    for name, priority in [("low", -5), ("usual", 0), ("top", 100), ("high", 1)]:
        engine.start(plain(name), priority=priority)
    workflows.drain()
    assert notes() == ["top", "high", "usual", "low"]


def test_children_and_successors_keep_their_priority(flow, workflows):
    child = Workflow("child")
    child.begin.then(failing(child, "s", background=True))
    again = flow.choice("again")
    flow.begin.then(again).when("not defined(second)").then(
        flow.assign("note", {"second": "true"})
    ).then(flow.end("anew", continue_as_new=True))
    again.otherwise().then(flow.call("c", child))
    engine.start(plain())
    engine.start(flow, priority=7)
    [job] = claim(1)
    assert (job.token.instance.workflow, job.token.instance.priority) == ("child", 7)


def test_tenants_take_turns():
    flow = plain()
    start(flow, 6, tenant="backfill")
    start(flow, 2, tenant="other")
    start(flow, 2)
    order = [claim(1)[0].token.instance.tenant for _ in range(10)]
    assert sorted(order[:3]) == sorted(order[3:6]) == ["", "backfill", "other"]


def test_a_claim_is_filled_from_one_tenant_if_the_others_have_little():
    flow = plain()
    start(flow, 20, tenant="backfill")
    start(flow, 1, tenant="other")
    tenants = [job.token.instance.tenant for job in claim()]
    assert (tenants.count("backfill"), tenants.count("other")) == (15, 1)


def rows_read():
    with connection.cursor() as cursor:
        if connection.vendor == "mysql":
            cursor.execute(
                "SHOW SESSION STATUS WHERE variable_name REGEXP '^Handler_(read|icp_att)'"
            )
            return sum(int(count) for _, count in cursor.fetchall())
        cursor.execute(
            "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
            " WHERE relname LIKE 'orchestra_token%%'"
        )
        return cursor.fetchone()[0]


def copy_the_last_job(count):
    job = Token.objects.values().latest("pk")
    Token.objects.bulk_create((Token(**job | {"id": uuid4()}) for _ in range(count)), 2_000)


@only_on("postgresql", "mysql")
@pytest.mark.leaves_damage
@pytest.mark.parametrize("queue", [None, "default"])
@pytest.mark.parametrize("backlog", ["limit", "tenant", "plain"])
def test_a_claim_reads_none_of_a_backlog_that_is_not_its_business(flow, backlog, queue):
    if connection.vendor == "postgresql":  # Or the dead rows of earlier tests would be counted.
        connection.cursor().execute("TRUNCATE orchestra_token CASCADE")
    if backlog == "limit":
        start(limited(flow, concurrency=1), 2)
        claim()
    else:
        engine.start(plain("backfill"), tenant="backfill" if backlog == "tenant" else "")
    copy_the_last_job(int(os.environ.get("ORCHESTRA_BACKLOG", 5_000)))
    other = plain()
    for is_analysed in (False, True):
        if is_analysed and connection.vendor == "postgresql":
            connection.cursor().execute("ANALYZE orchestra_token")
        wanted = {engine.start(other, tenant=tenant).pk for tenant in ("a", "b")}
        if backlog != "plain":
            wanted.add(engine.start(other).pk)
        before = rows_read()
        claimed = fetching.fetch_jobs(ALIAS, FetchOptions(queue, 4)).jobs
        assert rows_read() - before < 200
        assert wanted <= {job["instance_id"] for _, job in claimed}


def test_the_doctor_tells_a_held_job_from_one_that_no_worker_takes(flow, time_machine):
    def warns():
        return any("has been due" in warning for warning in doctor.warnings(ALIAS))

    start(limited(flow, rate=1, per="PT1H"), 2)
    jobs.perform(claim()[0], Heartbeat())
    time_machine.move_to(timezone.now() + HOUR / 2)
    assert not warns()
    time_machine.move_to(timezone.now() + HOUR)
    assert warns()


def test_the_admin_and_the_metrics_say_what_holds_a_job(flow, admin_client):
    instances = start(limited(flow, concurrency=1, rate=9, per="PT1M", name="bank"), 4)
    claim()
    page = admin_client.get(f"/admin/orchestra/instance/{instances[-1].pk}/change/").text
    assert (
        "under the limit “bank” (1 at once, 9 in 1\xa0minute), whose places are all taken" in page
    )
    assert "with 2 jobs ahead of it" in page
    assert "behind the limit “bank”" in admin_client.get("/admin/orchestra/").text
    metrics = CollectorRegistry()
    metrics.register(OrchestraCollector())
    assert metrics.get_sample_value("orchestra_limit_backlog_jobs", {"limit": "bank"}) == 3
    assert metrics.get_sample_value("orchestra_backlog_jobs", {"queue": "default"}) == 3


def test_a_secret_key_is_not_shown(flow, admin_client):
    limited(flow, concurrency=1, key="api_key")
    instance = engine.start(flow, variables={"api_key": "s3cret-value"})
    page = admin_client.get(f"/admin/orchestra/instance/{instance.pk}/change/").text
    assert "under the limit" in page
    assert "s3cret-value" not in page


@pytest.mark.parametrize(
    ("limit", "cause"),
    [({"rate": -1}, "rate"), ({}, "hold nothing back"), ({"rate": 1, "per": "PT0S"}, "no time")],
)
def test_a_bad_limit_is_refused(flow, limit, cause):
    with writes_nothing(), pytest.raises(DefinitionError, match=cause):
        engine.start(limited(flow, **limit))


def test_an_inline_step_has_no_limit(flow):
    flow.begin.then(noting(flow, "s", limit=Limit(rate=1)))
    with pytest.raises(DefinitionError, match="inline step cannot have a limit"):
        engine.start(flow)


def test_steps_that_share_a_limit_must_agree_on_it(flow):
    limited(flow, rate=1, name="bank")
    limited(Workflow("other"), rate=2, name="bank")
    assert "orchestra.E015" in [message.id for message in checks.run_checks()]


@pytest.mark.parametrize("priority", [101, -101, 1.5, "1", True, None])
def test_a_bad_priority_is_refused(priority):
    flow = plain()
    with writes_nothing(), pytest.raises(InvalidInput, match="from -100 to 100"):
        engine.start(flow, priority=priority)
    assert status(engine.start(flow, priority=-100)) == "running"


def test_equal_numbers_are_one_key(flow):
    limited(flow, concurrency=1, key="n")
    for key in (7, Decimal("7.00"), 7.0, "7", 70):
        engine.start(flow, variables={"n": key})
    assert len(claim()) == 2
