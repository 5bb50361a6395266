"""A saga that always undoes its bookings, and whose second release is rolled out during a run."""

import os
import random
import time
from datetime import timedelta
from pathlib import Path

from django.db import connection
from django.utils import timezone

from orchestra import Limit, Workflow
from tests.chaos.models import Booking

# A process that starts once this file exists has the second release.
DEPLOYED = Path(os.environ["SITE_DATA"]) / "deployed"
AIRLINE = Limit(concurrency=2, rate=20)


def seconds_since_the_database_started():
    with connection.cursor() as cursor:
        cursor.execute("SELECT now() - pg_postmaster_start_time()")
        return cursor.fetchone()[0].total_seconds()


def outlive_the_timeout():
    """Sleep until the undo is due. After a restart the lease may have lapsed, so book nothing."""
    time.sleep(1.8)
    if seconds_since_the_database_started() < 5:
        raise ConnectionError("Chaos.")


def book(flow, what, **options):
    def note(ctx, undone):
        key = ctx.idempotency_key
        if "timeout" in options and not undone and ctx.attempt == 1 and random.random() < 0.3:
            outlive_the_timeout()
        Booking.objects.create(instance=ctx.instance.pk, what=what, key=key, undone=undone)

    return flow.step(
        lambda ctx: note(ctx, False), id=what, compensate=lambda ctx: note(ctx, True), **options
    )


def define():
    second = DEPLOYED.exists()
    flow = Workflow("trip", replace=True)
    last = flow.begin.then(book(flow, "flight", background=True, limit=AIRLINE))
    if second:
        last = last.then(book(flow, "insurance")).then(book(flow, "visa", background=True))
    last = last.then(book(flow, "car", background=True, timeout="PT0.3S"))
    pause = last.then(book(flow, "hotel")).then(flow.timer("pause", after="PT1S"))
    if second:  # It takes the place of the deadline below, which has no id.
        pause.at(lambda ctx: timezone.now(), interrupt=False)
    pause.at(lambda ctx: timezone.now() + timedelta(days=30)).then(flow.end("expired"))
    pause.then(flow.compensate("undo"))
