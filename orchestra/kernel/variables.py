"""Writing an instance's variables."""

from collections.abc import Collection
from typing import Any

from orchestra import values
from orchestra.exceptions import InvalidInput
from orchestra.graph.specs import ActivitySpec, AssignSpec, NodeSpec, TaskSpec
from orchestra.kernel.host import Fault
from orchestra.kernel.state import InstanceState, TokenState
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import IncidentKind, Role
from orchestra.values import Variables


def written_by(node: NodeSpec, result: Any) -> Variables:
    """Say which variables a node's result sets."""
    if isinstance(node, ActivitySpec) and node.into:
        return {node.into: result}
    return {} if node.traits.is_scope else fields_of(node, result)


def fields_of(node: NodeSpec, result: Any) -> Variables:
    merged = result["data"] if isinstance(node, TaskSpec) and isinstance(result, dict) else result
    return merged if isinstance(merged, dict) else {}


def check(turn: Turn, instance: InstanceState, variables: Variables) -> dict[str, int]:
    """Refuse variables that would take the instance past a limit; else return the new sizes."""
    if not variables:
        return {}
    if instance.id not in turn.sizes:
        turn.sizes[instance.id] = {
            name: values.size(name, v) for name, v in instance.variables.items()
        }
    sizes = turn.sizes[instance.id]
    added = {name: values.size(name, value) for name, value in variables.items()}
    freed = sum(sizes.get(name, 0) for name in added)
    if sum(sizes.values()) - freed + sum(added.values()) > values.MAX_BYTES:
        names = ", ".join(map(repr, list(added)[:5]))
        raise InvalidInput(f"Setting {names} would take the variables past the limit of 4 MiB.")
    return added


def write(turn: Turn, token: TokenState, variables: Variables) -> None:
    """Set variables for a token. A scope that has a use for its result notes them too."""
    variables = variables and _keep_private(turn, token, variables)
    try:
        assign(turn, token.instance, variables)
    except InvalidInput as error:
        raise Fault(kind=IncidentKind.BAD_VALUE, message=str(error)) from None
    while variables and token.role is not Role.ITEM and (parent := turn.tree.parent(token)):
        token = parent
        if token.written is not None:
            token.written = {**token.written, **variables}


def _keep_private(turn: Turn, token: TokenState, variables: Variables) -> Variables:
    """Set as branch variables those that are private to a scope around the token.

    Returns the others, which are for the instance.
    """
    ancestry = [token]
    while parent := turn.tree.parent(ancestry[-1]):
        ancestry.append(parent)
    # An `assign` node skips its own scope: that is how a variable is passed out of one.
    first = 2 if len(ancestry) > 1 and isinstance(turn.node(token), AssignSpec) else 1
    for depth, scope in enumerate(ancestry[first:], first):
        names = scope.private_names or ()
        if own := {name: v for name, v in variables.items() if name in names or "*" in names}:
            variables = {name: v for name, v in variables.items() if name not in own}
            for inner in ancestry[:depth]:
                inner.locals = {**inner.locals, **own}
    return variables


def assign(turn: Turn, instance: InstanceState, variables: Variables) -> None:
    """Set an instance's variables, and have its conditions read again."""
    if added := check(turn, instance, variables):
        turn.sizes[instance.id].update(added)
        instance.variables = {**instance.variables, **variables}
        if instance.set_variables is not None:
            instance.set_variables = sorted({*instance.set_variables, *variables})
        if instance.has_conditions:
            turn.changed[instance.id] = instance


def remove(turn: Turn, instance: InstanceState, names: Collection[str]) -> None:
    instance.variables = {name: v for name, v in instance.variables.items() if name not in names}
    turn.sizes.pop(instance.id, None)
    if instance.set_variables is not None:
        instance.set_variables = [name for name in instance.set_variables if name not in names]
    if instance.has_conditions:
        turn.changed[instance.id] = instance
