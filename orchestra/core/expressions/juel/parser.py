"""Parses JUEL into a `Term`. The grammar is that of orchestra's own language, with changes."""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from typing import Any

from lark import Lark, Token, v_args

from orchestra.core.expressions import parser, terms
from orchestra.core.expressions.errors import EvaluationError, UnknownName
from orchestra.core.expressions.juel.functions import FUNCTIONS, OLDER_NAMES
from orchestra.core.expressions.juel.operators import (
    as_boolean,
    as_number,
    as_text,
    calculate,
    compare,
)
from orchestra.core.expressions.operators import kind
from orchestra.core.expressions.terms import Constant, Reading, Term
from orchestra.core.values.mistakes import Mistake

MAX_LENGTH = 20_000  # A mapping may hold the whole text of a letter.
CELL_INPUT = "@"  # The variable by which a cell of a decision table reads its column's input.

# As in Java, `not` binds tighter than any comparison, and `<` tighter than `==`.
GRAMMAR = (
    parser.GRAMMAR
    + r"""
%override ?whole: either | either "?" whole ":" whole -> choice
%override ?negation: comparison | negation EQUALS comparison -> comparison
%extend ?signed: _EMPTY signed -> empty | _NOT signed -> negate
%extend ?atom: "{" (whole ":" whole ("," whole ":" whole)*)? "}" -> mapping
     | atom "." NAME "(" _terms? ")" -> method
     | PREFIXED_NAME "(" _terms? ")" -> call
     | "@" -> cell_input
%override COMPARE: /[<>]=?|(not\s+in|in|lt|le|gt|ge)\b/
%override TIMES: /\/\/|[*\/%]|(div|mod)\b/
%override NUMBER: /([0-9]+(_[0-9]+)*(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?/
EQUALS: /[=!]?=|(is\s+not|is|eq|ne)\b/
PREFIXED_NAME.2: /(collection:\w+|date:(now|\w+Date))(?=\()/
_EMPTY.2: /empty\b/
"""
)
_PREFIX = re.compile(r"\b(collection|date):(?=\w+\()")
_SIGNS = {"div": "/", "mod": "%"}


def parse(text: str) -> Term:
    """Parse an expression. If that fails, try again with `date:` and `collection:` split up.

    In `known ? date:now()`, for example, `date` is a variable and the colon belongs to the `?`.
    """
    try:
        return parser.parse_with(_parser(), text, MAX_LENGTH)
    except Mistake:
        with suppress(Mistake):
            return parser.parse_with(_parser(), _PREFIX.sub(r"\1 :", text), MAX_LENGTH)
        raise


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, start="whole", parser="lalr", transformer=_Builder())


class _Member(Term):
    """`a.b` or `a[b]`.

    The value is null if `a` or `b` is null, if a dict lacks the key, or if a list's index is
    negative or too large. Any other missing member, such as `items.size`, is an error.
    """

    def __init__(self, owner: Term, key: Term, spelling: str) -> None:
        def value(reading: Reading) -> Any:
            container = owner.value(reading)
            if container is None or (name := key.value(reading)) is None:
                return None
            if _is_result_accessor(container, name):
                return _access_result(container, name)
            # As in Java, numeric text is an index. Empty text is not, though it converts to 0.
            if isinstance(container, list) and name and kind(as_number(name)) == "number":
                name = as_number(name)
            if isinstance(container, list) and kind(name) == "number":
                if not -1 < name < len(container):  # Java cuts off a fraction.
                    return None
                name = int(name)
            elif isinstance(container, dict) and kind(name) == "number":
                # Variables are stored as JSON, in which every key is text.
                name = str(name)
            try:
                return terms.read_member(reading, container, name, owner.path, spelling)
            except UnknownName as error:
                if isinstance(container, dict):
                    return None
                # `empty` catches `UnknownName`, and would take `items.size` for an unset value.
                raise EvaluationError(str(error)) from None

        # The same read in the form that raises on a missing member, for `defined()`.
        self.strict = terms.member(_strict(owner), key, spelling)
        super().__init__(value, self.strict, path=self.strict.path)


def _is_result_accessor(container: Any, name: Any) -> bool:
    """Whether `name` is one by which Camunda 7 reads a decision's list of rows, or one row."""
    if isinstance(container, dict):
        return name in ("singleEntry", "firstEntry", "entryMap") and name not in container
    return (
        name in ("singleResult", "firstResult", "singleEntry", "resultList")
        and isinstance(container, list)
        and all(isinstance(row, dict) for row in container)
    )


