"""An input's rules, as Django validators."""

import mimetypes
import re
from collections.abc import Callable, Iterator
from datetime import date, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import partial
from typing import Any

from django.core import validators
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from orchestra.core.expressions import feel
from orchestra.formats.forms.components import Input, Kind, Rules
from orchestra.formats.forms.conversions import to_number
from orchestra.formats.forms.fields import today
from orchestra.formats.forms.formulas import Scope
from orchestra.formats.forms.limits import Budget, Unworkable
from orchestra.formats.forms.patterns import Pattern

Validator = Callable[[Any], None]

_PHONE = re.compile(r"(\+|00)[1-9][0-9]{5,22}")


def validators_of(component: Input, scope: Scope) -> list[Validator]:
    rules = component.rules
    if component.kind is Kind.NUMBER:
        return list(_of_a_number(rules, scope))
    if component.kind in (Kind.TEXT, Kind.LONG_TEXT, Kind.PASSWORD):
        return list(_of_text(rules, scope))
    if component.kind in (Kind.DATE, Kind.DATETIME) and rules.not_in_the_past:
        return [_not_in_the_past]
    if component.kind is Kind.FILE and (types := rules.file_types(scope).strip()):
        return [partial(_is_of_a_type, types)]
    return []


def _of_a_number(rules: Rules, scope: Scope) -> Iterator[Validator]:
    if (min_value := to_number(rules.min_value(scope))) is not None:
        yield validators.MinValueValidator(min_value)
    if (max_value := to_number(rules.max_value(scope))) is not None:
        yield validators.MaxValueValidator(max_value)
    if (limit := to_number(rules.below(scope))) is not None:
        yield partial(_is_below, limit)
    if rules.decimal_places is not None:
        yield partial(_has_few_places, rules.decimal_places)
    if rules.step:
        yield partial(_is_a_multiple, rules.step)


def _of_text(rules: Rules, scope: Scope) -> Iterator[Validator]:
    if (min_length := to_number(rules.min_length(scope))) is not None:
        yield validators.MinLengthValidator(int(min_length))
    if (max_length := to_number(rules.max_length(scope))) is not None:
        yield validators.MaxLengthValidator(int(max_length))
    if rules.pattern:
        yield partial(_matches, rules.pattern, rules.pattern_message, scope.budget)
    if rules.is_email:
        yield validators.validate_email
    if rules.is_phone:
        yield _is_a_phone_number


def _is_below(limit: Decimal, number: Decimal) -> None:
    if number >= limit:
        raise ValidationError(_("Ensure this value is less than %s.") % limit, code="max_value")


def _has_few_places(places: int, number: Decimal) -> None:
    """Limit a number's decimal places. Unlike Django's check, this ignores trailing zeros."""
    if len(format(number, "f").partition(".")[2].rstrip("0")) <= places:
        return
    if not places:
        raise ValidationError(_("Enter a whole number."), code="invalid")
    message = ngettext("Use at most %d decimal place.", "Use at most %d decimal places.", places)
    raise ValidationError(message % places, code="max_decimal_places")


def _is_a_multiple(step: Decimal, number: Decimal) -> None:
    """Require a multiple of `step`. Unlike Django's check, this uses exact arithmetic."""
    if Fraction(number) % Fraction(step):
        raise ValidationError(_("Enter a multiple of %s.") % step, code="step_size")


def _matches(pattern: Pattern, message: str, budget: Budget, text: str) -> None:
    try:
        budget.check()
        is_found = pattern.is_found_in(text)
    except (feel.LimitExceeded, Unworkable):
        raise ValidationError(_("This value takes too long to check."), code="slow") from None
    if not is_found:
        usual = _("Enter a value that matches the pattern %s.") % pattern.source
        raise ValidationError(message or usual, code="pattern")


def _is_a_phone_number(text: str) -> None:
    if not _PHONE.fullmatch(text):
        message = _("Enter a phone number with its country code, such as +442079460123.")
        raise ValidationError(message, code="phone")


def _not_in_the_past(moment: date) -> None:
    if (moment.date() if isinstance(moment, datetime) else moment) < today():
        raise ValidationError(_("Enter a date that is not in the past."), code="past")


def _is_of_a_type(types: str, file: Any) -> None:
    """Require a file to match `types`, which is as HTML's `accept`: `.pdf` or `image/*`."""
    name = file.name.lower()
    media_type = mimetypes.guess_type(name)[0] or file.content_type or ""
    for wanted in types.lower().replace(",", " ").split():
        if fnmatchcase(media_type, wanted) if "/" in wanted else name.endswith(wanted.lstrip("*")):
            return
    raise ValidationError(_("Choose a file of one of these types: %s.") % types, code="file_type")
