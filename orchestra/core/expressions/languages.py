"""Chooses an expression's parser. One from a file is stored with a tag, as in `feel: a[1]`."""

import re
from collections.abc import Iterator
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


def checked(text: str) -> Term:
    """Parse an expression of a new definition. Unlike `parse`, refuse every wrong call too."""
    term = parse(text)
    if mistake := term.wrong_call:
        # The term is cached, so its own exception would gather a traceback with each raise.
        raise Mistake(str(mistake), mistake.hint)
    return term


def wrong_calls_in(text: str) -> Iterator[Mistake]:
    """Yield the mistake of each `${…}` in a text for people that calls a function wrongly."""
    for placeholder in PLACEHOLDER.findall(text):
        try:
            checked(placeholder)
        except parser.BadSyntax:
            continue  # It may not be meant as an expression at all.
        except Mistake as mistake:
            yield mistake


def untagged(text: str) -> str:
    """Return an expression without its language's tag."""
    # Both tags have the same length.
    return text[len(FEEL) :] if text.startswith((FEEL, JUEL)) else text
