"""Parses FEEL's tokens into a tree of nodes."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedToken, v_args
from lark.lexer import Lexer

from orchestra.core.expressions.feel import lexer, nodes
from orchestra.core.expressions.feel.evaluation import NUMBERS
from orchestra.core.expressions.feel.literals import unescape
from orchestra.core.expressions.feel.nodes import Named, Node
from orchestra.core.values.mistakes import Mistake, show

MAX_LENGTH = 20_000
MAX_DEPTH = 150

# An `if`, a loop or a function reaches as far to the right as it can, since the parser prefers
# reading on to ending a rule.
GRAMMAR = """
tests: expression (_COMMA expression)*
?expression: conjunction | conjunction (_OR conjunction)+ -> either
?conjunction: comparison | comparison (_AND comparison)+ -> both
?comparison: operand
    | comparison COMPARE typed -> compare
    | comparison _BETWEEN sum _AND sum -> between
    | comparison _IN operand -> within
    | comparison _IN _OPEN expression (_COMMA expression)+ _CLOSE -> within
?operand: typed | COMPARE sum -> open_comparison
?typed: sum | typed _INSTANCE type -> instance_of
?sum: product | sum (PLUS | MINUS) product -> arithmetic
?product: power | product TIMES power -> arithmetic
?power: signed | power POWER signed -> arithmetic
?signed: postfix | MINUS signed -> negate
?postfix: atom
    | postfix _DOT NAME -> path
    | postfix _OPEN_SQUARE expression _CLOSE_SQUARE -> filter
    | postfix _OPEN _separated{expression}? _CLOSE -> call
    | postfix _OPEN _separated{argument} _CLOSE -> call_by_name
?atom: NUMBER -> number
    | STRING -> string
    | CONSTANT -> constant
    | NAME -> name
    | _AT STRING -> temporal
    | _OPEN expression _CLOSE
    | _OPEN_SQUARE _separated{expression}? _CLOSE_SQUARE -> sequence
    | _OPEN_CURLY _separated{entry}? _CLOSE_CURLY -> context
    | _OPEN_SQUARE expression _DOTS expression range_end -> range_from
    | (_OPEN | _OPEN_REVERSED) expression _DOTS expression range_end -> range_after
    | _IF expression _THEN expression _ELSE expression -> conditional
    | _FOR _separated{source} _RETURN expression -> for_loop
    | _SOME _separated{source} _SATISFIES expression -> some
    | _EVERY _separated{source} _SATISFIES expression -> every
    | _FUNCTION _OPEN _separated{parameter}? _CLOSE expression -> function
range_end: _CLOSE_SQUARE -> included | (_CLOSE | _CLOSE_REVERSED) -> excluded
argument: NAME _COLON expression -> pair
entry: (NAME | STRING) _COLON expression -> pair
source: NAME _IN expression -> pair | NAME _IN expression _DOTS expression -> count
parameter: NAME -> untyped | NAME _COLON type -> pair
type: (TYPE | NAME) -> plain_type
    | TYPE _OPEN_TYPE _separated{type_argument}? _CLOSE_TYPE -> generic_type
    | TYPE _OPEN_TYPE _separated{type_argument}? _CLOSE_TYPE _ARROW type -> function_type
type_argument: type -> unnamed | NAME _COLON type -> pair
_separated{item}: item (_COMMA item)*

