"""Whether a live request has the values on which the rest of another release relies.

A condition is false for a field that has no value. So a request that has passed the step which
now sets that field would go the wrong way, and nobody would be told.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from django.utils.translation import gettext as _

from orchestra.core.graph.graph import Graph, closure
from orchestra.designs import blueprint as parts
from orchestra.designs import questions, tables
from orchestra.designs.assembly import origin_of
from orchestra.designs.blueprint import START, Node
from orchestra.designs.setting import Setting
from orchestra.designs.shape import parallel_of
from orchestra.designs.wording import name_of_node
from orchestra.formats.bpmn.formulas import without_texts


class Position:
    """Where a request is in one release. `tokens` has the graph's node of each live token."""

    def __init__(self, setting: Setting, graph: Graph, tokens: Collection[str]) -> None:
        self.setting = setting
        self._graph = graph
        self._shape = shape = setting.shape
        places = {origin_of(id) for id in tokens} & shape.nodes.keys()
        # The token of a scope only waits for those inside it.
        branches = (branch for id in places for branch in shape.around(shape.nodes[id].branch))
        self._places = places - set(map(parallel_of, branches))

    @cached_property
    def setters(self) -> dict[str, set[str]]:
        """By the name of each variable, the nodes that set it."""
        found = defaultdict(set)
        for path, fields in self.setting.fields.by_path.items():
            if not path.startswith("facts."):
                found[path] = {field.set_by or START for field in fields}
        for node in self._graph.nodes.values():  # A file has its own ways to set a variable.
            for name in filter(None, [getattr(node, "into", ""), *getattr(node, "values", ())]):
                found[name].add(origin_of(node.id))
        return found

    def passed_setters(self, name: str) -> set[str]:
        """Find the nodes that set a variable, and that lie behind the request."""
        return self.setters.get(name, set()) & self._behind

    def must_have_set(self, name: str) -> bool:
        """Say whether every path to where the request is sets a variable."""
        without = closure([START], self._shape.successors, self.passed_setters(name))
        return not self._places <= without

    def next_reader(self, name: str) -> Node | None:
        """Find a node that can read a variable before anything ahead has set it."""
        setters = self.setters.get(name, set())
        if START in setters:  # A path back to the start asks nothing, but a correction does.
            corrections = (n.id for n in self._shape.in_order if getattr(n, "corrects", False))
            setters = setters - {START} | set(corrections)
        ahead = closure(self._places, self._shape.successors, setters)
        # A node that sets a variable may read it first. A form reads its own answer, though.
        ahead |= {
            id
            for id in setters
            if not isinstance(self._shape.nodes.get(id), parts.ForPeople)
            and (id in self._places or ahead.intersection(self._shape.predecessors(id)))
        }
        readers = (node for node in self._shape.in_order if name in self._names_read[node.id])
        return next((node for node in readers if node.id in ahead), None)

    @cached_property
    def _behind(self) -> set[str]:
        """The nodes that come before the request's places, going by no flow that leads back."""
        shape, at = self._shape, self._shape.position
        before = closure(
            self._places, lambda id: [one for one in shape.predecessors(id) if at[one] < at[id]]
        )
        after = closure(
            self._places, lambda id: [one for one in shape.successors(id) if at[one] > at[id]]
        )
        return before - after | {START}

    @cached_property
    def _names_read(self) -> dict[str, set[str]]:
        """By node, the words of all that it tests. The names of variables are among them."""
        return {
            node.id: set(re.findall(r"\w+", " ".join(self._tested_at(node))))
            for node in self._shape.in_order
        }

    def _tested_at(self, node: Node) -> Iterator[str]:
        for exit in node.exits:
            yield without_texts(exit.condition.expression)
            yield from (row.field for row in exit.condition.rows)
        yield from (column.key for column in tables.grid_of(node).inputs)
        for who in node.people_settings().values():
            yield from who.fields
        yield from (getattr(node, name, "") for name in ("each", "until", "key"))
        yield without_texts(getattr(node, "expression", ""))
        if isinstance(node, parts.ForPeople):
            for _place, component in questions.each_in(node.form):
                yield without_texts(questions.hide_of(component) or "")
        if (upload := self.setting.blueprint.upload) and isinstance(node, parts.Drawn):
            if (spec := self._graph.nodes.get(node.id)) and spec.kind == "step":
                # Only what stands between the tags of a DMN file is FEEL.
                yield from (re.sub(r"<[^<>]*>", " ", text) for text in upload.decisions.values())
            elif spec:
                written = [getattr(spec, "holds", ""), *dict(getattr(spec, "values", ())).values()]
                yield from (without_texts(one) for one in written if isinstance(one, str))


def why_not(target: Position, history: Sequence[Position], variables: Collection[str]) -> str:
    """Say which value a request would lack in `target`, or return "".

    `history` has each version that the request has been on, the present one first. It is empty if
    any of them is not a release.
    """
    for name in sorted(target.setters.keys() - set(variables)):
        reader = target.next_reader(name) if target.passed_setters(name) else None
        if reader and not _is_rightly_unset(name, target, history):
            field = target.setting.fields.find(reader, name)
            text = _(
                "In that release “%(step)s” needs “%(field)s”. This request has no value for it, "
                "and is past the step that gives one. Set the variable %(name)r first."
            )
            label = field.label if field else name
            return text % {"step": name_of_node(reader), "field": label, "name": name}
    return ""


def _is_rightly_unset(name: str, target: Position, history: Sequence[Position]) -> bool:
    """Say whether the request would lack a variable even if it had begun on the target."""
    setters = target.passed_setters(name)
    if not history or not setters <= history[0].passed_setters(name):
        return False
    if history[0].next_reader(name):  # It meets the same lack where it is.
        return history[0].must_have_set(name) or not target.must_have_set(name)
    was_always_there = all(setters <= earlier.setters.get(name, set()) for earlier in history)
    return was_always_there and not target.must_have_set(name)
