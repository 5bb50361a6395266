"""Redriving: starting a new instance whose tokens stand where those of a failed instance stood.

The failed instance is the predecessor, and the new instance is its successor.
"""

from collections import deque
from dataclasses import replace
from typing import Any
from uuid import UUID

from orchestra.core.kernel import clocks, lending
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, Shared, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import (
    FINAL_TOKEN,
    STAGES,
    EventKind,
    InstanceStatus,
    Role,
    TokenStatus,
    Wait,
)

_CARRIED_OVER = (
    InstanceState.job_queue,
    InstanceState.run_after,
    InstanceState.branch_ended,
    InstanceState.interrupted,
    InstanceState.timeout_anchors,
    InstanceState.spent_timeouts,
    InstanceState.voters,
    InstanceState.has_conditions,
    InstanceState.watches_facts,
    InstanceState.set_variables,
    InstanceState.times_overruled,
    InstanceState.continues_at,
    InstanceState.is_undone_by_a_caller,
)
_KEPT_WAITING = (
    Wait.SIGNAL,
    Wait.TIMER,
    Wait.MESSAGE,
    Wait.CONDITION,
    Wait.CHANGE,
    Wait.SLOT,
    Wait.RACE,
    Wait.SCOPE,
    Wait.ITEMS,
    Wait.CALLS,
)


def restore(turn: Turn, instance: InstanceState) -> list[TokenState]:
    """Copy a failed predecessor's tokens and children, and return the tokens that are ready."""
    assert instance.predecessor_id
    ready = []
    pairs = deque([(turn.host.instance(instance.predecessor_id), instance)])
    while pairs:
        old, new = pairs.popleft()
        # A redrive that was stopped in its lane's queue has no tokens, so use its predecessor's.
        while old.never_admitted and old.predecessor_id:
            old = turn.host.instance(old.predecessor_id)
        new.copy_from(old, *_CARRIED_OVER)
        for token in _copies(turn, old, new):
            if token.live and token.waits_for is Wait.CHILD and (child := _child(turn, token)):
                # A queued child's tokens are restored later, when its lane admits it.
                if child[1].status is not InstanceStatus.QUEUED:
                    pairs.append(child)
            elif token.live and _rearm(token):
                ready.append(token)
            # The copy has no row yet, so a query for the parked conditions would miss it.
            elif token.waits_for is Wait.CONDITION:
                turn.conditions.setdefault(new.id, {})[token.id] = token
            elif token.waits_for is Wait.JOIN:
                turn.settle_later(turn.tree.scope(token))
    return ready


def _copies(turn: Turn, old: InstanceState, new: InstanceState) -> list[TokenState]:
    """Add to `new` a copy of each token that was live when `old` failed, and return the copies.

    Their finished items and calls, and the finished tokens that hold their values, are copied too.
    Each copy has a new id and no failures counted against it, but keeps its idempotency key.
    """
    rows = turn.host.tokens(old, TokenFilter(statuses=FINAL_TOKEN))
    # `teardown.clear` noted `at_failure` on each token that was live when the instance failed.
    stood = {token.id for token in rows if token.at_failure}
    parts = (Role.ITEM, Role.CALL)
    rows = [t for t in rows if t.id in stood or (t.role in parts and t.parent_id in stood)]
    holders = {shared.holder_id for token in rows for shared in token.shared.values()}
    holders |= {id for token in rows for id in token.owner_ids} - {token.id for token in rows}
    if holders:
        rows += turn.host.tokens(old, TokenFilter(ids=holders, statuses=FINAL_TOKEN))
    # The instance's id is among them because it names the top-level cluster.
    ids: dict[Any, UUID] = {old.id: new.id} | {t.id: turn.host.new_id() for t in rows}
    copies = []
    for token in rows:
        place = {
            "id": ids[token.id],
            "parent_id": ids.get(token.parent_id),
            "cluster": ids.get(token.cluster, new.id),
        }
        copy = replace(token, instance=new, stored=None, attempts=0, fence=0, debt=None, **place)  # type: ignore[arg-type]
        copy.keep = token.id in holders or token.is_function or token.role is Role.CALL
        copy.shared = {
            name: Shared(ids[id], v) for name, (id, v) in token.shared.items() if id in ids
        }
        if token.owner_ids:
            copy.owner_ids = [ids[id] for id in token.owner_ids if id in ids]
        copy.inherited_key = token.idempotency_key
        # The count goes with the fence, which starts again at 0.
        del copy.claims_without_effect
        copy.forget_failures()
        del copy.stage_retried_after_deploy
        if token.at_failure:
            copy.status = TokenStatus(token.status_at_failure)
            copy.due_at = token.due_at_failure
            del copy.at_failure
        copies.append(turn.tree.add(copy))
    return copies


def _rearm(token: TokenState) -> bool:
    """Set a copied token to repeat its work or to go on waiting, and say whether it is ready."""
    if token.waits_for is Wait.JOIN:
        token.status = TokenStatus.JOINING
    elif token.waits_for not in _KEPT_WAITING or token.status is TokenStatus.ERROR:
        token.wait(TokenStatus.READY, token.waits_for if token.waits_for in STAGES else Wait.START)
    return token.status is TokenStatus.READY


def _child(turn: Turn, caller: TokenState) -> tuple[InstanceState, InstanceState] | None:
    """Make a successor for the child that a copied token had called, and return both instances.

    Returns None if the call must start a new child instead, as when the old one ran a cleanup.
    """
    old = turn.host.instance(caller.child_id)
    parent = caller.instance
    # A child that has cleaned up or given up its resources no longer has what its tokens rely on.
    if not old.redrivable or old.cleanup_outcome or old.resource_lineage is not None:
        return None
    # A child that never left its lane's queue has no tokens to restore.
    if old.never_admitted and not old.predecessor_id:
        return None
    new = replace(
        old,
        id=turn.host.new_id(),
        stored=None,
        memo={},
        root_id=parent.root_id,
        parent_id=parent.id,
        predecessor_id=old.id,
        status=InstanceStatus.RUNNING,
        created_at=turn.now,
        ended_at=None,
        sequence=0,
    )
    new.depth = old.depth
    new.inherit_from(old)
    new.caller_id = caller.id
    clocks.inherit(new, old)
    if old.lane_place:
        new.put_in_lane(turn.host.lane_place(old.lane_name, old.lane_key, old.lane_limit))
        new.status = InstanceStatus.QUEUED
        lending.note_lender(turn, new)
    else:
        clocks.start(new, turn.now)
    caller.child_id = new.id
    turn.host.insert_when_needed(new)
    turn.tree.add_instance(new)
    turn.record(new, EventKind.STARTED, redrives=old.id)
    return old, new
