"""Trying to deliver a notice that was written outside a turn, in case no worker is about."""

from collections.abc import Callable
from functools import partial

from django.db.models import Q

from orchestra.engine.after_commit import queue

_deliver: Callable[[str, Q], None]


def use(deliver: Callable[[str, Q], None]) -> None:
    """Take, from a higher layer, the function that tries the notices which match a condition."""
    global _deliver
    _deliver = deliver


def try_after_commit(using: str, which: Q) -> None:
    queue.after_commit(using, partial(_deliver, using, which))
