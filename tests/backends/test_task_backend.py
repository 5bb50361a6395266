"""`TaskBackend`, through Django's own API."""

import json
import re
from datetime import UTC, datetime
from io import StringIO

import pytest

pytest.importorskip("django.tasks")

from asgiref.sync import async_to_sync
from django.core import checks
from django.core.management import call_command
from django.tasks import default_task_backend, signals
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from orchestra import engine
from orchestra.backends import TaskBackend
from orchestra.definition.catalogue import catalogue
from orchestra.engine.verbs.starts import start_job
from orchestra.exceptions import Conflict, InvalidInput, NotFound, OrchestraError
from orchestra.models import Incident, Instance, Token
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.backends import examples
from tests.backends.examples import divide, echo, introduce, misbehave, note
from tests.database import atomic, connection
from tests.helpers import DAY, HOUR, notes, writes_nothing
from tests.testapp.models import Note
from tests.waiting import wait_until

pytestmark = pytest.mark.django_db


def work(queue=None):
    while job := jobs.fetch_one(queue):
        jobs.perform(job, Heartbeat())


def refreshed(result):
    result.refresh()
    return result


def done(result):
    work()
    return refreshed(result)


@pytest.mark.django_db(transaction=True)
def test_the_examples_of_djangos_manual_on_a_real_worker(worker, tmp_path):
    (fuse := tmp_path / "fuse").touch()
    killer = examples.die_once.enqueue(str(fuse))
    worker()
    wait_until(lambda: not fuse.exists())
    worker()
    mail = examples.email_users.enqueue(emails=[], subject="Hello", message="Hello there.")
    context = introduce.using(priority=10, backend="reserve", queue_name="any").enqueue()
    unhashable = examples.double_dictionary.enqueue((1, 2, 3))
    quotient = async_to_sync(divide.aenqueue)(84, 2)
    zero = divide.enqueue(1, 0)
    with atomic():
        reader = examples.read_note.enqueue("thing")
        thing = Note.objects.create(text="thing")
    later = echo.using(run_after=timezone.now() + HOUR / 3600).enqueue()
    # This spares the wait before the second attempt.
    wait_until(lambda: refreshed(killer).errors)
    engine.fire(Token.objects.get(instance=killer.id))
    everything = [mail, context, unhashable, quotient, zero, reader, later, killer]
    wait_until(lambda: all(refreshed(result).is_finished for result in everything))

    assert examples.email_users.get_result(mail.id).return_value == 0
    assert default_task_backend.get_result(mail.id).task == examples.email_users
    assert context.return_value == [1, context.id, "RUNNING", 0, "any"]
    assert default_task_backend.get_result(context.id).task == context.task
    assert unhashable.errors[0].exception_class is TypeError
    assert "unhashable type: 'list'" in unhashable.errors[0].traceback
    assert async_to_sync(divide.aget_result)(quotient.id).return_value == 42
    assert zero.errors[0].exception_class is ZeroDivisionError
    assert reader.return_value == thing.pk
    assert later.started_at >= later.task.run_after
    assert killer.return_value == "survived"
    assert killer.worker_ids == ["unknown", *mail.worker_ids]
    assert killer.errors[0].exception_class is OrchestraError
    assert killer.started_at < killer.last_attempted_at


def test_a_result_follows_its_task():
    result = echo.enqueue(1, a=2)
    assert (result.status, result.attempts, result.started_at) == ("READY", 0, None)
    assert echo.get_result(result.id) == result
    with pytest.raises(ValueError, match="not finished"):
        _ = result.return_value
    job = jobs.fetch_one()
    assert refreshed(result).status == "RUNNING"
    started_at = result.started_at
    jobs.perform(job, Heartbeat())
    assert refreshed(result).return_value == [[1], {"a": 2}]
    assert result.enqueued_at <= started_at == result.started_at <= result.finished_at
    assert result.attempts == 1
    assert engine.result(result.id).status == "completed"


def test_queues_priorities_and_run_after(time_machine):
    note.using(priority=-100).enqueue("low")
    note.enqueue("plain")
    note.using(priority=100).enqueue("high")
    note.using(queue_name="emails").enqueue("mail")
    note.using(run_after=timezone.now() + HOUR).enqueue("later")
    work("default")
    assert notes() == ["high", "plain", "low"]
    time_machine.move_to(timezone.now() + DAY)
    work("default")
    work("emails")
    assert notes()[3:] == ["later", "mail"]


@pytest.mark.parametrize(
    "value",
    [
        {"zebra": 1, "a": [{"yy": 1.0, "x": None}, {"b": {"dd": 1, "c": 2}, "a": 0}], "": True},
        {"$date": "no date", "$$": 1e16, 7: 10**30},
        ["\x00", "\ud800"],
        [float("nan"), float("inf")],
        [-0.0],
        json.loads("[" * 40 + "]" * 40),
    ],
    ids=["order", "tags", "text", "nan", "zero", "deep"],
)
def test_values_are_kept_as_json_keeps_them(value):
    result = done(echo.enqueue(value, second=value, first=1))
    expected = json.dumps([[value], {"second": value, "first": 1}])
    assert json.dumps(result.return_value) == expected
    stored = echo.get_result(result.id)
    assert json.dumps([stored.args, stored.kwargs]) == expected


