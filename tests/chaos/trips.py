"""A saga that always undoes its bookings, and whose second release is rolled out during a run."""

import os
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from orchestra import Limit, Workflow
from tests.chaos.models import Booking

# A process that starts once this file exists has the second release.
DEPLOYED = Path(os.environ["SITE_DATA"]) / "deployed"
AIRLINE = Limit(concurrency=2, rate=20)


def book(flow, what, **options):
    def note(ctx, undone):
        key = ctx.idempotency_key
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
    pause = last.then(book(flow, "hotel")).then(flow.timer("pause", after="PT1S"))
    if second:  # It takes the place of the deadline below, which has no id.
        pause.at(lambda ctx: timezone.now(), interrupt=False)
    pause.at(lambda ctx: timezone.now() + timedelta(days=30)).then(flow.end("expired"))
    pause.then(flow.compensate("undo"))
