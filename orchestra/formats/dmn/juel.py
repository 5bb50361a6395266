"""The cells that Flowable and Camunda 7 write in JUEL, read into nodes that work on FEEL's values.

JUEL converts operands to fit each other, counts from 0, and fails where FEEL would give null.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, partial
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from orchestra.core.expressions.feel import arithmetic, nodes
from orchestra.core.expressions.feel.evaluation import Invalid, spend
from orchestra.core.expressions.feel.nodes import INPUT, Node
from orchestra.core.expressions.feel.parser import MAX_LENGTH, limit_depth
from orchestra.core.expressions.feel.scopes import Scope
from orchestra.core.expressions.feel.temporal import Date, DateTime
from orchestra.core.expressions.feel.values import ORDERINGS, Value, describe, positions, same
from orchestra.core.values.mistakes import Mistake, show
from orchestra.formats.dmn import java, juel_functions
from orchestra.formats.dmn.errors import Failure

GRAMMAR = r"""
?choice: either | either "?" choice ":" choice
?either: both | either ("||" | "or") both
?both: equality | both ("&&" | "and") equality
?equality: ordering | equality EQUALS ordering -> compare
?ordering: sum | ordering ORDERS sum -> compare
?sum: product | sum (PLUS | MINUS) product -> arithmetic
?product: unary | product TIMES unary -> arithmetic
?unary: atom | MINUS unary -> minus | ("!" | "not") unary -> negate | "empty" unary -> empty
?atom: NUMBER -> number
     | STRING -> string
     | NAME -> name
     | "@" -> subject
     | FUNCTION "(" _arguments? ")" -> function
     | "(" choice ")"
     | atom "." NAME -> attribute
     | atom "." NAME "(" _arguments? ")" -> method
     | atom "[" choice "]" -> index
_arguments: choice ("," choice)*

EQUALS: /[=!]=|(eq|ne)\b/
ORDERS: /[<>]=?|[lg][te]\b/
PLUS: "+"
MINUS: "-"
TIMES: /[*\/%]|(div|mod)\b/
FUNCTION.2: /[a-z]\w*(:\w+)?(?=\()(?<!\bnot)(?<!\bempty)/i
NAME: /[^\W\d]\w*/
NUMBER: /[0-9]{1,40}(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,3})?/
STRING: /"([^"\\]|\\.)*"|'([^'\\]|\\.)*'/s
%ignore /\s+/
"""

_SIGNS = {"==": "=", "eq": "=", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_SIGNS |= {"div": "/", "mod": "%"}
_CONSTANTS = {"true": True, "false": False, "null": None}
_HINT = "Write the cell in FEEL, or compute the value in an earlier step."


def is_wrapped(text: str) -> bool:
    return text.startswith(("${", "#{")) and text.endswith("}")


def parse(text: str) -> Node:
    return _parse(text[2:-1] if is_wrapped(text) else text, text)


def parse_test(text: str) -> Node:
    """Read an input cell of Flowable's, which goes on from the input: `> 5`, `"x"` or `.size()`."""
    if is_wrapped(text):
        return parse_condition(text)
    goes_on = text.startswith(("==", "!=", "<", ">", "."))
    return Holds(_parse(f"@ {text}" if goes_on else f"@ == {text}", text))


def parse_condition(text: str) -> Node:
    return Holds(parse(text))


def _parse(source: str, text: str) -> Node:
    if len(source) > MAX_LENGTH:
        raise Mistake(f"{show(text)} is too long", f"The limit is {MAX_LENGTH:,} characters.")
    try:
        tree: Any = _parser().parse(source)
    except UnexpectedInput:
        raise Mistake(f"{show(text)} is not JUEL of a kind that can run here", _HINT) from None
    assert isinstance(tree, Node)
    return tree


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, start="choice", parser="lalr", transformer=_Builder())


class _Strict(Node):
    def evaluate(self, scope: Scope) -> Value:
        spend()
        try:
            return self.compute(scope)
        except Invalid as error:
            raise Failure(f"a cell in JUEL fails, as {error}") from None


class Variable(_Strict, nodes.Name):
    pass


@dataclass
class Applied(_Strict):
    operation: Callable[..., Value]
    operands: tuple[Node, ...]

    def compute(self, scope: Scope) -> Value:
        return self.operation(*(operand.evaluate(scope) for operand in self.operands))


