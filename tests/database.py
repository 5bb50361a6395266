"""The engine's database, which on the unusual site is not `default`."""

from contextlib import contextmanager
from functools import partial

from django.db import connections, transaction
from django.utils.connection import ConnectionProxy

from orchestra.store import versions
from orchestra.store.database import alias

ALIAS = alias()

connection = ConnectionProxy(connections, ALIAS)
atomic = partial(transaction.atomic, using=ALIAS)
on_commit = partial(transaction.on_commit, using=ALIAS)
set_rollback = partial(transaction.set_rollback, using=ALIAS)


@contextmanager
def rolled_back():
    """Undo what one generated example stores, so that the next begins with empty tables."""
    try:
        with atomic():
            yield
            set_rollback(True)
    finally:
        versions.forget()
