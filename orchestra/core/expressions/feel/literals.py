"""How a text is written between quotes."""

import re

STRING = r'"(?:[^"\\]|\\.)*+"'

_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "'": "'", "\\": "\\"}


def unescape(literal: str) -> str:
    text = _ESCAPE.sub(_replace, literal[1:-1])
    # Two escapes may be the halves of one character.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _replace(match: re.Match[str]) -> str:
    """An unknown escape stays as it is written, for the sake of regular expressions."""
    if len(match[1]) > 1:
        return chr(int(match[1][1:], 16))
    return _ESCAPED.get(match[1], match[0])
