"""A child in the lane of one of its ancestors, which would otherwise wait for it for ever."""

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
