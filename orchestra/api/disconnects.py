"""Finding out, in a view that waits, that its client has closed the connection."""

import select
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from asgiref.sync import async_to_sync, sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest

T = TypeVar("T")
IsGone = Callable[[], bool]


def watching(request: HttpRequest, work: Callable[[IsGone], T]) -> T:
    """Run `work` in this thread, and give it a function that says whether the client has gone.

    That function always says no under a server that cannot tell.
    """
    if isinstance(request, ASGIRequest):
        return async_to_sync(_until_cancelled)(work)
    descriptor = _socket_of(request)
    return work(lambda: descriptor is not None and _is_closed(descriptor))


async def _until_cancelled(work: Callable[[IsGone], T]) -> T:
    """Under ASGI, Django reports a disconnect by a cancellation, which only a coroutine gets."""
    gone = threading.Event()
    try:
        return await sync_to_async(work)(gone.is_set)
    finally:
        gone.set()


def _socket_of(request: HttpRequest) -> int | None:
    """Return the file descriptor of the client's socket. WSGI has no standard way to ask for it."""
    with suppress(KeyError):
        return int(request.META["gunicorn.socket"].fileno())
    # Django's own server wraps the socket's file in a stream that keeps only its methods.
    with suppress(KeyError, AttributeError, OSError):
        return int(request.META["wsgi.input"]._read.__self__.fileno())
    return None


def _is_closed(descriptor: int) -> bool:
    """Say whether the peer has closed a socket, without reading from it. Only Linux can tell."""
    if not hasattr(select, "POLLRDHUP"):
        return False
    poller = select.poll()
    poller.register(descriptor, select.POLLRDHUP)
    return bool(poller.poll(0))
