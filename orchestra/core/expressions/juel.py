"""The `${…}` of Camunda 7, Operaton and Flowable: our own language, with Java's coercions.

It adds `empty`, `a ? b : c`, `div`, `mod`, `{"key": value}` and `dateTime()`.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from lark import Lark, Token, v_args

from orchestra.core.expressions import parser, terms
from orchestra.core.expressions.errors import EvaluationError, UnknownName
from orchestra.core.expressions.operators import (
    calculate,
    compare,
    describe,
    kind,
    truth,
)
from orchestra.core.expressions.terms import Reading, Term

MAX_LENGTH = 20_000  # A mapping may hold the whole text of a letter.

GRAMMAR = (
    parser.GRAMMAR
    + r"""
%override ?whole: either | either "?" whole ":" whole -> choice
%extend ?signed: _EMPTY signed -> empty
%extend ?atom: "{" (whole ":" whole ("," whole ":" whole)*)? "}" -> mapping
%override TIMES: /\/\/|[*\/%]|(div|mod)\b/
_EMPTY.2: /empty\b/
"""
)
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]{1,30})?")
_SIGNS = {"div": "/", "mod": "%"}


def parse(text: str) -> Term:
    return parser.parse_with(_parser(), text, MAX_LENGTH)


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, start="whole", parser="lalr", transformer=_Builder())


def _as_boolean(value: Any) -> bool:
    if value is None or isinstance(value, str):
        return value is not None and value[:5].lower() == "true"
    return truth(value)


def _as_number(value: Any) -> Any:
    """Leave what is no number as it is, for the operator to refuse."""
    if value is None or value == "":
        return 0
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    return value


def _compare(sign: str, left: Any, right: Any) -> bool:
    kinds = {kind(left), kind(right)}
    if "in" in sign:
        return compare(sign, left, right)
    if "null" in kinds and sign not in ("==", "!="):
        return left is right and "=" in sign
    if kinds == {"text", "number"}:
        return compare(sign, _as_number(left), _as_number(right))
    if kinds == {"text", "boolean"}:
        return compare(sign, _as_boolean(left), _as_boolean(right))
    if kinds == {"text", "UUID"}:
        return compare(sign, str(left), str(right))
    return compare(sign, left, right)


def _calculate(sign: str, left: Any, right: Any) -> Any:
    numbers = _as_number(left), _as_number(right)
    is_numeric = {*map(kind, numbers)} == {"number"}
    # Java refuses to add texts that are no numbers. They are joined, as in our own language.
    joins_text = kind(left) == kind(right) == "text" and "" in (left, right)
    if is_numeric and not joins_text:
        left, right = numbers
    if sign == "%" and is_numeric and not joins_text:  # Java's remainder has the dividend's sign.
        remainder = calculate(sign, _unsigned(left), _unsigned(right))
        return -remainder if left < 0 else remainder
    return calculate(sign, left, right)


def _unsigned(number: Any) -> Any:
    return calculate("*", -1, number) if number < 0 else number


def _as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise EvaluationError(f"{describe(value)} cannot be a part of a text")
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).lower()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


class _Member(Term):
    """A missing key or item is null, and so is any member of null. Any other is an error."""

    def __init__(self, whole: Term, key: Term, spelling: str) -> None:
        def value(reading: Reading) -> Any:
            container = whole.value(reading)
            if container is None:
                return None
            name = key.value(reading)
            if _is_an_accessor(container, name):
                return _access(container, name)
            known = Term(lambda reading: container, path=whole.path)
            try:
                return terms.member(known, terms.constant(name), spelling).value(reading)
            except UnknownName as error:
                if isinstance(container, dict) or (kind(container), type(name)) == ("list", int):
                    return None
                raise EvaluationError(str(error)) from None

        self.strict = terms.member(_strict(whole), key, spelling)
        super().__init__(value, self.strict, path=self.strict.path)


def _is_an_accessor(container: Any, name: Any) -> bool:
    """A decision's result is a list of rows, which Camunda 7 reads by these names."""
    if isinstance(container, dict):
        return name in ("singleEntry", "firstEntry", "entryMap") and name not in container
    return (
        name in ("singleResult", "firstResult", "singleEntry", "resultList")
        and isinstance(container, list)
        and all(isinstance(row, dict) for row in container)
    )


def _access(container: list[Any] | dict[str, Any], name: str) -> Any:
    if name in ("resultList", "entryMap"):
        return container
    items = list(container.values()) if isinstance(container, dict) else container
    if name.startswith("single") and len(items) > 1:
        raise EvaluationError(f"there are {len(items)} results, and one is expected")
    if not items:
        return None
    is_of_a_row = name == "singleEntry" and isinstance(container, list)
    return _access(items[0], name) if is_of_a_row else items[0]


def _strict(term: Term) -> Term:
    return term.strict if isinstance(term, _Member) else term


@v_args(inline=True)
class _Builder(parser.Builder):
    truth: Callable[[Any], bool] = staticmethod(_as_boolean)
    compare: Callable[[str, Any, Any], bool] = staticmethod(_compare)

    def choice(self, test: Term, yes: Term, no: Term) -> Term:
        def value(reading: Reading) -> Any:
            return (yes if _as_boolean(test.value(reading)) else no).value(reading)

        return Term(value, test, yes, no)

    def empty(self, term: Term) -> Term:
        def value(reading: Reading) -> bool:
            try:
                return term.value(reading) in (None, "", [], {})
            except UnknownName:
                return True

        return Term(value, term)

    def mapping(self, *parts: Term) -> Term:
        def as_dict(*values: Any) -> dict[str, Any]:
            return dict(zip(map(_as_text, values[::2]), values[1::2], strict=True))

        return terms.built(as_dict, *parts)

    def arithmetic(self, left: Term, sign: Token, right: Term) -> Term:
        return terms.applied(partial(_calculate, _SIGNS.get(sign, str(sign))), left, right)

    def attribute(self, whole: Term, name: Token) -> Term:
        return _Member(whole, terms.constant(str(name)), f".{name}")

    def index(self, whole: Term, key: Term) -> Term:
        return _Member(whole, key, f"[{key.path or '…'}]")

    def call(self, name: Token, *arguments: Term) -> Term:
        if name == "dateTime" and not arguments:
            return Term(lambda reading: reading.now)
        if name == "concat":  # The reader writes a text such as "${team}Legal" with it.
            return terms.built(lambda *parts: "".join(map(_as_text, parts)), *arguments)
        if name == "defined":
            arguments = tuple(map(_strict, arguments))
        term: Term = super().call(name, *arguments)
        return term
