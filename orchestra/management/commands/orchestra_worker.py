import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.management.base import CommandParser

from orchestra.management.base import OrchestraCommand, positive
from orchestra.workers.worker import Worker

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGBREAK")  # Windows asks a process to stop with the last.


class Command(OrchestraCommand):
    help = "Run background steps and all sweeps."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--drain", action="store_true", help="Exit when nothing is due.")
        parser.add_argument(
            "--concurrency", type=positive, default=1, metavar="N", help="Steps to run at once."
        )
        parser.add_argument(
            "--queue", action="append", metavar="Q", help="May be repeated. Default: all queues."
        )

    def handle(self, *, drain: bool, concurrency: int, queue: Any, **options: Any) -> None:
        # `call_command(queue="name")` passes text, where the parser gives a list.
        worker = Worker(
            queues=[queue] if isinstance(queue, str) else queue or (), concurrency=concurrency
        )
        if not drain and options["verbosity"]:
            self.stderr.write("The worker is running. Stop it with Ctrl-C.", style_func=str)
        with _stopping_on_signals(worker):
            worker.run(drain=drain)
        self.report(
            {"jobs": worker.jobs, "swept": worker.swept},
            f"Jobs run: {worker.jobs}. Changes by sweeps: {worker.swept}.",
        )


@contextmanager
def _stopping_on_signals(worker: Worker) -> Iterator[None]:
    """Within the block, have the signals in `STOP_SIGNALS` stop the worker gracefully."""

    def stop(*signalled: object) -> None:
        # The signal may have interrupted this thread just as it held the event's lock.
        threading.Thread(target=worker.stopping.set).start()

    # Python lets only the main thread set signal handlers.
    main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in signal.Signals if main and number.name in STOP_SIGNALS]
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
