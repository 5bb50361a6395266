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


def pooled_aliases() -> list[str]:
    """Name the databases that have Django's `"pool"` option."""
    return [using for using, entry in connections.settings.items() if entry["OPTIONS"].get("pool")]


def keep_outside_every_pool() -> None:
    """Do `keep_outside_the_pool` for each database, in a thread that may run the site's code."""
    for using in pooled_aliases():
        keep_outside_the_pool(using)


def pool_limit(using: str) -> int | None:
    """Return the `max_size` that the site gave a pooled database, if it gave one."""
    options = connections.settings[using]["OPTIONS"]["pool"]
    return None if options is True else options.get("max_size")


def widen_pools(size: int) -> None:
    """Let each of this process's pools grow to `size`, unless the site gave it a `max_size`."""
    for using in pooled_aliases():
        pool = getattr(connections[using], "pool", None)
        # Oracle's pools have the same option, and cannot be resized in this way.
        if pool is not None and hasattr(pool, "resize") and pool_limit(using) is None:
            pool.resize(pool.min_size, max(pool.max_size, size))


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
