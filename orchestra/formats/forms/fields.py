"""The Django field for an input, and the conversion of values between variables and a page."""

import json
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple, Self

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext as _

from orchestra.formats.forms import numbers
from orchestra.formats.forms.components import Input, Kind, Zone
from orchestra.formats.forms.conversions import as_list, as_text, to_number
from orchestra.formats.forms.formulas import Scope
from orchestra.formats.forms.limits import MAX_CHOICES, MAX_DIGITS, Unworkable

_TICKS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False, "": False}


class Option(NamedTuple):
    value: Any
    label: str


class Converter:
    """Makes an input's field, which checks its type, and converts its values.

    `start` is the input's variable, or else its default.
    """

    def __init__(self, component: Input, scope: Scope, start: Any) -> None:
        scope.budget.check()
        self.component = component
        self.start = start
        self.options = _options(component.options(scope))
        self.takes_many_files = component.many_files(scope) is True

    def field(self) -> forms.Field:
        """Make a field that checks only the value's type. The form adds the input's rules."""
        component = self.component
        choices = [(posted, option.label) for posted, option in self.options.items()]
        formats = ["%Y-%m-%d", component.date_format or "%Y-%m-%d"]
        field: forms.Field
        match component.kind:
            case Kind.TEXT | Kind.PERSON:  # The form gives a person a field that checks more.
                field = forms.CharField()
            case Kind.LONG_TEXT:
                field = forms.CharField(widget=forms.Textarea({"rows": 4}))
            case Kind.PASSWORD:
                field = forms.CharField(widget=forms.PasswordInput, strip=False)
            case Kind.NUMBER:
                field = DecimalField()
            case Kind.CHECKBOX:
                field = forms.BooleanField()
            case Kind.DATE:
                field = DateField(input_formats=formats)
            case Kind.TIME:
                field = TimeField().starting_from(self.start)
            case Kind.DATETIME:
                field = DateTimeField(input_formats=formats).starting_from(self.start)
            case Kind.SELECT:
                field = forms.ChoiceField(choices=[("", "—"), *choices])
            case Kind.RADIO:
                field = forms.ChoiceField(choices=choices, widget=forms.RadioSelect)
            case Kind.CHECKLIST:
                widget = forms.CheckboxSelectMultiple
                field = forms.MultipleChoiceField(choices=choices, widget=widget)
            case Kind.FILE if self.takes_many_files:
                field = MultipleFileField()
            case Kind.FILE:
                field = FileField()
        # Starting values are cleaned with this field too, and may be empty.
        field.required = False
        return field

    def as_posted(self, value: Any) -> Any:
        """Convert a variable, or a value from JSON, to what a browser would send for it."""
        kind = self.component.kind
        if kind is Kind.CHECKLIST:
            chosen = (choice for choice in as_list(value) if choice not in (None, ""))
            return list(dict.fromkeys(map(_spelling, chosen)))
        if kind in (Kind.SELECT, Kind.RADIO):
            return _spelling(value)
        if isinstance(value, list | dict):
            raise ValidationError(_("Give one value."), code="invalid")
        if isinstance(value, numbers.AmbiguousNumber):
            return value
        if kind is not Kind.CHECKBOX:
            return as_text(value)
        if (word := as_text(value).lower()) not in _TICKS:
            raise ValidationError(_("Give true or false."), code="invalid")
        return _TICKS[word]

    def as_variable(self, cleaned: Any) -> Any:
        """Convert a cleaned value to what the engine for which the form was made would store."""
        component = self.component
        if component.kind is Kind.CHECKLIST:
            return [self.options[posted].value for posted in cleaned or ()]
        if component.kind is Kind.CHECKBOX:
            return bool(cleaned)
        if cleaned in (None, ""):
            return component.blank
        if component.kind in (Kind.SELECT, Kind.RADIO):
            return self.options[cleaned].value
        if isinstance(cleaned, Decimal):
            number = int(cleaned) if cleaned == int(cleaned) else cleaned
            return as_text(number) if component.as_text else number
        if isinstance(cleaned, date | time):
            return _moment_as_text(cleaned, component.zone) if component.as_text else cleaned
        return cleaned.replace("\r\n", "\n")  # Browsers send the line ends of Windows.


def _options(given: Any) -> dict[str, Option]:
    """Key a field's options by the text that a browser sends for each.

    An option is given as a plain value, or as a dict with a `label` and a `value`.
    """
    if not isinstance(given, list):
        return {}
    if len(given) > MAX_CHOICES:
        raise Unworkable(f"A field has more than {MAX_CHOICES:,} choices.")
    options: dict[str, Option] = {}
    for option in given:
        value, label = (
            (option.get("value"), option.get("label")) if isinstance(option, dict) else (option, "")
        )
        if value not in (None, ""):
            options.setdefault(_spelling(value), Option(value, as_text(label) or as_text(value)))
    return options


