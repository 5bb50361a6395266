"""What a function gets from a call that an operator skips."""

from typing import Any

from orchestra.core.graph import outcomes
from orchestra.core.kernel.faults import Success
from orchestra.core.kernel.nodes.wait import check_outcome
from orchestra.core.kernel.vocabulary import CallKind
from orchestra.core.values import Variables, clean_variables
from orchestra.definition.bindings import binding
from orchestra.definition.signatures import RESULT, Signature, signature_of
from orchestra.engine.turn.targets import Target
from orchestra.exceptions import InvalidInput
from orchestra.models import Token
from orchestra.store import versions

NO_RESULT: Any = ...  # None is a result.


def token_to_skip(stopped: Token) -> Token:
    """Return the token that a skip moves on. To skip an alert is to skip the task beside it."""
    if stopped._notes.duty != "alert" or stopped.parent_id is None:
        return stopped
    return Token.objects.using(stopped._state.db).filter(pk=stopped.parent_id).first() or stopped


def call_of(stopped: Token) -> Token | None:
    """Return the call that skipping the token's incident would finish, or None."""
    token = token_to_skip(stopped)
    return token if token._notes.call_kind else None


def signature_at(call: Token) -> Signature | None:
    """Return the signature of the step that a call runs, if today's code has the step."""
    graph = versions.load_if_readable(call._state.db or "", call._version_id)
    is_a_step = call._notes.call_kind == CallKind.RUN
    step = graph and is_a_step and binding(graph, call.node, "run")
    return signature_of(step) if step else None


def needs_a_result(call: Token) -> bool:
    """Say whether None will not do. It would reach the function as if the step had returned it."""
    if call._notes.call_kind != CallKind.RUN:
        return False
    signature = signature_at(call)
    return signature is None or signature.may_give_a_result


def result_for(incident: Target, result: Any, variables: Variables) -> Success | None:
    """Check what an operator gives in place of a call's ending, or raise `InvalidInput`."""
    stopped = Token.objects.using(incident.using).filter(incidents=incident.id)
    if (token := stopped.filter(incidents__status="open").first()) is None:
        return None  # The turn reports that the incident has been resolved.
    if (call := call_of(token)) is None:
        if result is not NO_RESULT:
            raise InvalidInput(f"{token.node!r} is no call of a function, so it takes no result.")
        return None
    if call._notes.call_kind != CallKind.RUN:
        _check_the_outcome(call, variables)
        return None if result is NO_RESULT else Success(result=clean_variables(result, "result"))
    if result is NO_RESULT:
        if needs_a_result(call):
            raise InvalidInput(f"Its function waits for the result of {call.node!r}. Give one.")
        return None
    signature = signature_at(call) or Signature(lambda ctx: None)
    plain = signature.flatten(RESULT, signature.restore(RESULT, result))
    return Success(result=plain.value, is_flattened=plain.is_flattened)


def _check_the_outcome(call: Token, variables: Variables) -> None:
    graph = versions.load_if_readable(call._state.db or "", call._version_id)
    if graph and call._notes.has_a_node and (node := graph.nodes[call.node]).traits.is_answered:
        declared = list(outcomes.declared(node) or ())
        if declared and "outcome" not in variables:
            raise InvalidInput(f"Its function waits for an outcome of {call.node!r}: {declared}.")
        if declared:
            check_outcome(repr(call.node), variables["outcome"], declared)
