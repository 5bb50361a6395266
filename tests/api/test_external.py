import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from camunda.client.external_task_client import ExternalTaskClient
from camunda.external_task.external_task import ExternalTask
from camunda.external_task.external_task_executor import ExternalTaskExecutor
from django.utils import timezone

from orchestra import Limit, Retry, engine
from orchestra.exceptions import StepError
from orchestra.models import Token
from tests import jobs
from tests.api.external import define, fetch_fixture, post_fixture, start  # noqa: F401
from tests.database import connection
from tests.factories import login
from tests.helpers import events, fresh, incident, missing, status, writes_nothing

pytestmark = pytest.mark.django_db


def test_values_keep_their_meaning_both_ways(flow, fetch, post):
    moment = datetime(2030, 1, 2, 3, 4, tzinfo=UTC)
    define(flow, inputs="all")
    given = {"n": 2**60, "price": Decimal("1.10"), "at": moment, "list": [1], "no": None}
    instance = engine.start(flow, variables=given)
    assert jobs.fetch_one() is None
    [task] = fetch()
    assert {name: (one["type"], one["value"]) for name, one in task["variables"].items()} == {
        "n": ("String", str(2**60)),
        "price": ("String", "1.10"),
        "at": ("Date", "2030-01-02T03:04:00.000+0000"),
        "list": ("Json", "[1]"),
        "no": ("Null", None),
    }
    back = {"then": task["variables"]["at"], "also": task["variables"]["list"]}
    post(f"{task['id']}/complete", variables=back)
    assert fresh(instance).variables == {**given, "then": moment, "also": [1]}
    post(f"{task['id']}/complete", 409)


def test_a_result_after_a_lapsed_lock_changes_nothing(flow, fetch, post, time_machine):
    define(flow)
    start(flow)
    [first] = fetch()
    assert first["variables"].keys() == {"how"}
    time_machine.move_to(datetime.fromisoformat(first["lockExpirationTime"]) + timedelta(seconds=1))
    late = {"complete": {}, "failure": {}, "unlock": {}, "extendLock": {"newDuration": 1_000}}
    with writes_nothing():  # No sweep has noticed yet.
        for action, body in late.items():
            post(f"{first['id']}/{action}", 409, **body)


def test_a_lapsed_job_comes_back_with_the_same_key_and_another_id(flow, fetch, post, workflows):
    define(flow)
    instance = start(flow)
    [first] = fetch()
    workflows.advance(minutes=10)
    workflows.advance(minutes=10)
    [second] = fetch()
    assert second["activityInstanceId"] == first["activityInstanceId"]
    with writes_nothing():
        post(f"{first['id']}/complete", 409)
        post(f"{second['id']}/complete", 400, workerId="another")
    post(f"{second['id']}/complete")
    assert status(instance) == "completed"


def test_the_retry_policy_caps_the_clients_count(flow, fetch, post):
    define(flow, retry=Retry(3))
    instance = start(flow)
    counts = []
    while tasks := fetch():
        counts.append(tasks[0]["retries"])
        post(f"{tasks[0]['id']}/failure", retries=50, retryTimeout=0, errorMessage="No paper")
    assert counts == [None, 2, 1]
    assert incident(instance).message == "No paper"
    engine.retry(incident(instance), variables={"how": "mended"})
    [task] = fetch()
    assert task["retries"] is None
    assert task["variables"]["how"]["value"] == "mended"


def test_a_lock_is_extended_no_further_than_the_timeout(flow, fetch, post, workflows):
    define(flow, timeout="PT5M")
    start(flow)
    [task] = fetch()
    post(f"{task['id']}/extendLock", newDuration=3_600_000)
    assert Token.objects.live().get(node="s").due_at == timezone.now() + timedelta(minutes=5)


def test_a_limit_holds_and_an_unlock_costs_no_attempt(flow, fetch, post):
    define(flow, limit=Limit(concurrency=1))
    start(flow)
    start(flow)
    [task] = fetch()
    assert fetch() == []
    post(f"{task['id']}/unlock")
    assert set(Token.objects.values_list("attempts", flat=True)) == {0}
    assert len(fetch()) == 1


@pytest.mark.django_db(transaction=True)  # With ATOMIC_REQUESTS, a 404 rolls back any open one.
def test_a_worker_stays_in_its_tenant_and_needs_the_permission(
    flow, fetch, post, settings, client, user
):
    define(flow)
    start(flow, tenant="theirs")
    [theirs] = fetch()
    start(flow, tenant="theirs")
    start(flow, tenant="ours")
    settings.ORCHESTRA = {"TENANT_RESOLVER": lambda request: "ours"}
    assert [task["tenantId"] for task in fetch()] == ["ours"]
    post(f"{theirs['id']}/complete", 404)
    client.force_login(user)
    assert "work_external_token" in client.post("/api/external-task/fetchAndLock").json()["message"]