def _spelling(value: Any) -> str:
    """Return the text that stands for an option's value in HTML. A list or a dict becomes JSON."""
    if isinstance(value, list | dict):
        return json.dumps(value, sort_keys=True, default=str)
    return as_text(value)


def _moment_as_text(moment: date | time, zone: Zone) -> str:
    """Write a date, a time or a datetime in ISO 8601, showing the time zone as `zone` asks."""
    if isinstance(moment, time):
        # A zone's offset depends on the day, so a time alone is taken as today's.
        return _moment_as_text(datetime.combine(today(), moment), zone).partition("T")[2]
    if not isinstance(moment, datetime):
        return moment.isoformat()
    moment = _local(moment)
    precision = "seconds" if moment.second else "minutes"
    if zone is Zone.UTC:
        return moment.astimezone(UTC).replace(tzinfo=None).isoformat(timespec=precision) + "Z"
    if zone is Zone.NONE:
        moment = moment.replace(tzinfo=None)
    return moment.isoformat(timespec=precision)


def today() -> date:
    return datetime.now(timezone.get_current_timezone()).date()


def _local(moment: datetime) -> datetime:
    """Return a datetime in the current time zone. A naive one is taken to be in that zone."""
    return timezone.make_aware(moment) if timezone.is_naive(moment) else timezone.localtime(moment)


# These have the names of the fields that they extend, since the API gives a field's type by name.


class DecimalField(numbers.DecimalField):
    def to_python(self, value: Any) -> Any:
        number: Decimal | None = super().to_python(value)
        if number is not None and to_number(number) is None:
            message = _("Enter a number of at most %d digits.") % MAX_DIGITS
            raise ValidationError(message, code="invalid")
        return number


class DateField(forms.DateField):
    widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")

    def to_python(self, value: Any) -> date | None:
        try:
            return datetime.fromisoformat(value).date()  # A variable may also have a time.
        except (TypeError, ValueError):
            return super().to_python(value)


class _KeepsItsStart(forms.Field):
    """A field for a time, which keeps its starting value if that comes back as a page shows it.

    A page shows no seconds and no offset, and so cannot tell apart the two hours that have one name
    when the clocks go back.
    """

    _start: Any = None
    _spellings: tuple[str | None, ...] = ()

    def starting_from(self, start: Any) -> Self:
        text = as_text(start)
        with suppress(ValidationError, OverflowError):
            self._start = self._read_stored(text)
            self._spellings = (text, self.widget.format_value(self.prepare_value(self._start)))
        return self

    def clean(self, value: Any) -> Any:
        return super().clean(self._start if value in self._spellings else value)

    def has_changed(self, initial: Any, data: Any) -> bool:
        return data not in self._spellings and super().has_changed(initial, data)

    def _read_stored(self, text: str) -> Any:
        return self.to_python(text)


class TimeField(_KeepsItsStart, forms.TimeField):
    widget = forms.TimeInput({"type": "time"}, format="%H:%M")

    def to_python(self, value: Any) -> time | None:
        try:
            given = time.fromisoformat(value)  # A variable may also have an offset.
        except (TypeError, ValueError):
            return super().to_python(value)
        return _local(datetime.combine(today(), given)).time()


class DateTimeField(_KeepsItsStart, forms.DateTimeField):
    widget = forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M")

    def _read_stored(self, text: str) -> datetime | None:
        """Read a variable. One with no offset, in an hour that repeats, is in the first of them."""
        try:
            return self.to_python(text)
        except ValidationError:
            with timezone.override(UTC):
                moment = self.to_python(text)
            return moment and _local(moment.replace(tzinfo=None))

    def to_python(self, value: Any) -> datetime | None:
        moment: datetime | None = super().to_python(value)
        if moment and moment.year in (date.min.year, date.max.year):  # No zone can be applied.
            raise ValidationError(self.error_messages["invalid"], code="invalid")
        return moment


class FileField(forms.FileField):
    widget: Any = forms.FileInput

    def clean(self, data: Any, initial: Any = None) -> Any:
        # Django gives a disabled field its initial value as data, which here is no upload.
        return super().clean(None if self.disabled else data, initial)


class _MultipleFileInput(forms.FileInput):
    allow_multiple_selected = True


class MultipleFileField(FileField):
    widget = _MultipleFileInput

    def clean(self, data: Any, initial: Any = None) -> Any:
        clean_one = super().clean
        if self.disabled or not data:
            return clean_one(None, initial)
        return [clean_one(file) for file in data]
