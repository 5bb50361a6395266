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


def notify(queues: list[str]) -> None:
    with connections[alias()].cursor() as cursor:
        cursor.execute(
            "SELECT pg_notify(%s, queue) FROM unnest(%s::text[]) queue", [CHANNEL, queues]
        )


def listen(on_hint: Callable[[str], None], stop: threading.Event) -> None:
    """Call `on_hint` with each queue that is notified, until `stop`. Reconnect after errors."""
    keep_outside_the_pool(alias())
    connection = connections[alias()]
    while not stop.is_set():
        with suppress(Exception):  # Polling covers the gap, and logs an outage.
            with connection.cursor() as cursor:
                cursor.execute(f"LISTEN {CHANNEL}")
            while not stop.is_set():
                for hint in connection.connection.notifies(timeout=1):
                    on_hint(hint.payload)
        with suppress(Exception):
            connection.close()
        stop.wait(1)
