"""How a blueprint's nodes are connected, and which connections are allowed.

A flow may stay in its branch, or lead out to a branch around it or to the top level, which is the
branch "". No flow leads into a branch from outside, so every join gets all that it waits for.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from django.utils.translation import gettext as _

from orchestra.core.graph.graph import closure
from orchestra.designs import blueprint as parts
from orchestra.designs.blueprint import START, Blueprint, Exit, Node
from orchestra.exceptions import InvalidInput

MAX_NESTING = 8
_OUTCOMES_OF_AN_APPROVAL = ({"approve", "reject"}, {"approve", "reject", "send_back"})


class Flow(NamedTuple):
    source: str
    exit: str


def branch_of(node: Node, exit: Exit) -> str:
    """Return the branch in which the flow from an exit begins."""
    return f"{node.id}/{exit.name}" if exit.sort == "branch" else node.branch


def parallel_of(branch: str) -> str:
    return branch.partition("/")[0]


class Shape:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.nodes = blueprint.by_id
        self._after: dict[str, set[str]] = {}

    @cached_property
    def incoming(self) -> dict[str, list[Flow]]:
        flows = defaultdict(list)
        for node in self.blueprint.nodes:
            for exit in node.exits:
                flows[exit.to].append(Flow(node.id, exit.name))
        return flows

    @cached_property
    def joins(self) -> dict[str, parts.Join]:
        """Each join, by the id of its parallel node."""
        return {node.of: node for node in self.blueprint.nodes if isinstance(node, parts.Join)}

    @cached_property
    def reachable(self) -> set[str]:
        return closure([START], self.successors)

    @cached_property
    def in_order(self) -> list[Node]:
        """The nodes as a request meets them. Those that it cannot reach come last."""
        finished: list[str] = []
        seen = {START}
        stack = [(START, reversed(self.successors(START)))]
        while stack:
            rest = stack[-1][1]
            if (following := next((one for one in rest if one not in seen), None)) is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(following)
                stack.append((following, reversed(self.successors(following))))
        return [self.nodes[id] for id in dict.fromkeys([*reversed(finished), *self.nodes])]

    @cached_property
    def position(self) -> dict[str, int]:
        """Each node's place in `in_order`. A flow to the same or an earlier place leads back."""
        return {node.id: at for at, node in enumerate(self.in_order)}

    def successors(self, id: str) -> list[str]:
        return [exit.to for exit in self.nodes[id].exits]

    def predecessors(self, id: str) -> list[str]:
        return [flow.source for flow in self.incoming[id]]

    def after(self, id: str) -> set[str]:
        """Find the nodes that a request can come to once it has left this one."""
        if id not in self._after:
            self._after[id] = closure(self.successors(id), self.successors)
        return self._after[id]

    def before(self, id: str) -> set[str]:
        """Find the nodes that a request can have passed when it comes to this one."""
        return closure(self.predecessors(id), self.predecessors)

    def around(self, branch: str) -> Iterator[str]:
        """Yield a branch, each branch around it, and at last the top level."""
        while branch:
            yield branch
            branch = self.nodes[parallel_of(branch)].branch
        yield ""

    def level_of(self, branch: str, target: Node) -> str | None:
        """Return the branch, of those around `branch`, in which a flow would reach `target`.

        A join is the last node of each of its branches. None means that no flow may lead there.
        """
        for level in self.around(branch):
            if isinstance(target, parts.Join):
                if parallel_of(level) == target.of:
                    return level
            elif target.branch == level:
                return level
        return None

    def targets(self, branch: str) -> list[Node]:
        """List the nodes to which a flow from a branch may lead."""
        return [node for node in self.in_order if self.level_of(branch, node) is not None]

    def check(self) -> None:
        """Raise `InvalidInput` unless the nodes make a whole that the editor could have made."""
        nodes = self.blueprint.nodes
        if upload := self.blueprint.upload:
            if parts.outline_of(nodes) != upload.outline:
                raise InvalidInput(_("Change that in the modeller, and upload the file again."))
            return
        if any(isinstance(node, parts.Drawn) for node in nodes):
            raise InvalidInput(_("It has steps of a BPMN file, but not the file."))
        parts.check_node_count(len(nodes))
        if len(self.nodes) < len(nodes):
            raise InvalidInput(_("Two steps have the same id."))
        if [(node.id, node.branch) for node in nodes if node.kind == "start"] != [(START, "")]:
            raise InvalidInput(_("A design has one start, whose id is “start”."))
        for rule in (self._problem_in_place, self._problem_in_exits):
            for node in nodes:
                if problem := rule(node):
                    raise InvalidInput(f"{node.id}: {problem}")

    def _problem_in_place(self, node: Node) -> str:
        """Say what is wrong with the branch that a node is in, or with a pair of fork and join."""
        branch = node.branch
        for _depth in range(MAX_NESTING):
            if branch:
                parallel = self.nodes.get(parallel_of(branch))
                exits = parallel.exits_of("branch") if parallel else []
                if not (parallel and branch in [branch_of(parallel, exit) for exit in exits]):
                    return _("It is in a branch that does not exist.")
                branch = parallel.branch
        if branch:
            return _("Parallel branches can be nested at most %d deep.") % MAX_NESTING
        if isinstance(node, parts.End) and node.branch:
            return _("An end is in no branch.")
        if isinstance(node, parts.Parallel) and node.id not in self.joins:
            return _("Its branches have no join.")
        if isinstance(node, parts.Join):
            parallel = self.nodes.get(node.of)
            is_paired = isinstance(parallel, parts.Parallel) and parallel.branch == node.branch
            if not is_paired or self.joins[node.of] is not node:
                return _("It is not the join of any parallel branches.")
        return ""

    def _problem_in_exits(self, node: Node) -> str:
        if not _has_the_exits_of_its_kind(node):
            return _("Its exits do not fit its kind.")
        for exit in node.exits:
            if exit.to not in self.nodes:
                return _("It leads to a step that does not exist.")
            if self.level_of(branch_of(node, exit), self.nodes[exit.to]) is None:
                return _("A path cannot lead into a parallel branch from outside it.")
        return ""


def _has_the_exits_of_its_kind(node: Node) -> bool:
    names = {exit.name for exit in node.exits}
    main = {exit.sort for exit in node.exits} - set(node.side_exits)
    if len(names) < len(node.exits) or not main <= set(node.main_exits):
        return False
    if any(bool(exit.outcome) != (exit.sort in ("on", "way", "branch")) for exit in node.exits):
        return False
    if ("timeout" in names) != (getattr(node, "timeout", None) is not None):
        return False
    if isinstance(node, parts.Approval):
        return {exit.outcome for exit in node.exits_of("on")} in _OUTCOMES_OF_AN_APPROVAL
    # A task has outcomes or else one way on. Any other kind needs each of its sorts of exit.
    return len(main) == 1 if isinstance(node, parts.Task) else main == set(node.main_exits)
