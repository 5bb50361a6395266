"""Measure orchestra and its peers, and print tables."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import django
from django.core.management import call_command

from tests.benchmarks import databases
from tests.crashes.servers import Redis

PARTS = ["table", "inline", "functions", "load", "scale", "seals", "soak", "designs", "editing"]


def read_options():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", default=["table"], help=f"Of {', '.join(PARTS)}. Default: table.")
    add(
        "--database",
        choices=databases.KINDS,
        help="Start a server of this kind. Default: a new database on the server of DATABASE_URL,"
        " or else postgresql. Peers run only on PostgreSQL.",
    )
    add(
        "--only",
        type=lambda text: text.split(","),
        default=[],
        help="Names of rows and engines, such as backlog,timers,orchestra,oban.",
    )
    add("--rounds", type=int, default=3, help="How often the engines take turns.")
    add("--count", type=int, default=5000, help="Jobs in a backlog. Other work is in proportion.")
    add("--profile", type=Path, metavar="FOLDER", help="table: sample the worker with py-spy.")
    add("--sizes", type=int, nargs=2, default=[100_000, 1_000_000], help="scale: instances.")
    add("--events", type=int, default=1_000_000, help="seals: events to seal.")
    add("--tenants", type=int, default=1000, help="designs: tenants, of ten releases each.")
    add("--minutes", type=float, default=20, help="soak: how long it lasts.")
    add("--rate", type=int, default=200, help="soak: starts a second.")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
    return options


def main():
    options = read_options()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = stack.enter_context(databases.new(options.database, folder))
        if "load" in options.parts:
            stack.callback((redis := Redis()).kill)
            os.environ["REDIS_URL"] = redis.url
        os.environ.update(
            DJANGO_SETTINGS_MODULE="tests.benchmarks.settings", DATABASE_URL=url, SITE_DATA=folder
        )
        django.setup()
        call_command("migrate", verbosity=0)
        print(databases.describe(), end="\n\n")
        for part in options.parts:
            import_module(f"tests.benchmarks.{part}").run(options)
            print()


main()
