"""Run the examples on a PostgreSQL and a Redis of its own, kill things, and audit the result."""

import argparse
import json
import os
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from importlib import import_module

import django
from django.core.management import call_command
from django.db import connections

from orchestra.exceptions import Conflict
from tests.crashes.servers import PostgreSQL, Process, Redis

# What the audit must find when a defence is taken away.
WITHOUT = {"guard": "steps run twice on one lease", "fence": "results taken from a lapsed lease"}


def repeat(action, chance, stop):
    while not stop.wait(chance.uniform(0.05, 0.3)):
        try:
            action(chance)
        except Exception:
            connections["default"].close_if_unusable_or_obsolete()


def run(options, postgresql, redis, stack):
    people, audit = import_module("tests.chaos.people"), import_module("tests.chaos.audit")
    live = people.Instance.objects.live()
    people.seed()
    command = (sys.executable, "manage.py", "orchestra_worker", "--concurrency", 3)
    workers = [Process(*command) for _ in range(options.workers)]
    chance, faults, stop = random.Random(options.seed), Counter(), threading.Event()
    for cleanup in (*(worker.kill for worker in workers), stop.set):
        stack.callback(cleanup)
    for action in people.EVERYONE:
        threading.Thread(
            target=repeat, args=(action, random.Random(chance.random()), stop), daemon=True
        ).start()

    began, number = time.monotonic(), 0
    restarts = {
        options.instances * n // 5: server for n, server in enumerate([postgresql, redis] * 2, 1)
    }
    # Old and new workers run side by side for some sixty starts.
    rollout = {
        options.instances // 3 + 1 + 60 * n // len(workers): worker
        for n, worker in enumerate(workers)
    }
    while time.monotonic() < began + options.seconds:
        try:
            # Keeping the backlog short spreads the faults over the work.
            if (backlog := live.count()) > 60 or number == options.instances:
                if not backlog and not audit.Resource.objects.unreleased().exists():
                    break
                time.sleep(0.2)
                continue
            people.start(number, chance)
        except Conflict:  # Its workflow is paused.
            time.sleep(0.2)
            continue
        except django.db.Error:
            connections.close_all()
            continue
        number += 1
        if number == options.instances // 3:
            import_module("tests.chaos.workflows").deploy()
        if number in rollout:
            rollout[number].restart()
            faults["workers redeployed"] += 1
        if server := restarts.get(number):
            server.restart()
            faults[f"{type(server).__name__} restarts"] += 1
        elif chance.random() < options.kills:
            chance.choice(workers).restart()
            faults["workers killed"] += 1
    stop.set()
    connections.close_all()
    report = {"seconds": round(time.monotonic() - began), **faults, **audit.figures()}
    return report, audit.findings(options.instances)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--instances", type=int, default=5000)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=1500, help="Give up after this long.")
    parser.add_argument("--kills", type=float, default=0.01, help="Chance of a kill at each start.")
    parser.add_argument("--deaf", default="0.02", help="Chance that a step outlives its lease.")
    parser.add_argument(
        "--without",
        choices=WITHOUT,
        default="",
        help="Remove a defence; pass if the audit tells.",
    )
    options = parser.parse_args()
    with ExitStack() as stack:
        stack.callback((postgresql := PostgreSQL()).remove)
        stack.callback((redis := Redis()).kill)
        os.environ.update(
            DJANGO_SETTINGS_MODULE="tests.chaos.settings",
            DATABASE_URL=postgresql.url,
            REDIS_URL=redis.url,
            ORCHESTRA_WAKE="redis",
            SITE_DATA=stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)),
            CHAOS_SEED=str(options.seed),
            CHAOS_DEAF=options.deaf,
            CHAOS_WITHOUT=options.without,
        )
        django.setup()
        call_command("migrate", run_syncdb=True, verbosity=0)
        report, findings = run(options, postgresql, redis, stack)
    print(json.dumps({**report, **findings}, indent=2))
    if options.without:
        sys.exit(not findings[WITHOUT[options.without]])
    sys.exit(any(findings.values()))


main()