def test_what_cannot_be_enqueued_is_refused(settings):
    with writes_nothing():
        with pytest.raises(TypeError, match="datetime"):
            echo.enqueue(datetime.now(UTC))
        with pytest.raises(InvalidInput, match="4 MiB"):
            echo.enqueue("x" * 5_000_000)
        with pytest.raises(InvalidTask, match="is not a task"):
            examples.renamed.enqueue()
        with pytest.raises(InvalidTask, match="cannot name a queue"):
            echo.using(backend="reserve", queue_name="")


def test_a_rollback_removes_the_task():
    with pytest.raises(RuntimeError), atomic():  # noqa: PT012
        result = echo.enqueue()
        raise RuntimeError
    with pytest.raises(TaskResultDoesNotExist):
        result.refresh()


def test_only_a_tasks_id_has_a_result(flow):
    flow.begin.then(flow.wait("w"))
    for id in ("nonsense", "", None, "0" * 32, str(engine.start(flow).pk)):
        with pytest.raises(TaskResultDoesNotExist):
            default_task_backend.get_result(id)
    with pytest.raises(TaskResultMismatch):
        note.get_result(echo.enqueue().id)


@pytest.mark.parametrize(
    ("how", "error"),
    [
        ("refuses", "StepError"),
        ("exits", "SystemExit"),
        ("returns a set", "TypeError"),
        ("returns too much", "InvalidInput"),
    ],
)
def test_a_task_that_fails_is_not_retried(how, error):
    result = done(misbehave.enqueue(how, "y" * 2_000_000 * (how == "returns too much")))
    assert result.status == "FAILED"
    assert [each.exception_class.__name__ for each in result.errors] == [error]
    assert result.errors[0].traceback.startswith("Traceback")
    assert result.attempts == 1
    assert result.finished_at >= result.started_at
    assert Incident.objects.open().get().message.startswith(error)


@pytest.mark.parametrize("redriven", [False, True])
def test_an_operator_corrects_a_task_and_runs_it_again(redriven):
    result = done(introduce.using(queue_name="emails").enqueue(divisor=0))
    engine.set_variables(result.id, {"kwargs": {"divisor": 1}})
    if redriven:
        engine.fail(Incident.objects.get())
        assert refreshed(result).status == "FAILED"
        engine.redrive(result.id)
    else:
        engine.retry(Incident.objects.get())
    assert (refreshed(result).status, result.finished_at) == ("READY", None)
    work("emails")
    assert refreshed(result).return_value == [2, result.id, "RUNNING", 1, "emails"]
    assert result.attempts == 2


def test_a_task_that_is_skipped_or_cancelled_has_failed():
    skipped = done(divide.enqueue(1, 0))
    engine.skip(Incident.objects.get())
    cancelled = echo.enqueue()
    engine.cancel(cancelled.id)
    assert refreshed(skipped).status == refreshed(cancelled).status == "FAILED"
    assert "cancelled" in cancelled.errors[0].traceback


def test_a_task_may_ask_to_wait():
    result = done(misbehave.enqueue("waits"))
    assert (result.status, result.attempts, result.errors) == ("READY", 0, [])


def test_a_task_that_a_deploy_lacks_waits_and_then_fails(monkeypatch, time_machine):
    result = note.enqueue("at last")
    with monkeypatch.context() as old_code:
        old_code.delattr(examples, "note")
        work()
        assert not Incident.objects.exists()
        time_machine.move_to(timezone.now() + HOUR)
        work()
        with pytest.raises(TaskResultDoesNotExist, match="cannot be imported"):
            result.refresh()
    assert (refreshed(result).status, result.attempts) == ("FAILED", 0)
    assert result.errors[0].exception_class is InvalidTask
    engine.retry(Incident.objects.get())
    assert done(result).status == "SUCCESSFUL"


def test_a_task_outlives_its_queue_in_the_settings(settings):
    result = note.using(backend="reserve", queue_name="old").enqueue("ran")
    settings.TASKS = {"default": {"BACKEND": "orchestra.backends.TaskBackend"}}
    work()
    assert note.get_result(result.id).status == "SUCCESSFUL"


def test_only_a_task_is_run_and_only_enqueue_starts_one(time_machine):
    with pytest.raises(NotFound):
        engine.start("task:tests.backends.examples.note")
    forged = catalogue.current("task:tests.backends.examples.plain")
    start_job(forged, {}, queue_name="default", priority=0, run_after=None)
    time_machine.move_to(timezone.now() + HOUR)
    work()
    assert "is not a task" in Incident.objects.get().message
    assert notes() == []


