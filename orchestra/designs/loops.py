"""The loops of a blueprint: those that never wait, and what one does again or passes by."""

from collections.abc import Callable, Collection, Iterable

from orchestra.core.graph.graph import closure
from orchestra.designs import blueprint as parts
from orchestra.designs.blueprint import Node
from orchestra.designs.shape import Shape


def one_of_each(
    shape: Shape, among: Collection[str], onward: Callable[[str], Iterable[str]]
) -> set[str]:
    """Find one node of each loop that some nodes make: the last that a request comes to."""
    chosen: set[str] = set()
    covered: set[str] = set()
    for node in reversed(shape.in_order):
        if node.id in among and node.id not in covered and node.kind not in ("merge", "join"):
            reached = closure(onward(node.id), onward)
            if node.id in reached:
                chosen.add(node.id)
                covered |= reached
    return chosen


def without_a_wait(shape: Shape) -> set[str]:
    """Find one node of each loop that a request could go round with no wait at all."""
    position = shape.position
    held_joins: set[str] = set()

    def at_once(id: str) -> list[str]:
        node = shape.nodes[id]
        if id in held_joins or _waits(node):
            return []
        return [exit.to for exit in node.exits if exit.name not in ("timeout", "change")]

    # A join waits if any one of its branches must. Inner joins come first in the order.
    for join in (node for node in shape.in_order if isinstance(node, parts.Join)):
        firsts = shape.successors(join.of)
        if any(join.id not in closure([first], at_once, avoiding=[join.of]) for first in firsts):
            held_joins.add(join.id)
    # Every loop has a flow that leads back, so only the sources of those need be tried.
    goes_back = {
        id for id in shape.reachable if any(position[to] <= position[id] for to in at_once(id))
    }
    on_a_loop = {id for id in goes_back if id in closure(at_once(id), at_once)}
    return one_of_each(shape, closure(on_a_loop, at_once), at_once) or on_a_loop


def _waits(node: Node) -> bool:
    """Say whether a node is sure to wait. A date may have passed, and a list may be empty."""
    if isinstance(node, parts.Timer):
        return not node.until
    return isinstance(node, parts.ForPeople | parts.Receive) and not getattr(node, "each", "")


def repeated_by(shape: Shape, node: Node) -> list[Node]:
    """List the site's steps and calls that a flow back from a node would have done again."""
    position = shape.position
    back = [exit.to for exit in node.exits if position[exit.to] <= position[node.id]]
    if not back:
        return []
    again = closure(back, shape.successors, avoiding=[node.id]) & shape.before(node.id)
    effects = (other for other in shape.in_order if isinstance(other, parts.Step | parts.Call))
    return [other for other in effects if other.id in again]


def not_asked_again(shape: Shape, node: Node) -> list[Node]:
    """List the earlier approvals that a request passes by, once it is changed at a node."""
    is_a_correction = getattr(node, "corrects", False)
    onward = {exit.to for exit in node.exits if is_a_correction or exit.name == "change"}
    if not onward:
        return []
    passed = shape.before(node.id) - closure(onward, shape.successors) - {node.id}
    return [one for one in shape.in_order if one.id in passed and isinstance(one, parts.Approval)]
