"""Numbers as people type them into a page.

A browser reads `<input type="number">` by its own language, which may not be the page's. So a
number is typed into a text box, and the page posts its decimal and thousands marks beside that box.
Data that comes without marks is plain: it has a decimal point, whatever the language.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Self

import regex
from django import forms
from django.core.exceptions import ValidationError
from django.utils import formats
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

DECIMAL_MARKS = (".", ",")
MARKS_SUFFIX = ":marks"  # After an input's name, it names the hidden input with the page's marks.

_PLAIN = regex.compile(r"-?[0-9]+\.[0-9]+")
_SIGNED = regex.compile(r"([-+]?) ?([\d.,'’ ]{0,200}\d)")


class AmbiguousNumber(str):
    """Typed text that can mean two amounts, of which the page's language prefers neither."""

    meanings: tuple[Decimal, ...]

    @classmethod
    def of(cls, text: str, *meanings: Decimal) -> Self:
        number = cls(text)
        number.meanings = meanings
        return number

    def error(self) -> ValidationError:
        one, other = (spelled(f"{meaning.normalize():f}") for meaning in self.meanings)
        message = _("“%(text)s” can mean %(one)s or %(other)s. Type the one that you mean.")
        return ValidationError(message % {"text": self, "one": one, "other": other}, "ambiguous")


def readings(text: str) -> dict[str, Decimal]:
    """Return the amount that a text means under each decimal mark that allows the text."""
    text = " ".join(text.replace("\N{MINUS SIGN}", "-").split())
    if not (signed := _SIGNED.fullmatch(text)):
        return {}
    found = {}
    for mark, other in (DECIMAL_MARKS, DECIMAL_MARKS[::-1]):
        grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other} '’])\d{{3}}(?:(?P=gap)\d{{3}})*"
        pattern = rf"(?P<whole>\d*|{grouped})(?:[{mark}](?P<part>\d+))?"
        if parts := regex.fullmatch(pattern, signed[2]):
            whole = regex.sub(r"\D", "", parts["whole"])
            found[mark] = Decimal(f"{signed[1]}0{whole}.{parts['part'] or ''}")
    return found


def spelled(plain: str) -> str:
    """Write a plain number with the active language's decimal mark. Leave other text as it is."""
    if not _PLAIN.fullmatch(plain):
        return plain
    return plain.replace(".", formats.get_format("DECIMAL_SEPARATOR"))


def as_plain(typed: Any, data: Mapping[str, Any], name: str) -> Any:
    """Convert what was posted under `name` to a plain number, by the marks that came with it.

    Text that is no number is returned as it is, for its field to refuse.
    """
    marks = data.get(name + MARKS_SUFFIX)
    if not (isinstance(typed, str) and isinstance(marks, str)):
        return typed
    if typed.isdecimal() or not (found := readings(typed)):
        return typed
    if len(set(found.values())) == 1:
        return f"{next(iter(found.values())):f}"
    # The text is like "2.500". In French a point marks neither decimals nor thousands.
    if marks[:1] in found and any(mark in typed for mark in marks if mark in DECIMAL_MARKS):
        return f"{found[marks[0]]:f}"
    return AmbiguousNumber.of(typed, *found.values())


class NumberInput(forms.TextInput):
    """Shows a plain number in the page's language, and gives its field a plain number back."""

    def __init__(self, attrs: dict[str, Any] | None = None) -> None:
        super().__init__({"data-number": True, "autocomplete": "off", **(attrs or {})})

    def format_value(self, value: Any) -> str | None:
        if isinstance(value, AmbiguousNumber):
            return value
        text = f"{value:f}" if isinstance(value, Decimal) else super().format_value(value)
        return text and spelled(text)

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        marks = formats.get_format("DECIMAL_SEPARATOR") + formats.get_format("THOUSAND_SEPARATOR")
        hidden = forms.HiddenInput().render(name + MARKS_SUFFIX, marks, renderer=renderer)
        return super().render(name, value, attrs, renderer) + hidden

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return as_plain(data.get(name), data, name)


class TypedNumber(forms.Field):
    """Mixed into a field that takes a number from a page."""

    widget: Any = NumberInput

    def to_python(self, value: Any) -> Any:
        if isinstance(value, AmbiguousNumber):
            raise value.error()
        return super().to_python(value)


class DecimalField(TypedNumber, forms.DecimalField):
    pass


class IntegerField(TypedNumber, forms.IntegerField):
    pass
