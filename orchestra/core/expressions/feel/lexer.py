"""Splits FEEL into tokens.

A name may hold spaces, so it goes on until a symbol, or a keyword that could stand there. A name
that holds a symbol or a keyword is recognised only if it is known: built in, defined by the
expression itself, or given by the caller.

The text is first cut into pieces, which are single words, numbers, strings and symbols. A token is
made of one or more pieces.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from lark import Token

from orchestra.core.expressions.feel.functions import BUILT_IN as FUNCTIONS
from orchestra.core.expressions.feel.literals import STRING
from orchestra.core.expressions.feel.types import BUILT_IN as TYPES
from orchestra.core.values.mistakes import Mistake, show

_LETTER = (
    r"?A-Z_a-z\u00aa\u00b5\u00ba\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u02ff\u0370-\u037d\u037f-\u167f"
    r"\u1681-\u1fff\u200c\u200d\u2070-\u218f\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufefe"
    r"\uff00-\ufffd\U00010000-\U000effff"
)
_PART = rf"[{_LETTER}0-9\u00b7\u0300-\u036f\u203f\u2040]"
_PIECE = re.compile(
    rf"""
      (?P<space>[\s\u200b\ufeff]+|//[^\n]*|/\*.*?(?:\*/|\Z))
    | (?P<string>{STRING})
    | (?P<quoted>`[^`]+`)
    | (?P<number>(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<word>[{_LETTER}]{_PART}*(?:['\u2019]{_PART}+)*)
    | (?P<symbol>\.\.|\*\*|[<>!]=|->|.)
    """,
    re.VERBOSE | re.DOTALL,
)
_SYMBOLS = {
    "(": "_OPEN", ")": "_CLOSE", "[": "_OPEN_SQUARE", "]": "_CLOSE_SQUARE",
    "{": "_OPEN_CURLY", "}": "_CLOSE_CURLY", ",": "_COMMA", ":": "_COLON", ".": "_DOT",
    "..": "_DOTS", "@": "_AT", "->": "_ARROW", "+": "PLUS", "-": "MINUS", "*": "TIMES",
    "/": "TIMES", "**": "POWER", "<": "COMPARE", "<=": "COMPARE", ">": "COMPARE",
    ">=": "COMPARE", "=": "COMPARE", "!=": "COMPARE",
}  # fmt: skip
_OPENINGS = {"_OPEN", "_OPEN_SQUARE", "_OPEN_CURLY", "_OPEN_REVERSED", "_OPEN_TYPE"}
_CLOSINGS = {"_CLOSE", "_CLOSE_SQUARE", "_CLOSE_CURLY", "_CLOSE_REVERSED", "_CLOSE_TYPE"}
_ENDS_AN_OPERAND = {"NAME", "TYPE", "NUMBER", "STRING", "CONSTANT", *_CLOSINGS}
_CONSTANTS = {"true", "false", "null"}
_OPERATORS = {"and", "or", "in", "between"}
# For a keyword, the keyword that must come later. Only then is the later word read as a keyword.
_AWAITS = {"if": "then", "then": "else", "for": "return", "some": "satisfies", "every": "satisfies"}
# Constants, and operators of other languages. If these could be part of a name, `a not in b` or
# `a gt 5` would silently read a variable that is not set.
_NEVER_IN_A_NAME = {*_CONSTANTS, "not", "None", "AND", "OR", "eq", "ne", "lt", "le", "gt", "ge"}
_JOINS_A_NAME = {".", "/", "-", "'", "\u2019", "+", "*"}
_GENERIC_TYPES = {"list", "range", "context", "function"}

_Spelling = tuple[str, ...]  # The text of each piece of a name.


@dataclass(frozen=True)
class _Piece:
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass
class _Bracket:
    """An open bracket, and what has been seen inside it."""

    type: str
    holds_parameters: bool = False
    holds_range: bool = False


def _pieces(text: str) -> Iterator[_Piece]:
    for match in _PIECE.finditer(text):
        if match[0].startswith("/*") and not match[0][2:].endswith("*/"):
            raise Mistake(f"{show(text)} has a comment with no end", "Close it with */.")
        if match.lastgroup != "space":
            yield _Piece(str(match.lastgroup), match[0], match.start())


@lru_cache(maxsize=256)
def _spellings(names: frozenset[str]) -> dict[str, dict[_Spelling, str]]:
    """Index names by their first word, and then by all their pieces."""
    index: dict[str, dict[_Spelling, str]] = {}
    for name in sorted(names):
        # A single word needs no index, and a name cannot hold the start of a comment.
        if not name.isidentifier() and "/*" not in name and "//" not in name:
            spelling = tuple(piece.text for piece in _pieces(name))
            if spelling:
                index.setdefault(spelling[0], {})[spelling] = name
    return index


_BUILT_IN_NAMES = frozenset(name for name in [*FUNCTIONS, *TYPES] if not name.isidentifier())


def tokenize(text: str, names: frozenset[str]) -> Iterable[Token]:
    return _Lexer(text, names).tokens()


class _Lexer:
    def __init__(self, text: str, names: frozenset[str]) -> None:
        self.pieces = list(_pieces(text))
        self.end = _Piece("end", "", len(text))
        # Where each text last occurs, to tell whether a `for` has a `return` still to come.
        self.last_indexes = {piece.text: index for index, piece in enumerate(self.pieces)}
        self.position = 0
        # The keys and parameters that the expression has defined so far, as `_spellings` has names.
        self.defined: dict[str, dict[_Spelling, str]] = {}
        self.known = [_spellings(_BUILT_IN_NAMES), _spellings(names), self.defined]
        self.previous = Token("", "")
        self.brackets = [_Bracket("")]
        # How many of each keyword are still due, such as a `then` for each open `if`.
        self.awaited: Counter[str] = Counter()

    def tokens(self) -> Iterator[Token]:
        while self.position < len(self.pieces):
            start = self.peek().start
            type_, text = self.read()
            self.track_brackets(type_)
            self.previous = Token(type_, text, start)
            yield self.previous

    def peek(self, ahead: int = 0) -> _Piece:
        index = self.position + ahead
        return self.pieces[index] if index < len(self.pieces) else self.end

    def take(self, count: int = 1) -> str:
        """Consume `count` pieces, and return their text with any space between two cut to one."""
        text = self.peek().text
        for ahead in range(1, count):
            gap = self.peek(ahead - 1).end < self.peek(ahead).start
            text += " " * gap + self.peek(ahead).text
        self.position += count
        return text

    def track_brackets(self, type_: str) -> None:
        """Update the stack of open brackets for a token, and note a `..` in the innermost one."""
        if type_ in _OPENINGS:
            self.brackets.append(_Bracket(type_, self.previous.type == "_FUNCTION"))
        # The first entry stands for the whole text. A stray closing is left for the parser to
        # report.
        elif type_ in _CLOSINGS and len(self.brackets) > 1:
            self.brackets.pop()
        elif type_ == "_DOTS":
            self.brackets[-1].holds_range = True

    @property
    def after_operand(self) -> bool:
        """Whether the previous token ends an operand, so that an operator may follow."""
        return self.previous.type in _ENDS_AN_OPERAND

    def read(self) -> tuple[str, str]:
        """Consume the next token, and return its type and its text."""
        match self.peek().kind:
            case "word":
                return self.read_words()
            case "symbol":
                return self.symbol_type(), self.take()
            case "quoted":
                return "NAME", self.as_defined(self.take()[1:-1])
        return self.peek().kind.upper(), self.take()

    def as_defined(self, name: str) -> str:
        """Return a quoted name as the expression has defined it, which is with single spaces."""
        words = tuple(name.split())
        return self.defined.get(words[0], {}).get(words, name) if words else name

    def symbol_type(self) -> str:
        """Return the token type of the next symbol, which may depend on the open bracket."""
        symbol, bracket = self.peek().text, self.brackets[-1]
        if symbol == "<" and self.previous.type == "TYPE" and self.previous in _GENERIC_TYPES:
            return "_OPEN_TYPE"
        if symbol == ">" and bracket.type == "_OPEN_TYPE":
            return "_CLOSE_TYPE"
        # A range may leave out an end by turning its bracket round, as in ]1..10[.
        if symbol == "]" and not self.after_operand and self.starts_operand(1):
            return "_OPEN_REVERSED"
        if symbol == "[" and self.after_operand and bracket.holds_range:
            return "_OPEN_SQUARE" if self.starts_operand(1) else "_CLOSE_REVERSED"
        return _SYMBOLS.get(symbol, "UNKNOWN")

    def starts_operand(self, ahead: int) -> bool:
        """Whether the piece that is `ahead` pieces away can begin an operand."""
        piece = self.peek(ahead)
        if piece.kind == "symbol":
            return piece.text in ("(", "-", "@")
        return piece.kind != "end" and not self.is_infix_keyword(ahead)

    def is_infix_keyword(self, ahead: int) -> bool:
        """Whether the piece `ahead` is an operator, or an awaited word such as `then`."""
        word = self.peek(ahead).text
        if word == "instance":
            return self.peek(ahead + 1).text == "of"
        return word in _OPERATORS or self.awaited[word] > 0

    def read_words(self) -> tuple[str, str]:
        """Consume a token that starts with a word: a type, a name, a constant or a keyword."""
        if self.expects_type():
            return "TYPE", self.read_name(qualified=True)
        if length := self.definition_length():
            spelling = tuple(self.peek(ahead).text for ahead in range(length))
            name = self.take(length)
            self.defined.setdefault(spelling[0], {})[spelling] = name
            return "NAME", name
        word = self.peek().text
        if self.after_operand and self.is_infix_keyword(0):
            return self.read_keyword()
        # After a dot, or at the start of a known name of several pieces, a word is no keyword.
        if self.previous.type != "_DOT" and self.known_name()[0] < 2:
            if word in _CONSTANTS:
                return "CONSTANT", self.take()
            is_call = word in FUNCTIONS and self.peek(1).text == "("  # Camunda has and(list).
            if self.is_prefix_keyword() or (self.is_infix_keyword(0) and not is_call):
                return self.read_keyword()
        return "NAME", self.read_name()

    def read_keyword(self) -> tuple[str, str]:
        """Consume a keyword, and note which keyword must follow it, as `then` follows `if`."""
        word = self.peek().text
        if self.awaited[word]:
            self.awaited[word] -= 1
        if word in _AWAITS:
            self.awaited[_AWAITS[word]] += 1
        return f"_{word.upper()}", self.take(2 if word == "instance" else 1)

    def is_prefix_keyword(self) -> bool:
        """Whether the next word opens an `if`, a loop or a function, and is not a name."""
        word = self.peek().text
        if word in ("for", "some", "every"):
            ahead = 1
            while self.peek(ahead).kind in ("word", "number", "quoted"):
                if self.peek(ahead).text in _OPERATORS:
                    break
                ahead += 1
            has_body = self.last_indexes.get(_AWAITS[word], 0) > self.position
            return has_body and ahead > 1 and self.peek(ahead).text == "in"
        if word == "function":
            return self.peek(1).text == "("
        # The grammar has no such keyword. Reading it as one gives a syntax error with a hint.
        if word == "external":
            return self.previous.type == "_CLOSE" and self.peek(1).text == "{"
        return word == "if"

    def expects_type(self) -> bool:
        """Whether a type's name comes next, as after `instance of` or a parameter's colon."""
        previous, bracket = self.previous.type, self.brackets[-1]
        # In `context<a: number>`, the word before a colon is a key and not a type.
        if bracket.type == "_OPEN_TYPE":
            return self.peek(self.name_length()).text != ":"
        if previous == "_COLON":
            return bracket.holds_parameters
        return previous in ("_INSTANCE", "_ARROW")

    def definition_length(self) -> int:
        """Count the pieces of the key or parameter that is defined here, or return 0.

        Such a name may hold keywords, since a colon, a comma or a bracket shows where it ends.
        """
        if self.previous.type not in ("_OPEN", "_OPEN_CURLY", "_COMMA"):
            return 0
        length = self.name_length()
        ends = (":", ",", ")") if self.brackets[-1].holds_parameters else (":",)
        return length if self.peek(length).text in ends else 0

    def name_length(self) -> int:
        """Count the pieces from here that could form one name, keywords included."""
        length = 1
        while (piece := self.peek(length)).kind in ("word", "number") or (
            piece.text in _JOINS_A_NAME
        ):
            length += 1
        return length

    def known_name(self) -> tuple[int, str]:
        """Return the count of pieces and the text of the longest known name that starts here."""
        candidates = [
            (len(spelling), name)
            for index in self.known
            for spelling, name in index.get(self.peek().text, {}).items()
            if all(self.peek(ahead).text == text for ahead, text in enumerate(spelling))
        ]
        return max(candidates, default=(0, ""))

    def read_name(self, *, qualified: bool = False) -> str:
        """Consume a name: a run of plain words, or a known name if that is at least as long.

        A `qualified` name, which is that of a type, may hold dots.
        """
        length = 1
        while self.continues_name(length) or (qualified and self.peek(length).text == "."):
            length += 1
        known_length, name = self.known_name()
        if known_length < length:
            return self.take(length)
        self.take(known_length)
        return name

    def continues_name(self, ahead: int) -> bool:
        """Whether the piece `ahead` belongs to the name that starts at the next piece."""
        piece = self.peek(ahead)
        # No piece continues `not`. Otherwise `not paid` would be one unknown name, and give null
        # in place of a syntax error with a hint.
        if piece.kind == "number":
            return piece.text.isdigit() and self.peek().text != "not"
        if piece.kind != "word" or self.peek().text == "not":
            return False
        return piece.text not in _NEVER_IN_A_NAME and not self.is_infix_keyword(ahead)
