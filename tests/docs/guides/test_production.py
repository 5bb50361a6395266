import os
import shlex
import signal
import subprocess
import time

import pytest
import yaml
from django.core.management import call_command

from orchestra import engine
from orchestra.definition.registry import registry
from orchestra.models import Worker
from project.celery import app
from tests.crashes.conftest import spawn  # noqa: F401
from tests.factories import ExpenseFactory
from tests.helpers import status
from tests.waiting import wait_until

EXPENSE = registry["expense"]


def claim_to_be_paid():
    instance = engine.start("expense", subject=ExpenseFactory())
    assert status(instance) == "running"
    return instance


@pytest.mark.slow
def test_a_worker_cron_and_celery_each_pay_a_claim(page, spawn, settings):  # noqa: F811
    registry["expense"] = EXPENSE
    alive = page.folder / "alive"
    probe = yaml.safe_load(page.read("livenessProbe"))["livenessProbe"]["exec"]["command"]
    probe = [word.replace("/tmp/orchestra-alive", str(alive)) for word in probe]

    instance = claim_to_be_paid()
    _, *command = shlex.split(page.read("--concurrency"))
    worker = spawn(*command, "--alive-file", alive)
    wait_until(lambda: status(instance) == "completed")
    assert Worker.objects.get().slots == 8
    wait_until(lambda: subprocess.call(probe) == 0)
    worker.send(signal.SIGTERM)
    assert worker.popen.wait(30) == 0
    alive.touch()
    os.utime(alive, (time.time() - 180,) * 2)
    assert subprocess.call(probe) == 1

    instance = claim_to_be_paid()
    _, *command = shlex.split(page.read("--drain").removeprefix("* " * 5).replace("/srv/site/", ""))
    assert spawn(*command).popen.wait(60) == 0
    assert status(instance) == "completed"

    instance = claim_to_be_paid()
    celery = page.run("import orchestra.beat")
    app.loader.import_default_modules()
    for entry in celery.CELERY_BEAT_SCHEDULE.values():
        app.tasks[entry["task"]].apply(entry["args"], throw=True)
    assert status(instance) == "completed"
    assert celery.CELERY_BEAT_SCHEDULE["orchestra.work"]["schedule"] == 5
    settings.ORCHESTRA = celery.ORCHESTRA
    call_command("check", "orchestra")
    page.assert_every_block_ran()
