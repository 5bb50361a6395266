"""The tree that an expression is parsed into. Each node evaluates itself.

Raising `Invalid` makes the node's value null. A remark is a sentence that records why.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from orchestra.core.expressions.feel import arithmetic, iso, loops, types
from orchestra.core.expressions.feel.evaluation import (
    Invalid,
    allowing_errors,
    as_in_camunda,
    remark,
    spend,
)
from orchestra.core.expressions.feel.functions import BUILT_IN, BuiltIn
from orchestra.core.expressions.feel.members import member
from orchestra.core.expressions.feel.scopes import MISSING, DefinedFunction, Scope
from orchestra.core.expressions.feel.values import (
    Function,
    Range,
    Value,
    all_true,
    any_true,
    compare,
    describe,
    same,
)

INPUT = "?"


class Node(ABC):
    def evaluate(self, scope: Scope) -> Value:
        """Return the node's value. One of FEEL's errors gives null, and leaves a remark."""
        spend()
        try:
            return self.compute(scope)
        except Invalid as error:
            remark(str(error))
            return None

    @abstractmethod
    def compute(self, scope: Scope) -> Value:
        """Give the value, or raise `Invalid`."""

    @cached_property
    def children(self) -> list["Node"]:
        return list(_nodes_in(vars(self).values()))

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @cached_property
    def mentions(self) -> frozenset[str]:
        """Every name that is read or called in this node or below it, even a local one."""
        return frozenset(node.name for node in self.walk() if isinstance(node, Name))

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all nodes below it."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.children

    def defines(self) -> Iterable[str]:
        """Return the names that this node binds for the nodes below it, such as a loop's item.

        By default there are none. The check of calls counts these names as defined.
        """
        return ()


def _nodes_in(fields: Iterable[object]) -> Iterator[Node]:
    """Yield the nodes among a node's fields, including those in nested tuples."""
    for field in fields:
        if isinstance(field, Node):
            yield field
        elif isinstance(field, tuple):
            yield from _nodes_in(field)


Named = tuple[tuple[str, Node], ...]


@dataclass
class Literal(Node):
    value: Value

    def compute(self, scope: Scope) -> Value:
        return self.value


@dataclass
class TemporalLiteral(Node):
    """A date, a time or a duration that is written as `@"2030-01-31"`."""

    text: str

    def compute(self, scope: Scope) -> Value:
        spend(5)
        return iso.read_any(self.text)


@dataclass
class Name(Node):
    name: str

    def compute(self, scope: Scope) -> Value:
        if (value := scope.find(self.name)) is MISSING:
            raise Invalid(f"there is no variable {self.name!r}")
        return value


@dataclass
class List(Node):
    items: tuple[Node, ...]

    def compute(self, scope: Scope) -> Value:
        return [item.evaluate(scope) for item in self.items]


@dataclass
class Context(Node):
    """`{a: 1, b: a + 1}`, FEEL's dict. Each entry sees the entries before it."""

    entries: Named

    def defines(self) -> Iterable[str]:
        return dict(self.entries)

    def compute(self, scope: Scope) -> Value:
        context: dict[str, Value] = {}
        # The scope holds the dict itself, and so sees each entry as it is added.
        scope = scope.inner(context)
        for key, entry in self.entries:
            if key in context and not as_in_camunda():
                raise Invalid(f"a context has the key {key!r} twice")
            context[key] = entry.evaluate(scope)
        return context


@dataclass
class Interval(Node):
    """A range such as `[1..10)`."""

    start: Node
    end: Node
    start_included: bool
    end_included: bool

    def compute(self, scope: Scope) -> Value:
        start, end = self.start.evaluate(scope), self.end.evaluate(scope)
        if start is not None and end is not None and compare("<=", start, end) is not True:
            raise Invalid("a range does not go from a lower value to a higher one of its type")
        return Range(start, end, self.start_included, self.end_included)


@dataclass
class OpenComparison(Node):
    """A comparison that lacks its left side, such as `< 10`."""

    sign: str
    endpoint: Node

    def compute(self, scope: Scope) -> Value:
        return Range.compared(self.sign, self.endpoint.evaluate(scope))


@dataclass
class Path(Node):
    """`source.name`."""

    source: Node
    name: str

    def compute(self, scope: Scope) -> Value:
        return member(self.source.evaluate(scope), self.name)


@dataclass
class Filter(Node):
    """`source[condition]`, where the condition may also be a position."""

    source: Node
    condition: Node

    def defines(self) -> Iterable[str]:
        return ["item"]

    def compute(self, scope: Scope) -> Value:
        return loops.select(self.source.evaluate(scope), self.condition.evaluate, scope)


