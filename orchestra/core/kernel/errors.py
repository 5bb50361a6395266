"""Business errors and escalations, and the boundaries that catch them."""

from collections.abc import Collection, Iterator

from orchestra.core.graph.document import begin_of
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs import BoundarySpec, CatchSpec
from orchestra.core.kernel import calls, compensation, outputs, record, watching
from orchestra.core.kernel.incidents import MAX_MESSAGE, printable, secret_sources
from orchestra.core.kernel.notes import CallError, CaughtError
from orchestra.core.kernel.state import Scope, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, InstanceStatus, Role, Wait
from orchestra.core.values import masking, storable_text


def catch(
    turn: Turn,
    token: TokenState,
    code: str,
    message: str = "",
    *,
    alias: str = "",
    secrets: Collection[str] = (),
) -> bool:
    """Start the branch of the nearest boundary that catches an error, and say if there was one.

    A failed child's error has two codes: `alias` is that of the child's error end, and `code` is a
    general one such as "child_failed". On one node, a catcher of `alias` wins.
    """
    if call := record.call_around(turn, token):
        quoted = _secrets_of(token, message, secrets)
        item = token.position if token.role is Role.ITEM else None
        _raise_in_the_function(turn, call, item, code, alias, message, quoted)
        return True
    # A code that starts with a colon, such as a transaction's cancel, is caught only by name.
    codes: list[str | None] = [alias, code] if code.startswith(":") else [alias, code, None]
    found = nearest(turn, token, "error", codes)
    if alias and turn.host.is_for_another_engine(token.instance):
        code = alias  # There a catcher with no code is told the child's own.
    return _start_catcher(turn, token, found, code, message, _secrets_of(token, message, secrets))


def _raise_in_the_function(
    turn: Turn,
    call: TokenState,
    item: int | None,
    code: str,
    alias: str,
    message: str,
    secrets: masking.Secrets,
) -> None:
    """End a call with an error, which its function gets at the `await`."""
    code = storable_text(code, 200)
    shown = printable(call, masking.hide(message, secrets))
    turn.record(call, EventKind.ERROR_CAUGHT, code=alias or code, message=shown)
    message = storable_text(message, MAX_MESSAGE)
    error = CallError(code=code, alias=alias, message=message, shown=shown, secrets=list(secrets))
    if item is not None:
        error["item"] = item
    calls.fail(turn, call, error)


def catch_above(
    turn: Turn, token: TokenState, code: str, message: str = "", secrets: Collection[str] = ()
) -> bool:
    """Offer an error to each calling instance in turn, and say whether one caught it.

    Only a boundary that names the code catches the error, but for one in a file that was made for
    another engine. An error in a compensation is offered to no caller.
    """
    quoted = _secrets_of(token, message, secrets)
    passed = []
    for caller in turn.tree.callers(token):
        if compensation.is_undoing(turn, token):
            break
        passed.append(caller)
        takes_any = turn.host.is_for_another_engine(caller.instance) and not code.startswith(":")
        if found := nearest(turn, caller, "error", [code, None] if takes_any else [code]):
            outputs.take_with_an_event(turn, passed)
            return _start_catcher(turn, caller, found, code, message, quoted)
        token = caller
    return False


def would_leave_an_undo(turn: Turn, token: TokenState, code: str) -> bool:
    """Say whether an error raised in a compensating branch could be caught outside that branch."""
    if not compensation.is_in_an_undo_branch(turn, token):
        return False
    boundaries = turn.graph(token.instance).boundaries
    around = (boundary for _, host in _outwards(turn, token) for boundary in boundaries[host])
    catchers = (boundary for boundary in around if isinstance(boundary, CatchSpec))
    return bool(token.instance.parent_id) or any(c.code in (code, None) for c in catchers)


