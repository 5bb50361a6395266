"""A condition's rows as an expression of orchestra's own language, and in words.

That language is strict. A variable of the wrong type opens an incident, and never picks a path.
"""

from collections.abc import Callable, Collection, Iterator, Mapping

from django.utils.translation import gettext, pgettext_lazy

from orchestra.core.expressions import parser
from orchestra.core.expressions.terms import Term
from orchestra.designs import values
from orchestra.designs.blueprint import Comparison, Condition, Row, ValueType
from orchestra.designs.values import Field

_SIGNS = {"is": "==", "is_not": "!=", "above": ">", "at_least": ">=", "below": "<", "at_most": "<="}

_PRESENCE = {
    "filled": pgettext_lazy("comparison", "is filled in"),
    "empty": pgettext_lazy("comparison", "is empty"),
}
_EQUALITY = {
    "is": pgettext_lazy("comparison", "is"),
    "is_not": pgettext_lazy("comparison", "is not"),
}
_COMPARISONS = {
    "number": {
        "above": pgettext_lazy("comparison", "is more than"),
        "at_least": pgettext_lazy("comparison", "is at least"),
        "below": pgettext_lazy("comparison", "is less than"),
        "at_most": pgettext_lazy("comparison", "is at most"),
        **_EQUALITY,
    },
    "date": {
        "above": pgettext_lazy("comparison", "is after"),
        "at_least": pgettext_lazy("comparison", "is on or after"),
        "below": pgettext_lazy("comparison", "is before"),
        "at_most": pgettext_lazy("comparison", "is on or before"),
        **_EQUALITY,
        "past": pgettext_lazy("comparison", "is before today"),
        "future": pgettext_lazy("comparison", "is after today"),
    },
    "text": {**_EQUALITY, "contains": pgettext_lazy("comparison", "contains")},
    "choice": _EQUALITY,
    "boolean": {"is": _EQUALITY["is"]},
}


def comparisons(type: ValueType) -> dict[str, str]:
    """Give the words for each comparison that suits a type, the most usual first."""
    return {name: str(words) for name, words in _words_for(type).items()}


def suits(type: ValueType, comparison: str) -> bool:
    return comparison in _words_for(type)


def _words_for(type: ValueType) -> Mapping[str, object]:
    return _COMPARISONS.get(type, {}) | _PRESENCE


def takes_a_value(comparison: Comparison | str) -> bool:
    return comparison not in (*_PRESENCE, "past", "future")


def as_expression(condition: Condition, not_texts: Mapping[str, Collection[str]]) -> str:
    """Write a condition. `not_texts` is what `forms.options_that_are_not_text` gives."""
    if condition.expression:
        return condition.expression
    word = " and " if condition.join == "all" else " or "
    rows = (
        _row_of_any_type(row, not_texts[row.field])
        if row.type == "choice" and row.field in not_texts
        else _row(row)
        for row in condition.rows
    )
    return word.join(f"({row})" for row in rows) or "false"


def _row_of_any_type(row: Row, not_texts: Collection[str]) -> str:
    """Write a row for an imported choice, some of whose options are numbers, or yes and no.

    Two lists can be compared whatever their items are, and a list is searched by its item's type.
    """
    path, text = row.field, values.literal("text", row.value)
    is_filled = f'defined({path}) and {path} != null and [{path}] != [""]'
    if row.comparison in _PRESENCE:
        return is_filled if row.comparison == "filled" else f"not ({is_filled})"
    if row.value not in not_texts:
        fits = f"[{path}] == [{text}]"
    elif row.value in ("true", "false"):
        fits = f"[{path}] == [{row.value}]"
    else:
        fits = f"{path} in [{row.value}, {text}]"
    return f"{is_filled} and {'' if row.comparison == 'is' else 'not '}({fits})"


def _row(row: Row) -> str:
    """Write a row. Unless it asks for an empty field, it is false for one that has no value."""
    path = row.field
    is_filled = f"defined({path}) and {path} != null"
    if row.type in ("text", "choice", "list"):
        is_filled += f" and len({path}) > 0"
    if row.comparison in _PRESENCE:
        return is_filled if row.comparison == "filled" else f"not ({is_filled})"
    left, right = path, values.literal(row.type, row.value)
    if row.type == "date":  # A form stores a date as text.
        left = f"date({path})"
    elif row.type == "text":
        left, right = f"lower({path})", f"lower({right})"
    if row.comparison == "contains":
        return f"{is_filled} and contains({left}, {right})"
    if row.comparison in ("past", "future"):
        return f"{is_filled} and {left} {'<' if row.comparison == 'past' else '>'} date(now())"
    return f"{is_filled} and {left} {_SIGNS[row.comparison]} {right}"


def in_words(condition: Condition, field_at: Callable[[str], Field | None]) -> str:
    """Write a condition as in "Amount is more than 500". `field_at` looks a field up by path."""
    if condition.expression:
        return condition.expression
    phrases = []
    for row in condition.rows:
        field = field_at(row.field) or Field(row.field, row.field, row.type)
        words = [field.label, str(_words_for(row.type).get(row.comparison, ""))]
        if takes_a_value(row.comparison):
            words.append(values.spoken_value(row.type, row.value, field.choices))
        phrases.append(" ".join(words))
    word = gettext("and") if condition.join == "all" else gettext("or")
    return f" {word} ".join(phrases)


def paths_read(expression: str) -> set[str]:
    """Return the fields that a typed expression reads, or raise `Mistake` if it does not parse.

    An author writes only orchestra's own language, so no tag may choose another.
    """
    return set(_paths(parser.parse(expression)))


def _paths(term: Term) -> Iterator[str]:
    if not term.path:
        for part in term.parts:
            yield from _paths(part)
        return
    first, *members = term.path.partition("[")[0].split(".")
    yield f"{first}.{members[0]}" if members and first in ("facts", "item") else first
    # An index is an expression of its own.
    while term.parts:
        term, *indexes = term.parts
        for index in indexes:
            yield from _paths(index)
