"""FEEL's string literals and their escapes."""

import re

STRING = r'"(?:[^"\\]|\\.)*+"'

_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", '"': '"', "'": "'", "\\": "\\"}


def unescape(literal: str) -> str:
    """Return the text that a quoted literal stands for."""
    text = _ESCAPE.sub(_replace, literal[1:-1])
    # Two escapes may be the halves of one character.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _replace(match: re.Match[str]) -> str:
    """Return the character for an escape.

    An unknown escape stays as it is written, because regular expressions need their backslashes.
    """
    if len(match[1]) > 1:
        return chr(int(match[1][1:], 16))
    return _ESCAPED.get(match[1], match[0])
