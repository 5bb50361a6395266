"""Celery's time limit and eager mode, and a database that is down, leave no job unattended."""

import os
import signal
import subprocess
import sys

import pytest
from celery import Celery

from orchestra import engine, tasks
from tests.crashes.servers import ROOT, PostgreSQL, Process
from tests.helpers import events, missing, notes, noting, only_on, status
from tests.waiting import wait_until


def test_eager_mode_runs_the_steps_of_every_queue(flow, settings, transactional_db):
    settings.ORCHESTRA = {"WAKE": "celery"}
    node = flow.begin
    for id, queue in enumerate(["default", "mail", "default", "reports", "mail"]):
        node = node.then(noting(flow, str(id), background=True, queue=queue))
    with Celery(fixups=[]) as app:
        app.conf.task_always_eager = True
        assert tasks.work.name in app.tasks
        instance = engine.start(flow)
    assert notes() == ["0", "1", "2", "3", "4"]
    assert status(instance) == "completed"


SLOW_STEP = """
import asyncio
from orchestra import Retry, Workflow
from tests.testapp.models import Note

flow = Workflow("slow", replace=True)

@flow.step(background=True, retry=Retry(1))
async def wait(ctx):
    try:
        await asyncio.sleep(60)
    finally:
        await Note.objects.acreate(text="stopped")

flow.begin.then(wait)
"""


@pytest.mark.slow
def test_a_soft_time_limit_stops_an_async_step_and_fails_its_attempt(spawn, redis, tmp_path):
    set_up = "import django\nfrom project.celery import app\ndjango.setup()\n"
    (tmp_path / "slow.py").write_text(set_up + SLOW_STEP)
    exec(SLOW_STEP, {})
    instance = engine.start("slow")
    celery = ("-m", "celery", "-A", "slow")
    env = {"REDIS_URL": redis.url, "PYTHONPATH": str(tmp_path), "settings": {"LEASE": 600}}
    spawn(*celery, "worker", "-c", "1", "--soft-time-limit", "1", "--without-mingle", **env)
    spawn(*celery, "call", "orchestra.tasks.work", **env)
    wait_until(instance.incidents.exists, 40)
    assert notes() == ["stopped"]
    assert len(events(instance, "step_failed")) == 1


@pytest.mark.slow
@only_on("postgresql")
def test_a_worker_outlasts_a_database_that_is_down_as_it_starts(request):
    if not PostgreSQL.program:
        missing("PostgreSQL's initdb")
    server = PostgreSQL()
    request.addfinalizer(server.remove)
    manage = (sys.executable, "manage.py")
    env = os.environ | {"DATABASE_URL": server.url, "DJANGO_SETTINGS_MODULE": "tests.settings"}
    subprocess.run([*manage, "migrate", "orchestra", "-v0"], cwd=ROOT, env=env, check=True)
    server.kill()
    worker = Process(*manage, "orchestra_worker", env=env)
    request.addfinalizer(worker.kill)
    wait_until(lambda: worker.popen.poll() is not None or "claim_failed" in worker.output(), 30)
    server.start()
    ask = [server.bin / "psql", server.url, "-Atc", "SELECT max(last_run_at) FROM orchestra_sweep"]
    wait_until(lambda: worker.popen.poll() is not None or subprocess.check_output(ask).strip(), 30)
    worker.send(signal.SIGTERM)
    assert worker.popen.wait(30) == 0, worker.output()
