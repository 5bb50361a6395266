"""The connections of a worker's threads, which live far longer than a request's."""

import time
from contextlib import suppress

from django.db import Error, close_old_connections, connections

from orchestra.store import django_internals

TIDY_EVERY = 1.0


class Housekeeper:
    """Closes a thread's broken or expired connections, as Django does between requests."""

    def __init__(self) -> None:
        self._tidied_at = time.monotonic()

    def tidy(self, *, only_if_broken: bool = False) -> None:
        """Do so after a database error, and otherwise once in each `TIDY_EVERY`."""
        is_time = not only_if_broken and time.monotonic() > self._tidied_at + TIDY_EVERY
        if is_time or django_internals.any_connection_had_errors():
            close_old_connections()
            self._tidied_at = time.monotonic()


def keep_outside_the_pool(using: str) -> None:
    """Give this thread an unpooled connection, so that steps cannot starve it of one."""
    if connections[using].settings_dict["OPTIONS"].get("pool"):
        own = connections[using].copy()
        del own.settings_dict["OPTIONS"]["pool"]
        connections[using] = own


def return_to_the_pool() -> None:
    """Give this thread's pooled connections back, unless they are in a transaction."""
    for connection in connections.all(initialized_only=True):
        is_pooled = connection.settings_dict["OPTIONS"].get("pool")
        # A test may drain the queues within its own transaction.
        if is_pooled and not django_internals.is_in_transaction(connection.alias):
            connection.close()


def in_a_transaction() -> set[str]:
    """Return the aliases of this thread's connections on which a write would not autocommit."""
    return {
        connection.alias
        for connection in connections.all(initialized_only=True)
        if django_internals.is_in_transaction(connection.alias)
        or (
            connection.connection
            and connection.autocommit != connection.settings_dict["AUTOCOMMIT"]
        )
    }


def discard(using: str) -> None:
    """Close a connection, and forget all that Django knew of it."""
    with suppress(Error):
        connections[using].close()
    del connections[using]