@dataclass
class Negation(Node):
    operand: Node

    def compute(self, scope: Scope) -> Value:
        return arithmetic.negate(self.operand.evaluate(scope))


@dataclass
class Arithmetic(Node):
    left: Node
    sign: str
    right: Node

    def compute(self, scope: Scope) -> Value:
        left, right = self.left.evaluate(scope), self.right.evaluate(scope)
        return arithmetic.calculate(self.sign, left, right)


class Condition(Node):
    """A node that gives true, false or null."""


class Predicate(Condition):
    """A unary test whose own value says whether it passes. It is not compared with the input."""


@dataclass
class Comparison(Condition):
    left: Node
    sign: str
    right: Node

    def compute(self, scope: Scope) -> Value:
        return compare(self.sign, self.left.evaluate(scope), self.right.evaluate(scope))


@dataclass
class Between(Condition):
    subject: Node
    low: Node
    high: Node

    def compute(self, scope: Scope) -> Value:
        bounds = Range(self.low.evaluate(scope), self.high.evaluate(scope), True, True)
        return bounds.includes(self.subject.evaluate(scope))


@dataclass
class And(Condition):
    operands: tuple[Node, ...]

    def compute(self, scope: Scope) -> Value:
        return all_true(operand.evaluate(scope) for operand in self.operands)


@dataclass
class Or(Condition):
    operands: tuple[Node, ...]

    def compute(self, scope: Scope) -> Value:
        return any_true(operand.evaluate(scope) for operand in self.operands)


@dataclass
class In(Condition):
    """`subject in (test, …)`."""

    subject: Node
    tests: tuple[Node, ...]

    def defines(self) -> Iterable[str]:
        return [INPUT]

    def compute(self, scope: Scope) -> Value:
        subject = self.subject.evaluate(scope)
        return any_true(passes(subject, test, scope) for test in self.tests)


def passes(subject: Value, test: Node, scope: Scope, alias: str | None = None) -> bool | None:
    """Whether `subject` passes one unary test, or None if the test cannot be made.

    The test's value may be a range or a list that must hold the subject, or a value that must equal
    it. A test that mentions `?`, which stands for the subject, is a condition, and its own value is
    the answer.

    A table's cell may also call the subject `alias`. As in Camunda, a cell may be a condition on
    other variables too, unless the subject is a boolean that could be compared with that condition.
    """
    if as_in_camunda() and not isinstance(test, Predicate):
        return _passes_in_camunda(subject, test, scope, alias)
    is_condition = INPUT in test.mentions or alias in test.mentions
    if is_condition:
        scope = scope.inner({INPUT: subject, alias or INPUT: subject})
    elif alias and isinstance(test, Condition | Call):
        is_condition = isinstance(test, Predicate) or not isinstance(subject, bool)
    value = test.evaluate(scope)
    if is_condition and isinstance(value, bool | None):
        return value
    return _matches(subject, value)


def _passes_in_camunda(subject: Value, test: Node, scope: Scope, alias: str | None) -> bool | None:
    """As `passes`, but any test that is true passes, unless it is the literal `true`."""
    if INPUT in test.mentions or alias in test.mentions:
        scope = scope.inner({INPUT: subject, alias or INPUT: subject})
    value = test.evaluate(scope)
    if INPUT in test.mentions:
        if isinstance(value, bool | None):
            return value
        remark(f"a test with {INPUT} gives {describe(value)}, which is neither true nor false")
        return None
    if isinstance(value, bool | None) and alias in test.mentions:
        return value
    if isinstance(value, bool) and not isinstance(test, Literal):
        return value or subject is False
    return _matches(subject, value)


def _matches(subject: Value, value: Value) -> bool | None:
    """Whether a test's value is the subject, or is a range or a list that holds it."""
    if isinstance(value, Range) and not isinstance(subject, Range):
        return value.includes(subject)
    if isinstance(value, list):
        return same(subject, value) or any(_is_or_includes(item, subject) for item in value)
    return compare("=", subject, value)


def _is_or_includes(item: Value, subject: Value) -> bool:
    """Whether a list's item equals the subject, or is a range that includes the subject."""
    spend(0.5)
    return same(item, subject) or (isinstance(item, Range) and item.includes(subject) is True)


@dataclass
class If(Node):
    condition: Node
    then: Node
    otherwise: Node

    def compute(self, scope: Scope) -> Value:
        value = self.condition.evaluate(scope)
        if value is not None and not isinstance(value, bool):
            remark(f"the condition of an if is {describe(value)}, which is neither true nor false")
        return (self.then if value is True else self.otherwise).evaluate(scope)


