"""Saying what is wrong with a value, and what may have been meant."""

from collections.abc import Iterable
from difflib import get_close_matches


class Mistake(ValueError):
    """One wrong value, raised by code that does not know which node the value belongs to."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


def suggest(wrong: object, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known name, or else lists the choices."""
    names = sorted(known)
    if close := get_close_matches(str(wrong)[:200], names, n=1):
        return f"Did you mean {close[0]!r}?"
    if not names:
        return "There are none."
    more = ", …" if len(names) > 10 else "."
    return "Choose from " + ", ".join(map(repr, names[:10])) + more


def show(value: object, limit: int = 80) -> str:
    """Return a value's `repr`, shortened to fit in a message."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"
