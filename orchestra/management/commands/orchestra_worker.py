import gc
import sys
from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestra.management import reloading, worker_warnings
from orchestra.management.alive_file import AliveFile
from orchestra.management.base import OrchestraCommand, positive
from orchestra.management.stopping import stopping_on_signals
from orchestra.store.workers import Registration
from orchestra.workers.worker import Worker


class Command(OrchestraCommand):
    help = "Run background steps and all sweeps."

    _called_from_command_line: bool  # Django sets it.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--drain", action="store_true", help="Exit when nothing is due.")
        parser.add_argument(
            "--concurrency", type=positive, default=1, metavar="N", help="Steps to run at once."
        )
        parser.add_argument(
            "--queue", action="append", metavar="Q", help="May be repeated. Default: all queues."
        )
        parser.add_argument(
            "--alive-file", metavar="PATH", help="Touch this file while the worker can do its work."
        )
        parser.add_argument(
            "--reload", action="store_true", help="Restart when code changes. For development."
        )

    def handle(
        self, *, drain: bool, concurrency: int, queue: Any, reload: bool, **options: Any
    ) -> None:
        if reload and drain:
            raise CommandError("--reload keeps a worker running, so it cannot go with --drain.")
        if reload and not self._called_from_command_line:
            raise CommandError("--reload repeats the command line, so call_command cannot use it.")
        alive_file = None if options["alive_file"] is None else AliveFile(options["alive_file"])
        if reload and not reloading.is_child():
            sys.exit(reloading.supervise(self._say))
        # `call_command(queue="name")` passes text, where the parser gives a list.
        queues = [queue] if isinstance(queue, str) else queue or ()
        for text in (
            *worker_warnings.about_queues(queues),
            *worker_warnings.about_pools(concurrency),
        ):
            self.stderr.write(f"Warning: {text}", style_func=self.style.WARNING)
        worker = Worker(
            queues=queues,
            concurrency=concurrency,
            registration=Registration(queues, concurrency, drain=drain),
            on_alive=alive_file.touch if alive_file else lambda: None,
        )
        # The site's modules stay for good. A large turn would have the collector walk them all.
        if self._called_from_command_line:
            gc.freeze()
        changed = reloading.stop_on_a_change(worker.stopping) if reload else None
        with stopping_on_signals(worker.stopping):
            if not drain:
                self._say("The worker is running. Stop it with Ctrl-C.")
            try:
                worker.run(drain=drain)
            finally:
                if alive_file:
                    alive_file.remove()
        if changed and changed.is_set():
            self._say("A file has changed, so the worker restarts.")
            sys.exit(reloading.RESTART)
        self.report(
            {"jobs": worker.jobs, "swept": worker.swept},
            f"Jobs run: {worker.jobs}. Changes by sweeps: {worker.swept}.",
        )

    def _say(self, text: str) -> None:
        if not self._quiet:
            self.stderr.write(text, style_func=str)
