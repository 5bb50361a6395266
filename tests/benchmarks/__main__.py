"""Measure orchestra on a PostgreSQL of its own, with fsync on, and print tables."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from importlib import import_module

import django
from django.core.management import call_command

from tests.crashes.servers import PostgreSQL, Redis

PARTS = ["peers", "draining", "load", "scale"]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(PARTS)}. Default: all.")
    parser.add_argument("--only", default="", help="Just the measurements with this in their name.")
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--sizes", type=int, nargs=2, default=[100_000, 1_000_000])
    options = parser.parse_args()
    with ExitStack() as stack:
        stack.callback((postgresql := PostgreSQL()).remove)
        stack.callback((redis := Redis()).kill)
        os.environ.update(
            DJANGO_SETTINGS_MODULE="tests.benchmarks.settings",
            DATABASE_URL=postgresql.url,
            REDIS_URL=redis.url,
            SITE_DATA=stack.enter_context(tempfile.TemporaryDirectory()),
        )
        django.setup()
        call_command("migrate", verbosity=0)
        for part in options.parts or PARTS:
            import_module(f"tests.benchmarks.{part}").run(options)


main()
