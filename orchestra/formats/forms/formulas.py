"""The settings of a form that are worked out from its values: expressions and templates.

A formula is a function that takes a `Scope` and returns a setting's value.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from django.utils import timezone

from orchestra.core import expressions
from orchestra.core.expressions import feel
from orchestra.core.values.masking import masked
from orchestra.core.values.mistakes import Mistake, show
from orchestra.formats.forms.conversions import as_list, as_text
from orchestra.formats.forms.limits import MAX_DEPTH, MAX_TEXT, Budget, Unworkable


@dataclass(frozen=True)
class Scope:
    """What an expression can read: the form's values, and the row of a list that it is in."""

    values: dict[str, Any]
    this: Any
    budget: Budget
    outer: "Scope | None" = None
    positions: tuple[int, ...] = ()
    now: datetime = field(default_factory=lambda: datetime.now(timezone.get_current_timezone()))
    is_for_show: bool = False  # What is worked out is only displayed, so secrets read as masks.
    secret_names: Collection[str] = ()  # Secret variables whose names do not show it.

    def for_show(self) -> Self:
        """Return a scope for text that is only displayed, in which secrets are masked."""
        return replace(self, is_for_show=True)

    def in_row(self, row: dict[str, Any], position: int) -> Self:
        """Return the scope for one row of a list. `position` counts from 1."""
        return replace(self, this=row, outer=self, positions=(*self.positions, position))

    def in_loop(self, item: Any) -> Self:
        """Return the scope for one item of a template's `#loop`, with its members as variables."""
        members = item if isinstance(item, dict) else {}
        values = self.values | members | {"this": item, "parent": self._as_parent()}
        return replace(self, values=values, this=item, outer=self)

    def variables(self) -> Mapping[str, Any]:
        """Return what a FEEL expression can read: the values, and `this`, `parent` and `i`.

        A variable with one of those three names hides it, so each is also there as `_this_` and so
        on.
        """
        self.budget.check()
        parent = self.outer._as_parent() if self.outer else None
        special = {"this": self.this, "parent": parent, "i": list(self.positions)}
        second_names = {f"_{name}_": value for name, value in special.items()}
        return self.readable(special | self.values | second_names)

    def readable(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the values, with secrets masked if this scope is for display."""
        return _Masked(values, self.secret_names) if self.is_for_show else values

    def _as_parent(self) -> dict[str, Any]:
        """Return what an inner scope sees as `parent`: this row's members, and its own parent."""
        members = self.this if isinstance(self.this, dict) else {}
        parent = self.outer._as_parent() if self.outer else None
        return {"this": self.this, "parent": parent} | members


class _Masked(Mapping[str, Any]):
    """Masks a variable as it is read. A condition can still tell whether a secret is set."""

    def __init__(self, values: Mapping[str, Any], secret_names: Collection[str]) -> None:
        self._values = values
        self._secret_names = secret_names

    def __getitem__(self, name: str) -> Any:
        value = self._values[name]
        if not value or value is True:
            return value
        return masked({name: value}, self._secret_names)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


Formula = Callable[[Scope], Any]


def constant(value: Any) -> Formula:
    return lambda scope: value


NOTHING = constant(None)
ALWAYS = constant(True)


def from_feel(source: str) -> Formula:
    """Parse FEEL into a formula, which raises `Unworkable` if its evaluation is stopped."""
    expression = feel.parse(source.strip().removeprefix("="))
    if mistake := expression.wrong_call():
        raise mistake

    def evaluate(scope: Scope) -> Any:
        zone = timezone.get_current_timezone()
        try:
            value = expression.evaluate(scope.variables(), now=scope.now, zone=zone)
            return scope.budget.spend_on(feel.to_variable(value))
        except (feel.Stopped, Mistake) as error:
            raise Unworkable(f"{show(source)} failed: {str(error).removesuffix('.')}.") from None

    return evaluate


def from_juel(source: str) -> Formula:
    """Parse the inside of one `${…}` into a formula.

    The formula gives None if its evaluation fails, so that an unset variable does not stop the form
    from being shown. Past the expression's or the form's budget, it raises `Unworkable`.
    """
    term = expressions.checked(expressions.JUEL + source)

    def evaluate(scope: Scope) -> Any:
        zone = timezone.get_current_timezone()
        reading = expressions.Reading(scope.readable(scope.values), scope.now, zone)
        try:
            scope.budget.check()
            return scope.budget.spend_on(reading.evaluate(term))
        except expressions.OverBudget as error:
            raise Unworkable(f"{show(source)} failed: {error}.") from None
        except expressions.EvaluationError:
            return None

    return evaluate


@dataclass(frozen=True)
class Template:
    """Text with values in it."""

    parts: tuple["str | Formula | _Block", ...] = ()
    is_one_expression: bool = False  # The value is then the text itself, markup and all.

    def __call__(self, scope: Scope, insert: Callable[[str], str] = str) -> str:
        """Render the text, cut at `MAX_TEXT`. Each value is passed through `insert` first."""
        text = ""
        room = MAX_TEXT
        for piece, is_a_value in self._pieces(scope):
            kept = piece[:room]
            # `insert` shields a value from being read as markup. A template that is one expression
            # gives its markup that way, so that value is not shielded.
            text += insert(kept) if kept and is_a_value and not self.is_one_expression else kept
            room -= len(piece)
            if room < 0:
                text += "…"
                break
        return scope.budget.spend_on(text)

    def _pieces(self, scope: Scope) -> Iterator[tuple[str, bool]]:
        """Yield each piece of the text, and whether it is a value."""
        for part in self.parts:
            if isinstance(part, str):
                yield part, False
            elif isinstance(part, _Block):
                for inner in part.scopes(scope):
                    yield from part.body._pieces(inner)
            else:
                yield as_text(part(scope)), True


BLANK = Template()


@dataclass(frozen=True)
class _Block:
    """An `#if` or a `#loop` in a template."""

    keyword: str
    formula: Formula
    body: Template

    def scopes(self, scope: Scope) -> Iterator[Scope]:
        """Yield a scope for each time that the body is to be written."""
        value = self.formula(scope)
        if self.keyword == "loop":
            for item in as_list(value):
                scope.budget.check()
                yield scope.in_loop(item)
        elif value:
            yield scope


def literal(text: str) -> Template:
    return Template((text,))


_OPENING = re.compile(r"#(if|loop)\b(.*)", re.DOTALL)


def feel_template(source: str) -> Template:
    """Read an expression that starts with `=`, or text with `{{ }}`, `#if` and `#loop` in it."""
    if source.startswith("="):
        return Template((from_feel(source),), is_one_expression=True)
    return _feel_block(_split(source, "{{", "}}"), "", depth=0)


def _feel_block(pieces: Iterator[tuple[str, str | None]], keyword: str, depth: int) -> Template:
    """Parse a template's pieces up to the tag that closes `keyword`, or else to the end."""
    if depth > MAX_DEPTH:
        raise Mistake("its blocks are nested too deeply", f"The limit is {MAX_DEPTH}.")
    parts: list[str | Formula | _Block] = []
    for text, tag in pieces:
        parts.append(text)
        if keyword and tag == f"/{keyword}":
            return Template(tuple(parts))
        if tag and (opening := _OPENING.match(tag)):
            body = _feel_block(pieces, opening[1], depth + 1)
            parts.append(_Block(opening[1], from_feel(opening[2]), body))
        elif tag:
            parts.append(from_feel(tag))
    if keyword:
        raise Mistake(f"its #{keyword} is not closed", f"Add {{{{/{keyword}}}}}.")
    return Template(tuple(parts))


def juel_template(source: str) -> Template:
    parts: list[str | Formula] = []
    for text, tag in _split(source.replace("#{", "${"), "${", "}"):
        parts += [text, from_juel(tag)] if tag else [text]
    return Template(tuple(part for part in parts if part != ""))


def juel_value(source: str) -> Formula:
    """Read text with `${…}` in it. One expression alone keeps the type of its value."""
    template = juel_template(source)
    if len(template.parts) == 1 and callable(only := template.parts[0]):
        return only
    return template


def _split(source: str, opening: str, closing: str) -> Iterator[tuple[str, str | None]]:
    """Yield each stretch of text with the tag that follows it. The last has none."""
    while True:
        text, _, rest = source.partition(opening)
        tag, is_closed, rest = rest.partition(closing)
        if not is_closed:
            yield source, None
            return
        yield text, tag.strip()
        source = rest
