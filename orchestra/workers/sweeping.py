"""Running a worker's sweeps one after another, but never waiting long for any."""

from concurrent.futures import Future, wait
from functools import partial

from django.db import connections

from orchestra import conf, log
from orchestra.engine.turn import offloading
from orchestra.workers.sweeps import runner
from orchestra.workers.sweeps.base import AnySweeper, RunBy
from orchestra.workers.threads import Threads

MAX_WAIT = 1.0


class SweepThreads:
    """A sweep that is slow goes on in its thread, and is not started again until it is over."""

    def __init__(self, follow_elsewhere: offloading.Runner, *, drain: bool) -> None:
        self._follow_elsewhere = follow_elsewhere
        self._drain = drain
        self._threads = Threads("orchestra-sweep", unpooled=True)
        self._unread: dict[str, Future[runner.Tally]] = {}

    @property
    def is_idle(self) -> bool:
        return not self._unread

    def run(self, sweep: AnySweeper) -> runner.Tally:
        """Start a sweep unless it is running, wait briefly, and return its tally.

        The tally is empty while the sweep runs. A later call returns the real one.
        """
        if sweep.name not in self._unread:
            run: Future[runner.Tally] = Future()
            self._unread[sweep.name] = run
            self._threads.run(partial(self._run, sweep, run))
            wait([run], MAX_WAIT)
        if not self._unread[sweep.name].done():
            return runner.Tally(has_more=True)
        return self._unread.pop(sweep.name).result()

    def close(self) -> None:
        wait(self._unread.values(), conf.get("LOCK_WAIT"))
        self._threads.close()

    def _run(self, sweep: AnySweeper, run: Future[runner.Tally]) -> None:
        """Run a sweep in this thread, and put its tally in the future `run`.

        An error is logged, except in a drain, where the future passes it to the caller.
        """
        try:
            with offloading.enabled(self._follow_elsewhere):
                if self._drain:
                    run.set_result(runner.run(sweep, run_by=RunBy.COMMAND))
                else:
                    run.set_result(runner.run_unless_running(sweep))
        except BaseException as error:
            connections.close_all()
            if self._drain:
                run.set_exception(error)
            else:
                log.failure("sweep_failed", f"{sweep.name} could not run")
                run.set_result(runner.Tally())