@pytest.mark.parametrize(("divisor", "ending"), [(1, "SUCCESSFUL"), (0, "FAILED")])
@pytest.mark.parametrize("task", [introduce, divide], ids=["plain", "async"])
def test_the_signals_are_sent(task, divisor, ending, request, caplog):
    heard = []

    def hear(sender, task_result, **signal):
        heard.append((sender, task_result.status))
        if task_result.status != "READY":
            raise RuntimeError("A receiver's mistake changes nothing.")

    for signal in (signals.task_enqueued, signals.task_started, signals.task_finished):
        signal.connect(hear)
        request.addfinalizer(lambda signal=signal: signal.disconnect(hear))
    result = done(task.enqueue(*[1] * (task is divide), divisor))
    assert heard == [(TaskBackend, status) for status in ("READY", "RUNNING", ending)]
    assert result.status == ending
    logged = [r.exc_info[0] for r in caplog.records if r.name == "django.tasks" and r.exc_info]
    assert logged == [ZeroDivisionError] * (divisor == 0)


def test_the_checks_name_a_mistake(settings):
    backend = "orchestra.backends.TaskBackend"
    settings.ORCHESTRA = {"RETENTION": {"workflows": {"task:shop.tasks.send": {"*": "P1D"}}}}
    settings.TASKS = {
        "default": {"BACKEND": backend},
        "a": {"BACKEND": backend, "QUEUES": "mail"},
        "b": {"BACKEND": backend, "QUEUES": [""], "OPTIONS": {"retries": 3}},
    }
    found = [m.msg for m in checks.run_checks() if m.id in ("orchestra.E007", "orchestra.W006")]
    assert found == [
        "TASKS['a']: QUEUES is text.",
        "TASKS['b']: QUEUES has ''.",
        "TASKS['b']: The backend takes no OPTIONS.",
    ]


def test_retention_deletes_a_result(settings, workflows):
    settings.ORCHESTRA = {"RETENTION": {"workflows": {f"task:{echo.module_path}": {"*": "PT1H"}}}}
    old, kept = echo.enqueue(), note.enqueue("kept")
    workflows.drain()
    workflows.advance(days=1)
    assert refreshed(kept).status == "SUCCESSFUL"
    with pytest.raises(TaskResultDoesNotExist):
        old.refresh()


def test_the_admin_shows_a_task_and_masks_its_secrets(admin_client):
    result = done(misbehave.enqueue("tells", password="open sesame"))
    assert "open sesame" not in result.errors[0].traceback
    page = f"/admin/orchestra/instance/{result.id}/change/"
    assert misbehave.module_path in admin_client.get(page).text
    version = f"/admin/orchestra/workflowversion/{Instance.objects.get().version_id}/change/"
    links = set()
    for url in ("/admin/orchestra/", page, version):
        links |= set(re.findall(r'href="(/admin/orchestra/[^"#]*)"', admin_client.get(url).text))
    for link in links:
        response = admin_client.get(link.replace("&amp;", "&"), follow=True)
        assert response.status_code == 200, link
        assert b"open sesame" not in response.getvalue(), link


@pytest.mark.django_db(transaction=True)
def test_a_task_costs_the_statements_of_one_step(flow):
    flow.begin.then(flow.step(lambda ctx: {"a": 1}, id="run", background=True))

    def statements(function):
        with CaptureQueriesContext(connection) as queries:
            function()
        return [query["sql"] for query in queries if query["sql"] not in ("BEGIN", "COMMIT")]

    costs = {}
    for name, start in 2 * [("step", lambda: engine.start(flow)), ("task", echo.enqueue)]:
        costs[name] = len(statements(start)), len(statements(work))
    assert costs["task"] == costs["step"]
    if connection.vendor == "postgresql":
        assert costs["task"][0] == 1


@pytest.mark.django_db(transaction=True)
def test_a_queue_of_tasks_can_be_paused_while_it_is_empty():
    engine.pause(queue="emails")
    result = note.using(queue_name="emails").enqueue("held")
    assert done(result).status == "READY"
    engine.unpause(queue="emails")
    assert done(result).status == "SUCCESSFUL"


@pytest.mark.parametrize("prefix", ["task:", "async-task:", ""])
def test_a_task_that_never_ran_can_be_paused_by_its_workflow_or_its_path(prefix):
    name = prefix + echo.module_path
    assert engine.pause(workflow=name, starts=True).workflow == f"task:{echo.module_path}"
    with pytest.raises(Conflict, match="takes no new instances"):
        echo.enqueue()
    assert engine.unpause(workflow=name)
    with pytest.raises(NotFound, match=f"Did you mean 'task:{echo.module_path}'"):
        engine.pause(workflow=f"{name}o")


def test_the_admin_offers_to_pause_a_task(admin_client):
    url, choice = "/admin/orchestra/pause/new/", f"workflow:task:{echo.module_path}"
    assert f'"{choice}">{echo.module_path}<' in admin_client.get(url).text
    admin_client.post(url, {"what": choice})
    assert done(echo.enqueue()).status == "READY"


def test_the_doctor_finds_no_fault_with_a_task(workflows):
    echo.using(run_after=timezone.now() + DAY).enqueue()
    workflows.drain()
    call_command("orchestra_doctor", stdout=(said := StringIO()))
    assert "task:" not in said.getvalue()
