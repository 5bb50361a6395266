"""Letting a child use its ancestor's seat in a lane.

If both need the same lane, the child could otherwise queue for ever behind the ancestor that is
waiting for it.
"""

from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.turn import Turn


def note_lender(turn: Turn, instance: InstanceState) -> None:
    """Note the seat of the nearest ancestor in the instance's lane, which it may then borrow."""
    del instance.lane_lender
    ancestor = instance
    while instance.lane and ancestor.parent_id:
        ancestor = turn.tree.instance(ancestor.parent_id)
        if ancestor.lane == instance.lane:
            instance.lane_lender = ancestor.seat_in_lane(ancestor.id)
            return