def _access_result(container: list[Any] | dict[str, Any], name: str) -> Any:
    """Apply an accessor such as `singleResult` to a decision's rows, or to one row."""
    if name in ("resultList", "entryMap"):
        return container
    items = list(container.values()) if isinstance(container, dict) else container
    if name.startswith("single") and len(items) > 1:
        raise EvaluationError(f"there are {len(items)} results, and one is expected")
    if not items:
        return None
    reads_into_row = name == "singleEntry" and isinstance(container, list)
    return _access_result(items[0], name) if reads_into_row else items[0]


def _strict(term: Term) -> Term:
    """Return the form of a term that raises on a missing member, which `defined()` needs."""
    return term.strict if isinstance(term, _Member) else term


@v_args(inline=True)
class _Builder(parser.Builder):
    """Lark calls the method that is named after each rule of the grammar."""

    _truth: Callable[[Any], bool] = staticmethod(as_boolean)

    def _compare(self, reading: Reading, sign: str, left: Any, right: Any) -> bool:
        return compare(sign, left, right, reading.zone)

    def choice(self, test: Term, yes: Term, no: Term) -> Term:
        def value(reading: Reading) -> Any:
            return (yes if as_boolean(test.value(reading)) else no).value(reading)

        return Term(value, test, yes, no)

    def empty(self, term: Term) -> Term:
        """Build `empty x`, which is true if `x` is unset, null, or an empty text, list or dict."""

        def value(reading: Reading) -> bool:
            try:
                return term.value(reading) in (None, "", [], {})
            except UnknownName:
                return True

        return Term(value, term)

    def mapping(self, *parts: Term) -> Term:
        def as_dict(*values: Any) -> dict[str, Any]:
            return dict(zip(map(as_text, values[::2]), values[1::2], strict=True))

        return terms.built(as_dict, *parts)

    def arithmetic(self, left: Term, sign: Token, right: Term) -> Term:
        return terms.applied(partial(calculate, _SIGNS.get(sign, str(sign))), left, right)

    def minus(self, sign: Token, term: Term) -> Term:
        if isinstance(term, Constant) and kind(term.constant) == "number":
            return Constant(-term.constant)  # So that a table with `> -5` is checked for gaps.
        return terms.applied(partial(calculate, "*", -1), term)

    def number(self, text: Token) -> Constant:
        term: Constant = super().number(text)
        # JUEL allows an exponent of three digits, which may be too large for a float.
        return Constant(Decimal(text)) if term.constant == float("inf") else term

    def cell_input(self) -> Term:
        """Build `@`, which reads the input of the decision table's column."""
        return terms.variable(CELL_INPUT)

    def attribute(self, owner: Term, name: Token) -> Term:
        return _Member(owner, Constant(str(name)), f".{name}")

    def index(self, owner: Term, key: Term) -> Term:
        return _Member(owner, key, f"[{key.path or '…'}]")

    def method(self, owner: Term, name: Token, *arguments: Term) -> Term:
        return self.call(f".{name}", owner, *arguments)

    def _call(self, name: str, *arguments: Term) -> Term:
        """Build a call to a Java method, a Flowable function or one of orchestra's own."""
        name = OLDER_NAMES.get(name, str(name))
        if function := FUNCTIONS.get((name, len(arguments))):
            if name.startswith("date:"):
                # A `date:` function takes the `Reading` first, for the clock and the time zone.
                arguments = (Term(lambda reading: reading), *arguments)
            return terms.applied(function, *arguments)
        if counts := [count - name.startswith(".") for known, count in FUNCTIONS if known == name]:
            given = len(arguments) - name.startswith(".")
            raise Mistake(f"{name}() is given {given} arguments", f"It takes {counts[0]}.")
        if not name.isidentifier():
            hint = "Compute the value in an earlier step."
            raise Mistake(f"the call to {name}() is Java code, which cannot run here", hint)
        if name == "dateTime" and not arguments:
            return Term(lambda reading: reading.now)
        if name == "concat":  # The BPMN reader turns a text such as "${team}Legal" into this call.
            return terms.built(lambda *parts: "".join(map(as_text, parts)), *arguments)
        if name == "defined":
            arguments = tuple(map(_strict, arguments))
        term: Term = super()._call(name, *arguments)
        return term
