"""Backlogs, each drained by new processes. The engines take turns."""

import os
import subprocess
import sys
from statistics import median

from django.db import connection
from django.db.models import Max, Min

from orchestra import engine
from orchestra.models import Event, Instance
from tests.benchmarks.load import WORKER, start
from tests.benchmarks.measuring import row

COUNT = 2_000
ROUNDS = 3


def drained(ids, kind, *, processes=1, concurrency=16):
    """Give the seconds from the first of some instances' events of a kind to their last event."""
    command = [sys.executable, *WORKER, "--skip-checks", "--drain", f"--concurrency={concurrency}"]
    workers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(processes)]
    assert [worker.wait() for worker in workers] == [0] * processes
    assert Instance.objects.filter(pk__in=ids, status="completed").count() == len(ids)
    events = Event.objects.filter(instance__in=ids)
    first = events.filter(kind=kind).aggregate(at=Min("at"))["at"]
    return (events.aggregate(at=Max("at"))["at"] - first).total_seconds()


def peer(module, concurrency):
    command = [sys.executable, "-m", f"tests.benchmarks.{module}", str(COUNT), str(concurrency)]
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1])


def backlogs(only):
    ways = {
        "orchestra, instances": lambda: drained(start("one", COUNT), "step_completed"),
        "orchestra, timers": lambda: drained(start("timer", COUNT), "timer_fired"),
        "orchestra, items": lambda: drained(
            [engine.start("each1", variables={"n": COUNT}).pk], "step_completed"
        ),
        "Procrastinate, 4 at once": lambda: peer("with_procrastinate", 4),
        "Procrastinate, 16 at once": lambda: peer("with_procrastinate", 16),
        "DBOS, 16 at once": lambda: peer("with_dbos", 16),
        "DBOS, no limit": lambda: peer("with_dbos", 0),
    }
    rates = {name: [] for name in ways if only in name}
    for _ in range(ROUNDS):
        for name, found in rates.items():
            found.append(COUNT / ways[name]())
    for name, found in rates.items():
        row(f"{name}: a second, median, least and most", median(found), min(found), max(found))


def server_seconds():
    """Add up the processor time of PostgreSQL, whose ended processes count towards its first."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pid FROM pg_stat_activity")
        pids = [pid for (pid,) in cursor]

    def stat(pid):
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()

    postmaster = stat(pids[0])[1]
    ticks = sum(int(number) for pid in [postmaster, *pids] for number in stat(pid)[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def processes():
    for count in (1, 2, 4):
        ids = start("one", 3 * COUNT)
        before = server_seconds()
        rate = len(ids) / drained(ids, "step_completed", processes=count)
        spent = (server_seconds() - before) / len(ids) * 1000
        row(f"{count} processes: a second, and the database's seconds for 1,000", rate, spent)


def sleepers():
    ids = start("asleep", 500)
    command = [sys.executable, *WORKER, "--skip-checks", "--drain", "--concurrency=500"]
    most = 0
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL) as worker,
        connection.cursor() as cursor,
    ):
        while worker.poll() is None:
            cursor.execute(
                "SELECT count(*), pg_sleep(0.02) FROM pg_stat_activity"
                " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
            )
            most = max(most, cursor.fetchone()[0])
    done = list(Instance.objects.filter(pk__in=ids, status="completed"))
    assert len(done) == len(ids)
    taken = max(one.ended_at.timestamp() for one in done) - min(one.variables["at"] for one in done)
    row("500 async steps of 1 s: seconds, and most connections", taken, most)


def run(options):
    backlogs(options.only)
    for measure in (processes, sleepers):
        if options.only in measure.__name__:
            measure()
