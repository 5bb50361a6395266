"""What each node of one version is called in another.

A boundary with no `id=` is numbered by its position, so its id shifts when another is added or
removed. It is recognised instead by what it is and where it leads. If either has changed and the
boundary has a function, the fingerprint of that function must show that it is the same one.
"""

import re
from collections.abc import Callable, Mapping

from orchestra.core.graph.document import Flow, begin_of
from orchestra.core.graph.fields import Function
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs import BoundarySpec, ListenerSpec, TimeoutSpec

Likeness = Callable[[BoundarySpec, BoundarySpec], bool]


class Renaming:
    """A callable that maps a node's id in the old graph to its id in the new graph.

    `mapping` has the renames that the user gave. A numbered boundary that has no counterpart in the
    new graph maps to "".
    """

    def __init__(self, old: Graph, new: Graph, mapping: Mapping[str, str]) -> None:
        self.old = old
        self.new = new
        # Boundaries with a function of their own, which could be any of several new ones.
        self.ambiguous: set[str] = set()
        self._names = dict(mapping)
        for node in old.nodes.values():
            if node.traits.is_beginning and node.scope:
                self._names.setdefault(node.id, begin_of(self(node.scope)))
        for host, boundaries in list(old.boundaries.items()):
            self._pair(boundaries, self(host))

    def __call__(self, id: str) -> str:
        return self._names.get(id, id)

    def flow(self, old: Flow) -> Flow | None:
        """Find the new flow for an old one whose condition is a function, by its position.

        Return None if the number of such flows between the two nodes has changed.
        """
        before = _function_flows(self.old, old.source, old.target)
        after = _function_flows(self.new, self(old.source), self(old.target))
        return after[before.index(old)] if len(before) == len(after) else None

    def _pair(self, boundaries: list[BoundarySpec], host: str) -> None:
        """Match one host's numbered boundaries with those that `host` has in the new graph.

        Four tests of likeness are tried in turn, the strictest first. A boundary that none of them
        matches, or that cannot be told from another, maps to "".
        """
        unmatched_old = [b for b in boundaries if is_numbered(b) and b.id not in self._names]
        taken = {self(b.id) for b in boundaries if b not in unmatched_old}
        unmatched_new = [b for b in self.new.boundaries[host] if b.id not in taken]
        likenesses = [
            self._is_twin,
            self._same_targets_other_options,
            self._same_options_other_targets,
            self._kept_its_id,
        ]
        for alike in likenesses:
            for was in list(unmatched_old):
                if was in unmatched_old and (
                    candidates := [now for now in unmatched_new if alike(was, now)]
                ):
                    # The rivals are all the old boundaries that fit the candidate, `was` included.
                    rivals = [other for other in unmatched_old if alike(other, candidates[0])]
                    if alike == self._same_options_other_targets and _has_function(was):
                        # It leads elsewhere now, so any with its options could be it.
                        others = [now for now in unmatched_new if now not in candidates]
                        candidates += [now for now in others if _options(now) == _options(was)]
                    is_same = self._is_same(was, candidates[0], len(rivals), len(candidates), alike)
                    if is_same:
                        self._names[was.id] = candidates[0].id
                        unmatched_new.remove(candidates[0])
                        unmatched_old.remove(was)
                    elif is_same is None:
                        self.ambiguous.update(rival.id for rival in rivals)
                        self._names |= {rival.id: "" for rival in rivals}
                        unmatched_old = [other for other in unmatched_old if other not in rivals]
        self._names |= {boundary.id: "" for boundary in unmatched_old}

    def _is_same(
        self, was: BoundarySpec, now: BoundarySpec, old_count: int, new_count: int, alike: Likeness
    ) -> bool | None:
        """Say whether an old and a new boundary are the same one, or None if that cannot be told.

        `old_count` and `new_count` say how many boundaries in each graph pass the test `alike`.
        """
        conditions = [flow.when for flow in self.old.outgoing[was.id]]
        if not (_has_function(was) or any(isinstance(when, Function) for when in conditions)):
            return True  # The document holds all that there is to it.
        # Twins are paired in order, which is safe only if none was added or removed.
        if alike == self._is_twin:
            return old_count == new_count or None
        if (old_count, new_count) != (1, 1):
            return None
        if not _has_function(was):
            return True
        # The name of its message and its targets are enough to know a listener by.
        if isinstance(was, ListenerSpec) and self._same_targets(was, now):
            return True
        # An old version may have stored no fingerprints.
        if not (before := _fingerprints(self.old, was)):
            return None
        return before == _fingerprints(self.new, now)

    def _is_twin(self, was: BoundarySpec, now: BoundarySpec) -> bool:
        """Say whether two boundaries have the same options and lead to the same nodes."""
        return self._same_targets(was, now) and _options(was) == _options(now)

    def _same_targets_other_options(self, was: BoundarySpec, now: BoundarySpec) -> bool:
        """Say whether two boundaries lead to the same nodes, and differ only in a harmless way.

        If the old boundary has a function, only `interrupt` may differ. Otherwise the two need only
        agree in their kind, in whether they interrupt, and in whether they repeat.
        """
        if not self._same_targets(was, now):
            return False
        if _has_function(was):
            return _options(was, "interrupt") == _options(now, "interrupt")
        return _purpose(was) == _purpose(now)

    def _same_options_other_targets(self, was: BoundarySpec, now: BoundarySpec) -> bool:
        """Say whether two boundaries have the same options, though their flows may have changed."""
        if _options(was) != _options(now):
            return False
        if isinstance(was, ListenerSpec) or not _has_function(was):
            return True
        # Each old target that still exists must be reachable.
        ahead = self.new.downstream([now.id], avoiding=[now.host])
        targets = {self(flow.target) for flow in self.old.outgoing[was.id]}
        return (targets & self.new.nodes.keys()) <= ahead

    def _kept_its_id(self, was: BoundarySpec, now: BoundarySpec) -> bool:
        """Say whether a boundary with no function has kept its number and its `_purpose`."""
        if isinstance(was, TimeoutSpec):
            return False  # With another time and another target, it is another timeout.
        same_place = now.id == now.host + was.id.removeprefix(was.host)
        return same_place and _purpose(was) == _purpose(now) and not _has_function(was)

    def _same_targets(self, was: BoundarySpec, now: BoundarySpec) -> bool:
        """Say whether an old and a new boundary lead to the same nodes, allowing for renames."""
        before = {self(flow.target) for flow in self.old.outgoing[was.id]}
        return before == {flow.target for flow in self.new.outgoing[now.id]}


