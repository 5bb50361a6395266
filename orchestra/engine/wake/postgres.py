"""Waking workers by PostgreSQL's `NOTIFY`, with the name of a queue that has a due job.

It needs psycopg 3, and no pooler in transaction mode.
"""

import threading
from collections.abc import Callable
from contextlib import suppress

from django.db import connections

from orchestra.store.connections import keep_outside_the_pool
from orchestra.store.database import alias

CHANNEL = "orchestra"
ENDINGS_CHANNEL = "orchestra_endings"
# An advisory lock that each listener for endings shares, since `NOTIFY` does not say who heard it.
ENDINGS_LOCK = int.from_bytes(b"orch_end")


def notify(queues: list[str]) -> None:
    with connections[alias()].cursor() as cursor:
        cursor.execute(
            "SELECT pg_notify(%s, queue) FROM unnest(%s::text[]) queue", [CHANNEL, queues]
        )


def notify_endings(hint: str) -> bool:
    """Send a hint about endings if any process listens for those, and say whether one does."""
    with connections[alias()].cursor() as cursor:
        cursor.execute(
            "SELECT pg_notify(%s, %s) WHERE NOT pg_try_advisory_xact_lock(%s)",
            [ENDINGS_CHANNEL, hint, ENDINGS_LOCK],
        )
        return cursor.fetchone() is not None


def listen(on_hint: Callable[[str], None], stop: threading.Event) -> None:
    """Call `on_hint` with each queue that is notified, until `stop`."""
    _listen(CHANNEL, on_hint, stop, lambda: None)


def listen_for_endings(on_hint: Callable[[str], None], stop: threading.Event, began: str) -> None:
    """Call `on_hint` with each hint about endings, until `stop`. First send workers `began`."""

    def make_known() -> None:
        with connections[alias()].cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock_shared(%s)", [ENDINGS_LOCK])
        notify([began])

    _listen(ENDINGS_CHANNEL, on_hint, stop, make_known)


def _listen(
    channel: str,
    on_hint: Callable[[str], None],
    stop: threading.Event,
    on_connect: Callable[[], None],
) -> None:
    """Call `on_hint` with each payload on a channel, until `stop`. Reconnect after errors."""
    keep_outside_the_pool(alias())
    connection = connections[alias()]
    while not stop.is_set():
        with suppress(Exception):  # Polling covers the gap, and logs an outage.
            with connection.cursor() as cursor:
                cursor.execute(f"LISTEN {channel}")
            on_connect()
            while not stop.is_set():
                for hint in connection.connection.notifies(timeout=1):
                    on_hint(hint.payload)
        with suppress(Exception):
            connection.close()
        stop.wait(1)
