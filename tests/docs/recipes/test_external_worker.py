import os
import shutil
import subprocess
import time

import pytest

from orchestra import engine
from tests.factories import UserFactory
from tests.helpers import events, fresh, incident, missing, status

# It prints each key, and holds the letter to "slow" until the test sends a line.
PRINTER = """
import { once } from "node:events";

export async function postLetter(address, key) {
  console.log(address, key);
  if (address === "jam") throw new Error("Paper jam");
  if (address === "slow") await once(process.stdin, "data");
  return 7;
}
"""


def wait_until(holds, worker):
    deadline = time.monotonic() + 60
    while not holds():
        assert worker.poll() is None, "The worker has exited."
        assert time.monotonic() < deadline, "The worker has not done its job."
        time.sleep(0.05)


@pytest.fixture
def worker(page, live_server, monkeypatch):
    if not shutil.which("node"):
        missing("Node.js")
    monkeypatch.setattr("orchestra.api.external.MAX_POLL_SECONDS", 0.1)  # So that it stops soon.
    page.run("urls.py")
    page.run("letters/workflows.py")
    (page.folder / "printer.mjs").write_text(PRINTER)
    user = UserFactory(permissions=["work_external_token"])
    user.set_password("secret")
    user.save()
    environment = os.environ | {
        "API_URL": f"{live_server.url}/api",
        "API_USER": user.get_username(),
        "API_PASSWORD": "secret",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["node", page.save("worker.mjs")], env=environment, **pipes) as process:
        yield process
        process.kill()


def start(address):
    return engine.start("letter", variables={"address": address})


@pytest.mark.django_db(transaction=True)
def test_the_worker_posts_refuses_fails_and_outlives_a_cancel(page, worker, workflows):
    cancelled = start("slow")
    assert worker.stdout.readline().startswith("slow")
    engine.cancel(cancelled)
    print(file=worker.stdin, flush=True)

    posted, undeliverable, jammed = start("home"), start(""), start("jam")
    wait_until(lambda: status(posted) == status(undeliverable) == "completed", worker)
    assert fresh(posted).variables["letter"] == 7
    assert fresh(undeliverable).end_node == "undeliverable"
    assert "letter" not in fresh(cancelled).variables

    for attempt in (1, 2):
        wait_until(lambda attempt=attempt: len(events(jammed, "step_failed")) == attempt, worker)
        workflows.advance(seconds=30)
    wait_until(jammed.incidents.exists, worker)
    assert incident(jammed).message == "Paper jam"

    worker.terminate()
    printed, _ = worker.communicate(timeout=30)
    assert worker.returncode == 0
    jams = [line for line in printed.splitlines() if line.startswith("jam")]
    assert jams == [jams[0]] * 3
    page.assert_every_block_ran()