def is_numbered(node: object) -> bool:
    """Say whether a node is a boundary whose id was made from its position on its host."""
    if not isinstance(node, BoundarySpec):
        return False
    return bool(re.fullmatch(rf"{re.escape(node.host)}:[a-z]+:[0-9]+", node.id))


def _function_flows(graph: Graph, source: str, target: str) -> list[Flow]:
    flows = graph.outgoing.get(source, [])
    return [flow for flow in flows if flow.target == target and isinstance(flow.when, Function)]


def _has_function(boundary: BoundarySpec) -> bool:
    """Say whether any of the boundary's options is a Python function."""
    return any(isinstance(value, Function) for value in vars(boundary).values())


def _fingerprints(graph: Graph, boundary: BoundarySpec) -> list[str]:
    roles = (value.role for value in vars(boundary).values() if isinstance(value, Function))
    return [fingerprint for role in roles if (fingerprint := graph.fingerprint(boundary.id, role))]


def _purpose(boundary: BoundarySpec) -> object:
    """Return a boundary's kind, whether it interrupts, and whether it repeats."""
    return boundary.kind, boundary.interrupt, bool(getattr(boundary, "every", None))


def _options(boundary: BoundarySpec, *but_for: str) -> object:
    """Return a boundary's options to compare, without its place or those named in `but_for`."""
    return boundary.model_dump(exclude={"id", "host", "scope", *but_for})
