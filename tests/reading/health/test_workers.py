"""A queue with due jobs and no worker is reported soon, and one that cron or Celery runs is not."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone
from prometheus_client import CollectorRegistry

from orchestra import Workflow, engine
from orchestra.core.kernel import partitions
from orchestra.metrics import OrchestraCollector
from orchestra.models import Token, Worker
from orchestra.reading.health import doctor
from orchestra.store.workers import Registration
from orchestra.workers import celery
from tests import jobs
from tests.database import ALIAS
from tests.helpers import noting

pytestmark = pytest.mark.django_db


@pytest.fixture
def wait(time_machine):
    return lambda seconds: time_machine.move_to(timezone.now() + timedelta(seconds=seconds))


def enqueue(queue="default"):
    flow = Workflow(queue, replace=True)
    flow.begin.then(noting(flow, "step", background=True, queue=queue))
    return engine.start(flow)


def run_a_worker(*queues, drain=False):
    registration = Registration(queues, 1, drain=drain)
    registration.write(ALIAS, [])
    return registration


def gauge(name, **labels):
    registry = CollectorRegistry()
    registry.register(OrchestraCollector())
    return registry.get_sample_value(f"orchestra_{name}", labels)


def reported():
    return [line.split("'")[1] for line in doctor.warnings(ALIAS) if "has no worker" in line]


@pytest.mark.parametrize("ending", ["killed", "stopped"])
def test_a_queue_whose_only_worker_has_gone_is_reported_within_a_minute(wait, ending):
    worker = run_a_worker()
    call_command("orchestra_sweep", verbosity=0)
    enqueue(), enqueue(), enqueue()
    jobs.fetch_one()  # Its lease outlives the worker.
    if ending == "stopped":
        worker.remove(ALIAS)
    wait(20)
    assert reported() == []
    assert gauge("unattended_jobs", queue="default") == 0
    wait(15)
    assert reported() == ["default"]
    assert gauge("unattended_jobs", queue="default") == 2
    assert gauge("workers") == 0
    run_a_worker()
    assert reported() == []
    assert gauge("workers") == 1


def test_a_site_that_never_ran_a_worker_is_told_once(wait):
    enqueue()
    wait(35)
    assert reported() == ["default"]
    wait(600)
    assert sum("has been due" in line for line in doctor.warnings(ALIAS)) == 1


def test_a_queue_that_the_workers_leave_out_is_reported(wait, admin_client):
    enqueue(), enqueue("mail")
    wait(35)
    run_a_worker("default")
    call_command("orchestra_sweep", verbosity=0)
    assert reported() == ["mail"]
    assert "orchestra_worker --queue mail" in admin_client.get("/admin/orchestra/").text


def test_a_restart_during_a_backlog_is_not(wait):
    enqueue()
    wait(120)
    run_a_worker().remove(ALIAS)
    wait(20)
    assert reported() == []


def test_any_worker_will_do_for_a_job_that_was_offloaded(wait):
    enqueue()
    Token.objects.filter(status="ready").update(line=partitions.OFFLOADED)
    wait(35)
    assert reported() == ["default"]
    run_a_worker("mail")
    assert reported() == []


def test_a_paused_queue_needs_no_worker(wait):
    run_a_worker().remove(ALIAS)
    enqueue()
    engine.pause(queue="default")
    wait(35)
    assert reported() == []
    engine.unpause(queue="default")
    assert reported() == ["default"]


def test_an_external_job_needs_no_worker(wait, flow):
    flow.begin.then(flow.external("post", "letters"))
    engine.start(flow)
    wait(35)
    assert reported() == []


VISITS = {
    "drain": lambda: run_a_worker(drain=True).remove(ALIAS),
    "celery": lambda: celery.work("default"),
}


@pytest.mark.parametrize("visit", VISITS)
def test_cron_and_celery_get_five_minutes_though_the_site_once_had_a_worker(wait, visit):
    run_a_worker().remove(ALIAS)
    wait(1)
    VISITS[visit]()
    enqueue()
    wait(290)
    assert reported() == []
    wait(20)
    assert reported() == ["default"]


def test_a_drain_by_hand_does_not_hide_a_later_workers_end(wait):
    VISITS["drain"]()
    wait(1)
    run_a_worker().remove(ALIAS)
    enqueue()
    wait(35)
    assert reported() == ["default"]


def test_a_worker_for_one_queue_is_missed_while_cron_runs_another(wait):
    run_a_worker("mail").remove(ALIAS)
    wait(1)
    run_a_worker("default", drain=True).remove(ALIAS)
    enqueue(), enqueue("mail")
    wait(55)
    assert reported() == ["mail"]


@pytest.mark.parametrize("sign", ["sweep", "setting"])
def test_a_site_on_cron_or_celery_is_not_reported_before_a_queues_first_visit(wait, settings, sign):
    enqueue()
    if sign == "sweep":
        call_command("orchestra_sweep", verbosity=0)
    else:
        settings.ORCHESTRA = {"WAKE": "celery"}
    wait(120)
    assert reported() == []


def test_a_sweep_removes_a_silent_workers_row_and_the_worker_can_return(wait):
    frozen = run_a_worker()
    wait(601)
    healthy = run_a_worker()
    call_command("orchestra_sweep", "retention", verbosity=0)
    assert Worker.objects.get().pk == healthy.id
    frozen.write(ALIAS, [])
    assert Worker.objects.count() == 2
