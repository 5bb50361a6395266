"""Regular expressions in XPath's dialect, run by the `regex` package, which can be timed out."""

import re
import time
from collections.abc import Generator
from functools import lru_cache
from typing import Any

import regex

from orchestra.core.expressions.feel.evaluation import (
    MAX_PATTERN_SECONDS,
    Invalid,
    LimitExceeded,
    as_in_camunda,
    current,
    spend,
)

MAX_LENGTH = 1000
MAX_SIZE = 20_000  # Compiling writes out each counted repeat, so (a{999}){999} is huge.

_FLAGS = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL, "x": 0, "q": 0}
_PIECE = re.compile(
    r"""\\[pP]\{[\w=-]+\} | \\. | \{[0-9]+(?:,[0-9]*)?\}
      | \(\?(?:[:=!>] | <[=!] | <\w+> | [ism]+[:)]) | .""",
    re.VERBOSE | re.DOTALL,
)
# Java's classes, and so Camunda's, hold only ASCII.
_JAVAS_CLASSES = {"d": "0-9", "s": r" \t\n\x0b\f\r", "w": "a-zA-Z0-9_"}
_JAVAS_ESCAPE = re.compile(r"\\(?:Q(.*?)(?:\\E|\Z)|(.))", re.DOTALL)
_NOT_A_PATTERN = "the pattern is not a regular expression"
_TOO_SLOW = f"Regular expressions take longer than the limit of {MAX_PATTERN_SECONDS} seconds."


def find_all(text: str, pattern: str, flags: str | None) -> Generator[Any, None, None]:
    """Give each match in turn. All the searches of an evaluation share one limit of time."""
    evaluation = current()
    started = time.thread_time()
    try:
        compiled = _compile(pattern, flags or "", as_in_camunda())
        remaining = MAX_PATTERN_SECONDS - evaluation.pattern_seconds
        if remaining <= 0:
            raise LimitExceeded(_TOO_SLOW)
        for match in compiled.finditer(text, timeout=remaining):
            spend()
            yield match
    except (TimeoutError, MemoryError):
        raise LimitExceeded(_TOO_SLOW) from None
    finally:
        evaluation.pattern_seconds += time.thread_time() - started


@lru_cache(maxsize=128)
def _compile(pattern: str, flags: str, is_javas: bool) -> Any:
    if len(pattern) > MAX_LENGTH:
        raise LimitExceeded(f"A pattern is longer than the limit of {MAX_LENGTH:,} characters.")
    if not set(flags) <= _FLAGS.keys():
        raise Invalid("the flags are i, m, s, x and q")
    if "q" in flags:
        source = regex.escape(pattern)
    else:
        pattern = _JAVAS_ESCAPE.sub(_from_java, pattern) if is_javas else pattern
        source = _translate(_without_spaces(pattern) if "x" in flags else pattern, flags)
    options = regex.VERSION1 | sum(_FLAGS[flag] for flag in set(flags))
    try:
        return regex.compile(source, options, cache_pattern=False)
    except (regex.error, ValueError, OverflowError):
        raise Invalid(_NOT_A_PATTERN) from None


def _from_java(escape: re.Match[str]) -> str:
    """Write out one of Java's classes, or a stretch of text that it quotes. Keep other escapes."""
    quoted, letter = escape.groups()
    if quoted is not None:
        return re.escape(quoted)
    members = _JAVAS_CLASSES.get(letter.lower()) if letter.isascii() else None
    return f"[{'^' * letter.isupper()}{members}]" if members else escape[0]


def _without_spaces(pattern: str) -> str:
    """Remove white space outside square brackets, as the flag x asks."""
    kept, depth, escaped = [], 0, False
    for character in pattern:
        if depth or character not in " \t\r\n":
            kept.append(character)
            if not escaped:
                depth = max(0, depth + (character == "[") - (character == "]"))
            escaped = character == "\\" and not escaped
    return "".join(kept)


def _translate(pattern: str, flags: str) -> str:
    """Rewrite an XPath pattern for the `regex` package, and refuse syntax that XPath lacks."""
    pieces = _PIECE.findall(pattern)
    _check_size(pieces)
    # Flags may also be set inside the pattern, as in (?s).
    flags += "".join(piece for piece in pieces if piece.startswith("(?") and "<" not in piece)
    # In XPath a dot does not match \r, and $ does not match before a final line break.
    outside_brackets = {
        ".": "." if "s" in flags else r"[^\n\r]",
        "$": "$" if "m" in flags else r"\Z",
    }
    translated: list[str] = []
    bracket_depth = 0
    for previous, piece in zip(["", *pieces], pieces, strict=False):
        if piece.startswith((r"\p{Is", r"\P{Is")):
            translated.append(_block_or_property(piece))
        elif bracket_depth:
            is_empty = piece == "]" and "".join(translated[-2:]).endswith(("[", "[^"))
            if (is_empty and previous != r"\[") or re.fullmatch(r"\\[0-9]", piece):
                raise Invalid(_NOT_A_PATTERN)
            # XPath takes one set from another with [a-z-[aeiou]], and `regex` with two dashes.
            translated.append("-[" if (previous, piece) == ("-", "[") else piece)
        elif piece in ("{", r"\p", r"\P") or (previous, piece) == ("(", "?"):
            raise Invalid(_NOT_A_PATTERN)  # Some would reach recursion and fuzzy matching.
        else:
            translated.append(outside_brackets.get(piece, piece))
        bracket_depth = max(0, bracket_depth + (piece == "[") - (piece == "]"))
    return "".join(translated)


def _block_or_property(piece: str) -> str:
    """Translate a Unicode class: XPath's block IsBasicLatin is InBasicLatin in `regex`."""
    try:
        regex.compile(piece, cache_pattern=False)
    except regex.error:
        return piece.replace("{Is", "{In")
    return piece


def _check_size(pieces: list[str]) -> None:
    """Refuse a pattern that would be too large with each counted repeat written out."""
    # `last_size` is that of the piece or group to which a following repeat would apply.
    open_group_sizes, last_size, bracket_depth = [0], 0, 0
    for piece in pieces:
        if piece.startswith("(") and not piece.endswith(")") and not bracket_depth:
            open_group_sizes.append(0)
        elif piece == ")" and len(open_group_sizes) > 1 and not bracket_depth:
            last_size = open_group_sizes.pop() + 1
            open_group_sizes[-1] += last_size
        elif piece == "+" or (piece.startswith("{") and len(piece) > 1):
            count = 1 if piece == "+" else int(re.split("[,}]", piece[1:])[0])
            open_group_sizes[-1] += last_size * count
            last_size *= count + 1
        else:
            last_size = 1
            open_group_sizes[-1] += 1
        bracket_depth = max(0, bracket_depth + (piece == "[") - (piece == "]"))
        if sum(open_group_sizes) > MAX_SIZE:
            raise LimitExceeded(f"A pattern repeats more than the limit of {MAX_SIZE:,} parts.")
