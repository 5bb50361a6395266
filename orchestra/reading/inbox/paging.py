"""Pages of a list, with no count, which a long list would make slow."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

SIZE = 25
MOST_SEARCHED = 1_000


class Page(NamedTuple):
    rows: list[Any]
    number: int
    has_next: bool

    @property
    def context(self) -> dict[str, int]:
        return {"previous": self.number - 1, "next": self.number + 1 if self.has_next else 0}


def page_of(first: Callable[[int], Sequence[Any]], asked: str) -> Page:
    """`first` gives so many rows from the list's start. Past its end, this is its last page."""
    number = max(int(asked), 1) if asked.isdecimal() and len(asked) < 4 else 1
    found = list(first(number * SIZE + 1))
    number = min(number, max(1, math.ceil(len(found) / SIZE)))
    start = (number - 1) * SIZE
    return Page(found[start : start + SIZE], number, len(found) > start + SIZE)


def matches(query: str, *texts: object) -> bool:
    """Say whether each word of a search is somewhere in what a row shows."""
    shown = " ".join(map(str, texts)).casefold()
    return all(word in shown for word in query.casefold().split())
