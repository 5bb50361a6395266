"""The times that Django's fields cannot take back from a page.

Those at the ends of the calendar overflow when Django moves them to another zone. Those in the hour
that repeats when the clocks go back are shown with no offset, and then refused as ambiguous.
"""

from datetime import datetime
from datetime import timezone as fixed_offset
from typing import Any

from django import forms
from django.utils import timezone
from django.utils.translation import gettext as _

from orchestra.core.values.moments import fits_every_zone


def guard(form: forms.BaseForm) -> None:
    """Make a form safe for such times.

    An initial value at an end of the calendar is shown without conversion, and a model form
    refuses to save one.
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
        elif isinstance(start, datetime) and start.tzinfo:
            _accept_unchanged(field, timezone.localtime(start))


def _accept_unchanged(field: forms.Field, start: datetime) -> None:
    """If `start` is in an hour that repeats, have its field read that same minute at its offset."""
    offset = start.utcoffset()
    if offset is None or offset == start.replace(fold=1 - start.fold).utcoffset():
        return
    method = "compress" if isinstance(field, forms.SplitDateTimeField) else "to_python"
    read = getattr(field, method)

    def read_at_the_offset(value: Any) -> Any:
        try:
            return read(value)
        except forms.ValidationError:
            with timezone.override(fixed_offset(offset)):
                moment = read(value)
            if moment.timestamp() // 60 != start.timestamp() // 60:
                raise
            return moment

    setattr(field, method, read_at_the_offset)


def _refuse_an_extreme(value: Any) -> None:
    """Raise `ValidationError` for a time that would overflow in some time zone.

    A database may store such a time, and then fail every query that reads its row.
    """
    if isinstance(value, datetime) and not fits_every_zone(value):
        message = _("This time is too close to the start or the end of the calendar.")
        raise forms.ValidationError(message, code="out_of_range")