def test_the_sites_own_job_cannot_be_answered(flow, post):
    flow.begin.then(flow.step(print, background=True))
    engine.start(flow)
    token = jobs.fetch_one().token
    with writes_nothing():
        post(f"{token.id}_{token.fence}/complete", 409)


def test_bad_values_are_refused_with_their_cause(flow, fetch, post):
    define(flow)
    start(flow)
    with writes_nothing():
        assert "Did you mean 'print'" in fetch(400, topicName="prnt")["message"]
        assert "lockDuration" in fetch(400, lockDuration=-1)["message"]
        assert "not supported" in fetch(400, businessKey="k")["message"]
    [task] = fetch()
    with writes_nothing():
        for bad in (1, {"type": "Json", "value": "{"}, {"type": "File", "value": "eA=="}):
            assert "'x'" in post(f"{task['id']}/complete", 400, variables={"x": bad})["message"]


def test_a_cancel_waits_for_the_worker_and_undoes_what_it_did(flow, fetch, post, workflows):
    undone = []
    define(flow, compensate=lambda ctx: undone.append(ctx.result))
    instance = start(flow)
    [task] = fetch()
    engine.cancel(instance)
    post(f"{task['id']}/complete", variables={"job": {"value": 7}})
    workflows.drain()
    assert (status(instance), undone) == ("cancelled", [{"job": 7}])


def test_the_test_kit_answers_one(flow, workflows):
    define(flow)
    instance = start(flow, "fast")
    assert workflows.answer("print", raises=ConnectionError()) == {"how": "fast"}
    with pytest.raises(AssertionError, match="No job"):
        workflows.answer("print")
    workflows.advance(minutes=1)
    workflows.answer("print", raises=StepError("jammed"))
    assert fresh(instance).end_node == "jammed"


@pytest.mark.django_db(transaction=True)
def test_a_long_poll_holds_no_transaction_and_ends_with_the_first_job(flow, fetch, monkeypatch):
    def sleep(seconds):
        in_atomic.append(connection.in_atomic_block)
        start(flow)

    in_atomic = []
    define(flow)
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    monkeypatch.setattr("orchestra.api.external.time.sleep", sleep)
    assert len(fetch(wait=30_000)) == 1
    assert in_atomic == [False]


def assert_each_came_to_its_end(instances):
    done, failed, jammed = map(fresh, instances)
    assert (done.end_node, done.variables["pages"]) == ("done", {"count": 3})
    assert incident(failed).message == "No paper"
    assert len(events(failed, "step_failed")) == 2
    assert (jammed.end_node, jammed.variables["tray"]) == ("jammed", 2)


@pytest.fixture
def three_jobs(flow, live_server, admin_user):
    define(flow, retry=Retry(2))
    return [start(flow, how) for how in ("complete", "fail", "jam")]


@pytest.mark.django_db(transaction=True)
def test_camundas_python_client(three_jobs, live_server):
    """It has no call to extend a lock."""

    def work(task):
        if task.get_variable("how") == "complete":
            return task.complete({"pages": {"count": 3}})
        if task.get_variable("how") == "jam":
            return task.bpmn_error("jammed", "It has jammed", {"tray": 2})
        return task.failure("No paper", "The tray is empty", max_retries=5, retry_timeout=0)

    config = {
        "auth_basic": {"username": login("admin"), "password": "password"},
        "asyncResponseTimeout": 1,
    }
    client = ExternalTaskClient("python", f"{live_server.url}/api", config)
    while tasks := client.fetch_and_lock("print"):
        ExternalTaskExecutor("python", client).execute_task(ExternalTask(tasks[0]), work)
    assert_each_came_to_its_end(three_jobs)


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_camundas_javascript_client(three_jobs, live_server, tmp_path):
    if not shutil.which("npm"):
        missing("Node.js and npm")
    install = ["npm", "install", "--no-audit", "--no-fund", "camunda-external-task-client-js@3.1"]
    if subprocess.run([*install, "--prefix", tmp_path], capture_output=True).returncode:
        missing("npm's registry")
    script = shutil.copy(Path(__file__).with_name("external_worker.mjs"), tmp_path)
    done = subprocess.run(
        ["node", script, f"{live_server.url}/api", login("admin")],
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert_each_came_to_its_end(three_jobs)
