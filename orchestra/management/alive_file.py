"""The file whose age tells a container's probe whether the worker can claim and commit."""

import stat
import tempfile
import threading
import time
from contextlib import suppress
from os import PathLike
from pathlib import Path

from django.core.management.base import CommandError

from orchestra import log

MIN_INTERVAL = 0.5  # The least time between two touches.


class AliveFile:
    def __init__(self, path: str | PathLike[str]) -> None:
        """Check that the file can be written, and remove one that a killed worker left.

        The file is not made here, since the worker has yet to reach its database.
        """
        self._path = Path(path).absolute()  # A step may change the working directory.
        self._lock = threading.Lock()
        self._next_touch = 0.0
        self._is_failing = False
        self._is_removed = False
        try:
            if self._is_something_else():
                raise CommandError(
                    f"--alive-file: {str(path)!r} exists and is not an empty file. The worker "
                    "deletes its alive file, so give it a path of its own."
                )
            tempfile.TemporaryFile(dir=self._path.parent).close()
            self._path.unlink(missing_ok=True)
        except OSError as error:
            raise CommandError(
                f"--alive-file: {str(path)!r} cannot be written: {error.strerror}."
            ) from None

    def touch(self) -> None:
        """Bring the file's time up to date, unless that was just done. This never raises."""
        if time.monotonic() < self._next_touch:
            return
        with self._lock:
            if self._is_removed:
                return
            self._next_touch = time.monotonic() + MIN_INTERVAL
            try:
                self._path.touch()
                self._is_failing = False
            except OSError:
                if not self._is_failing:
                    log.failure("alive_file_failed", f"{self._path} could not be touched")
                self._is_failing = True

    def remove(self) -> None:
        """Delete the file for good, though a thread of the worker may still call `touch`."""
        with self._lock, suppress(OSError):
            self._is_removed = True
            self._path.unlink()

    def _is_something_else(self) -> bool:
        """Say whether the path names anything but an empty file, which is all a worker leaves."""
        try:
            found = self._path.lstat()
        except FileNotFoundError:
            return False
        return not stat.S_ISREG(found.st_mode) or found.st_size > 0
