"""What a worker says at its start about options that are probably mistakes."""

from collections.abc import Iterator, Sequence

from orchestra.core.values.mistakes import show, suggest
from orchestra.engine.verbs.pauses import defined_queues
from orchestra.store.connections import pool_limit, pooled_aliases


def about_queues(queues: Sequence[str]) -> Iterator[str]:
    """Warn of each queue that the code does not use. A later deploy may add the queue."""
    known = defined_queues() if queues else set()
    for name in queues:
        if name not in known:
            hint = suggest(name, known)
            if "," in name:
                hint = f"For several queues, repeat --queue. {hint}"
            yield f"No workflow uses the queue {show(name)}, and TASKS does not list it. {hint}"


def about_pools(slots: int) -> Iterator[str]:
    """Warn of each connection pool that the site has made too small for the worker's slots."""
    for using in pooled_aliases():
        if (limit := pool_limit(using)) is not None and limit < slots:
            yield (
                f"The pool of the database {using!r} has a max_size of {limit}, and --concurrency "
                f"is {slots}. A step that waits too long for a connection loses an attempt. "
                "Raise max_size, remove it, or lower --concurrency."
            )
