"""Work that has stopped with no incident is reported by the doctor and the overview."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from orchestra import Limit, Workflow, engine
from orchestra.reading.health import doctor
from orchestra.store.fetching import FetchOptions
from orchestra.workers import external
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.database import ALIAS
from tests.helpers import DAY, HOUR, incident, noting, token_at

pytestmark = pytest.mark.django_db

MINUTE = timedelta(minutes=1)


@pytest.fixture
def run_for(time_machine):
    """Let time pass while a worker renews the leases of these jobs."""

    def run_for(span, *running):
        time_machine.move_to(timezone.now() + span)
        heartbeat = Heartbeat()
        for job in running:
            heartbeat.keep(job.lease)
        heartbeat.beat()

    return run_for


def warnings(words):
    return [line for line in doctor.warnings(ALIAS) if words in line]


def test_a_step_with_no_timeout_is_reported_after_an_hour(flow, run_for, admin_client):
    flow.begin.then(noting(flow, "export", background=True))
    instance = engine.start(flow)
    run_for(DAY)  # Time in the queue does not count.
    job = jobs.fetch_one()
    run_for(59 * MINUTE, job)
    assert warnings("over an hour") == []
    run_for(2 * MINUTE, job)
    [warning] = warnings("over an hour")
    assert f"'export' of instance {instance.pk}" in warning
    overview = admin_client.get(reverse("admin:app_list", args=["orchestra"])).text
    assert "<b>1</b> Steps running for over an hour" in overview
    listed = admin_client.get(reverse("admin:orchestra_token_changelist"), {"failing": "hung"})
    assert list(listed.context["cl"].result_list) == [token_at(instance, "export")]


def test_a_step_that_is_within_its_timeout_is_not(flow, run_for):
    flow.begin.then(noting(flow, "export", background=True, timeout=DAY))
    engine.start(flow)
    run_for(2 * HOUR, jobs.fetch_one())
    assert warnings("over an hour") == []


def test_a_withdrawn_step_that_holds_up_a_cleanup_is_reported(flow, run_for):
    flow.begin.then(noting(flow, "book", background=True, compensate=lambda ctx: None))
    instance = engine.start(flow)
    job = jobs.fetch_one()
    engine.cancel(instance)
    run_for(2 * HOUR, job)
    assert len(warnings("over an hour")) == 1


def share_a_limit(limit, **second):
    """Start a job on the queue "served" and one elsewhere, under one limit."""
    served, other = Workflow("served"), Workflow("other")
    served.begin.then(noting(served, "s", background=True, queue="served", limit=limit))
    if "topic" in second:
        other.begin.then(other.external("s", second["topic"], limit=limit))
    else:
        other.begin.then(noting(other, "s", background=True, limit=limit, **second))
    for flow in (served, other, served):
        engine.start(flow)


LIMITS = [Limit(concurrency=1, name="bank"), Limit(rate=1, per="PT1H", name="bank")]


@pytest.mark.parametrize("limit", LIMITS, ids=["concurrency", "rate"])
@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_a_job_that_no_worker_asks_for_is_reported_though_its_limit_is_in_use(run_for, limit, kind):
    share_a_limit(limit, **{kind: "forgotten"})
    run_for(10 * MINUTE, jobs.fetch_one("served"))
    assert jobs.fetch_one("served") is None
    [warning] = warnings("has been due")
    assert f"{kind} 'forgotten'" in warning


def test_so_is_a_job_whose_worker_has_gone_while_another_queue_uses_the_limit(run_for):
    share_a_limit(LIMITS[0], queue="abandoned")
    first = jobs.fetch_one("served")
    assert jobs.fetch_one("abandoned") is None
    run_for(10 * MINUTE, first)
    jobs.perform(first, Heartbeat())
    assert jobs.fetch_one("served")
    [warning] = warnings("has been due")
    assert "queue 'abandoned'" in warning


@pytest.mark.parametrize("limit", LIMITS, ids=["concurrency", "rate"])
@pytest.mark.parametrize("asked_for", ["other", None])
def test_a_job_that_only_its_limit_holds_back_is_not(run_for, limit, asked_for):
    share_a_limit(limit, queue="other")
    run_for(10 * MINUTE, jobs.fetch_one("served"))
    assert jobs.fetch_one(asked_for) is None
    assert warnings("has been due") == []


def test_a_redriven_external_job_has_fresh_retries(flow):
    flow.begin.then(flow.external("post", "letters"))
    failed = engine.start(flow)
    external.fetch(FetchOptions(topic="letters", worker="w"))
    external.Lock(token_at(failed, "post")).fail("No paper", "", retries=0, backoff=None)
    engine.fail(incident(failed))
    engine.redrive(failed)
    [job] = external.fetch(FetchOptions(topic="letters", worker="w"))
    assert job.token.retries_left is None


@pytest.mark.django_db(transaction=True)
def test_a_long_wait_to_continue_as_new_is_reported(flow, run_for):
    flow.begin.then(flow.wait("round")).then(flow.end("again", continue_as_new=True))
    flow.during.on_message("change", interrupt=False).then(flow.external("bill", "billing"))
    instance = engine.start(flow)
    engine.send("change")
    run_for(DAY)
    engine.signal(token_at(instance, "round"))
    run_for(HOUR - MINUTE)
    assert warnings("continue as new") == []
    run_for(2 * MINUTE)
    assert str(instance.pk) in warnings("continue as new")[0]
