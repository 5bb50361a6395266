"""Times a new worker process on a backlog, by one rule for every engine.

The clock runs from the moment at which the first job begins to the commit of the last result. So
the start of the process is left out, and so is the work of filling the backlog.
"""

import os
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from django.db import connection

from tests.benchmarks.databases import sql
from tests.benchmarks.measuring import processor_seconds
from tests.crashes.servers import Process

PATIENCE = 900


@dataclass(frozen=True)
class Backlog:
    """Where an engine keeps its work. Each is a table and a condition, in SQL."""

    unfinished: str
    finished: str


INSTANCES = Backlog(
    unfinished="orchestra_instance WHERE status = 'running'",
    finished="orchestra_instance WHERE status = 'completed'",
)


def worker(slots=None):
    """Return the arguments of orchestra's worker. Without `slots`, it has its default."""
    return ["manage.py", "orchestra_worker", *([f"--concurrency={slots}"] if slots else [])]


@contextmanager
def running(arguments, **environment):
    process = Process(sys.executable, *arguments, env=os.environ | environment)
    try:
        yield process
    finally:
        process.kill()


def wait_for(backlog, processes, pause=0.1):
    """Return once nothing is unfinished. Fail if a worker dies first."""
    deadline = time.monotonic() + PATIENCE
    while sql(f"SELECT EXISTS (SELECT 1 FROM {backlog.unfinished})"):
        for process in processes:
            assert process.popen.poll() is None, f"The worker died.\n{process.output()}"
            assert time.monotonic() < deadline, f"It did not finish.\n{process.output()}"
        time.sleep(pause)


def drain(arguments, backlog, expected, *, processes=1, began=None, profile=None):
    """Run workers until `expected` rows are finished, and return the seconds that it took.

    `began` returns the first moment of work that calls no function which could note it.
    """
    is_exact = connection.vendor == "postgresql" and sql("SHOW track_commit_timestamp") == "on"
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        workers = [
            stack.enter_context(running(arguments, BENCHMARK_FIRST_JOB=f"{folder}/{n}"))
            for n in range(processes)
        ]
        if profile:
            stack.enter_context(_profiling(workers[0], profile))
        # Where the server does not record when it commits, only frequent looks can tell.
        wait_for(backlog, workers, pause=0.1 if is_exact else 0.01)
        last = time.time()
        used = sum(processor_seconds(process.popen.pid) for process in workers)
        notes = [[*map(float, file.read_text().split())] for file in Path(folder).iterdir()]
    finished = sql(f"SELECT count(*) FROM {backlog.finished}")
    assert finished == expected, f"Only {finished} of {expected} finished."
    if is_exact:
        commits = f"SELECT max(pg_xact_commit_timestamp(xmin)) FROM {backlog.finished}"
        last = sql(commits).timestamp()
    taken = last - (began().timestamp() if began else min(at for at, _ in notes))
    if notes:
        used -= sum(start_up for _, start_up in notes)
        print(f"  {taken:.3f} s, with {used:.2f} s of the worker's processor", file=sys.stderr)
    return taken


@contextmanager
def _profiling(process, path):
    """Sample the threads that run Python, keep their stacks, and print the costliest functions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = ["--rate=250", "--gil", "--nonblocking", "--function", "--format=raw"]
    program = Path(sys.executable).with_name("py-spy")
    time.sleep(0.2)  # py-spy gives up on a process whose interpreter is not yet there.
    spy = Process(program, "record", *options, "-o", path.resolve(), "-p", process.popen.pid)
    try:
        yield
        spy.send(signal.SIGINT)
        assert spy.popen.wait(30) == 0, spy.output()
    finally:
        spy.kill()
    own, within = Counter(), Counter()
    for line in path.read_text().splitlines():
        stack, _, samples = line.rpartition(" ")
        if not any(mark in stack for mark in ("importlib", "setup (django", "run_checks")):
            frames = stack.split(";")
            own[frames[-1]] += int(samples)
            within.update(dict.fromkeys(frames, int(samples)))
    for title, counts in (("in the function itself", own), ("with what it calls", within)):
        print(f"  Of {own.total()} samples after start-up, {title}:", file=sys.stderr)
        for frame, samples in counts.most_common(40):
            print(f"  {samples / own.total():6.1%} {frame}", file=sys.stderr)
