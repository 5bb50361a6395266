"""`receive` and `.on_message`: a token that is parked at the address of a message."""

import hashlib
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

from orchestra.core.expressions import EvaluationError
from orchestra.core.expressions.operators import describe
from orchestra.core.graph.specs import ListenerSpec, ReceiveSpec
from orchestra.core.kernel import continuing, own_values, variables, watching
from orchestra.core.kernel.evaluation import evaluate, name_from
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.nodes import wait
from orchestra.core.kernel.state import Scope, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, Role, TokenStatus, Wait
from orchestra.core.values import UNSTORABLE_TEXT, Variables

MAX_KEY = 255


def topic(tenant: str, name: str) -> str:
    """Return the prefix that a message's addresses share, whatever their keys."""
    return hashlib.sha256(f"{tenant}\0{name}".encode()).hexdigest()[:24]


def address(tenant: str, name: str, key: str) -> str:
    """Return the indexed digest by which a message and the tokens that wait for it are matched."""
    return topic(tenant, name) + hashlib.sha256(key.encode()).hexdigest()[:32]


def start(turn: Turn, token: TokenState, node: ReceiveSpec | ListenerSpec) -> None:
    """Evaluate the key to match, and park the token at the message's address."""
    key = "" if node.match is None else evaluate(turn, token, node.match, as_key)
    listen(token, name_from(turn, token, node.named) or node.message, key)


def listen(token: TokenState, name: str, key: str) -> None:
    token.wait(TokenStatus.PARKED, Wait.MESSAGE)
    token.address = address(token.instance.tenant, name, key)
    token.message_name = name
    token.message_key = key


def arm(turn: Turn, holder: Scope, node: ListenerSpec) -> None:
    """Park a watcher for a message boundary under `holder`, the token or instance it watches."""
    start(turn, watching.watch(turn, holder, node), node)


def is_listening(token: TokenState) -> bool:
    return token.status is TokenStatus.PARKED and token.waits_for is Wait.MESSAGE


def deliver(turn: Turn, token: TokenState, payload: Variables) -> None:
    """Give a message to a waiting token: a `receive` finishes, and a boundary starts its branch."""
    if token.role is Role.CALL:
        wait.answer(turn, token, token.message_name, payload)
        return
    if token.role is not Role.WATCHER:
        with suppress(Fault):  # Storing the result meets the same fault, and opens the incident.
            continuing.note_a_message(turn, token)
            # Side branches of this round must go on reading this message when the next comes.
            is_in_a_loop = token.node in turn.graph(token.instance).rounds_of_receives
            if is_in_a_loop and token.role is not Role.ITEM:
                own_values.begin_handler(turn.tree, token)
        wait.answer(turn, token, token.message_name, payload)
        return
    try:
        node = turn.node(token)
        merged = variables.write(turn, token, variables.kept_of(turn, token, node, payload))
    except Fault:
        # The message must not be lost, so the boundary fires all the same. Its branch tries again
        # to store the payload, below.
        node = None
    if token.interrupts:
        turn.tree.remove(token, TokenStatus.CONSUMED)
    branch = watching.fire_boundary(turn, token)
    if token.interrupts:
        # `start_branch` makes an owner only of a side branch. This branch needs one too, to hold
        # the message's variables until the branch leads back into the main path.
        branch.interrupts = True
        branch.message_taken_by = branch.id
        own_values.begin_handler(turn.tree, branch)
    if node is None:  # Its branch keeps the payload, and stops on an incident as a `receive` does.
        turn.record(branch, EventKind.NODE_ENTERED, flow="")
        branch.result = payload
        branch.waits_for = Wait.RESULT
        return
    own_values.note([branch], merged)
    # `keeps` may have stored only a part. An `assign` node in the branch can read the whole.
    if getattr(node, "keeps", None):
        branch.message_to_map = payload


def as_key(value: Any) -> str:
    """Return a value as the text of a message's or a limit's key, or raise `EvaluationError`."""
    if isinstance(value, str | int | Decimal | UUID) and not isinstance(value, bool):
        key = str(value)
        if len(key) <= MAX_KEY and not UNSTORABLE_TEXT.search(key):
            return key
    raise EvaluationError(
        f"a key is a number, a UUID or up to {MAX_KEY} characters of text, not {describe(value)}"
    )
