"""Writing an instance's variables."""

from typing import Any

from orchestra.exceptions import InvalidInput
from orchestra.graph import values
from orchestra.graph.specs import ActivitySpec, NodeSpec
from orchestra.graph.values import Variables
from orchestra.kernel.state import Run
from orchestra.kernel.turn import Turn


def written_by(node: NodeSpec, result: Any) -> Variables:
    """Say which variables a node's result sets."""
    if not isinstance(node, ActivitySpec) or result is None:
        return {node.into: None} if isinstance(node, ActivitySpec) and node.into else {}
    if node.into:
        return {node.into: result}
    merged = result["data"] if node.kind == "task" else result
    return merged if isinstance(merged, dict) else {}


def check(turn: Turn, run: Run, variables: Variables) -> dict[str, int]:
    """Refuse variables that would take the instance past a limit; else return the new sizes."""
    if not variables:
        return {}
    if run.id not in turn.sizes:
        turn.sizes[run.id] = {name: values.size(name, v) for name, v in run.variables.items()}
    sizes = turn.sizes[run.id]
    added = {name: values.size(name, value) for name, value in variables.items()}
    freed = sum(sizes.get(name, 0) for name in added)
    if sum(sizes.values()) - freed + sum(added.values()) > values.MAX_BYTES:
        names = ", ".join(map(repr, list(added)[:5]))
        raise InvalidInput(f"Setting {names} would take the variables past the limit of 4 MiB.")
    return added


def assign(turn: Turn, run: Run, variables: Variables) -> None:
    if added := check(turn, run, variables):
        turn.sizes[run.id].update(added)
        run.variables = {**run.variables, **variables}