%declare NAME TYPE NUMBER STRING CONSTANT COMPARE PLUS MINUS TIMES POWER
%declare _OPEN _CLOSE _OPEN_SQUARE _CLOSE_SQUARE _OPEN_CURLY _CLOSE_CURLY
%declare _OPEN_REVERSED _CLOSE_REVERSED _OPEN_TYPE _CLOSE_TYPE _COMMA _COLON _DOT _DOTS _AT _ARROW
%declare _OR _AND _IN _BETWEEN _INSTANCE _IF _THEN _ELSE _FOR _SOME _EVERY _RETURN _SATISFIES
%declare _FUNCTION
"""

_HINTS = {
    "==": "FEEL compares with a single =.",
    "&&": "FEEL writes 'and'.",
    "||": "FEEL writes 'or'.",
    "!": "FEEL writes not(…).",
    "%": "FEEL writes modulo(a, b).",
    "'": "FEEL puts a text between double quotes.",
    '"': "Close the text with a double quote.",
    "${": "This looks like JUEL. In FEEL, leave out the ${ and the }.",
    "external": "External functions, in Java or PMML, cannot run here. Write it in FEEL.",
}
_HINT = 'Write, for example, amount > 500 and region = "EU". Put an unusual name in `backticks`.'


def parse_tree(text: str, names: frozenset[str], start: str) -> Any:
    """Parse text into a node if `start` is "expression", or a tuple of nodes if it is "tests"."""
    if len(text) > MAX_LENGTH:
        raise Mistake(f"{show(text)} is too long", f"The limit is {MAX_LENGTH:,} characters.")
    try:
        parser = _parser().parse_interactive(start=start)
        for token in lexer.tokenize(text, names):
            parser.feed_token(token)
        return parser.feed_token(Token("$END", ""))
    except UnexpectedToken as error:
        raise _syntax_mistake(text, error) from None


def _syntax_mistake(text: str, error: UnexpectedToken) -> Mistake:
    """Describe a syntax error, with a hint if the text uses another language's operator."""
    if error.token.type == "$END":
        hint = "Finish it, and close each bracket. An 'if' needs both 'then' and 'else'."
        return Mistake(f"{show(text)} ends too early", hint)
    at = error.token.start_pos or 0
    hints = [hint for sign, hint in _HINTS.items() if text.startswith(sign, at)]
    # The first "=" is valid FEEL, so the error is at the second.
    if text.startswith("==", max(at - 1, 0)):
        hints = [_HINTS["=="]]
    elif text[:at].split()[-1:] == ["not"] or text.startswith("not ", at):
        hints = [_HINTS["!"]]
    message = f"{show(text)} has a syntax error at {show(text[at:], 20)}"
    return Mistake(message, hints[0] if hints else _HINT)