@dataclass
class Count(Node):
    """The `1..10` of a loop."""

    first: Node
    last: Node

    def compute(self, scope: Scope) -> Value:
        return list(loops.count_through(self.first.evaluate(scope), self.last.evaluate(scope)))


@dataclass
class Loop(Node):
    """The base of `for`, `some` and `every`. Each source is a name and a list to run over."""

    sources: Named
    body: Node

    def defines(self) -> Iterable[str]:
        return [*dict(self.sources), "partial"]

    def rounds(self, scope: Scope, level: int = 0) -> Iterator[Scope]:
        """Yield a scope for each combination of items, from the source at `level` onwards."""
        name, source = self.sources[level]
        for item in loops.items_of(source.evaluate(scope)):
            inner = scope.inner({name: item})
            if level + 1 < len(self.sources):
                yield from self.rounds(inner, level + 1)
            else:
                yield inner


class For(Loop):
    def compute(self, scope: Scope) -> Value:
        # In FEEL, `partial` is the list of results so far. Copying it for each round is costly, so
        # that is done only if the body reads it.
        partial = "partial" in self.body.mentions and "partial" not in dict(self.sources)
        return loops.collect(self.rounds(scope), self.body.evaluate, partial=partial)


class Some(Loop, Condition):
    def compute(self, scope: Scope) -> Value:
        return any_true(map(self.body.evaluate, self.rounds(scope)))


class Every(Loop, Condition):
    def compute(self, scope: Scope) -> Value:
        return all_true(map(self.body.evaluate, self.rounds(scope)))


@dataclass
class TypeName(Node):
    """A type as it is written. It evaluates to a `Type`, which is not a value."""

    name: str
    arguments: Named | None = None  # The types between < and >, as in `list<number>`.

    def compute(self, scope: Scope) -> types.Type:
        if self.arguments is None:
            return scope.find_type(self.name)
        arguments = [(key, argument.compute(scope)) for key, argument in self.arguments]
        match self.name:
            case "list":
                return types.ListOf(arguments[0][1])
            case "range":
                return types.RangeOf(arguments[0][1])
            case "context":
                return types.ContextOf(dict(arguments))
        return types.FunctionOf(len(arguments))


@dataclass
class InstanceOf(Condition):
    subject: Node
    type: TypeName

    def compute(self, scope: Scope) -> Value:
        # `compute` lets an unknown type make the whole test null. Null is handled apart, since
        # `accepts` takes null for every type.
        if as_in_camunda() and self.type.name not in (*scope.types, *types.BUILT_IN):
            remark(f"there is no type {self.type.name!r}")
            return False
        value, wanted = self.subject.evaluate(scope), self.type.compute(scope)
        if value is None:
            return wanted is types.BUILT_IN["null"]
        return wanted.accepts(value, constrained=False)


@dataclass
class FunctionDefinition(Node):
    parameters: Named
    body: Node

    def defines(self) -> Iterable[str]:
        return dict(self.parameters)

    def compute(self, scope: Scope) -> Value:
        parameters = {name: declared.compute(scope) for name, declared in self.parameters}
        return DefinedFunction(parameters, lambda given: self.body.evaluate(scope.inner(given)))


@dataclass
class Call(Node):
    function: Node
    positional: tuple[Node, ...]
    named: Named

    def compute(self, scope: Scope) -> Value:
        function = find_function(self.function, scope)
        positional = [_argument(function, node, scope) for node in self.positional]
        named = {name: _argument(function, node, scope) for name, node in self.named}
        return function.call(positional, named)


def find_function(node: Node, scope: Scope) -> Function:
    """Return the function that `node` names or evaluates to, or raise `Invalid`."""
    if isinstance(node, Name):
        if function := scope.find_function(node.name) or BUILT_IN.get(node.name):
            return function
        raise Invalid(f"there is no function {node.name!r}")
    value = node.evaluate(scope)
    if not isinstance(value, Function):
        raise Invalid(f"{describe(value)} is called, but is not a function")
    return value


def _argument(function: Function, node: Node, scope: Scope) -> Value:
    """Evaluate one argument of a call to `function`.

    If `function` may take a function, an unset name such as `sum` means the built-in of that name.
    Anywhere else such a name is a variable, so that an unset `date` or `count` is null.
    """
    # These two exist to handle a missing value, so a missing value is no error in them.
    if isinstance(function, BuiltIn) and function.name in ("is defined", "get or else"):
        with allowing_errors():
            return node.evaluate(scope)
    wants_function = not isinstance(function, BuiltIn) or function.takes_a_function
    if wants_function and isinstance(node, Name) and scope.find(node.name) is MISSING:
        return BUILT_IN.get(node.name) or node.evaluate(scope)
    return node.evaluate(scope)
