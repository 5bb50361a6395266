"""`.on_change`: a watcher that keeps the facts as its family last left them."""

from collections.abc import Iterable
from contextlib import suppress

from orchestra.core.graph.specs import ChangeSpec
from orchestra.core.kernel import facts, incidents, watching
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, Scope, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role, TokenStatus, Wait
from orchestra.core.values.facts import Fact, differences, values_of


def arm(turn: Turn, holder: Scope, node: ChangeSpec) -> None:
    """Park a watcher under `holder`, the watched token or instance, with the present facts."""
    watcher = watching.watch(turn, holder, node)
    _park(turn, watcher)
    watcher.baseline = _watched(turn, watcher, _read(turn, watcher.instance))
    turn.change_watchers[watcher.id] = watcher


def pass_or_rearm(turn: Turn, token: TokenState, node: ChangeSpec) -> None:
    """Handle a token at the boundary: a branch leaves, and a watcher parks and looks again.

    A watcher comes here only when its incident is retried.
    """
    if token.role is Role.WATCHER:
        _park(turn, token)
        detect(turn, [token])
    else:
        turn.push(token, Wait.ROUTE)


def _park(turn: Turn, watcher: TokenState) -> None:
    watcher.wait(TokenStatus.PARKED, Wait.CHANGE)
    turn.tree.instance(watcher.instance.root_id).watches_facts = True


def watchers_of(turn: Turn, instance: InstanceState) -> list[TokenState]:
    """Load an instance's watchers of facts, oldest first, and so those of outer scopes first."""
    if not turn.tree.instance(instance.root_id).watches_facts:
        return []
    where = TokenFilter(statuses=[TokenStatus.PARKED], waits_for=[Wait.CHANGE])
    return turn.tree.load(instance, where)


def detect(turn: Turn, watchers: Iterable[TokenState]) -> None:
    """Fire each of one instance's watchers whose facts differ from those that it has kept."""
    present = None
    for watcher in watchers:
        if watcher.status is not TokenStatus.PARKED:  # An earlier watcher has withdrawn this one.
            continue
        try:
            present = present or _read(turn, watcher.instance)
        except Fault as fault:
            _load_its_cluster(turn, watcher)
            incidents.halt(turn, watcher, fault)
            continue
        turn.change_watchers[watcher.id] = watcher
        if changed := differences(watcher.baseline, _watched(turn, watcher, present)):
            _load_its_cluster(turn, watcher)
            # The same edit may have changed facts that are not watched, such as a total.
            watched = values_of(watcher.baseline)
            unwatched = [fact for fact in present if fact["name"] not in watched]
            besides = differences(watcher.instance.known_facts, unwatched)
            facts.record_change(turn, watcher, watcher.instance, [*changed, *besides])
            if watcher.interrupts:
                facts.void_the_answer(turn, watcher, changed)
            watching.fire_boundary(turn, watcher)


def _load_its_cluster(turn: Turn, watcher: TokenState) -> None:
    turn.tree.load_clusters(watcher.instance, [watcher.cluster])


def catch_up(turn: Turn) -> None:
    """At the end of a turn, have its watchers keep the facts as the turn has left them."""
    present: dict[InstanceState, list[Fact]] = {}
    for watcher in turn.change_watchers.values():
        if watcher.status is not TokenStatus.PARKED:
            continue
        with suppress(Fault):  # The next `detect` meets it too, and opens an incident.
            if watcher.instance not in present:
                present[watcher.instance] = _read(turn, watcher.instance)
            # A subject that has been deleted has no facts, and may yet be restored.
            if watched := _watched(turn, watcher, present[watcher.instance]):
                watcher.baseline = watched


def _read(turn: Turn, instance: InstanceState) -> list[Fact]:
    """Read the facts of an instance's subject. Variables change only in turns, so none is read."""
    return turn.host.facts(instance, None)


def _watched(turn: Turn, watcher: TokenState, present: list[Fact]) -> list[Fact]:
    node = turn.node(watcher)
    assert isinstance(node, ChangeSpec)
    return [fact for fact in present if not node.facts or fact["name"] in node.facts]
