"""Views whose verbs commit at once, even on a site with `ATOMIC_REQUESTS`.

A view that acts on several families must not hold all their locks together, or two such requests
could deadlock. And a view can report what came of a verb only once the verb has committed.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from django.db import transaction

from orchestra.store.database import alias

View = TypeVar("View", bound=Callable[..., Any])


def non_atomic(view: View) -> View:
    """Exempt a view from `ATOMIC_REQUESTS` on the engine's database, and return it."""
    return transaction.non_atomic_requests(using=alias())(view)


class NonAtomicMixin:
    @classmethod
    def as_view(cls, **options: Any) -> Any:
        return non_atomic(super().as_view(**options))  # type: ignore[misc]
