"""Workflows that a test's other processes must know too."""

import os
import shutil
import signal
import time
from pathlib import Path

from orchestra import Retry, Workflow, resource

quick = Retry(3, backoff="PT0S")


def mark(ctx, what):
    """Leave a line outside the database, as a step's effect on the world."""
    with Path(ctx.variables["log"]).open("a") as log:
        log.write(f"{what} {ctx.attempt} {ctx.idempotency_key}\n")


def act(ctx):
    mark(ctx, "started")
    if ctx.variables["then"] == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    while ctx.variables["then"] == "wait" and not Path(ctx.variables["log"] + ".go").exists():
        if ctx.cancelled:
            return mark(ctx, "cancelled")
        time.sleep(0.02)
    return {"attempt": ctx.attempt}


job = Workflow("job")
job.begin.then(job.step(act, background=True, retry=quick))

timed = Workflow("timed")
timed.begin.then(timed.step(act, background=True)).then(timed.timer("pause", after="PT1S")).then(
    timed.step(act, id="mail", background=True, queue="mail")
)

mixed = Workflow("mixed")
mixed.begin.then(mixed.task("task"), mixed.timer("timer", after="PT1H"))
mixed.begin.then(*(mixed.step(act, id=id, background=True) for id in ("one", "two")))


def die_once_at(moment, path):
    fuse = Path(path).parent / moment
    if fuse.exists():
        fuse.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


@resource("directory")
class Directory:
    def acquire(self, key):
        path = Path(os.environ["SCRATCH"], key)
        die_once_at("before acquire", path)
        path.mkdir(exist_ok=True)
        (path / "file").touch()
        die_once_at("after acquire", path)
        return str(path)

    def release(self, key, handle):
        path = Path(os.environ["SCRATCH"], key)
        (path / "file").unlink(missing_ok=True)
        die_once_at("in release", path)
        shutil.rmtree(path, ignore_errors=True)


scratch = Workflow("scratch")
scratch.begin.then(
    scratch.step(lambda ctx: ctx.acquire(Directory), id="take", background=True, retry=quick)
)
