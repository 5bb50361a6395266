"""The signals that ask a command to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGBREAK")  # Windows asks a process to stop with the last.


@contextmanager
def stopping_on_signals(stopping: threading.Event) -> Iterator[None]:
    """Within the block, have the signals in `STOP_SIGNALS` set an event, and end nothing."""

    def stop(*signalled: object) -> None:
        # The signal may have interrupted this thread just as it held the event's lock.
        threading.Thread(target=stopping.set).start()

    # Python lets only the main thread set signal handlers.
    main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in signal.Signals if main and number.name in STOP_SIGNALS]
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
