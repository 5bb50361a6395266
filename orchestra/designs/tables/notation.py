"""Numbers, dates, yes and no, as people and spreadsheets write them.

A convention is a decimal mark, "." or ",", or the order of a date's parts, "dmy" or "mdy". A text's
readings are the values that it has under each convention that allows it.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import date
from typing import Self

import regex
from django.utils import dates, formats, translation
from django.utils.translation import gettext as _

from orchestra.designs import values
from orchestra.designs.tables.grid import folded
from orchestra.exceptions import InvalidInput
from orchestra.formats.forms import numbers

MARKS = numbers.DECIMAL_MARKS
ORDERS = ("dmy", "mdy")

# Only known codes are dropped, since other letters may multiply, as in "5 MIO".
_CURRENCY = (
    r"(?:(?:US|CA|AU|NZ|HK|[ACRS])?\p{Sc}|kr\.?|zł|Kč|Ft|Fr\.|lei"
    "|EUR|USD|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|ZAR|SGD|HKD|TRY)"
)
_AMOUNT = regex.compile(
    rf"(?:([-+]?) ?{_CURRENCY} ?|(?:{_CURRENCY} ?)?([-+]?) ?)([0-9.,'’ ]*[0-9]) ?{_CURRENCY}?"
)
_YES = {"yes", "y", "true", "1", "ja", "wahr", "waar", "oui", "vrai", "sí", "si", "sì", "verdadero"}
_YES |= {"vero", "sim", "verdadeiro", "sant", "sand", "tak", "prawda"}
_NO = {"no", "n", "false", "0", "nein", "falsch", "nee", "onwaar", "non", "faux", "falso", "não"}
_NO |= {"nej", "falskt", "falsk", "nie", "fałsz"}


class Notation:
    """Reads values by some conventions, and notes each that could have meant something else."""

    def __init__(self, conventions: Collection[str]) -> None:
        self._conventions = set(conventions)
        self.notes: list[str] = []
        self.evidence: set[str] = set()  # The conventions without which some text has no reading.

    @classmethod
    def of_the_reader(cls) -> Self:
        """Return the notation of the active language."""
        short = formats.get_format("SHORT_DATE_FORMAT")
        order = "dmy" if short.startswith(("d", "j")) else "mdy"
        return cls({formats.get_format("DECIMAL_SEPARATOR"), order})

    def read(self, type: str, text: str) -> str:
        """Return a number, a date or a yes or no as it is stored, or raise `InvalidInput`."""
        if not (found := readings(type, text)):
            raise InvalidInput(_not_of_type(type, text))
        if len(found) == 1:
            self.evidence |= found.keys()
        meanings = list(dict.fromkeys(found.values()))
        preferred = [found[convention] for convention in found if convention in self._conventions]
        if len(meanings) > 1 and not preferred:
            words = dict(zip(("one", "other"), (_plain(type, m) for m in meanings), strict=True))
            message = _("“%(text)s” can mean %(one)s or %(other)s. Choose how it is written.")
            raise InvalidInput(message % {"text": text, **words})
        value = (preferred or meanings)[0]
        has_a_convention = self._conventions & set(MARKS if type == "number" else ORDERS)
        if len(meanings) > 1 or (type != "boolean" and has_a_convention and not preferred):
            self.note(text, _plain(type, value))
        return value

    def note(self, text: str, meaning: str) -> None:
        words = {"text": text, "meaning": meaning}
        self.notes.append(_("“%(text)s” was read as “%(meaning)s”.") % words)


def readings(type: str, text: str) -> dict[str, str]:
    if type == "boolean":
        if folded(text) in _YES | {folded(_("Yes"))}:
            return {"": "true"}
        return {"": "false"} if folded(text) in _NO | {folded(_("No"))} else {}
    if len(text) > 60:
        return {}
    return _numbers(text) if type == "number" else _dates(text)


def spelled(type: str, value: str) -> str:
    """Write a stored value so that the active language's notation reads it back."""
    if type == "boolean":
        return _("Yes") if value == "true" else _("No")
    return numbers.spelled(value) if type == "number" else value


def _plain(type: str, value: str) -> str:
    return values.spoken_value(type, value) if type == "date" else spelled(type, value)


def _numbers(text: str) -> dict[str, str]:
    if not (amount := _AMOUNT.fullmatch(text.replace("\N{MINUS SIGN}", "-"))):
        return {}
    found = {}
    for mark, number in numbers.readings(f"{amount[1] or amount[2] or ''}{amount[3]}").items():
        whole, _point, part = f"{number:f}".partition(".")
        value = f"{whole}.{part.rstrip('0')}".rstrip(".") if number else "0"
        if values.parsed("number", value) is not None:
            found[mark] = value
    return found


def _dates(text: str) -> dict[str, str]:
    text = regex.sub(r"[ T]0?0:00(:00)?$", "", text)
    year = r"(?P<y>[0-9]{4}|[0-9]{2})"
    day, month, name = r"(?P<d>[0-9]{1,2})", r"(?P<m>[0-9]{1,2})", r"(?P<m>\p{L}+)\.?"
    certain = (
        rf"(?P<y>[0-9]{{4}})[-/.]{month}[-/.]{day}",
        rf"{day}\. ?{month}\. ?{year}",
        rf"{day}\.?[- ]{name},?[- ]{year}",
        rf"{name} {day},? {year}",
    )
    doubtful = {"dmy": rf"{day}[-/]{month}[-/]{year}", "mdy": rf"{month}[-/]{day}[-/]{year}"}
    found = {}
    for order, own in doubtful.items():
        for pattern in (*certain, own):
            if parts := regex.fullmatch(pattern, text):
                with suppress(ValueError, KeyError):
                    found[order] = _date(parts["y"], parts["m"], parts["d"]).isoformat()
    return found


def _date(year: str, month: str, day: str) -> date:
    number = int(month) if month.isdecimal() else _months()[month.casefold()]
    # A year of two digits is read as POSIX reads it.
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    return date(century + int(year), number, int(day))


def _months() -> dict[str, int]:
    found: dict[str, int] = {}
    for language in ("en", translation.get_language()):
        with translation.override(language):
            for names in (dates.MONTHS, dates.MONTHS_3, dates.MONTHS_AP):
                found |= {folded(str(name)).rstrip("."): month for month, name in names.items()}
    return found


def _not_of_type(type: str, text: str) -> str:
    if type == "number" and text.endswith("%"):
        return _("“%s” is a percentage. Give the plain number, such as 15 or 0.15.") % text[:60]
    messages = {
        "number": _("“%s” is not a number of up to 15 digits."),
        "date": _("“%s” is not a date. Write one as in 2030-12-31."),
        "boolean": _("“%s” is neither yes nor no."),
    }
    return messages[type] % text[:60]
