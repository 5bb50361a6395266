"""A field's pattern. It is written for JavaScript, and is run by FEEL, which bounds its cost."""

import re

from orchestra.core.expressions import feel
from orchestra.core.values.mistakes import Mistake

_PIECE = re.compile(r"\\[pP]\{\w+\}|\\.|\{[0-9]+(?:,[0-9]*)?\}|.", re.DOTALL)
# In JavaScript these are of ASCII alone.
_CLASSES = {r"\d": "[0-9]", r"\D": "[^0-9]", r"\w": "[A-Za-z0-9_]", r"\W": "[^A-Za-z0-9_]"}
_SHORTHANDS = (*_CLASSES, r"\s", r"\S")
_HINT = "Write a shorter or simpler regular expression."


class Pattern:
    def __init__(self, source: str) -> None:
        self.source = source
        self._translated = _translate(source)
        try:
            # FEEL's `matches` gives null for a bad pattern, and otherwise true or false.
            is_valid = self._search("") is not None
        except feel.LimitExceeded as error:
            raise Mistake(str(error).removesuffix("."), _HINT) from None
        if not is_valid:
            raise Mistake("it is not a regular expression", _HINT)

    def is_found_in(self, text: str) -> bool:
        """Search anywhere in the text, as Camunda does. Raises `feel.LimitExceeded`."""
        return self._search(text) is True

    def _search(self, text: str) -> object:
        variables = {"text": text, "pattern": self._translated}
        return feel.parse("matches(text, pattern)").evaluate(variables)


def _translate(source: str) -> str:
    """Rewrite a JavaScript regular expression so that it means the same in FEEL.

    Characters that are special only in FEEL are escaped, and the digit and word classes are limited
    to ASCII.
    """
    # In JavaScript `[^]` matches any character. FEEL refuses it.
    pieces = _PIECE.findall(source.replace("[^]", r"[\s\S]"))
    translated = []
    is_in_a_set = False
    for before, piece, after in zip(["", *pieces], pieces, [*pieces[1:], ""], strict=False):
        is_no_range = before in _SHORTHANDS or after in _SHORTHANDS or before == "-"
        is_ordinary = is_in_a_set and (piece in "[&|~" or (piece == "-" and is_no_range))
        translated.append(
            f"\\{piece}" if is_ordinary or piece == "{" else _CLASSES.get(piece, piece)
        )
        is_in_a_set = piece != "]" if is_in_a_set else piece == "["
    return "".join(translated)
