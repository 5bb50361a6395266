"""`fire` on a step that waits to run again."""

import pytest
from django.utils import timezone

from orchestra import Limit, Retry, engine
from orchestra.exceptions import Conflict, RetryLater
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.admin.console import repair_url
from tests.helpers import DAY, events, fresh, only_on, status, token_at, writes_nothing
from tests.races.tools import Racer, uncommitted

pytestmark = pytest.mark.django_db
both_kinds = pytest.mark.parametrize("background", [False, True], ids=["inline", "background"])


def work():
    while job := jobs.fetch_one():
        jobs.perform(job, Heartbeat())


def put_off(flow, error=None, **options):
    """Start a step that fails at its first run. Return its token, and the attempt of each run."""
    attempts = []

    def step(ctx):
        attempts.append(ctx.attempt)
        if len(attempts) == 1:
            raise error or RetryLater(DAY)

    flow.begin.then(flow.step(step, retry=Retry(attempts=2, backoff="PT30M"), **options))
    instance = engine.start(flow)
    work()
    return token_at(instance, "step"), attempts


@both_kinds
@pytest.mark.parametrize(("error", "second"), [(RuntimeError(), 2), (RetryLater(DAY), 1)])
def test_a_step_that_waits_runs_now(flow, user, background, error, second):
    token, attempts = put_off(flow, error, background=background)
    was = token.due_at
    engine.fire(token, by=user, reason="The bank is back.")
    assert attempts == ([1] if background else [1, second])
    work()
    assert attempts == [1, second]
    assert status(token.instance) == "completed"
    [event] = events(token.instance, "rescheduled")
    assert event.actor == user
    assert event.data["was"] == was
    assert event.data["reason"] == "The bank is back."


def test_a_job_that_is_due_or_running_is_refused(flow):
    token, _ = put_off(flow, background=True)
    engine.fire(token)
    with writes_nothing(), pytest.raises(Conflict, match="due already"):
        engine.fire(token)
    jobs.fetch_one()
    with writes_nothing(), pytest.raises(Conflict, match="running already"):
        engine.fire(token)


@both_kinds
def test_a_suspension_holds(flow, background):
    token, attempts = put_off(flow, background=background)
    engine.suspend(token.instance)
    with writes_nothing(), pytest.raises(Conflict, match="suspended"):
        engine.fire(token)
    assert attempts == [1]


def test_a_rate_limit_holds(flow):
    token, attempts = put_off(flow, background=True, limit=Limit(rate=1, per=DAY))
    engine.fire(token)
    work()
    assert attempts == [1]


def test_the_admin_offers_it_only_while_the_step_waits(flow, admin_client):
    token, _ = put_off(flow, background=True)
    page = f"/admin/orchestra/instance/{token.instance_id}/change/"
    url = repair_url(token, "fire")
    assert url in admin_client.get(page).text
    assert "This step runs now" in admin_client.get(url).text
    admin_client.post(url, {"confirmed": "1", "reason": "Now."})
    assert fresh(token).due_at <= timezone.now()
    afterwards = admin_client.get(page).text
    assert url not in afterwards
    assert "Ended the wait of" in afterwards


def test_the_api_fires_a_step_once(flow, admin_client):
    token, _ = put_off(flow, background=True)
    url = f"/api/tokens/{token.pk}/fire/"
    assert admin_client.post(url, {}, "application/json").status_code == 200
    assert admin_client.post(url, {}, "application/json").status_code == 409


@both_kinds
@pytest.mark.django_db(transaction=True)
def test_a_lease_that_commits_first_is_the_only_run(flow, background, time_machine):
    token, attempts = put_off(flow, background=background)

    def lease_by_a_faster_clock():
        time_machine.shift(2 * DAY)
        job = jobs.fetch_one()
        time_machine.shift(-2 * DAY)
        return job

    time_machine.move_to(timezone.now())
    with uncommitted(lease_by_a_faster_clock) as worker:
        operator = Racer(lambda: engine.fire(token.pk)).until_blocked()
    assert "running already" in str(operator.outcome())
    jobs.perform(worker.outcome(), Heartbeat())
    assert attempts == [1, 1]


@only_on("postgresql", "mysql")
@pytest.mark.django_db(transaction=True)
def test_no_worker_leases_an_inline_step_while_it_is_fired(flow, time_machine):
    token, attempts = put_off(flow)
    with uncommitted(lambda: engine.fire(token.pk)):
        time_machine.move_to(timezone.now() + 2 * DAY)
        assert jobs.fetch_one() is None
    assert jobs.fetch_one() is None
    assert attempts == [1, 1]


def test_a_step_knows_its_node_and_its_queue(flow):
    seen = []

    def note(ctx):
        seen.append((ctx.node, ctx.queue))

    job = flow.step(note, id="job", background=True, queue="mail")
    flow.begin.then(job).then(flow.step(note, id="inline"))
    engine.start(flow)
    work()
    assert seen == [("job", "mail"), ("inline", None)]


@pytest.mark.django_db(transaction=True)
def test_a_pause_holds(flow):
    token, attempts = put_off(flow, background=True)
    engine.pause(workflow=flow)
    engine.fire(token)
    work()
    assert attempts == [1]
    engine.unpause(workflow=flow)
    work()
    assert attempts == [1, 1]
