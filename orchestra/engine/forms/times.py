"""Times at the ends of the calendar, which overflow when Django moves them to another zone."""

from datetime import datetime
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from orchestra.core.values.moments import fits_every_zone


def guard(form: forms.BaseForm) -> None:
    """Make a form safe for times at the ends of the calendar.

    An initial value of that kind is shown without conversion, and a model form refuses to save one.
    """
    for name, field in form.fields.items():
        if not isinstance(field, forms.DateTimeField | forms.SplitDateTimeField):
            continue
        if isinstance(form, forms.BaseModelForm):
            field.validators = [*field.validators, _refuse_an_extreme]
        start = form.initial.get(name, field.initial)
        if isinstance(start, datetime) and start.tzinfo and not fits_every_zone(start):
            is_split = isinstance(field, forms.SplitDateTimeField)
            form.initial[name] = start.replace(tzinfo=None) if is_split else start.isoformat()


def _refuse_an_extreme(value: Any) -> None:
    """Raise `ValidationError` for a time that would overflow in some time zone.

    A database may store such a time, and then fail every query that reads its row.
    """
    if isinstance(value, datetime) and not fits_every_zone(value):
        message = _("This time is too close to the start or the end of the calendar.")
        raise forms.ValidationError(message, code="out_of_range")
