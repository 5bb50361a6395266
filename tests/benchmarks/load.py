"""Several processes, slow and async steps, the delay before a step, and starts in bulk."""

import os
import time
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median

from django.db import connection, transaction
from django.db.models import Max, Min
from django.test import override_settings

from orchestra import engine
from orchestra.models import Event, Instance
from project.celery import app  # noqa: F401  Hints for Celery are sent through this app.
from tests.benchmarks.databases import empty, refill, sql, tables_of
from tests.benchmarks.draining import INSTANCES, drain, running, wait_for, worker
from tests.benchmarks.measuring import is_chosen, megabytes, processor_seconds, row, seconds
from tests.benchmarks.table import SLOTS, start

CELERY = ("-m", "celery", "-A", "project.celery", "worker", "--without-gossip", "--without-mingle")


@contextmanager
def warm(arguments, wake=""):
    """Run a worker that is woken in the given way, and has already run a job."""
    empty(tables_of("orchestra"))
    cache = {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": os.environ["REDIS_URL"]}
    with (
        override_settings(
            ORCHESTRA={"WAKE": wake or None, "REDIS_CACHE": "default"}, CACHES={"default": cache}
        ),
        running(arguments, ORCHESTRA_WAKE=wake) as process,
    ):
        engine.start("stamp")
        wait_for(INSTANCES, [process])
        yield process


def server_seconds():
    """Add up the processor time of PostgreSQL, whose ended processes count towards its first."""
    time.sleep(0.5)  # The workers' connections are closing.
    own = sql("SELECT pg_backend_pid()")
    first = Path(f"/proc/{own}/stat").read_text().rpartition(")")[2].split()[1]
    return sum(map(processor_seconds, [first, *sql("SELECT array_agg(pid) FROM pg_stat_activity")]))


def processes(count):
    for number in (1, 2, 4):
        refill("processes", tables_of("orchestra"), lambda: start("one", 2 * count))
        before = server_seconds()
        rate = 2 * count / drain(worker(SLOTS), INSTANCES, 2 * count, processes=number)
        spent = (server_seconds() - before) / (2 * count) * 1000
        row(f"{number} processes: a second, and the database's seconds for 1,000", rate, spent)


def sleepers(count):
    empty(tables_of("orchestra"))
    start("asleep", count := count // 10)
    others = (
        "SELECT count(*) - 1 FROM pg_stat_activity"
        " WHERE backend_type = 'client backend' AND datname = current_database()"
    )
    most = 0
    with running(worker(count)) as process:
        while Instance.objects.live().exists():
            assert process.popen.poll() is None, process.output()
            most = max(most, sql(others))
            time.sleep(0.02)
    done = list(Instance.objects.filter(status="completed"))
    assert len(done) == count
    taken = max(one.ended_at.timestamp() for one in done) - min(one.variables["at"] for one in done)
    row(f"{count} async steps of 1 s: seconds, and most connections", taken, most)


def threads(count):
    ways = {"worker": (worker(), ""), "Celery": ((*CELERY, "-P", "threads"), "celery")}
    for (label, (arguments, wake)), length in product(ways.items(), (1, 5)):
        rates = []
        for slots in (1, SLOTS):
            instances = slots * max(2, count // 50 // length)
            with warm([*arguments, "--concurrency", slots], wake) as process:
                start(f"sleepy{length}", instances)
                wait_for(INSTANCES, [process])
            done = Event.objects.filter(kind="step_completed").exclude(instance__workflow="stamp")
            assert done.count() == instances * length
            span = done.aggregate(span=Max("at") - Min("at"))["span"]
            rates.append((instances * length - 1) / span.total_seconds())
        what = f"50 ms steps a second, {label}, {length} to an instance: 1 and 16 slots, and ratio"
        row(what, *rates, rates[1] / rates[0])


def delay(count):
    def once(process):
        commits = []
        with transaction.atomic():
            transaction.on_commit(lambda: commits.append(time.time()))
            instance = engine.start("stamp")
        wait_for(INSTANCES, [process])
        return (Instance.objects.get(pk=instance.pk).variables["at"] - commits[0]) * 1000

    samples = max(2, count // 250)
    for label, arguments, wake in (
        ("polling", worker(), ""),
        ("Redis", worker(), "redis"),
        ("PostgreSQL", worker(), "postgres"),
        ("Celery", (*CELERY, "--concurrency=1"), "celery"),
    ):
        with warm(arguments, wake) as process:
            # The pauses spread the commits over the time between two polls.
            delays = [time.sleep(n / samples) or once(process) for n in range(samples)]
        row(f"Commit to step, {label}: median and worst ms", median(delays), max(delays))


def bulk_starts(count):
    def starts(total):
        for n in range(1, total + 1):
            yield {"idempotency_key": f"{total} {n}", "variables": {"n": n}}
            if n % (total // 4) == 0:
                sizes.append(megabytes(os.getpid()))

    empty(tables_of("orchestra"))
    sizes, few, many = [], count // 2, count * 10
    loop = few / seconds(lambda: [engine.start("one", defer=True, **one) for one in starts(few)])
    bulk = many / seconds(lambda: engine.start_many("one", starts(many)))
    assert Instance.objects.count() == few + many
    row("Starts a second: a loop, start_many, and ratio", loop, bulk, bulk / loop)
    row("start_many: MB, by quarter", *sizes[-4:])


def run(options):
    if connection.vendor != "postgresql":
        raise SystemExit("The part `load` needs PostgreSQL.")
    for measure in (processes, sleepers, threads, delay, bulk_starts):
        if is_chosen(measure.__name__, options):
            measure(options.count)
