"""Clocks, counters and the printing of rows."""

import os
import re
import tempfile
import time
from pathlib import Path

from django.db import connection

# Where a worker process notes the moment at which its first job began.
_first_job_file = [path] if (path := os.environ.get("BENCHMARK_FIRST_JOB")) else []


def job_begins():
    """Note the time, if this is the process's first job. Every engine's jobs do only this."""
    if _first_job_file:
        now = time.time()
        try:
            path = _first_job_file.pop()
        except IndexError:  # Another thread came first.
            return
        Path(path).write_text(f"{now} {time.process_time()}")


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def processor_seconds(pid):
    """Return the processor time of a process and of its children that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def traffic(work):
    """Count the statements but BEGIN and COMMIT, and all round trips, of Django's connection.

    On PostgreSQL both are read from the driver's trace of the protocol, where several statements
    that are sent as one text count as several. Elsewhere round trips are not counted.
    """
    if connection.vendor != "postgresql":
        seen = []
        with connection.execute_wrapper(lambda run, sql, *a: seen.append(sql) or run(sql, *a)):
            work()
        return sum(not sql.startswith("BEGIN") for sql in seen), None
    connection.ensure_connection()
    driver = connection.connection.pgconn
    with tempfile.TemporaryFile("w+", errors="replace") as trace:
        driver.trace(os.dup(trace.fileno()))
        try:
            work()
        finally:
            driver.untrace()
        trace.seek(0)
        answers = re.findall(r'\tB\t\d+\t(CommandComplete|ReadyForQuery)\t "?(\w+)', trace.read())
    tags = [tag for kind, tag in answers if kind == "CommandComplete"]
    return sum(tag not in ("BEGIN", "COMMIT") for tag in tags), len(answers) - len(tags)


def row(*cells):
    print("|", " | ".join(map(_shown, cells)), "|", flush=True)


def heading(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")


def _shown(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.2f}"
    return "" if cell is None else str(cell)


def is_chosen(name, options):
    return not options.only or any(part in name for part in options.only)
