"""What each node of one version is called in another."""

from collections.abc import Callable, Mapping

from orchestra.graph.document import begin_of
from orchestra.graph.graph import Graph
from orchestra.graph.specs import BoundarySpec


class Renaming:
    def __init__(self, old: Graph, new: Graph, mapping: Mapping[str, str]) -> None:
        self.old, self.new = old, new
        self._names = dict(mapping)
        for node in old.nodes.values():
            if node.kind == "begin" and node.scope:
                self._names.setdefault(node.id, begin_of(self(node.scope)))
        for host, boundaries in list(old.boundaries.items()):
            self._pair([b for b in boundaries if _numbered(b)], self(host))

    def __call__(self, id: str) -> str:
        return self._names.get(id, id)

    def _pair(self, boundaries: list[BoundarySpec], host: str) -> None:
        """A default id only counts, so it shifts when another boundary is added or removed."""
        free = [b for b in self.new.boundaries[host] if b.id not in self._names.values()]
        left = [b for b in boundaries if b.id not in self._names]
        likenesses: list[Callable[[BoundarySpec, BoundarySpec], bool]] = [
            lambda a, b: self._same_way(a, b) and _terms(a) == _terms(b),
            lambda a, b: self._same_way(a, b) and _purpose(a) == _purpose(b),
            lambda a, b: _terms(a) == _terms(b),
            lambda a, b: _purpose(a) == _purpose(b) and b.id == host + a.id.removeprefix(a.host),
        ]
        for alike in likenesses:
            for was in list(left):
                if now := next((other for other in free if alike(was, other)), None):
                    self._names[was.id] = now.id
                    left.remove(was)
                    free.remove(now)
        self._names |= dict.fromkeys((b.id for b in left), "")

    def _same_way(self, was: BoundarySpec, now: BoundarySpec) -> bool:
        before = {self(flow.target) for flow in self.old.outgoing[was.id]}
        return before == {flow.target for flow in self.new.outgoing[now.id]}


def _numbered(boundary: BoundarySpec) -> bool:
    return boundary.id.startswith(f"{boundary.host}:")


def _purpose(boundary: BoundarySpec) -> object:
    return boundary.kind, boundary.interrupt, bool(getattr(boundary, "every", None))


def _terms(boundary: BoundarySpec) -> object:
    return boundary.model_dump(exclude={"id", "host", "scope"})
