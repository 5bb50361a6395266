"""Watchers: tokens that are parked under a node, or within a scope, for one of its boundaries."""

from orchestra.core.graph.specs import BoundarySpec
from orchestra.core.kernel import own_values, teardown
from orchestra.core.kernel.state import InstanceState, Scope, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role


def watch(turn: Turn, holder: Scope, node: BoundarySpec) -> TokenState:
    """Make the token that waits for a boundary's event. The caller parks it."""
    watcher = turn.spawn(holder, node.id, role=Role.WATCHER)
    watcher.interrupts = node.interrupt
    if node.inside:
        watcher.watches_scope = True
    return watcher


def fire_boundary(turn: Turn, watcher: TokenState) -> TokenState:
    """Start the branch of a watcher's boundary, and return that branch's first token."""
    holder = turn.tree.parent(watcher) or watcher.instance
    branch = start_branch(
        turn, holder, watcher.node, interrupt=watcher.interrupts, inside=watcher.watches_scope
    )
    # The branch's steps can then find the task that the boundary was watching.
    if isinstance(holder, TokenState) and holder.has(TokenState.task_id):
        branch.watched_task_id = holder.task_id
    return branch


def start_branch(
    turn: Turn, holder: Scope, node: str, *, interrupt: bool, inside: bool
) -> TokenState:
    """Start and return the token of a boundary that has fired on `holder`.

    With `interrupt` the watched work is withdrawn. With `inside` the branch runs within the scope
    that was watched, and otherwise beside the watched token.
    """
    if inside or not isinstance(holder, TokenState):
        branch = _start_within(turn, holder, node, interrupt=interrupt)
    else:
        branch = _start_outside(turn, holder, node, interrupt=interrupt)
    # A side branch is a handler: continuing as new waits for it, and it reads back its own writes.
    if not interrupt:
        branch.side_branch = branch.id
        own_values.begin_handler(turn.tree, branch)
    return branch


def _start_outside(turn: Turn, holder: TokenState, node: str, *, interrupt: bool) -> TokenState:
    """Start a boundary's branch beside the watched token, which an interruption withdraws."""
    # A boundary that interrupts a contender decides the race, so the rivals are withdrawn.
    if interrupt:
        teardown.win_race(turn, holder)
    branch = turn.spawn(turn.tree.scope(holder), node, like=holder)
    turn.push(branch)
    if interrupt:
        teardown.withdraw(turn, [holder])
    return branch


def _start_within(turn: Turn, scope: Scope, node: str, *, interrupt: bool) -> TokenState:
    """Start a boundary's branch inside a scope, whose other work an interruption withdraws."""
    if interrupt:
        scope.interrupted = True
        # The interruption overrides a wait to continue as new.
        if isinstance(scope, InstanceState):
            del scope.continues_at
        watchers = [t for t in turn.tree.children(scope, Role.WATCHER) if t.watches_scope]
        teardown.withdraw(turn, [*turn.tree.children(scope, Role.BRANCH), *watchers])
    branch = turn.spawn(scope, node)
    turn.push(branch)
    return branch
