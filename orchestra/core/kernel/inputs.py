"""What an external job is given. The items of a for-each store each large value only once.

An external job is a step with a topic, which a worker outside the site fetches over HTTP.
"""

import hashlib
from typing import Any
from uuid import uuid5

from orchestra.core.graph.fields import Function
from orchestra.core.graph.specs import StepSpec
from orchestra.core.kernel.evaluation import evaluate, inputs_of, storable
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import TokenStatus
from orchestra.core.values import Variables, size
from orchestra.core.values.codec import HeldBy

SHARED_SIZE = 512


def of_a_job(turn: Turn, token: TokenState, node: StepSpec) -> Variables:
    """Evaluate an external job's inputs, in the form in which its token stores them.

    Within a for-each, a large value is replaced by a `HeldBy`, which names the finished token whose
    row has the value.
    """
    if token.cluster == token.instance.id:  # It is in no item.
        return inputs_of(turn, token, node)
    given = dict(turn.variables(token)) if node.all_inputs else {}
    # As in `inputs_of`, the outcome is not data to pass on.
    given.pop("outcome", None)
    for name, expression in node.inputs.items():
        given[name] = evaluate(turn, token, expression)
        if isinstance(expression, Function):  # It may give one object again, with other contents.
            turn.job_inputs.pop((token.instance.id, name), None)
    return {name: _stored(turn, token, name, value) for name, value in given.items()}


def _stored(turn: Turn, token: TokenState, name: str, value: Any) -> Any:
    """Return a copy of one input, or a `HeldBy` if it is large. It is cached for the turn."""
    key = (token.instance.id, name)
    # The items share their variables' objects, so the same object means the same value.
    if key not in turn.job_inputs or turn.job_inputs[key][0] is not value:
        copy = storable([(name, value)], "inputs")[name]
        is_large = size(name, copy) >= SHARED_SIZE
        turn.job_inputs[key] = (value, _held(turn, token, name, copy) if is_large else copy)
    return turn.job_inputs[key][1]


def _held(turn: Turn, token: TokenState, name: str, value: Any) -> HeldBy:
    """Store a value in a finished token's row, unless it is there already, and refer to that row.

    The token's id is derived from the value, so that an item of a later turn finds it again.
    """
    instance = token.instance
    id = uuid5(instance.id, hashlib.sha256(repr((name, value)).encode()).hexdigest())
    if not turn.tree.find(instance, id):
        holder = TokenState(id=id, instance=instance, node=token.node, cluster=id, keep=True)
        holder.status = TokenStatus.CONSUMED
        holder.locals = {name: value}
        turn.tree.add(holder)
    return HeldBy(id)
