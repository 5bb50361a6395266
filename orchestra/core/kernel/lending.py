"""Letting a child use its ancestor's seat in a lane.

A lane limits how many instances run at once, and each running instance has a seat in it. A child in
the same lane could otherwise queue for ever behind the ancestor that is waiting for it.
"""

from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.turn import Turn


def note_lender(turn: Turn, instance: InstanceState) -> None:
    """Note on a child the seat that it may borrow: its nearest ancestor's in the same lane."""
    del instance.lane_lender
    ancestor = instance
    while instance.lane and ancestor.parent_id:
        ancestor = turn.tree.instance(ancestor.parent_id)
        if ancestor.lane == instance.lane:
            instance.lane_lender = ancestor.seat_in_lane(ancestor.id)
            return
