"""The values that an item or a handler has set, which it reads back whatever others set meanwhile.

The values are also merged into the instance's variables. Each item and handler has one token, its
**owner**, whose row holds them: the item's own token, or the one with which the handler began. The
tokens that follow name their owners in their trail.

To **overrule** a name is to set it for everyone, as an `assign` node does. That changes no owner's
row. It raises a count on the instance, and a value that was noted under a lower count is no longer
read.
"""

from collections.abc import Collection, Iterable
from uuid import UUID

from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.notes import InstanceNotes, TokenNotes
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.tree import Tree
from orchestra.core.values import Variables


def readable(instance: InstanceNotes, owners: Iterable[TokenNotes]) -> Variables:
    """Return the owners' values that have not been set for everyone since.

    The owners come outermost first, so an inner owner's value wins.
    """
    return {
        name: value
        for owner in owners
        for name, value in owner.own_values.items()
        if owner.own_since.get(name, 0) >= instance.times_overruled.get(name, 0)
    }


def all_owners(tree: Tree, tokens: list[TokenState]) -> set[TokenState]:
    """Return the owners of many tokens of one instance, which are loaded with one query."""
    if ids := {id for token in tokens for id in token.owner_ids}:
        tree.load_finished(tokens[0].instance, ids)
    return {owner for token in tokens for owner in owners_of(tree, token)}


def owners_of(tree: Tree, token: TokenState) -> list[TokenState]:
    """Return the token's owners, outermost first."""
    found = (tree.find(token.instance, id) for id in token.owner_ids)
    return [owner for owner in found if owner]


def begin_item(item: TokenState) -> None:
    """Make a for-each item the owner of the values that are set inside it."""
    item.owner_ids = [*item.owner_ids, item.id]


def begin_handler(tree: Tree, branch: TokenState) -> None:
    """Make the first token of a handler the owner of the values that the handler sets.

    In a loop, the token replaces the earlier owner from the same node, and the owners inside that
    one, and takes over their values. Trails therefore stay short.
    """
    owners = owners_of(tree, branch)
    kept = next((n for n, one in enumerate(owners) if one.node == branch.node), len(owners))
    branch.owner_ids = [*(owner.id for owner in owners[:kept]), branch.id]
    note([branch], readable(branch.instance, owners[kept:]))


def note(owners: list[TokenState], variables: Variables) -> None:
    """Store variables on each of the owners, with the counts that tell when they are overruled."""
    if not (owners and variables):
        return
    instance = owners[0].instance
    counts = {name: instance.times_overruled.get(name, 0) for name in variables}
    # Even a count of 0 is stored, since `overrule` raises only the names that are listed.
    if not counts.keys() <= instance.times_overruled.keys():
        instance.times_overruled = instance.times_overruled | counts
    for owner in owners:
        owner.own_values = owner.own_values | variables
        if raised := {name: count for name, count in counts.items() if count}:
            owner.own_since = owner.own_since | raised


def overrule(instance: InstanceState, names: Collection[str]) -> None:
    """Have every item and handler read these names from the instance again."""
    counts = instance.times_overruled
    if raised := {name: counts[name] + 1 for name in names if name in counts}:
        instance.times_overruled = counts | raised


def leave_those_that_are_over(tree: Tree, graph: Graph, token: TokenState) -> None:
    """Remove from a token's owners those whose part of the graph it has just left.

    A handler that interrupted its host ends when it leads back into the main path. A `receive` in a
    loop owns one round of that loop, and the side branches that the round starts.
    """

    def is_over(owner: TokenState) -> bool:
        if owner.node in graph.rounds_of_receives:
            return token.node not in graph.rounds_of_receives[owner.node]
        return owner.interrupts and token.node in graph.main_path

    # A token inside a subflow is still a part of the owners that lie outside that subflow.
    beside = [owner for owner in owners_of(tree, token) if owner.parent_id == token.parent_id]
    if over := [owner.id for owner in beside if is_over(owner)]:
        token.owner_ids = [id for id in token.owner_ids if id not in over]


def common_owners(tokens: list[TokenState]) -> list[UUID]:
    """Return the ids of the owners that all these tokens share, for the token that a join makes."""
    return [id for id in tokens[0].owner_ids if all(id in token.owner_ids for token in tokens)]


def keep_the_owners_rows(tokens: dict[UUID, TokenState]) -> None:
    """Mark each owner to be stored if a token that names it will be stored."""
    for token in tokens.values():
        if token.memo and (token.live or token.keep):
            for id in token.owner_ids:
                if id in tokens and id != token.id:
                    tokens[id].keep = True
