"""Waking workers by PostgreSQL's `NOTIFY`, with the name of a queue that has a due job.

It needs psycopg 3, and no pooler in transaction mode.
"""

import selectors
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from django.db import connections

from orchestra import log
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
    is_reported = False
    while not stop.is_set():
        try:
            connection.ensure_connection()
            # This handler gets the hints that arrive during a statement.
            connection.connection.add_notify_handler(lambda hint: on_hint(hint.payload))
            with connection.cursor() as cursor:
                cursor.execute(f"LISTEN {channel}")
            on_connect()
            for payloads in _arrivals(connection.connection, stop):
                for payload in payloads:
                    on_hint(payload)
                is_reported = False
        except Exception:
            if not is_reported:  # Once for each outage. Polling covers the gap.
                log.failure("listen_failed", f"the channel {channel}")
            is_reported = True
        with suppress(Exception):
            connection.close()
        stop.wait(1)


def _arrivals(driver: Any, stop: threading.Event) -> Iterator[list[str]]:
    """Yield the payloads that have reached a psycopg connection, at least once in each second.

    psycopg's own `notifies()` takes no timeout before 3.2, and so could not be stopped.
    """
    with selectors.DefaultSelector() as selector:
        selector.register(driver.fileno(), selectors.EVENT_READ)
        while not stop.is_set():
            driver.pgconn.consume_input()
            hints = iter(driver.pgconn.notifies, None)
            yield [hint.extra.decode(driver.info.encoding) for hint in hints]
            selector.select(timeout=1)
