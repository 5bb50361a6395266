"""Business errors, and the `on_error` boundaries that catch them."""

from orchestra.graph.specs import CatchSpec
from orchestra.graph.values import scrub
from orchestra.kernel import teardown
from orchestra.kernel.incidents import MAX_MESSAGE
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind


def catch(turn: Turn, token: Token, code: str, message: str = "") -> bool:
    """Hand an error to the nearest catcher, if there is one. One that names the code goes first."""
    error = {"code": scrub(code, 200), "message": scrub(message, MAX_MESSAGE)}
    host: Token | None = token
    while host:
        boundaries = turn.graph(host.run).boundaries[host.node]
        catchers = [b for b in boundaries if isinstance(b, CatchSpec) and b.code in (code, None)]
        if catchers:
            turn.record(host, EventKind.ERROR_CAUGHT, **error)
            catcher = min(catchers, key=lambda catcher: catcher.code is None)
            teardown.interrupt(turn, host, catcher.id, error=error)
            return True
        host = turn.tree.parent(host)
    return False
