"""Slots in threads of their own."""

import threading
import time
from collections.abc import Sequence

from django.db import connections

from orchestra import conf, log
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.slots import Slot


class Pool:
    def __init__(
        self, size: int, queues: Sequence[str], heartbeat: Heartbeat, stop: threading.Event
    ) -> None:
        self._size = size
        self._queues = queues
        self._heartbeat = heartbeat
        self._stop = stop
        self._threads: dict[Slot, threading.Thread] = {}
        self._written_off: set[Slot] = set()
        self._alarms: dict[Slot, threading.Event] = {}
        self._idle: set[Slot] = set()

    @property
    def done(self) -> int:
        return sum(slot.done for slot in self._threads)

    @property
    def idle(self) -> bool:
        return self._idle | self._written_off >= self._threads.keys()

    def staff(self) -> None:
        """Python cannot stop a step that hangs, so one that is past its timeout loses its place."""
        self._written_off |= {s for s in self._threads if (job := s.job) and job.overdue}
        while len(self._threads) - len(self._written_off) < self._size:
            slot = Slot(self._queues, self._heartbeat, self._stop)
            self._alarms[slot] = threading.Event()
            self._threads[slot] = threading.Thread(target=self._serve, args=[slot], daemon=True)
            self._threads[slot].start()

    def wake(self, queue: str | None = None) -> None:
        if queue is None or not self._queues or queue in self._queues:
            for alarm in list(self._alarms.values()):
                alarm.set()

    def close(self) -> None:
        """Let running steps finish for a while, then give their jobs back."""
        self.wake()
        until = time.monotonic() + conf.get("SHUTDOWN_GRACE")
        for slot, thread in self._threads.items():
            if slot not in self._written_off:
                thread.join(max(0, until - time.monotonic()))
        self._heartbeat.give_back()

    def _serve(self, slot: Slot) -> None:
        alarm = self._alarms[slot]
        while not self._stop.is_set() and slot not in self._written_off:
            self._idle.discard(slot)
            alarm.clear()
            try:
                if slot.work(seconds=0):
                    continue
            except Exception:
                log.failure("claim_failed", "no job could be claimed")
                connections.close_all()
            self._idle.add(slot)
            alarm.wait(conf.get("POLL"))
        del self._alarms[slot]
        connections.close_all()
