"""The `async` twin of a verb, named as Django names its own."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from asgiref.sync import sync_to_async

P = ParamSpec("P")
T = TypeVar("T")


def twin_of(verb: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Return an `async` function that runs a verb in a thread, such as `astart` for `start`."""

    @wraps(verb)
    async def twin(*arguments: P.args, **options: P.kwargs) -> T:
        return await sync_to_async(verb)(*arguments, **options)

    twin.__name__ = twin.__qualname__ = f"a{verb.__name__}"
    return twin
