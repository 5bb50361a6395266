"""What people may do with a workflow from the inbox. None of it is a part of a version."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orchestra.core.graph.draft import Draft
from orchestra.core.graph.problems import Problem
from orchestra.core.values.mistakes import show, suggest

_LISTS = (list, tuple, set, frozenset)


@dataclass(frozen=True)
class RequestOptions:
    start_form: Any
    starters: Any
    withdrawable: Any

    @property
    def starter_groups(self) -> set[str] | None:
        """The names of the groups that may start the workflow, or None if everyone may."""
        if self.starters is None:
            return None
        return {str(getattr(group, "name", group)) for group in self.starters}

    @property
    def withdrawable_at(self) -> list[str] | None:
        """The ids of the nodes at which a starter may withdraw a request, or None for any node."""
        if self.withdrawable is True:
            return None
        return [str(getattr(node, "id", node)) for node in self.withdrawable or ()]

    def check(self, draft: Draft) -> Iterator[Problem]:
        """Yield a problem for each mistake in `starters` or `withdrawable`."""
        if self.starters is not None and not isinstance(self.starters, _LISTS):
            yield Problem("", f"starters is {show(self.starters)}.", "Give a list of group names.")
        elif self.starters is not None and self.start_form is None:
            yield Problem("", "It has starters, but no form for them.", "Give start_form= too.")
        if not isinstance(self.withdrawable, (*_LISTS, bool)):
            message = f"withdrawable is {show(self.withdrawable)}."
            yield Problem("", message, "Give True, or a list of node ids.")
            return
        for id in self.withdrawable_at or ():
            # `scopes` has a key for every node, and not only for the scopes.
            if id not in draft.scopes:
                message = f"It is withdrawable at {id!r}, which is no node."
                yield Problem("", message, suggest(id, draft.scopes))
