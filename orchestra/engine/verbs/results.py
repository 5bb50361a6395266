"""Waiting until an instance has ended."""

import asyncio
import math
import threading
import time
from contextlib import suppress

from asgiref.sync import sync_to_async

from orchestra import conf
from orchestra.core.kernel.notes import InstanceNotes
from orchestra.core.kernel.vocabulary import LIVE_INSTANCE, InstanceStatus
from orchestra.core.values.durations import parse_duration
from orchestra.core.values.mistakes import Mistake, show
from orchestra.definition.options import Duration
from orchestra.engine.acting import refresh
from orchestra.engine.arguments import Id
from orchestra.engine.turn import deferred
from orchestra.engine.turn.targets import locate
from orchestra.engine.wake import endings
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.models import Instance
from orchestra.store.database import alias, owns_transaction
from orchestra.tracing import span, traced

FIRST_PAUSE = 0.01
BACKOFF = 1.5


@traced
def result(instance: Instance | Id, *, timeout: Duration | float | None = None) -> Instance:
    """Wait until an instance, or its last successor, has ended, and return that instance.

    Raise `TimeoutError` after `timeout`, which is a duration or a number of seconds.
    """
    hinted = threading.Event()
    with endings.Watch(hinted.set) as watch:
        waiter = _Waiter(instance, timeout, watch)
        while (ended := waiter.read()) is None:
            hinted.wait(waiter.next_pause())
            hinted.clear()
    return ended


async def aresult(instance: Instance | Id, *, timeout: Duration | float | None = None) -> Instance:
    """Wait as `result` does, and hold no thread between reads."""
    loop = asyncio.get_running_loop()
    hinted = asyncio.Event()

    def on_hint() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(hinted.set)

    with span("orchestra.result", {}), endings.Watch(on_hint) as watch:
        waiter = await sync_to_async(_Waiter)(instance, timeout, watch)
        while (ended := await sync_to_async(waiter.read)()) is None:
            pause = waiter.next_pause()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await hinted.wait()
            hinted.clear()
    return ended


class _Waiter:
    """One call's place in a chain of successors, and its time left."""

    def __init__(self, given: Instance | Id, timeout: object, watch: endings.Watch) -> None:
        self._seconds = _seconds(timeout)
        self._deadline = time.monotonic() + self._seconds
        target = locate(Instance, given, for_a_turn=True)
        self._given = target.given
        self._id = target.id
        self._watch = watch
        self._pause = FIRST_PAUSE
        self._status = ""

    def read(self) -> Instance | None:
        """Return the last successor if it has ended, or None if the caller should wait."""
        using = alias()
        while True:
            # The watch comes first, so that an ending just after the read is not missed.
            self._watch.move_to(self._id)
            stored = Instance.objects.using(using).filter(pk=self._id)
            if not (row := stored.values_list("status", "root_id", "successor").first()):
                raise NotFound(f"There is no instance with the id {self._id}.")
            self._status, root_id, successor_id = row
            if successor_id is None:
                break
            self._id = successor_id
        if self._status not in LIVE_INSTANCE:
            return self._ended(using)
        if deferred.collector_for(root_id):
            raise Conflict(f"A step cannot wait for instance {self._id}, of its own family.")
        if not owns_transaction(using):
            raise Conflict(
                f"Instance {self._id} has not ended, and waiting inside a transaction could keep "
                "it from ending. Wait outside atomic()."
            )
        return None

    def _ended(self, using: str) -> Instance:
        """Load the instance that has ended, and refresh the object that the caller gave."""
        ended = Instance.objects.using(using).filter(pk=self._id).first()
        if ended is None:
            raise NotFound(f"Instance {self._id} has been deleted.")
        if ended.status == InstanceStatus.CONTINUED or InstanceNotes(ended.memo).successor_purged:
            raise NotFound(f"The successor of instance {self._id} has been deleted.")
        # A long chain's first instance may have been purged during the wait.
        if self._given and Instance.objects.using(using).filter(pk=self._given.pk).exists():
            refresh(using, self._given)
        return ended

    def next_pause(self) -> float:
        """Return the seconds until the next read, or raise `TimeoutError` if the time is up."""
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError(
                f"Instance {self._id} is still {self._status} after {self._seconds:g} seconds."
            )
        endings.listen()
        pause = self._pause
        self._pause = min(pause * BACKOFF, conf.get("POLL"))
        return min(pause, left)


def _seconds(timeout: object) -> float:
    """Validate a timeout, and return it in seconds. None is infinity."""
    if timeout is None:
        return math.inf
    if isinstance(timeout, int | float) and not isinstance(timeout, bool):
        if not timeout >= 0:  # NaN is refused too.
            raise InvalidInput(f"timeout is a number of seconds from 0 up, not {show(timeout)}.")
        return min(timeout, 10**12)
    try:
        return parse_duration(timeout).total_seconds()
    except Mistake as mistake:
        raise InvalidInput(f"timeout: {mistake}. Give a number of seconds or a duration.") from None
