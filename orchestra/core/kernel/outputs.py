"""What a call takes from its child."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from orchestra.core.graph.specs import CallSpec
from orchestra.core.kernel import variables
from orchestra.core.kernel.evaluation import mapped
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.values import Variables


def of(turn: Turn, caller: TokenState, node: CallSpec, child: InstanceState) -> Variables:
    """Work out a call's outputs from its child's variables, or raise `Fault`."""
    outputs = mapped(turn, _reader(caller, child), node.outputs, "outputs")
    touched = _taken_whole(caller, node, child)
    scope = turn.tree.scope(caller)
    if isinstance(scope, TokenState) and "*" in (scope.private_names or ()):
        touched = child.variables  # Nothing leaves a sealed scope, whose outputs read it.
    return touched | outputs


def take_with_an_event(turn: Turn, callers: Iterable[TokenState]) -> None:
    """Set the outputs of the calls that an error or an escalation passes, innermost first."""
    for caller in callers:
        node = turn.node(caller)
        if isinstance(node, CallSpec) and node.outputs_with_events:
            child = turn.tree.instance(caller.child_id)
            variables.write(turn, caller, _taken_whole(caller, node, child))
            for name, expression in node.outputs.items():
                # A child that has not finished may lack what one of the outputs reads.
                with suppress(Fault):
                    value = mapped(turn, _reader(caller, child), {name: expression}, "outputs")
                    variables.write(turn, caller, value)


def _taken_whole(caller: TokenState, node: CallSpec, child: InstanceState) -> Variables:
    """Return what a child has set, if its call takes all outputs.

    Camunda 7, whose calls have `outputs_with_events`, also gives back the inputs that it named.
    """
    given = node.inputs if node.all_outputs and node.outputs_with_events else ()
    names = [*(name for name in given if name not in caller.locals), *(child.set_variables or ())]
    return {name: child.variables[name] for name in names if name in child.variables}


def _reader(caller: TokenState, child: InstanceState) -> TokenState:
    """Return a token that reads the child's variables, and none of the caller's."""
    as_the_child = replace(
        caller.instance, variables=child.variables, end_node=child.end_node, memo={}
    )
    return replace(caller, instance=as_the_child, locals={}, from_owners={})
