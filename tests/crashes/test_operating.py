"""What an operator sees of a real worker: its row, its alive file and its restarts."""

import os
import signal
import time

import pytest
from django.core.management import CommandError, call_command

from orchestra.management.alive_file import AliveFile
from orchestra.models import Worker
from orchestra.store.workers import last_attended
from tests.crashes.servers import ROOT
from tests.database import ALIAS
from tests.helpers import fresh, status, token_at
from tests.waiting import wait_until


def test_a_worker_has_a_row_and_an_alive_file_until_it_exits(world, worker, tmp_path):
    alive = tmp_path / "alive"
    instance = world.start("wait")
    process = worker("--queue", "default", "--concurrency", "2", "--alive-file", alive)
    row = wait_until(lambda: [row for row in Worker.objects.all() if row.jobs])[0]
    assert row.pid == process.popen.pid
    assert row.queues == ["default"]
    assert row.slots == 2
    assert list(row.jobs) == [str(token_at(instance, "act").pk)]
    alive.unlink()
    wait_until(alive.exists)
    world.go()
    process.send(signal.SIGTERM)
    assert process.popen.wait(30) == 0
    assert not Worker.objects.exists()
    assert not alive.exists()
    assert last_attended(ALIAS, "resident", "default") > row.last_seen_at


def test_a_worker_that_cannot_claim_has_no_alive_file(spawn, tmp_path):
    alive = tmp_path / "alive"
    alive.touch()  # As a killed worker leaves it.
    (tmp_path / "unmigrated.py").write_text(
        "from tests.settings import *\n"
        "DATABASES['default'] = {'ENGINE': 'django.db.backends.sqlite3', 'NAME': ':memory:'}"
    )
    options = ["--settings", "unmigrated", "--pythonpath", tmp_path, "--alive-file", alive]
    process = spawn("manage.py", "orchestra_worker", "--skip-checks", *options)
    wait_until(lambda: process.output().count("claim_failed") > 1)
    assert not alive.exists()


def test_a_drain_leaves_no_row_and_counts_as_a_visit(transactional_db):
    call_command("orchestra_worker", drain=True, verbosity=0)
    assert not Worker.objects.exists()
    assert last_attended(ALIAS, "visiting", "default")
    assert last_attended(ALIAS, "resident", "default") is None


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("missing/alive", "cannot be written: No such file"),
        ("notes/alive", "cannot be written: Not a directory"),
        ("notes", "not an empty file"),
        (".", "not an empty file"),
    ],
)
def test_a_bad_alive_file_is_refused_and_nothing_is_deleted(tmp_path, name, words):
    (tmp_path / "notes").write_text("Keep me.")
    with pytest.raises(CommandError, match=words):
        call_command("orchestra_worker", drain=True, alive_file=str(tmp_path / name))
    assert (tmp_path / "notes").read_text() == "Keep me."


def test_an_alive_file_is_touched_seldom_and_never_after_its_removal(tmp_path):
    alive = AliveFile(path := tmp_path / "alive")
    alive.touch()
    path.unlink()
    alive.touch()
    assert not path.exists()
    removed = AliveFile(path)
    removed.remove()
    removed.touch()
    assert not path.exists()


@pytest.mark.parametrize(("drain", "words"), [(True, "--drain"), (False, "call_command")])
def test_reload_is_refused_where_it_cannot_work(drain, words):
    with pytest.raises(CommandError, match=words):
        call_command("orchestra_worker", reload=True, drain=drain)


SETTINGS = """
from django.utils.autoreload import StatReloader
from tests.settings import *
StatReloader.SLEEP_TIME = 0.5
INSTALLED_APPS = [*INSTALLED_APPS, "edited"]
"""
WORKFLOWS = """
from pathlib import Path
from orchestra import Workflow
Workflow.from_bpmn(Path(__file__).parents[1] / "drawn.bpmn", name="drawn")
"""


@pytest.fixture
def reloading(worker, tmp_path):
    (tmp_path / "edited").mkdir()
    (tmp_path / "edited/__init__.py").touch()
    (tmp_path / "edited/workflows.py").write_text(WORKFLOWS)
    (tmp_path / "editing.py").write_text(SETTINGS)
    (tmp_path / "drawn.bpmn").write_bytes(
        (ROOT / "tests/compatibility/release_1_2.bpmn").read_bytes()
    )
    options = ["--settings", "editing", "--pythonpath", tmp_path]
    return lambda: worker("--reload", *options, settings={"LEASE": 60, "SHUTDOWN_GRACE": 0.1})


def keep_saving(path, until):
    """Save a file until that is noticed, since the reloader may not have seen the file yet."""

    def save():
        path.touch()
        time.sleep(0.1)
        return until()

    wait_until(save)


def test_a_reload_and_a_sigterm_cost_no_attempt(world, reloading, tmp_path):
    instance, parent = world.start("wait"), reloading()
    wait_until(world.marks)
    keep_saving(tmp_path / "drawn.bpmn", until=lambda: "restarts" in parent.output())
    wait_until(lambda: world.marks().count("started") == 2)
    parent.send(signal.SIGTERM)
    assert parent.popen.wait(30) == 0
    token = token_at(instance, "act")
    assert token.status == "ready"
    assert token.attempts == 0
    assert not Worker.objects.exists()


@pytest.mark.slow
def test_a_reloading_worker_outlives_broken_code_and_stops_on_ctrl_c(world, reloading, tmp_path):
    parent, module = reloading(), tmp_path / "edited/workflows.py"
    wait_until(Worker.objects.exists)
    (tmp_path / "edited/new.py").write_text("def broken(:")
    module.write_text("from edited import new")
    keep_saving(module, until=lambda: "restarts" in parent.output())
    wait_until(lambda: "when a file changes" in parent.output())
    assert "SyntaxError" in parent.output()
    (tmp_path / "edited/new.py").write_text("")
    instance = world.start("return")
    wait_until(lambda: status(instance) == "completed")
    os.killpg(parent.popen.pid, signal.SIGINT)
    assert parent.popen.wait(30) == 0
    assert fresh(instance).variables["attempt"] == 1
    assert "KeyboardInterrupt" not in parent.output()
    assert not Worker.objects.exists()
