"""Restarting the worker when code changes: a parent process runs it in one child after another.

Django's autoreloader finds the changes. Its `run_with_reloader` is not used, since that ends the
child at once on a change or a signal, and each running step would lose an attempt.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from django.apps import apps
from django.utils import autoreload

from orchestra.formats import sources
from orchestra.management.stopping import stopping_on_signals

RESTART = 3  # The status with which a child asks to be replaced, as under `runserver`.
SUFFIXES = ("py", "bpmn", "dmn", "form")
TICK = 0.1


def is_child() -> bool:
    return os.environ.get(autoreload.DJANGO_AUTORELOAD_ENV) == "true"


def stop_on_a_change(stopping: threading.Event) -> threading.Event:
    """In the child, set `stopping` when a file changes. Return an event that is set just before."""
    changed = threading.Event()

    def on_change() -> None:
        changed.set()
        stopping.set()

    _watch(autoreload.get_reloader(), on_change)
    return changed


def supervise(say: Callable[[str], None]) -> int:
    """Run this command in a child, again after each change, and return the status to exit with."""
    stopping = threading.Event()
    changed = threading.Event()
    # A child that cannot import the code cannot watch it either, so the parent watches too. The
    # fault may be in a file that is newer than the parent, which is why it watches whole apps.
    reloader = autoreload.get_reloader()
    for app in apps.get_app_configs():
        for suffix in SUFFIXES if f"{app.name}.workflows" in sys.modules else ():
            reloader.watch_dir(app.path, f"**/*.{suffix}")
    _watch(reloader, changed.set)
    with stopping_on_signals(stopping):
        while not stopping.is_set():
            changed.clear()
            status = _run_child(stopping)
            if stopping.is_set() or status == 0:
                # A child that was still starting had no handler yet, and died of the signal.
                return 0 if status in (RESTART, -signal.SIGTERM, -signal.SIGINT) else status
            if status != RESTART:
                say(f"The worker ended with status {status}. It starts again when a file changes.")
                while not (stopping.is_set() or changed.wait(TICK)):
                    pass
    return 0


def _run_child(stopping: threading.Event) -> int:
    """Run one child to its end, asking it to stop once `stopping` is set, and return its status."""
    environment = os.environ | {autoreload.DJANGO_AUTORELOAD_ENV: "true"}
    child = subprocess.Popen(autoreload.get_child_arguments(), env=environment)
    while not stopping.is_set():
        with suppress(subprocess.TimeoutExpired):
            return child.wait(TICK)
    # On Windows this would kill the child, which has had the console's Ctrl-C itself.
    if os.name != "nt":
        child.terminate()
    return child.wait()


def _watch(reloader: autoreload.BaseReloader, on_change: Callable[[], None]) -> None:
    """Have a thread call `on_change` whenever a module or a workflow's file changes."""
    reloader.extra_files.update(sources.paths)

    def watch() -> None:
        while True:
            try:
                reloader.run(threading.main_thread())
            except SystemExit:  # This is how Django's reloader reports a change.
                on_change()

    threading.Thread(target=watch, name="orchestra-reloader", daemon=True).start()
