"""How large a form may be: in its file, and once its lists and expressions are filled in."""

import time
from typing import TypeVar

from orchestra.core.values.sizes import weight

T = TypeVar("T")

MAX_BYTES = 2 * 1024 * 1024
MAX_COMPONENTS = 500
MAX_DEPTH = 10  # Of groups and lists, of the blocks of a template, and of the parts of a key.
MAX_TEXT = 50_000
MAX_CHOICES = 5_000
MAX_DIGITS = 60

MAX_ROWS = 200
MAX_PLACED = 2_000  # Components, counting each once for every row that it is in.
MAX_ROUNDS = 20  # Passes over the form, in which its conditions must stop changing each other.
MAX_SECONDS = 5  # Processor time, for each of making, validating and rendering a form.
MAX_BUILT = 64 * 1024 * 1024  # Characters that expressions may give in each of those phases.


class Unworkable(Exception):
    """With these variables and answers, the form is past a limit or an expression stops."""


class Budget:
    """Bounds the time and the memory that all of a form's expressions and patterns use together."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._deadline = time.thread_time() + MAX_SECONDS
        self._left = MAX_BUILT

    def spend_on(self, value: T) -> T:
        """Charge for a value's size and return the value. Raise `Unworkable` past the limit."""
        self._left -= weight(value, self._left)
        if self._left < 0:
            raise Unworkable(f"Its values take more than {MAX_BUILT // 2**20} MiB to work out.")
        return value

    def check(self) -> None:
        if time.thread_time() > self._deadline:
            raise Unworkable(f"It takes more than {MAX_SECONDS} seconds to work out.")