def _secrets_of(thrower: TokenState, message: str, more: Collection[str]) -> masking.Secrets:
    """Return the secrets that an error's message quotes.

    They travel with the error, since the branch that catches it may lack the variables that they
    came from, and could not mask them otherwise.
    """
    return masking.quoted_in(message, *secret_sources(thrower), masking.Secrets(more))


def _start_catcher(
    turn: Turn,
    token: TokenState,
    found: tuple[Scope, BoundarySpec] | None,
    code: str,
    message: str,
    secrets: masking.Secrets,
) -> bool:
    """Start the branch of the boundary that `nearest` found, and give that branch the error.

    Returns False, having done nothing, if no boundary was found.
    """
    if not found:
        return False
    holder, catcher = found
    code = getattr(catcher, "code", None) or storable_text(code, 200)
    # An event about the instance would name no node, so the thrower's node is used.
    place = holder if isinstance(holder, TokenState) else token
    shown = printable(token, masking.hide(message, secrets))
    turn.record(place, EventKind.ERROR_CAUGHT, code=code, message=shown)
    branch = watching.start_branch(turn, holder, catcher.id, interrupt=True, inside=catcher.inside)
    branch.caught_error = CaughtError(code=code, message=storable_text(message, MAX_MESSAGE))
    # The branch reads the real message. If that quotes a secret, a masked form is kept to show.
    if shown != branch.caught_error["message"]:
        branch.masked_error = shown
        branch.error_secrets = list(secrets)
    else:  # The branch may have caught another error before.
        del branch.masked_error, branch.error_secrets
    return True


def nearest(
    turn: Turn, token: TokenState, kind: str, codes: list[str | None]
) -> tuple[Scope, BoundarySpec] | None:
    """Find the closest boundary that catches one of the codes, or return None.

    The result is the token or instance that the boundary watches, and the boundary. `kind` is
    "error" or "escalation". Among the boundaries of one node, an earlier code in `codes` wins. A
    code of None matches a boundary that catches everything.
    """
    for holder, host in _outwards(turn, token):
        # Only a `compensate` node's token has `debts_left`.
        is_around_an_undo = isinstance(holder, TokenState) and holder.debts_left is not None
        if kind == "error" and is_around_an_undo:
            break  # To catch it further out would be to go on with nothing undone.
        boundaries = [b for b in turn.graph(token.instance).boundaries[host] if b.kind == kind]
        if kind == "escalation":  # A handler passes on what it escalates itself.
            graph = turn.graph(token.instance)
            boundaries = [b for b in boundaries if not _is_in_its_branch(graph, b, token)]
        for code in codes:
            for boundary in boundaries:
                if getattr(boundary, "code", None) == code:
                    return holder, boundary
    return None


def _is_in_its_branch(graph: Graph, boundary: BoundarySpec, token: TokenState) -> bool:
    """Say whether a token is at a node of a scope to which only the scope's own handler leads."""
    if not boundary.inside or token.node not in graph.nodes:
        return False
    handlers = [other.id for other in graph.boundaries[boundary.host]]
    own = graph.downstream([boundary.id]) - graph.downstream([boundary.host], avoiding=handlers)
    return not own.isdisjoint(graph.around(token.node))


def _outwards(turn: Turn, token: TokenState) -> Iterator[tuple[Scope, str]]:
    """Yield the token, its ancestors and its instance, each with a node whose boundaries watch it.

    The boundaries that watch a scope from inside are attached to the scope's beginning.
    """
    here: TokenState | None = token
    while here:
        if here.waits_for is Wait.SCOPE and not here.interrupted:
            yield here, begin_of(here.node)
        # A for-each's boundaries watch the parent token and not each item. A detached token's
        # branch has gone on, so no boundary watches that token.
        if here.role not in (Role.ITEM, Role.CALL) and not here.detached:
            yield here, here.node
        here = turn.tree.parent(here)
    # The workflow's own boundaries watch neither its cleanup nor the branch that interrupted it.
    if token.instance.status is not InstanceStatus.CLOSING and not token.instance.interrupted:
        yield token.instance, begin_of(None)
