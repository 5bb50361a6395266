"""Writing an instance's variables."""

from collections.abc import Collection
from typing import Any

from orchestra.core import values
from orchestra.core.graph.specs import ActivitySpec, AssignSpec, ListenerSpec, NodeSpec, TaskSpec
from orchestra.core.kernel import own_values
from orchestra.core.kernel.evaluation import evaluate
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import IncidentKind, Role, Wait
from orchestra.core.values import Variables
from orchestra.exceptions import InvalidInput


def written_by(node: NodeSpec, result: Any) -> Variables:
    """Return the variables that a node's result sets: its `into`, or else the result's fields."""
    if isinstance(node, ActivitySpec) and node.into:
        return {node.into: result}
    # A subflow's result is what its nodes have written already.
    return {} if result is None or node.traits.is_scope else fields_of(node, result)


def kept_of(turn: Turn, token: TokenState, node: NodeSpec, result: Any) -> Variables:
    """Return the variables to set from a node's result.

    If the node has a `keeps` expression, that picks them from the message's payload.
    """
    # A model's fields are in its `vars`. Asking a model for an attribute that it lacks is slow.
    if not isinstance(result, dict) or (keeps := vars(node).get("keeps")) is None:
        return written_by(node, result)
    # The result's fields are laid over the token's variables, for `keeps` to read by name.
    kept: Variables = evaluate(turn, token, keeps, extra=result)
    return kept


def fields_of(node: NodeSpec, result: Any) -> Variables:
    """Return a result's fields: a task's form data, or the result itself if it is a dict."""
    merged = result["data"] if isinstance(node, TaskSpec) and isinstance(result, dict) else result
    return merged if isinstance(merged, dict) else {}


def check(turn: Turn, instance: InstanceState, variables: Variables) -> dict[str, int]:
    """Return the variables' sizes, or raise `InvalidInput` if the instance has no room."""
    if not variables:
        return {}
    added = {name: values.size(name, value) for name, value in variables.items()}
    # Most instances are far from the limit, and their other variables need not be measured.
    if instance.id not in turn.size_bounds:
        turn.size_bounds[instance.id] = values.size_bound(instance.variables)
    if turn.size_bounds[instance.id] + sum(added.values()) <= values.MAX_BYTES:
        return added
    if instance.id not in turn.sizes:
        turn.sizes[instance.id] = {
            name: values.size(name, v) for name, v in instance.variables.items()
        }
    sizes = turn.sizes[instance.id]
    freed = sum(sizes.get(name, 0) for name in added)
    if sum(sizes.values()) - freed + sum(added.values()) > values.MAX_BYTES:
        names = ", ".join(map(repr, list(added)[:5]))
        raise InvalidInput(f"Setting {names} would take the variables past the limit of 4 MiB.")
    return added


def write(turn: Turn, token: TokenState, variables: Variables) -> Variables:
    """Set variables on behalf of a token, and return those that reached the instance.

    Names that are private to a scope become branch variables instead. The token's owners note the
    others too, and so does each enclosing scope that collects a result.
    """
    variables = variables and _keep_private(turn, token, variables)
    try:
        assign(turn, token.instance, variables)
    except InvalidInput as error:
        raise Fault(kind=IncidentKind.BAD_VALUE, message=str(error)) from None
    # Skipped if the token has no owner to note the values on, and no owner has any to overrule.
    if variables and (token.owner_ids or token.instance.times_overruled):
        if _sets_for_everyone(turn, token):
            own_values.overrule(token.instance, variables)
        else:
            own_values.note(own_values.owners_of(turn.tree, token), variables)
    # The walk stops at an item, whose writes reach outer scopes in the for-each's result.
    while variables and token.role is not Role.ITEM and (parent := turn.tree.parent(token)):
        token = parent
        if token.written is not None:
            token.written = {**token.written, **variables}
    return variables


def _sets_for_everyone(turn: Turn, token: TokenState) -> bool:
    """Say whether the token's write overrules what items and handlers have set for themselves.

    An `assign` node's does, unless it maps a message. So do most writes in a file that was made for
    another engine, since there all branches share their variables.
    """
    node = turn.node(token)
    if isinstance(node, AssignSpec):
        return not node.reads_the_message
    return not isinstance(node, ListenerSpec) and turn.host.is_for_another_engine(token.instance)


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
            _set_on_other_branches(turn, scope, own)
    return variables


def _set_on_other_branches(turn: Turn, scope: TokenState, variables: Variables) -> None:
    """Copy a scope's private variables to every token in it, since each has its own copy."""
    # Each item is a cluster of its own, which this turn may not have loaded.
    if any(token.is_for_each for token in turn.tree.under(scope)):
        turn.tree.load_all(scope.instance)
    tokens = list(turn.tree.under(scope))
    # The jobs' rows are about to change, so they are locked against a worker's lease.
    if jobs := [token.id for token in tokens if token.stored and token.waits_for is Wait.WORKER]:
        turn.tree.load(scope.instance, TokenFilter(ids=jobs, lock=True))
    # What each token passes down, by its id. `under` yields parents before their children.
    within = {scope.id: variables}
    for token in tokens:
        assert token.parent_id
        numbering = _names_of_an_item(turn, token)
        seen = {name: v for name, v in within[token.parent_id].items() if name not in numbering}
        token.locals = {**token.locals, **seen}
        # An inner scope may have a variable of its own by the same name.
        hidden = token.private_names or ()
        within[token.id] = {name: value for name, value in seen.items() if name not in hidden}
        # Otherwise an inner scope would end with the stale values of its finished branches.
        if token.final_locals:
            token.final_locals = {**token.final_locals, **within[token.id]}
    if scope.instance.has_conditions:
        turn.changed[scope.instance.id] = scope.instance


def _names_of_an_item(turn: Turn, token: TokenState) -> Collection[str]:
    """Return the names of a for-each item's own variables, or none if the token is no item."""
    node = turn.node(token)
    if token.role is Role.ITEM and isinstance(node, ActivitySpec) and node.for_each:
        return {node.for_each.item, *node.for_each.counters}
    return ()


def assign(turn: Turn, instance: InstanceState, variables: Variables) -> None:
    """Set an instance's variables, and have its conditions read again."""
    if added := check(turn, instance, variables):
        turn.size_bounds[instance.id] += sum(added.values())
        if instance.id in turn.sizes:
            turn.sizes[instance.id].update(added)
        instance.variables = {**instance.variables, **variables}
        # A child lists the names that it sets if its call copies them all back to the parent.
        if instance.set_variables is not None:
            instance.set_variables = sorted({*instance.set_variables, *variables})
        if instance.has_conditions:
            turn.changed[instance.id] = instance


def set_for_everyone(turn: Turn, instance: InstanceState, variables: Variables) -> None:
    """Set an instance's variables, overruling what items and handlers have set for themselves."""
    assign(turn, instance, variables)
    own_values.overrule(instance, variables)


def remove(turn: Turn, instance: InstanceState, names: Collection[str]) -> None:
    """Delete variables from an instance, and have its conditions read again."""
    # Items and handlers would otherwise go on reading their own copies of these variables.
    own_values.overrule(instance, names)
    instance.variables = {name: v for name, v in instance.variables.items() if name not in names}
    # `check` measures the variables afresh when it is next called.
    turn.sizes.pop(instance.id, None)
    if instance.set_variables is not None:
        instance.set_variables = [name for name in instance.set_variables if name not in names]
    if instance.has_conditions:
        turn.changed[instance.id] = instance
