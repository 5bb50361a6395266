"""The check for lanes that can wait for each other.

A lane limits how many instances run at once. An instance holds its seat in the lane while it waits
for a child, and the child may be queued in another lane.
"""

from collections import defaultdict
from collections.abc import Iterator

from django.core import checks

from orchestra.core.graph.graph import closure
from orchestra.core.graph.specs import CallSpec
from orchestra.definition.catalogue import catalogue


def check_lanes() -> Iterator[checks.CheckMessage]:
    """Warn of lanes that can deadlock, because workflows in each call workflows in the other.

    A call within one lane is left out, since the child borrows its caller's seat.
    """
    flows = catalogue.all_in_code()
    lanes = {flow.name: flow.lane.name or flow.name for flow in flows if flow.lane}
    waits_for: dict[str, dict[str, str]] = defaultdict(dict)
    for caller, lane in sorted(lanes.items()):
        for called in sorted(closure(_called_by(caller), _called_by)):
            if (other := lanes.get(called, lane)) != lane:
                wait = f"{caller!r} holds {lane!r} while {called!r} waits for {other!r}"
                waits_for[lane].setdefault(other, wait)
    reach = {lane: closure([lane], lambda held: waits_for.get(held, ())) for lane in waits_for}
    # A circle is a set of lanes of which each can reach all the others through `waits_for`.
    circles = {
        tuple(sorted(other for other in reach[lane] if lane in reach.get(other, ())))
        for lane in reach
    }
    for circle in sorted(circle for circle in circles if len(circle) > 1):
        waits = [wait for lane in circle for to, wait in waits_for[lane].items() if to in circle]
        message = f"Lanes can wait for each other for ever: {'; '.join(waits)}."
        hint = "Call them in the same order everywhere, or give the workflows one lane."
        yield checks.Warning(message, hint, circle[0], "orchestra.W012")


def _called_by(workflow: str) -> list[str]:
    """List the workflows that a workflow calls by a fixed name."""
    definition = catalogue.in_code(workflow)
    # A workflow that is missing or does not compile is reported by another check.
    if definition is None or definition.problems:
        return []
    nodes = definition.graph.nodes.values()
    return [node.workflow for node in nodes if isinstance(node, CallSpec) and not node.chooses]
