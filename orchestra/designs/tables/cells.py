"""A cell in an author's words, such as `< 500`, `500..5000` or `Sales, Support`, and back."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from django.contrib.auth import get_user_model
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from orchestra.designs import values
from orchestra.designs.blueprint import Node
from orchestra.designs.roster import has_every_word, told_apart
from orchestra.designs.setting import Setting
from orchestra.designs.tables import notation
from orchestra.designs.tables.grid import (
    INPUT_TYPES,
    MAX_CELL,
    MAX_OPTIONS,
    MAX_TEXT,
    Column,
    Grid,
    Row,
    Span,
    Test,
    folded,
    tidy,
)
from orchestra.designs.tables.notation import Notation
from orchestra.exceptions import InvalidInput
from orchestra.words import listed, name_of

_ANY = ("", "-", "\N{EN DASH}", "*")
_SIGNS = {"≤": "<=", "=<": "<=", "≥": ">=", "=>": ">="}
_SIGN = "<=|>=|=<|=>|[<>≤≥]"
_SIGNS_IN_WORDS = {
    ">": "more than|greater than|over|above|after",
    ">=": "at least",
    "<": "less than|fewer than|under|below|before",
    "<=": "at most|up to",
}
_TEXTS = re.compile(r' *(?:"((?:[^"]|"")*+)" *|[“„]([^“”]*)[“”] *|([^,;\n]*))(?:[,;\n]|\Z)')
_SPELLED = ("number", "date", "boolean")


class Cells:
    """Words the cells of one node's table, and reads them or raises `InvalidInput`."""

    def __init__(self, setting: Setting, node: Node) -> None:
        self.setting = setting
        self.node = node
        self.notation = Notation.of_the_reader()
        self._people: dict[str, list[str]] = {}  # The keys of the users who go by a name.
        self._empty = pgettext("table cell", "(empty)")
        self._and = _("and")
        self._but = pgettext("table cell", "anything but")
        words = (self._but, "anything but", "except", pgettext("table cell", "not"), "not")
        self._negation = re.compile(
            rf"(?:<>|!=|≠|(?P<word>{'|'.join(map(re.escape, words))})\s)\s*", re.IGNORECASE
        )

    @cached_property
    def offered(self) -> dict[str, Column]:
        """By path, a column for each field that the table can test."""
        return {
            path: Column(path, tidy(field.label)[:MAX_TEXT], field.type)
            for path, field in self.setting.fields.at(self.node).items()
            if field.type in INPUT_TYPES and field.set_by != self.node.id
        }

    def relabelled(self, grid: Grid) -> Grid:
        """Give a grid's inputs the labels that their fields have now."""
        inputs = (
            column._replace(label=self.offered.get(column.key, column).label)
            for column in grid.inputs
        )
        return grid._replace(inputs=tuple(inputs))

    def choices(self, column: Column) -> dict[str, str]:
        """Give the words for each value of a column that takes only certain values."""
        if column.type == "group":
            return {name: name for name in self.setting.directory.groups}
        field = self.setting.fields.find(self.node, column.key) if column.type == "choice" else None
        labels = {value: tidy(label) for value, label in field.choices} if field else {}
        are_distinct = len(set(map(folded, labels.values()))) == len(labels)
        return labels if are_distinct else {value: value for value in labels}

    # From a stored cell to words.

    def of_row(self, grid: Grid, row: Row) -> list[str]:
        tests = map(self.of_test, grid.inputs, row.tests)
        return [*tests, *map(self.of_value, grid.outputs, row.results)]

    def of_test(self, column: Column, test: Test) -> str:
        words = [self._of_option(column, option) for option in test.options]
        text = ("; " if column.type == "number" else ", ").join(words)
        return f"{self._but} {text or self._empty}" if test.is_negated else text

    def of_value(self, column: Column, value: str) -> str:
        if value and column.type == "person":
            user = self.setting.named_users.get(value)
            return told_apart(user) if user else _("Someone who has left")
        if value and column.type in _SPELLED:
            return notation.spelled(column.type, value)
        return self.choices(column).get(value, value)

    def _of_option(self, column: Column, option: str | Span | None) -> str:
        if option is None:
            return self._empty
        if isinstance(option, Span):
            low, high = (self.of_value(column, end) for end in (option.low, option.high))
            if option.includes_low and option.includes_high:
                return f"{low}..{high}"
            above = low and f"{'>=' if option.includes_low else '>'} {low}"
            below = high and f"{'<=' if option.includes_high else '<'} {high}"
            return f" {self._and} ".join(filter(None, [above, below]))
        text = self.of_value(column, option)
        is_special = (
            text in _ANY or self._is_empty(column, text) or self._negation.match(text + " ")
        )
        if column.type not in _SPELLED and (is_special or re.search('[,;"“„]', text)):
            return '"' + text.replace('"', '""') + '"'
        return text

    # From words to a stored cell.

    def test(self, column: Column, typed: str) -> Test:
        text = "\n".join(filter(None, map(tidy, _within_the_limit(typed).splitlines())))
        if text in _ANY or (column.type in _SPELLED and folded(text) in ("any", _("any"))):
            return Test()
        if choice := self._choices_called(column, text):  # Such as "Not sure" or "Yes, please".
            return Test((choice[0],))
        negation = self._negation.match(text)
        options = list(
            dict.fromkeys(self._options(column, text[negation.end() if negation else 0 :]))
        )
        if not 0 < len(options) <= MAX_OPTIONS:
            raise InvalidInput(_("A cell lists from 1 to %d values, or is blank.") % MAX_OPTIONS)
        if not negation:
            return Test(tuple(options))
        test = Test(tuple(option for option in options if option is not None), is_negated=True)
        if column.type == "text" and negation["word"] and folded(negation["word"]) != self._but:
            self.notation.note(tidy(text), self.of_test(column, test))  # It may be "Not known".
        return test

    def value(self, column: Column, typed: str) -> str:
        if not (text := tidy(_within_the_limit(typed))):
            return ""
        if column.type in _SPELLED:
            return self.notation.read(column.type, text)
        if len(text) > MAX_TEXT:
            raise InvalidInput(_("A value can have at most %d characters.") % MAX_TEXT)
        if column.type == "person":
            return self._person(text)
        if column.type == "text" or (column.type == "choice" and not self.choices(column)):
            return text
        if len(found := self._choices_called(column, text)) != 1:
            names = listed(self.choices(column).values(), _("or")) or "…"
            message = _("“%(text)s” cannot be chosen here. Choose %(names)s.")
            raise InvalidInput(message % {"text": text, "names": names})
        return found[0]

    def _options(self, column: Column, text: str) -> Iterator[str | Span | None]:
        if column.type in _SPELLED:
            for part in filter(None, map(tidy, re.split(r"[;\n]", text))):
                is_one = self._is_one_option(column, part)
                for piece in [part] if is_one else part.split(", "):
                    yield None if self._is_empty(column, piece) else self._option(column, piece)
            return
        for straight, curly, bare in _TEXTS.findall(text):
            if self._is_empty(column, bare):
                yield None
            elif value := self.value(column, straight.replace('""', '"') or curly or bare):
                yield value

    def _is_one_option(self, column: Column, text: str) -> bool:
        """Say whether the commas in a text are part of dates, as in "May 1, 2030"."""
        return column.type == "date" and not re.search(r", (?![0-9]{4}(?![-/.][0-9]))", text)

    def _is_empty(self, column: Column, text: str) -> bool:
        words = {folded(self._empty), "(empty)"}
        if column.type != "text":
            words |= {word.strip("()") for word in words}
        return folded(text) in words

    def _option(self, column: Column, text: str) -> str | Span:
        """Read one number, date or yes or no, or a span of numbers or dates."""
        for sign, words in _SIGNS_IN_WORDS.items():
            text = re.sub(rf"(?i)(^|(?<= and ))({words}) ", f"{sign} ", text)
        text = text.removeprefix("=").strip() if not re.match(_SIGN, text) else text
        if column.type == "boolean" or notation.readings(column.type, text):
            return self.value(column, text)
        if text.endswith("+"):
            return Span(low=self._end(column, text[:-1]), includes_low=True)
        if re.match(_SIGN, text):
            return self._in_order(column, self._bounded(column, text), text)
        to = re.escape(pgettext("table cell", "to"))
        for between in re.finditer(rf"\.{{2,3}}|…| to | {to} |[-\N{{EN DASH}}]", text):
            ends = text[: between.start()].strip(), text[between.end() :].strip()
            if all(notation.readings(column.type, end) for end in ends):
                low, high = (self.value(column, end) for end in ends)
                return self._in_order(column, Span(low, high, True, True), text)
        return self.value(column, text)

    def _bounded(self, column: Column, text: str) -> Span:
        """Read one comparison or two, as in ">= 500 and < 5000"."""
        span = Span()
        _nothing, *parts = re.split(rf"(?:(?: and| {re.escape(self._and)}| ?&) ?)?({_SIGN})", text)
        for written, end in zip(parts[::2], parts[1::2], strict=True):
            sign = _SIGNS.get(written, written)
            if span.high if sign.startswith("<") else span.low:
                raise InvalidInput(_("“%s” has two limits on the same side.") % text[:60])
            if sign.startswith("<"):
                span = span._replace(high=self._end(column, end), includes_high=sign == "<=")
            else:
                span = span._replace(low=self._end(column, end), includes_low=sign == ">=")
        return span

    def _end(self, column: Column, text: str) -> str:
        return self.notation.read(column.type, text.strip())

    def _in_order(self, column: Column, span: Span, text: str) -> Span:
        ends: list[Any] = [values.parsed(column.type, end) for end in span[:2]]
        is_closed = span.includes_low and span.includes_high
        if None not in ends and (ends[0] > ends[1] or (ends[0] == ends[1] and not is_closed)):
            raise InvalidInput(_("Nothing can fit “%s”. Put the lower end first.") % text[:60])
        return span

    def _choices_called(self, column: Column, text: str) -> list[str]:
        choices = self.choices(column)
        exact = [value for value, label in choices.items() if label == text]
        by_label = [value for value, label in choices.items() if folded(label) == folded(text)]
        return exact or by_label or [value for value in choices if value == text]

    def _person(self, text: str) -> str:
        if text not in self._people:
            self._people[text] = _keys_of_users_called(self.setting.directory.users, text)
        if len(found := self._people[text]) > 1:
            raise InvalidInput(_("Several people are called “%s”. Type the login of one.") % text)
        if not found:
            raise InvalidInput(_("Nobody who can be chosen here is called “%s”.") % text)
        return found[0]


def _keys_of_users_called(users: Any, text: str) -> list[str]:
    """Find users by their login, or else by their whole name or email address."""
    field = get_user_model().USERNAME_FIELD
    bracketed = re.search(r"\(([^()]+)\)$", text)
    login = bracketed[1] if bracketed else text
    for lookup in (field, f"{field}__iexact"):
        if found := list(users.filter(**{lookup: login}).values_list("pk", flat=True)[:2]):
            return list(map(str, found))
    return [
        str(user.pk)
        for user in users.filter(has_every_word(text)).iterator()
        if folded(text) in (folded(name_of(user)), folded(getattr(user, "email", None) or ""))
    ]


def _within_the_limit(typed: str) -> str:
    if len(typed) > MAX_CELL:
        raise InvalidInput(_("A cell can have at most %d characters.") % MAX_CELL)
    return typed
