"""Undoing finished visits: newest first, each as a job or a branch of its own.

A finished visit that can be compensated is a debt: its token's row stays behind, numbered, with its
result. The debt is cleared when its compensation starts, so from then on that must not be lost.
`teardown` spares it, and whatever drops it all the same calls `note_left_out`.
"""

from typing import Any
from uuid import UUID

from orchestra.core.kernel import overruns, record
from orchestra.core.kernel.state import InstanceState, Scope, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import CleanupOutcome, EventKind, Role, TokenStatus, Wait


def add_debt(turn: Turn, token: TokenState, result: Any) -> None:
    """Keep the token's row as a visit to undo, with the result that its compensation is given."""
    instance = token.instance
    # What a cleanup does is not compensated, so a stopped instance gains no debts.
    if token.has(TokenState.result_to_undo):  # Storing its result again adds no second debt.
        token.result_to_undo = result
    elif not instance.was_stopped:
        instance.last_debt += 1
        token.debt = instance.last_debt
        token.keep = True
        token.result_to_undo = result
        token.enclosing_scopes = list(scopes_around(turn, token).values())


def note_finished(turn: Turn, token: TokenState, result: Any) -> None:
    """Add a debt for a visit that has had its effect, if its node can be compensated."""
    if turn.graph_of(token).compensable(token.node):
        note_undo_branch(turn, token)
        add_debt(turn, token, result)


def is_undone_from_around(turn: Turn, token: TokenState) -> bool:
    """Say whether a scope around the token, or the function that called it, can be compensated."""
    graph = turn.graph(token.instance)
    if graph.has_functions and (call := record.call_around(turn, token)):
        return any(map(graph.compensable, graph.around(record.function_of(turn, call).node)))
    return graph.is_undone_with_a_scope(token.node)


def scopes_around(turn: Turn, token: TokenState) -> dict[str, UUID]:
    """Return the ids of the token's ancestors, such as the scopes that it is in, by node id."""
    found: dict[str, UUID] = {}
    for ancestor in turn.tree.ancestors(token):
        found.setdefault(ancestor.node, ancestor.id)
    return found


def has_debts(instance: InstanceState) -> bool:
    """Say whether the instance has finished visits that are yet to be compensated."""
    return bool(instance.last_debt > instance.cleared_debts)


def note_no_effect(token: TokenState) -> None:
    """Count one more lease of a compensable job as known to have left nothing to undo."""
    # The count is None unless the job's node can be compensated.
    if token.claims_without_effect is not None:
        token.claims_without_effect += 1


def may_have_run(token: TokenState) -> bool:
    """Say whether an unfinished step may have had an effect, and so must be compensated.

    A job's fence counts its leases. If the fence is above the count of leases that had no effect,
    some attempt is still running, or ended in a way that leaves doubt.
    """
    if token.waits_for is not Wait.WORKER or token.claims_without_effect is None:
        # An inline step's writes are rolled back on failure, and kept only if it asked to wait.
        return token.kept_writes
    return token.fence > token.claims_without_effect


def is_under_way(turn: Turn, token: TokenState) -> bool:
    """Say whether this is a `compensate` node's token at its work, or a function cleaning up."""
    if token.live and token.stop_entry:
        return True
    # Only a `compensate` node's token has `debts_left`. Its branches are the compensations.
    if not token.live or token.debts_left is None:
        return False
    return bool(token.debts_left) or any(turn.tree.children(token, Role.BRANCH))


def is_undoing(turn: Turn, token: TokenState) -> bool:
    """Say whether the token is a part of a cleanup or of a compensation."""
    if token.instance.was_stopped or is_under_way(turn, token):
        return True
    parent = turn.tree.parent(token)
    return parent is not None and is_undoing(turn, parent)


def is_in_an_undo_branch(turn: Turn, token: TokenState) -> bool:
    """Say whether the token is under a `compensate` node, or a function that is cleaning up."""
    # Only a `compensate` node's token has `debts_left`.
    return any(one.debts_left is not None or one.stop_entry for one in turn.tree.ancestors(token))


def note_left_out(instance: InstanceState) -> None:
    """Note that some undoing was skipped or dropped, so that the cleanup's outcome is "failed"."""
    if instance.was_stopped:
        instance.cleanup_shortfall = CleanupOutcome.FAILED
    else:
        instance.compensation_dropped = True


def start_next(turn: Turn, instance: InstanceState) -> bool:
    """Start compensating the newest debt, and say whether the cleanup has something to wait for.

    If that visit's step is still running, nothing is started yet and the result is True.
    """
    # Debts are numbered from 1. A number has no visit if a `compensate` node has cleared its debt.
    while number := instance.last_debt:
        visit = turn.tree.visit_to_undo(instance, number)
        if visit and overruns.holds_up_the_undo(turn, visit):
            return True
        instance.last_debt = number - 1
        if visit and start_undoing(turn, instance, visit):
            return True
    return False


def start_undoing(turn: Turn, parent: Scope, visit: TokenState) -> bool:
    """Clear a visit's debt, start its compensation under `parent`, and say whether one started.

    None starts if a scope around the visit has been undone as a whole, by the scope's own branch.
    """
    clear_debt(visit)
    covered = parent.undone_whole
    if not set(covered).isdisjoint(visit.enclosing_scopes):
        return False
    if visit.undo_branch is not None:
        if visit.branch_ended or visit.is_function:  # It was a scope, or had calls.
            covered = [*covered, visit.id]
        parent.undone_whole = covered
        token = turn.spawn(parent, visit.undo_branch, like=visit)
        # Of the visit's trail, the branch takes only the owners, whose values the visit could read.
        del token.trail
        token.copy_from(visit, TokenState.owner_ids)
        token.undoing = {visit.node: visit.id}
        turn.push(token)
    else:
        token = turn.spawn(parent, visit.node, like=visit, queue=visit.queue)
        token.compensates = visit.id
        # The compensating function is given this result, as the thing to undo.
        token.result = visit.result_to_undo
        token.copy_from(visit, TokenState.is_flattened)
        turn.push(token, Wait.START)
    return True


def clear_debt(visit: TokenState) -> None:
    """Mark a visit as no longer waiting to be compensated."""
    visit.debt = None
    # `has_debts` compares this count with the number of the newest debt, and so needs no query.
    visit.instance.cleared_debts += 1


def note_undo_branch(turn: Turn, token: TokenState) -> None:
    """Note on the token where the branch that compensates its node begins, if there is one."""
    if undo_branch := turn.graph_of(token).undo_branch(token.node):
        token.undo_branch = undo_branch


def advance(turn: Turn, token: TokenState) -> None:
    """Make a compensating function's token a job, or end the token once that job has succeeded."""
    if token.waits_for is Wait.ROUTE:
        turn.tree.remove(token, TokenStatus.CONSUMED)
        turn.settle_later(turn.tree.scope(token))
    else:
        token.wait(TokenStatus.READY, Wait.WORKER, turn.now)


def succeed(turn: Turn, token: TokenState) -> None:
    """Record that a compensating function has succeeded, and queue its token to end."""
    turn.record(token, EventKind.COMPENSATED, attempt=token.attempts)
    turn.push(token, Wait.ROUTE)
