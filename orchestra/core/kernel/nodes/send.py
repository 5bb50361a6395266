"""Sending a message, which is stored with the turn. Its own family hears a broadcast at once."""

from orchestra.core.graph.document import is_release
from orchestra.core.graph.specs import SendSpec
from orchestra.core.kernel import clocks
from orchestra.core.kernel.delta import Listener, Sent
from orchestra.core.kernel.evaluation import evaluate, mapped, name_from
from orchestra.core.kernel.nodes import message
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, TokenStatus, Wait


def start(turn: Turn, token: TokenState, node: SendSpec) -> None:
    """Put off the sending until the other ready branches have moved, so that they can listen.

    The token goes to the bottom of the agenda, and `gather` then sends the message.
    """
    token.wait(TokenStatus.READY, Wait.GATHER)
    turn.agenda.insert(0, token)


def gather(turn: Turn, token: TokenState, node: SendSpec) -> None:
    """Add the message to the delta, and leave the node."""
    key = "" if node.key is None else evaluate(turn, token, node.key, message.as_key)
    payload = mapped(turn, token, node.values, "variables")
    name = name_from(turn, token, node.named) or node.message
    turn.record(token, EventKind.MESSAGE_SENT, name=name)
    turn.push(token, Wait.ROUTE)
    # What a design sends starts no instance, so that designs cannot multiply each other's starts.
    starts = not is_release(token.instance.version_id)
    origins = token.instance.passed_on_origins
    sent = Sent(token.instance.tenant, name, key, payload, starts=starts, origins=origins)
    if node.broadcast:
        broadcast(turn, token.instance, sent._replace(key=None, family_only=node.family_only))
    else:
        turn.delta.sent.append(sent)


def broadcast(turn: Turn, sender: InstanceState, sent: Sent) -> None:
    """Deliver a broadcast to the tokens that wait for it now.

    Tokens whose family this turn has locked get it at once. The others, and any that are paused or
    overdue, are listed in the delta to get it after the commit.
    """
    later = []
    for stored in turn.host.listeners(sent.tenant, sent.name):
        if stored.root_id == sender.root_id or stored.instance_id in turn.delta.instances:
            # This loads the token into the delta, where `at_hand` below finds it.
            turn.tree.token(turn.tree.instance(stored.instance_id), stored.token_id)
        elif not sent.family_only:
            later.append(stored)
    topic = message.topic(sent.tenant, sent.name)
    at_hand = [
        token
        for token in turn.delta.tokens.values()
        if message.is_listening(token) and token.address.startswith(topic)
        if token.instance.root_id == sender.root_id or not sent.family_only
    ]
    for token in sorted(at_hand, key=lambda token: token.id):
        instance = token.instance
        if token.is_paused or clocks.overdue(instance, turn.now):
            later.append(Listener(token.id, token.address, instance.id, instance.root_id))
        elif message.is_listening(token):  # An earlier delivery may have withdrawn it.
            turn.record(token, EventKind.MESSAGE_RECEIVED, sent.by, name=sent.name)
            message.deliver(turn, token, sent.variables)
    turn.delta.sent.append(sent._replace(addressees=tuple(later)))
