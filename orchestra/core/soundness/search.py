"""A breadth-first search of the states, so that the first path to a fault is a shortest one."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from uuid import UUID

from orchestra.core.graph.graph import Graph, closure
from orchestra.core.graph.problems import Problem
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.vocabulary import IncidentKind, Wait
from orchestra.core.soundness.moves import Moves, State

# Every command runs the checks, so the search is short. A move costs about ten tokens' work.
MAX_WORK = 60_000

JOIN_HINT = "Lead every branch to the join, or make it inclusive; merge alternatives with a choice."
LOOP_HINT = "Give the loop a flow or a timeout that leaves it."


@dataclass
class Findings:
    stuck_joins: dict[str, Problem] = field(default_factory=dict)
    endless_loop: Problem | None = None
    gave_up: bool = False


def explore(graph: Graph, name_of: Callable[[str], str] = str) -> Findings:
    """Search a workflow for joins that can get stuck and for loops with no way out.

    `name_of` turns a node's id into the name by which messages call it.
    """
    findings = Findings()
    if any(map(graph.merges, graph.nodes)) or _has_loop(graph):
        for entry in graph.entries:
            _search(graph, Moves(graph, entry, name_of), findings)
    return findings


def _search(graph: Graph, moves: Moves, findings: Findings) -> None:
    """Visit every state that can be reached from one entry, and add the problems to `findings`.

    A state is an exit if nothing follows it, or if a join gets stuck there. A state from which no
    exit can be reached is in an endless loop.
    """
    # By the key of a state: `paths` has the choices that lead to it, `places` the nodes at which
    # its tokens are arriving, and `before` the states that it follows.
    work = 0
    start = moves.first()
    paths: dict[str, list[str]] = {_key(start): []}
    places: dict[str, set[str]] = {}
    before: dict[str, list[str]] = defaultdict(list)
    exits = set()
    queue = deque([(_key(start), start)])
    while queue:
        key, state = queue.popleft()
        places[key] = {t.node for t in state.tokens.values() if t.waits_for is Wait.ARRIVAL}
        leads_on = stuck = False
        for successor, delta, words in moves.after(state):
            work += 10 + len(successor.tokens)
            if work > MAX_WORK:
                findings.gave_up = True
                return
            for incident in delta.incidents.values():
                if incident.fields["kind"] is IncidentKind.STUCK_JOIN:
                    stuck = True
                    message = _tell(paths[key] + words, incident.fields["message"])
                    sources = tuple(flow.source for flow in graph.incoming[incident.node])
                    problem = Problem(incident.node, message, JOIN_HINT, other_nodes=sources)
                    findings.stuck_joins.setdefault(incident.node, problem)
            if delta.incidents:  # Or a dead end, which only the data can rule out.
                continue
            leads_on = True
            following = _key(successor)
            before[following].append(key)
            if following not in paths:
                paths[following] = paths[key] + words
                queue.append((following, successor))
        if stuck or not leads_on:
            exits.add(key)
    can_end = closure(exits, before.__getitem__)
    if trapped := [key for key in paths if key not in can_end]:
        findings.endless_loop = _endless(graph, paths[trapped[0]], [places[key] for key in trapped])


def _endless(graph: Graph, path: list[str], places: list[set[str]]) -> Problem:
    """Return the problem for an endless loop. `places` has the nodes reached in its states."""
    looping = [id for ids in places for id in sorted(ids) if id in graph.nodes]
    node = next((id for id in reversed(looping) if _on_loop(graph, id)), looping[0])
    return Problem(node, _tell(path, f"the loop through {node!r} has no way out."), LOOP_HINT)


def _tell(path: list[str], ending: str) -> str:
    """Return a message that lists the choices on a path, and then what they lead to."""
    return f"{', then '.join(path)}, so {ending}" if path else f"On every run, {ending}"


def _on_loop(graph: Graph, node: str) -> bool:
    """Say whether a token that leaves the node can come back to it."""
    return node in graph.downstream(graph.successors(node))


def _has_loop(graph: Graph) -> bool:
    """Say whether the graph has a cycle, which is so if it cannot be sorted topologically."""
    try:
        TopologicalSorter({id: graph.predecessors(id) for id in graph.nodes}).prepare()
    except CycleError:
        return True
    return False


def _key(state: State) -> str:
    """Return text that identifies a state by where its tokens are, without their ids.

    The search can then tell when a loop has come back to a state that it has seen.
    """
    rounds: dict[UUID, int] = {}
    keys: dict[UUID | None, str] = {None: ""}

    def describe(token: TokenState) -> str:
        late = token.late_for
        # A straggler's mark is a fresh id in each round, so marks are numbered as they are met.
        marks = [(join, rounds.setdefault(late[join], len(rounds))) for join in sorted(late)]
        flow = token.flow if token.waits_for in (Wait.ARRIVAL, Wait.JOIN) else ""
        outcome = token.locals.get("outcome") if token.waits_for is not Wait.JOIN else None
        notes = (outcome, token.counts_for_quorum, token.branch_ended)
        return f"{keys[token.parent_id]}/{token.node, str(token.waits_for), flow, marks, notes}"

    for token in sorted(state.tokens.values(), key=lambda token: token.id):
        keys[token.id] = describe(token)
    return "\n".join(sorted(keys.values()))
