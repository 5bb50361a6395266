"""Saying where in its source a function is."""

import ast
import inspect
import linecache
import sys
from functools import lru_cache
from pathlib import PurePath
from traceback import walk_tb
from types import CodeType, FrameType
from typing import Any

from orchestra.core.values import storable_text

_PLUMBING = ("orchestra.", "django.", "asyncio.", "asgiref.", "contextlib", "concurrent.")


def _name(frame: FrameType, number: int) -> str:
    """Name a line by its file's folder and name, as in "support/workflows.py:12"."""
    return f"{_short(frame.f_code.co_filename)}:{number}"


@lru_cache(maxsize=1_000)
def _short(path: str) -> str:
    return "/".join(PurePath(path).parts[-2:])


def _is_the_sites(frame: FrameType) -> bool:
    return not frame.f_globals.get("__name__", "").startswith(_PLUMBING)


def here() -> str:
    """Name the line of the innermost of the site's coroutines that is running."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not (frame.f_code.co_flags & inspect.CO_COROUTINE and _is_the_sites(frame)):
        frame = frame.f_back
    return _name(frame, frame.f_lineno) if frame else ""


def of_an_error(error: BaseException) -> str:
    lines = [_name(*line) for line in walk_tb(error.__traceback__) if _is_the_sites(line[0])]
    return lines[-1] if lines else ""


def is_cleaning_up(coroutine: Any) -> bool:
    """Say whether a coroutine waits in a `finally`, or at the end of an `async with`."""
    while frame := getattr(coroutine, "cr_frame", None):
        if frame.f_code.co_name == "__aexit__" or frame.f_lineno in _finally_lines(frame.f_code):
            return True
        coroutine = coroutine.cr_await
    return False


@lru_cache(maxsize=1_000)
def _finally_lines(code: CodeType) -> frozenset[int]:
    """Only the source shows them, since a `finally` that no error has led to leaves no trace."""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return frozenset()
    blocks = (getattr(node, "finalbody", None) for node in ast.walk(tree))
    return frozenset(
        line
        for block in blocks
        if block and block[0].lineno > code.co_firstlineno
        for line in range(block[0].lineno, block[-1].end_lineno + 1)
    )


def of_a_wait(coroutine: Any, *, with_source: bool = False) -> str:
    """Name the innermost line of the site's code at which a coroutine waits."""
    found = None
    while frame := getattr(coroutine, "cr_frame", None):
        found = frame if _is_the_sites(frame) else found
        coroutine = coroutine.cr_await
    if found is None:
        return ""
    source = linecache.getline(found.f_code.co_filename, found.f_lineno) if with_source else ""
    return storable_text(f"{_name(found, found.f_lineno)} {source.strip()}".strip(), 300)
