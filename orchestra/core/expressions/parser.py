"""Parses orchestra's own language, which accepts Python's operators and those of BPMN tools."""

import re
from collections.abc import Callable
from functools import cache, partial
from itertools import repeat
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from orchestra.core.expressions import terms
from orchestra.core.expressions.functions import FUNCTIONS, to_date
from orchestra.core.expressions.operators import calculate, compare, truth
from orchestra.core.expressions.terms import Reading, Term
from orchestra.core.values.mistakes import Mistake, show, suggest

MAX_LENGTH = 2000
HINT = "Write, for example, \"amount > 500 and region == 'EU'\", or pass a function."

GRAMMAR = r"""
?whole: either
?either: both (_OR both)*
?both: negation (_AND negation)*
?negation: comparison | _NOT negation -> negate
?comparison: sum (COMPARE sum)*
?sum: product | sum (PLUS | MINUS) product -> arithmetic
?product: signed | product TIMES signed -> arithmetic
?signed: atom | MINUS signed -> minus | "!" signed -> negate
?atom: NUMBER -> number
     | STRING -> string
     | NAME -> name
     | NAME "(" _terms? ")" -> call
     | "[" _terms? "]" -> sequence
     | "(" whole ")"
     | atom "." NAME -> attribute
     | atom "[" whole "]" -> index
_terms: whole ("," whole)* ","?

_OR: /or\b|\|\|/
_AND: /and\b|&&/
_NOT.2: /not\b/
COMPARE: /[=!<>]=|[=<>]|(not\s+in|is\s+not|in|is|eq|ne|lt|le|gt|ge)\b/
PLUS: "+"
MINUS: "-"
TIMES: /\/\/|[*\/%]/
NAME: /[^\W\d]\w*/
NUMBER: /[0-9]+(_[0-9]+)*(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?/
STRING: /"([^"\\]|\\.)*"|'([^'\\]|\\.)*'/s
%ignore /\s+/
"""

_CONSTANTS = {"true": True, "True": True, "false": False, "False": False}
_NULLS = ("null", "None")
_SIGNS = {"=": "==", "is": "==", "is not": "!=", "eq": "==", "ne": "!="}
_SIGNS |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class BadSyntax(Mistake):
    """The text does not fit the grammar."""


def parse(text: str) -> Term:
    return parse_with(_parser(), text, MAX_LENGTH)


def parse_with(grammar: Lark, text: str, max_length: int) -> Term:
    """Parse text with the given grammar, after removing any `${…}`, `#{…}` or leading `=`."""
    if len(text) > max_length:
        raise Mistake(f"{show(text)} is too long", f"The limit is {max_length:,} characters.")
    source = text.strip()
    if source.startswith(("${", "#{")) and source.endswith("}"):
        source = source[2:-1]
    source = source.removeprefix("=")
    try:
        term: Any = grammar.parse(source)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        where = "its end" if ended else show(source[error.pos_in_stream :], 20)
        raise BadSyntax(f"{show(text)} has a syntax error at {where}", HINT) from None
    assert isinstance(term, Term)
    return term


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, start="whole", parser="lalr", transformer=Builder())


@v_args(inline=True)
class Builder(Transformer[Token, Term]):
    """Builds terms. Lark calls the method that is named after each rule of the grammar."""

    # A subclass replaces these two. The underscore stops Lark from wrapping them as rules.
    _truth: Callable[[Any], bool] = staticmethod(truth)

    def _compare(self, reading: Reading, sign: str, left: Any, right: Any) -> bool:
        """Apply a comparison. JUEL overrides this to convert operands, using `reading`'s zone."""
        return compare(sign, left, right)

    def either(self, *parts: Term) -> Term:
        def value(reading: Reading) -> bool:
            return any(self._truth(part.value(reading)) for part in parts)

        return Term(value, *parts, operator="or")

    def both(self, *parts: Term) -> Term:
        def value(reading: Reading) -> bool:
            return all(self._truth(part.value(reading)) for part in parts)

        return Term(value, *parts, operator="and")

    def negate(self, term: Term) -> Term:
        return terms.applied(lambda value: not self._truth(value), term)

    def comparison(self, *parts: Any) -> Term:
        """Build `a < b`, or a chain such as `a < b <= c`. Operands and signs alternate."""
        spelt = [" ".join(sign.split()) for sign in parts[1::2]]
        signs = [_SIGNS.get(sign, sign) for sign in spelt]
        sides = parts[::2]

        if len(signs) == 1:
            [sign], (left, right) = signs, sides

            def compare_two(reading: Reading) -> bool:
                return self._compare(reading, sign, left.value(reading), right.value(reading))

            term = Term(compare_two, left, right, operator=sign)
            term.argument_name = left.path if spelt == ["="] and not left.parts else ""
            return term

        def value(reading: Reading) -> bool:
            values = [side.value(reading) for side in sides]
            return all(map(self._compare, repeat(reading), signs, values, values[1:]))

        return Term(value, *sides)

    def arithmetic(self, left: Term, sign: Token, right: Term) -> Term:
        return terms.applied(partial(calculate, str(sign)), left, right)

    def minus(self, sign: Token, term: Term) -> Term:
        return terms.applied(partial(calculate, "*", -1), term)

    def number(self, text: Token) -> terms.Constant:
        if len(text) > MAX_LENGTH:
            raise Mistake("a number is too long", f"The limit is {MAX_LENGTH:,} digits.")
        return terms.Constant(int(text) if text.replace("_", "").isdigit() else float(text))

    def string(self, text: Token) -> Term:
        plain = re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), text[1:-1], flags=re.DOTALL)
        return terms.Constant(plain)

    def name(self, name: Token) -> Term:
        if name in _CONSTANTS or name in _NULLS:
            return terms.Constant(_CONSTANTS.get(name))
        return terms.variable(str(name))

    def sequence(self, *items: Term) -> Term:
        return terms.built(lambda *values: list(values), *items)

    def attribute(self, owner: Term, name: Token) -> Term:
        return terms.member(owner, terms.Constant(str(name)), f".{name}")

    def index(self, owner: Term, key: Term) -> Term:
        return terms.member(owner, key, f"[{key.path or '…'}]")

    def call(self, name: str, *arguments: Term) -> Term:
        term = self._call(name, *arguments)
        if named := next((each.argument_name for each in arguments if each.argument_name), ""):
            hint = "Give the arguments in order, with no names. To compare, write ==."
            term.wrong_call = Mistake(f"{name}() has no argument named {named!r}", hint)
        return term

    def _call(self, name: str, *arguments: Term) -> Term:
        """Build a call to a built-in function, after checking its name and its arguments."""
        counts = {key: count for key, (_, count) in FUNCTIONS.items()} | {"now": 0, "defined": 1}
        if name not in counts:
            raise Mistake(f"there is no function {str(name)!r}", suggest(name, counts))
        wanted = counts[name]
        if not arguments if wanted is None else len(arguments) != wanted:
            takes = "one or more" if wanted is None else wanted
            raise Mistake(f"{name}() is given {len(arguments)} arguments", f"It takes {takes}.")
        if name == "now":
            return Term(lambda reading: reading.now)
        if name == "date":
            return terms.applied(to_date, *arguments, Term(lambda reading: reading.zone))
        if name == "defined":
            return terms.defined(*arguments)
        return terms.applied(FUNCTIONS[name][0], *arguments)
