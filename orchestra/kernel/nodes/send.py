"""Sending a message, which is stored with the turn. The sender hears its own broadcast at once."""

from orchestra.graph.event_specs import SendSpec
from orchestra.kernel.delta import Sent
from orchestra.kernel.evaluation import evaluate, mapped
from orchestra.kernel.nodes import message
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, TokenStatus, Wait


def start(turn: Turn, token: Token, node: SendSpec) -> None:
    """Go last, so that the branches beside this one are listening by then."""
    token.wait(TokenStatus.READY, Wait.GATHER)
    turn.agenda.insert(0, token)


def gather(turn: Turn, token: Token, node: SendSpec) -> None:
    key = "" if node.key is None else evaluate(turn, token, node.key, message.as_key)
    payload = mapped(turn, token, node.values, "variables")
    turn.delta.sent.append(Sent(token.run, node.message, None if node.broadcast else key, payload))
    turn.record(token, EventKind.MESSAGE_SENT, name=node.message)
    turn.push(token, Wait.ROUTE)
    for other in turn.tree.load_all(token.run) if node.broadcast else ():
        listening = (other.status, other.waits_for) == (TokenStatus.PARKED, Wait.MESSAGE)
        if listening and other.memo["message"] == node.message:
            turn.record(other, EventKind.MESSAGE_RECEIVED, name=node.message)
            message.deliver(turn, other, payload)
