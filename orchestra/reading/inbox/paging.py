"""Pages of a list, with no count, which a long list would make slow."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

PAGE_SIZE = 25
MAX_SEARCHED = 1_000


class Page(NamedTuple):
    rows: list[Any]
    number: int
    has_next: bool

    @property
    def context(self) -> dict[str, int]:
        """The numbers of the previous and next pages, each 0 if there is no such page."""
        return {"previous": self.number - 1, "next": self.number + 1 if self.has_next else 0}


def page_of(first: Callable[[int], Sequence[Any]], asked: str) -> Page:
    """Return the page with the number `asked`, or the last page if there are fewer.

    `first(n)` must return the first n rows of the list.
    """
    number = max(int(asked), 1) if asked.isdecimal() and len(asked) < 4 else 1
    rows = list(first(number * PAGE_SIZE + 1))
    number = min(number, max(1, math.ceil(len(rows) / PAGE_SIZE)))
    start = (number - 1) * PAGE_SIZE
    return Page(rows[start : start + PAGE_SIZE], number, len(rows) > start + PAGE_SIZE)


def matches(query: str, *texts: object) -> bool:
    """Say whether each word of a search is somewhere in what a row shows."""
    shown = " ".join(map(str, texts)).casefold()
    return all(word in shown for word in query.casefold().split())
