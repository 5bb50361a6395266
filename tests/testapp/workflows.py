"""Workflows that a test's other processes must know too."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

from django.db import connection

from orchestra import Limit, Retry, Workflow, resource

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


def misbehave(ctx):
    mark(ctx, "inline")
    how = ctx.variables["inline"]
    if how == "exit":
        sys.exit(3)
    if how == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "close":
        connection.close()
    while how == "hang" and not Path(ctx.variables["log"] + ".go").exists():
        time.sleep(0.02)


after_timer = Workflow("after timer")
after_timer.begin.then(after_timer.timer("t", after="PT0S")).then(after_timer.step(misbehave))

after_job = Workflow("after job")
after_job.begin.then(after_job.step(act, background=True)).then(after_job.step(misbehave))

just_a_timer = Workflow("just a timer")
just_a_timer.begin.then(just_a_timer.timer("t", after="PT0S"))


def take_a_while(ctx):
    mark(ctx, "started")
    time.sleep(ctx.variables["then"])


slow = Workflow("takes a while")
slow.begin.then(slow.step(take_a_while, background=True, retry=quick))


def hold_a_connection(ctx):
    mark(ctx, "started")
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(3)")  # Three leases long.


pooled = Workflow("pooled")
pooled.begin.then(pooled.step(hold_a_connection, background=True, retry=quick))


def note_the_time(ctx):
    """Mark when it began, and wait until the test lets this one instance go on."""
    mark(ctx, f"{os.getpid()}:{ctx.instance.pk}:{time.time()}")
    while ctx.variables["then"] == "wait" and not Path(f"{ctx.variables['log']}.go").exists():
        if Path(f"{ctx.variables['log']}.{ctx.instance.pk}").exists():
            return
        time.sleep(0.02)


three_at_once = Workflow("three at once")
three_at_once.begin.then(
    three_at_once.step(note_the_time, background=True, retry=quick, limit=Limit(concurrency=3))
)

five_a_second = Workflow("five a second")
five_a_second.begin.then(five_a_second.step(note_the_time, background=True, limit=Limit(rate=5)))
