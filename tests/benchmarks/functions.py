"""What a function costs as its record grows, and what many that wait cost a worker."""

from functools import partial
from statistics import median

from django.db import connection

from orchestra import engine
from orchestra.models import Token
from tests.benchmarks.databases import empty, sql, tables_of
from tests.benchmarks.draining import INSTANCES, Backlog, drain, running, wait_for, worker
from tests.benchmarks.measuring import heading, megabytes, row

JOBS = Backlog(unfinished="orchestra_token WHERE status IN ('ready', 'running')", finished="")


def written():
    """Return how many bytes PostgreSQL has put into its log."""
    is_known = connection.vendor == "postgresql"
    return float(sql("SELECT pg_current_wal_lsn() - '0/0'")) if is_known else 0.0


def loop(calls, *, grows):
    """Return the milliseconds and the kilobytes written of one function in a real worker."""
    empty(tables_of("orchestra"))
    before = written()
    engine.start("function", variables={"calls": calls, "grows": grows})
    taken = drain(worker(), INSTANCES, 1)
    return 1000 * taken, (written() - before) / 1000


def loops(options):
    few, many = options.count // 50, options.count // 5
    heading(
        "A loop", f"{few:,} calls: ms", f"{many:,}", "Ratio", f"{few:,}: kB", f"{many:,}", "Ratio"
    )
    for title, grows in (("With a small argument", False), ("With a growing transcript", True)):
        rounds = [(loop(few, grows=grows), loop(many, grows=grows)) for _ in range(options.rounds)]
        cells = []
        for column in range(2):
            short, long = (median(one[size][column] for one in rounds) for size in range(2))
            cells += [short, long, long / short if short else None]
        row(title, *cells)


def waiting(options):
    """Each function makes a call in the worker, which then holds it suspended, and sleeps."""
    empty(tables_of("orchestra"))
    heading("Functions that wait", "The worker's MB")
    start = partial(dict, variables={"calls": 1, "waits": True})
    with running(worker(16)) as process:
        for count in (options.count // 5, options.count * 2 // 5, options.count, options.count * 2):
            sleeping = Token.objects.filter(status="parked")
            engine.start_many("function", [start() for _ in range(count - sleeping.count())])
            wait_for(JOBS, [process])
            assert sleeping.count() == count
            row(f"{count:,}", megabytes(process.popen.pid))


def run(options):
    engine.start("function", variables={"calls": 0})  # The first start stores the version.
    loops(options)
    print()
    waiting(options)
