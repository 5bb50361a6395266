"""A worker of the previous release runs beside today's, as it does in the middle of a deploy."""

import re
import signal
import subprocess
from collections import Counter

import pytest

from orchestra import engine
from orchestra.engine.turn import offloading
from orchestra.models import Instance
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.crashes.servers import ROOT
from tests.helpers import events
from tests.waiting import wait_until

PREVIOUS_RELEASE = "7c188b0"  # The commit of 1.1.0.


@pytest.fixture
def old_worker(worker, tmp_path):
    archive = subprocess.run(["git", "archive", PREVIOUS_RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("This needs a clone with its history.")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    return lambda *arguments, **options: worker(*arguments, cwd=tmp_path, **options)


def all_have_completed():
    return not Instance.objects.exclude(status="completed").exists()


def test_both_share_a_backlog_and_run_each_step_once(world, worker, old_worker):
    options = {"settings": {"LEASE": 60}}
    workers = [start("--concurrency", 2, **options) for start in (old_worker, worker)]
    for _ in range(4):
        world.start("wait")
    wait_until(lambda: len(world.marks()) == 4, 60)  # Each now has two.
    for _ in range(30):
        world.start("return", "timed")
    world.go()
    wait_until(all_have_completed, 90)
    assert Counter(Counter(world.marks(2)).values()) == {1: 4 + 2 * 30}
    for one in workers:
        one.send(signal.SIGTERM)
        assert one.popen.wait() == 0
        assert int(re.search(r"Jobs run: (\d+)", one.output())[1]) >= 2


@pytest.mark.parametrize("killed", ["old", "new"])
def test_each_takes_over_what_the_other_held(world, worker, old_worker, killed):
    first, second = (old_worker, worker) if killed == "old" else (worker, old_worker)
    instance = world.start("wait")
    doomed = first()
    wait_until(world.marks, 60)
    doomed.kill()
    world.go()
    second()
    wait_until(all_have_completed, 60)
    [completed] = events(instance, "step_completed")
    assert completed.data["attempt"] == 2


def test_the_old_one_goes_on_with_a_turn_that_the_new_one_offloaded(world, old_worker):
    instance = world.start("return", "timed")
    jobs.perform(jobs.fetch_one(), Heartbeat())
    with offloading.enabled():
        engine.fire(instance.tokens.live().get())
    assert instance.tokens.live().get().waits_for != "worker"
    old_worker()
    wait_until(all_have_completed, 60)
    assert world.marks() == ["started"] * 2
