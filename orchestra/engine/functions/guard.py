"""Keeping a function from the database, since a replay would repeat what it did there."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from django.db import connections, transaction

from orchestra.store import django_internals


@contextmanager
def refusing_queries(error_for_a_query: Callable[[], BaseException]) -> Iterator[None]:
    """Make every query in this thread raise, and leave an open transaction fit to go on."""
    refused = set()

    def refuse(execute: Any, sql: str, params: Any, many: bool, context: Any) -> NoReturn:
        refused.add(context["connection"].alias)
        raise error_for_a_query()

    try:
        with ExitStack() as wrappers:
            for connection in connections.all():
                wrappers.enter_context(connection.execute_wrapper(refuse))
            yield
    finally:
        for using in refused:
            # `save()` has marked the transaction as broken, though no statement was sent.
            if django_internals.atomic_depth(using):
                transaction.set_rollback(False, using)


def open_transactions() -> int:
    """Count this thread's open `atomic` blocks."""
    return sum(map(django_internals.atomic_depth, connections))