@dataclass
class Holds(_Strict, nodes.Predicate):
    condition: Node

    def compute(self, scope: Scope) -> Value:
        return _truth(self.condition.evaluate(scope))


class Comparison(_Strict, nodes.Comparison):
    def compute(self, scope: Scope) -> Value:
        left, right = self.left.evaluate(scope), self.right.evaluate(scope)
        if left is None or right is None:
            return (left is right) != (self.sign == "!=") and self.sign not in ("<", ">")
        left, right = _alike(left, right)
        if self.sign in ORDERINGS:
            return ORDERINGS[self.sign](*positions([left, right]))
        return same(left, right) == (self.sign == "=")


def _alike(left: Value, right: Value) -> tuple[Value, Value]:
    kinds = {type(left), type(right)}
    if Decimal in kinds:
        return _number(left), _number(right)
    if kinds == {bool, str}:
        return _truth(left), _truth(right)
    if kinds & {Date, DateTime}:
        return java.to_instant(left), java.to_instant(right)
    return left, right


def _truth(value: Value) -> bool:
    if isinstance(value, str):
        return value[:5].lower() == "true"
    return value is not None and java.to_boolean(value)


def _number(value: Value) -> Decimal:
    return Decimal(0) if value is None or value == "" else java.to_number(value)


def _calculate(sign: str, left: Value, right: Value) -> Value:
    if sign != "%":
        return arithmetic.calculate(sign, _number(left), _number(right))
    try:
        return _number(left) % _number(right)
    except ArithmeticError:
        raise Invalid("a remainder has no value") from None


def _member(whole: Value, key: Value) -> Value:
    if whole is None or key is None:
        return None
    if isinstance(whole, dict):
        return whole.get(java.to_string(key))
    if isinstance(whole, list):
        index = _number(key)
        return whole[int(index)] if 0 <= index < len(whole) else None
    raise Invalid(f"{describe(whole)} has no properties")


@v_args(wrapper=limit_depth)
class _Builder(Transformer[Token, Node]):
    def choice(self, condition: Node, then: Node, otherwise: Node) -> Node:
        return nodes.If(Holds(condition), then, otherwise)

    def either(self, left: Node, right: Node) -> Node:
        return nodes.Or((Holds(left), Holds(right)))

    def both(self, left: Node, right: Node) -> Node:
        return nodes.And((Holds(left), Holds(right)))

    def compare(self, left: Node, sign: Token, right: Node) -> Node:
        return Comparison(left, _SIGNS.get(sign, str(sign)), right)

    def arithmetic(self, left: Node, sign: Token, right: Node) -> Node:
        return Applied(partial(_calculate, _SIGNS.get(sign, str(sign))), (left, right))

    def minus(self, sign: Token, operand: Node) -> Node:
        if isinstance(operand, nodes.Literal) and isinstance(operand.value, Decimal):
            return nodes.Literal(operand.value.copy_negate())
        return Applied(lambda value: -_number(value), (operand,))

    def negate(self, operand: Node) -> Node:
        return Applied(lambda value: not _truth(value), (operand,))

    def empty(self, operand: Node) -> Node:
        return Applied(lambda value: value in (None, "", [], {}), (operand,))

    def number(self, text: Token) -> Node:
        return nodes.Literal(Decimal(text))

    def string(self, text: Token) -> Node:
        return nodes.Literal(re.sub(r"""\\([\\'"])""", r"\1", text[1:-1]))

    def name(self, name: Token) -> Node:
        return nodes.Literal(_CONSTANTS[name]) if name in _CONSTANTS else Variable(str(name))

    def subject(self) -> Node:
        return Variable(INPUT)

    def attribute(self, whole: Node, name: Token) -> Node:
        return Applied(_member, (whole, nodes.Literal(str(name))))

    def index(self, whole: Node, key: Node) -> Node:
        return Applied(_member, (whole, key))

    def method(self, whole: Node, name: Token, *arguments: Node) -> Node:
        return self._call(f".{name}", whole, *arguments)

    def function(self, name: Token, *arguments: Node) -> Node:
        return self._call(str(name), *arguments)

    def _call(self, name: str, *arguments: Node) -> Node:
        if not (operation := juel_functions.find(name, len(arguments))):
            raise Mistake(f"the call to {name}() is Java code, which cannot run here", _HINT)
        return Applied(operation, arguments)
