"""Business errors and escalations, and the boundaries that catch them."""

from collections.abc import Iterator

from orchestra.graph.document import begin_of
from orchestra.graph.specs import BoundarySpec
from orchestra.graph.values import scrub
from orchestra.kernel import watching
from orchestra.kernel.incidents import MAX_MESSAGE
from orchestra.kernel.state import Scope, Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, Role, RunStatus, Wait


def catch(turn: Turn, token: Token, code: str, message: str = "", *, alias: str = "") -> bool:
    """Hand an error to the nearest catcher, if there is one."""
    if not (found := nearest(turn, token, "error", [alias, code, None])):
        return False
    holder, catcher = found
    code = getattr(catcher, "code", None) or scrub(code, 200)
    error = {"code": code, "message": scrub(message, MAX_MESSAGE)}
    turn.record(holder if isinstance(holder, Token) else token, EventKind.ERROR_CAUGHT, **error)
    trail: dict[str, object] = {"error": error}
    watching.divert(turn, holder, catcher.id, trail, interrupt=True, inside=catcher.inside)
    return True


def nearest(
    turn: Turn, token: Token, kind: str, codes: list[str | None]
) -> tuple[Scope, BoundarySpec] | None:
    """Of the catchers on one host, that with the earliest of the codes goes first."""
    for holder, host in _outwards(turn, token):
        boundaries = [b for b in turn.graph(token.run).boundaries[host] if b.kind == kind]
        for code in codes:
            for boundary in boundaries:
                if getattr(boundary, "code", None) == code:
                    return holder, boundary
    return None


def _outwards(turn: Turn, token: Token) -> Iterator[tuple[Scope, str]]:
    here: Token | None = token
    while here:
        if here.waits_for is Wait.SCOPE and "interrupted" not in here.memo:
            yield here, begin_of(here.node)
        if here.role is not Role.ITEM and "over" not in here.memo:
            yield here, here.node
        here = turn.tree.parent(here)
    if token.run.status is not RunStatus.CLOSING and "interrupted" not in token.run.memo:
        yield token.run, begin_of(None)
