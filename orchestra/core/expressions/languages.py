"""Chooses an expression's parser. One from a file is stored with a tag, as in `feel: a[1]`."""

import re
from contextlib import suppress
from functools import lru_cache

from orchestra.core.expressions import parser
from orchestra.core.expressions.terms import Term
from orchestra.core.values.mistakes import Mistake

FEEL = "feel: "
JUEL = "juel: "
PLACEHOLDER = re.compile(r"\$\{[^{}]*\}")  # An expression within a text for people.


@lru_cache(maxsize=4096)
def parse(text: str) -> Term:
    """Parse an expression in the language that its tag names, or in orchestra's own.

    FEEL and JUEL are imported at first use, since only workflows from files need them.
    """
    if text.startswith(FEEL):
        from orchestra.core.expressions import feel_terms  # noqa: PLC0415

        return feel_terms.parse(untagged(text))
    if not text.startswith(JUEL):
        return parser.parse(text)
    from orchestra.core.expressions.juel import parser as juel_parser  # noqa: PLC0415

    try:
        return juel_parser.parse(untagged(text))
    except Mistake:
        with suppress(Mistake):  # A variable may be named after a JUEL keyword, such as `empty`.
            return parser.parse(untagged(text))
        raise


def untagged(text: str) -> str:
    """Return an expression without its language's tag."""
    # Both tags have the same length.
    return text[len(FEEL) :] if text.startswith((FEEL, JUEL)) else text