class _FedByHand(Lexer):
    """Lark needs a lexer, though `parse_tree` hands it each token itself."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *state: Any) -> Iterator[Token]:
        """Yield no tokens, since `parse_tree` feeds them to the parser."""
        return iter(())


@cache
def _parser() -> Lark:
    starts = ["expression", "tests"]
    return Lark(GRAMMAR, start=starts, parser="lalr", lexer=_FedByHand, transformer=_Builder())


def _distinct(pairs: Iterable[tuple[str, Node]], what: str) -> Named:
    """Return the pairs as a tuple, and refuse a name that appears twice."""
    seen: dict[str, Node] = {}
    for name, node in pairs:
        if name in seen:
            raise Mistake(f"the {what} {name!r} appears twice", "Remove or rename one.")
        seen[name] = node
    return tuple(seen.items())


def _limit_depth(method: Any, rule: str, children: list[Any], meta: object) -> Any:
    """Call a method of the builder, and refuse the node if it is too deep to evaluate."""
    built = method(*children)
    if isinstance(built, Node) and built.depth > MAX_DEPTH:
        hint = f"The limit is {MAX_DEPTH} levels. Split it into the entries of a context."
        raise Mistake("an expression is nested too deeply", hint)
    return built


@v_args(wrapper=_limit_depth)
class _Builder(Transformer[Token, Any]):
    """Builds nodes. Lark calls the method that is named after each rule of the grammar."""

    def tests(self, *tests: Node) -> tuple[Node, ...]:
        return tests

    def either(self, *operands: Node) -> Node:
        return nodes.Or(operands)

    def both(self, *operands: Node) -> Node:
        return nodes.And(operands)

    def compare(self, left: Node, sign: Token, right: Node) -> Node:
        return nodes.Comparison(left, str(sign), right)

    def between(self, subject: Node, low: Node, high: Node) -> Node:
        return nodes.Between(subject, low, high)

    def within(self, subject: Node, *tests: Node) -> Node:
        return nodes.In(subject, tests)

    def open_comparison(self, sign: Token, endpoint: Node) -> Node:
        return nodes.OpenComparison(str(sign), endpoint)

    def arithmetic(self, left: Node, sign: Token, right: Node) -> Node:
        return nodes.Arithmetic(left, str(sign), right)

    def negate(self, sign: Token, operand: Node) -> Node:
        if isinstance(operand, nodes.Literal) and isinstance(operand.value, Decimal):
            # A negative number stays a literal, so that a table with `> -5` is checked for gaps.
            return nodes.Literal(operand.value.copy_negate())
        return nodes.Negation(operand)

    def path(self, source: Node, name: Token) -> Node:
        return nodes.Path(source, str(name))

    def filter(self, source: Node, condition: Node) -> Node:
        return nodes.Filter(source, condition)

    def call(self, function: Node, *arguments: Node) -> Node:
        return nodes.Call(function, arguments, ())

    def call_by_name(self, function: Node, *arguments: tuple[str, Node]) -> Node:
        return nodes.Call(function, (), _distinct(arguments, "argument"))

    def instance_of(self, subject: Node, type_: nodes.TypeName) -> Node:
        return nodes.InstanceOf(subject, type_)

    def number(self, text: Token) -> Node:
        exponent = text.lower().partition("e")[2]
        if len(text) > NUMBERS.Emax or len(exponent) > 6 or _out_of_range(Decimal(text)):
            hint = f"The limit is {NUMBERS.Emax:,} digits."
            raise Mistake(f"the number {show(str(text), 20)} has too many digits", hint)
        return nodes.Literal(Decimal(text))

    def string(self, text: Token) -> Node:
        return nodes.Literal(unescape(text))

    def constant(self, word: Token) -> Node:
        return nodes.Literal({"true": True, "false": False, "null": None}[word])

    def name(self, name: Token) -> Node:
        return nodes.Name(str(name))

    def temporal(self, text: Token) -> Node:
        return nodes.TemporalLiteral(unescape(text))

    def sequence(self, *items: Node) -> Node:
        return nodes.List(items)

    def context(self, *entries: tuple[str, Node]) -> Node:
        return nodes.Context(entries)

    def range_from(self, start: Node, end: Node, end_included: bool) -> Node:
        """Build a range that includes its start, as in `[1..5]`."""
        return nodes.Interval(start, end, True, end_included)

    def range_after(self, start: Node, end: Node, end_included: bool) -> Node:
        """Build a range that excludes its start, as in `(1..5]`."""
        return nodes.Interval(start, end, False, end_included)

    def included(self) -> bool:
        """Give `end_included` for a range that closes with `]`."""
        return True

    def excluded(self) -> bool:
        """Give `end_included` for a range that closes with `)` or `[`."""
        return False

    def conditional(self, condition: Node, then: Node, otherwise: Node) -> Node:
        return nodes.If(condition, then, otherwise)

    def for_loop(self, *parts: Any) -> Node:
        return nodes.For(parts[:-1], parts[-1])

    def some(self, *parts: Any) -> Node:
        return nodes.Some(parts[:-1], parts[-1])

    def every(self, *parts: Any) -> Node:
        return nodes.Every(parts[:-1], parts[-1])

    def function(self, *parts: Any) -> Node:
        return nodes.FunctionDefinition(_distinct(parts[:-1], "parameter"), parts[-1])

    def pair(self, name: Token, node: Node) -> tuple[str, Node]:
        """Build a name with its node: an entry, an argument, a parameter or a loop's source."""
        return unescape(name) if name.type == "STRING" else str(name), node

    def count(self, name: Token, first: Node, last: Node) -> tuple[str, Node]:
        """Build the loop source `name in first..last`."""
        return str(name), nodes.Count(first, last)

    def untyped(self, name: Token) -> tuple[str, Node]:
        """Build a function's parameter that declares no type, and so accepts any value."""
        return str(name), nodes.TypeName("Any")

    def unnamed(self, type_: Node) -> tuple[str, Node]:
        """Build a type argument that has no name, such as the `number` in `list<number>`."""
        return "", type_

    def plain_type(self, name: Token) -> Node:
        return nodes.TypeName(str(name))

    def generic_type(self, name: Token, *arguments: tuple[str, Node]) -> Node:
        if name in ("list", "range") and len(arguments) != 1:
            raise Mistake(f"the type {name}<…> takes one type", f"Write {name}<number>, say.")
        return nodes.TypeName(str(name), arguments)

    def function_type(self, name: Token, *parts: Any) -> Node:
        # The last part is the type of the result, which is not checked.
        return self.generic_type(name, *parts[:-1])


def _out_of_range(number: Decimal) -> bool:
    return abs(number.adjusted()) > NUMBERS.Emax
