"""Business errors, and the `on_error` boundaries that catch them."""

from orchestra.graph.specs import CatchSpec
from orchestra.graph.values import scrub
from orchestra.kernel import teardown
from orchestra.kernel.incidents import MAX_MESSAGE
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, Role


def catch(turn: Turn, token: Token, code: str, message: str = "", *, alias: str = "") -> bool:
    """Hand an error to the nearest catcher, if there is one. One that names the code goes first."""
    error = {"code": scrub(code, 200), "message": scrub(message, MAX_MESSAGE)}
    codes = [alias, code, None]
    host: Token | None = token
    while host:
        boundaries = turn.graph(host.run).boundaries[host.node]
        catchers = [b for b in boundaries if isinstance(b, CatchSpec) and b.code in codes]
        if catchers and host.role is not Role.ITEM and "over" not in host.memo:
            catcher = min(catchers, key=lambda catcher: codes.index(catcher.code))
            error["code"] = catcher.code or error["code"]
            turn.record(host, EventKind.ERROR_CAUGHT, **error)
            teardown.interrupt(turn, host, catcher.id, error=error)
            return True
        host = turn.tree.parent(host)
    return False
