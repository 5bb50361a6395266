"""Reads boxed expressions, DMN's drawn forms of logic (tables, contexts, loops), into nodes.

The nodes are those of a FEEL expression's tree. `cells` parses the text in a box, and
`cells.refuse` records a problem without raising.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from xml.etree.ElementTree import Element

from orchestra.core.expressions.feel import loops, nodes
from orchestra.core.expressions.feel.evaluation import Invalid
from orchestra.core.expressions.feel.nodes import Node
from orchestra.core.expressions.feel.scopes import DefinedFunction, Scope
from orchestra.core.expressions.feel.types import ANY, Type
from orchestra.core.expressions.feel.values import Value, all_true, any_true, describe
from orchestra.formats.dmn.cells import NULL, Cells
from orchestra.formats.dmn.declared import Typed
from orchestra.formats.dmn.table_reader import read_table
from orchestra.formats.unread import note_read


@dataclass
class ContextWithResult(Node):
    """A context whose last entry has no name. That entry gives the value of the whole."""

    entries: Node
    result: Node

    def compute(self, scope: Scope) -> Value:
        # `compute` lets an error in the context make the whole box null. `evaluate` would give null
        # for the entries alone.
        return self.result.evaluate(scope.inner(self.entries.compute(scope)))


@dataclass
class Function(Node):
    parameters: dict[str, Type]
    body: Node

    def compute(self, scope: Scope) -> Value:
        """Return a FEEL function whose body sees its arguments and the present scope."""
        return DefinedFunction(
            self.parameters, lambda given: self.body.evaluate(scope.inner(given))
        )


@dataclass
class Condition(Node):
    """The condition of a box. If it is not a boolean, the whole box is null."""

    source: Node

    def evaluate(self, scope: Scope) -> Value:
        """Return the value without catching `Invalid`, so that the enclosing box becomes null."""
        return self.compute(scope)

    def compute(self, scope: Scope) -> Value:
        value = self.source.evaluate(scope)
        if value is not None and not isinstance(value, bool):
            raise Invalid(f"a condition is {describe(value)}, which is neither true nor false")
        return value


@dataclass
class Quantified(nodes.Loop):
    """A `some` or `every` box.

    Unlike FEEL's own loops it tests every item, so that a bad item is always noticed.
    """

    combine: Callable[[list[Value]], bool | None]

    def compute(self, scope: Scope) -> Value:
        return self.combine(loops.collect(self.rounds(scope), self.body.evaluate, partial=False))


class BoxReader:
    """Reads the logic of one decision or knowledge model."""

    def __init__(self, owner_id: str) -> None:
        # The first table goes by its owner's id, and any others get a number after it.
        self.table_keys: Iterator[str] = (
            f"{owner_id}/{number}" if number > 1 else owner_id for number in count(1)
        )
        self.readers: dict[str, Callable[[Element, Cells], Node]] = {
            "conditional": self.conditional,
            "context": self.context,
            "decisionTable": self.table,
            "every": self.loop,
            "filter": self.filter,
            "for": self.loop,
            "functionDefinition": self.function,
            "invocation": self.invocation,
            "list": self.sequence,
            "literalExpression": self.literal,
            "relation": self.relation,
            "some": self.loop,
        }

    def boxes_in(self, parent: Element | None) -> list[Element]:
        """Return the children of an element that are boxed expressions."""
        children = () if parent is None else parent
        return [note_read(child) for child in children if child.tag in self.readers]

    def inside(self, parent: Element | None, cells: Cells) -> Node:
        """Read the one box that an element holds."""
        boxes = self.boxes_in(parent)
        if len(boxes) > 1:
            cells.refuse(f"A <{boxes[1].tag}> follows a <{boxes[0].tag}>, where one box belongs.")
        return self.read(boxes[0], cells) if boxes else NULL

    def read(self, box: Element, cells: Cells) -> Node:
        """Read a box of any kind, and apply its declared type."""
        node = self.readers[box.tag](box, cells)
        if box.tag in ("decisionTable", "functionDefinition"):
            return node  # Tools disagree on what the `typeRef` of such a box describes.
        return _typed(node, cells.type_of(box), "the value of an expression")

    def literal(self, box: Element, cells: Cells) -> Node:
        if box.find("importedValues") is not None:
            cells.refuse("An expression is imported from another file. Write it in its box.")
        return cells.expression(box, "An expression")

    def table(self, box: Element, cells: Cells) -> Node:
        return read_table(box, cells, next(self.table_keys))

    def sequence(self, box: Element, cells: Cells) -> Node:
        return nodes.List(tuple(self.read(item, cells) for item in self.boxes_in(box)))

    def relation(self, box: Element, cells: Cells) -> Node:
        """Read a <relation>, a grid of values, as a list with a context for each row."""
        columns = box.findall("column")
        rows = []
        for number, row in enumerate(box.findall("row"), 1):
            values = [self.read(cell, cells) for cell in self.boxes_in(row)]
            if len(values) != len(columns):
                cells.refuse(f"Row {number} of a relation does not have one cell for each column.")
            pairs = zip(columns, values, strict=False)
            rows.append(nodes.Context(tuple(_named(*pair, cells) for pair in pairs)))
        return nodes.List(tuple(rows))

    def context(self, box: Element, cells: Cells) -> Node:
        entries: list[tuple[str, Node]] = []
        elements = box.findall("contextEntry")
        for element in elements:
            variable = element.find("variable")
            if variable is None:
                if element is not elements[-1]:
                    cells.refuse("An entry of a context has no name, and is not the last.")
                return ContextWithResult(nodes.Context(tuple(entries)), self.inside(element, cells))
            name = variable.get("name", "")
            # The entry's own name is hidden from its text, so that `a - b` can define "a - b".
            within = cells if element.find("literalExpression") is None else cells.defining(name)
            entries.append(_named(variable, self.inside(element, within), cells))
            cells = cells.knowing_functions(
                {name: parameters_of(element.find("functionDefinition"))}
            )
        return nodes.Context(tuple(entries))

    def function(self, box: Element, cells: Cells) -> Node:
        # Before DMN 1.2 had this attribute, Drools had its own, with only the first letter.
        kind = next((value for name, value in box.items() if name.endswith("kind")), "FEEL")
        if kind not in ("FEEL", "F"):
            cells.refuse(f"An external function, in {kind}, cannot run here. Write it in FEEL.")
            return NULL
        parameters = {p.get("name", ""): cells.type_of(p) for p in box.findall("formalParameter")}
        return Function(parameters, self.inside(box, cells.knowing(parameters)))

    def invocation(self, box: Element, cells: Cells) -> Node:
        """Read an <invocation>, which calls a function with named arguments."""
        arguments = []
        for binding in box.findall("binding"):
            if (parameter := binding.find("parameter")) is None:
                cells.refuse("A binding of an invocation names no parameter.")
            else:
                arguments.append((parameter.get("name", ""), self.inside(binding, cells)))
        called = self.boxes_in(box)
        if not called:
            cells.refuse("An invocation names no function.")
            return NULL
        # The called box's declared type is not applied, since it may describe the call's result.
        function = self.readers[called[0].tag](called[0], cells)
        if isinstance(function, nodes.Name):
            # The boxes of the arguments have been checked already.
            names_only = tuple((name, NULL) for name, _ in arguments)
            cells.check_calls([nodes.Call(function, (), names_only)], "An invocation")
        return nodes.Call(function, (), tuple(arguments))

    def conditional(self, box: Element, cells: Cells) -> Node:
        condition, then, otherwise = (self.child(box, tag, cells) for tag in ("if", "then", "else"))
        return nodes.If(Condition(condition), then, otherwise)

    def filter(self, box: Element, cells: Cells) -> Node:
        source, match = self.child(box, "in", cells), self.child(box, "match", cells)
        return nodes.Filter(source, Condition(match))

    def loop(self, box: Element, cells: Cells) -> Node:
        """Read a <for>, <some> or <every> box."""
        name = box.get("iteratorVariable", "")
        sources = ((name, self.child(box, "in", cells)),)
        cells = cells.knowing([name])
        if box.tag == "for":
            return nodes.For(sources, self.child(box, "return", cells))
        condition = Condition(self.child(box, "satisfies", cells))
        return Quantified(sources, condition, any_true if box.tag == "some" else all_true)

    def child(self, box: Element, tag: str, cells: Cells) -> Node:
        """Read the box inside a required child, such as the <then> of a <conditional>."""
        if not self.boxes_in(box.find(tag)):
            cells.refuse(f"A <{box.tag}> has no expression for its <{tag}>.")
        return self.inside(box.find(tag), cells)


def parameters_of(function: Element | None) -> tuple[str, ...] | None:
    """Return the names of the parameters of a function's box, or None if there is no such box."""
    if function is None:
        return None
    return tuple(parameter.get("name", "") for parameter in function.findall("formalParameter"))


def _named(variable: Element, node: Node, cells: Cells) -> tuple[str, Node]:
    """Return a context's entry: the variable's name, and the node with the variable's type."""
    name = variable.get("name", "")
    if isinstance(node, Function):  # Older files give a function the type of its result.
        return name, node
    return name, _typed(node, cells.type_of(variable), repr(name))


def _typed(node: Node, declared: Type, what: str) -> Node:
    """Wrap a node so that its value is converted to `declared`. `what` names it in an error."""
    return node if declared is ANY else Typed(node, declared, what)
