"""Watchers: tokens that are parked under a node, or within a scope, for one of its boundaries."""

from orchestra.graph.specs import BoundarySpec
from orchestra.kernel import teardown
from orchestra.kernel.state import Scope, Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import Role


def watch(turn: Turn, holder: Scope, node: BoundarySpec) -> Token:
    watcher = turn.spawn(holder, node.id, role=Role.WATCHER)
    watcher.remember(interrupt=node.interrupt, **{"inside": True} if node.inside else {})
    return watcher


def spring(turn: Turn, watcher: Token) -> Token:
    holder = turn.tree.parent(watcher) or watcher.run
    trail = {"task": holder.memo["task"]} if "task" in holder.memo else {}
    how = {"interrupt": watcher.memo["interrupt"], "inside": "inside" in watcher.memo}
    return divert(turn, holder, watcher.node, trail, **how)


def divert(
    turn: Turn, holder: Scope, node: str, trail: dict[str, object], *, interrupt: bool, inside: bool
) -> Token:
    """Start a boundary's branch: beside its host or instead of it, or else within its scope."""
    if isinstance(holder, Token) and not inside:
        start = teardown.interrupt if interrupt else teardown.branch_off
        return start(turn, holder, node, **trail)
    if interrupt:
        holder.remember(interrupted=True)  # Its other catchers are over too.
        others = [t for t in turn.tree.children(holder, Role.WATCHER) if "inside" in t.memo]
        teardown.withdraw(turn, [*turn.tree.children(holder, Role.BRANCH), *others])
    branch = turn.spawn(holder, node)
    if trail:
        branch.remember(trail={**branch.trail, **trail})
    turn.push(branch)
    return branch
