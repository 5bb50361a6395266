"""Keeping a function from the database, since a replay would repeat what it did there."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from django.db import connections, transaction

from orchestra.store import django_internals


class Guard:
    """Watches the connections of the thread in which it is made."""

    def __init__(self) -> None:
        self._connections = connections.all()
        self._transactions = self._count_transactions()

    @contextmanager
    def refusing_queries(self, error_for_a_query: Callable[[], BaseException]) -> Iterator[None]:
        """Make every query raise, and leave an open transaction fit to go on."""
        refused = set()

        def refuse(execute: Any, sql: str, params: Any, many: bool, context: Any) -> NoReturn:
            refused.add(context["connection"].alias)
            raise error_for_a_query()

        try:
            with ExitStack() as wrappers:
                for connection in self._connections:
                    wrappers.enter_context(connection.execute_wrapper(refuse))
                yield
        finally:
            for using in refused:
                # `save()` has marked the transaction as broken, though no statement was sent.
                if django_internals.atomic_depth(using):
                    transaction.set_rollback(False, using)

    @property
    def has_seen_a_transaction_open(self) -> bool:
        return self._count_transactions() != self._transactions

    def _count_transactions(self) -> int:
        return sum(map(django_internals.atomic_depth_of, self._connections))
