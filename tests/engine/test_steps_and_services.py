"""Waiting as a service asks, jitter, progress and wrappers."""

from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

import pytest
from django.core import checks
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from orchestra import Retry, engine
from orchestra.exceptions import RetryLater
from orchestra.models import Token
from tests.database import connection
from tests.helpers import events, failing, incident, noting, status

pytestmark = pytest.mark.django_db
both_kinds = pytest.mark.parametrize("background", [False, True])


@pytest.mark.slow
@both_kinds
@pytest.mark.parametrize("after", ["PT1M", timedelta(minutes=1), 60, "60", "a time"])
def test_retry_later_keeps_the_key_and_uses_no_attempt(flow, workflows, background, after):
    runs = []

    def call(ctx):
        runs.append((ctx.attempt, ctx.idempotency_key))
        if len(runs) < 6:
            raise RetryLater(timezone.now() + timedelta(minutes=1) if after == "a time" else after)

    flow.begin.then(flow.step(call, background=background, retry=Retry(1, on=KeyError)))
    instance = engine.start(flow)
    workflows.advance(seconds=59)
    assert len(runs) == 1
    workflows.advance(seconds=241)
    assert status(instance) == "completed"
    assert runs == [(1, runs[0][1])] * 6


def test_retry_later_takes_the_date_of_an_http_header(flow, workflows):
    flow.begin.then(failing(flow, "s", RetryLater("Wed, 21 Oct 2099 07:28:00 GMT")))
    due = engine.start(flow).tokens.live().get().due_at
    assert due == datetime.fromisoformat("2099-10-21T07:28Z")


def test_jitter_spreads_the_backoff_by_its_share(flow, workflows):
    flow.begin.then(failing(flow, "s", retry=Retry(2, backoff="PT100S", jitter=0.2)))
    for _ in range(30):
        engine.start(flow)
    waits = {(token.due_at - timezone.now()).total_seconds() for token in Token.objects.live()}
    assert len(waits) == 30
    assert 80 <= min(waits) < 100 < max(waits) <= 120


def test_progress_is_seen_everywhere_and_makes_no_history(
    flow, workflows, admin_client, admin_user
):
    seen = []

    def work(ctx):
        with CaptureQueriesContext(connection) as queries:
            for done in range(40, 200):
                ctx.progress(done, 200, "<b>Sending")
        id = ctx.instance.pk
        seen.append(sum("lease_notes" in query["sql"] for query in queries))
        seen.append(admin_client.get(f"/api/instances/{id}/").json()["tokens"][0]["progress"])
        for url in (f"/admin/orchestra/instance/{id}/change/", f"/inbox/requests/{id}/"):
            seen.append("40 of 200: &lt;b&gt;Sending" in admin_client.get(url).text)

    flow.begin.then(flow.step(work, background=True))
    instance = engine.start(flow, by=admin_user)
    workflows.drain()
    assert seen == [1, {"done": 40, "total": 200, "message": "<b>Sending"}, True, True]
    assert "Sending" not in str(list(instance.events.values()))


def test_the_next_attempt_does_not_show_the_progress_of_the_last(flow, workflows):
    seen = []

    async def work(ctx):
        seen.append((await Token.objects.aget())._progress)
        await ctx.aprogress(5)
        seen.append((await Token.objects.aget())._progress["done"])
        raise ConnectionError

    flow.begin.then(flow.step(work, background=True, retry=Retry(2)))
    engine.start(flow)
    workflows.advance(minutes=1)
    assert seen == [None, 5, None, 5]


wrapped = []


@contextmanager
def outer(ctx):
    wrapped.append(f"into {ctx.instance.tenant}")
    yield
    wrapped.append("out")


def swallowing(ctx):
    return suppress(Exception)


def test_a_wrapper_goes_around_each_kind_of_step_and_no_condition(flow, workflows, settings):
    async def awaiting(ctx):
        wrapped.append("async")

    settings.ORCHESTRA = {"STEP_WRAPPERS": [f"{__name__}.outer"]}
    wrapped.clear()
    inline = flow.step(lambda ctx: wrapped.append("inline"), id="inline")
    job = flow.step(lambda ctx: wrapped.append("job"), id="job", background=True)
    flow.begin.then(inline).when(lambda ctx: True).then(job)
    job.then(flow.step(awaiting, background=True))
    engine.start(flow, tenant="t")
    workflows.drain()
    assert wrapped == [
        word for kind in ("inline", "job", "async") for word in ("into t", kind, "out")
    ]


@both_kinds
def test_a_wrapper_cannot_turn_a_failure_into_a_success(flow, workflows, settings, background):
    settings.ORCHESTRA = {"STEP_WRAPPERS": [f"{__name__}.swallowing"]}
    flow.begin.then(failing(flow, "s", background=background, retry=Retry(1)))
    instance = engine.start(flow)
    workflows.drain()
    assert incident(instance).message == "RuntimeError: boom"


def test_a_wrapper_that_is_not_there_fails_the_check_and_the_step(flow, settings):
    settings.ORCHESTRA = {"STEP_WRAPPERS": ["nowhere.wrapper"]}
    flow.begin.then(noting(flow, "s"))
    assert any("STEP_WRAPPERS" in message.msg for message in checks.run_checks())
    assert events(engine.start(flow), "step_completed") == []
