"""Making a form or a formset, and giving it data in the shape that a browser sends."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import ValidationError
from django.utils.datastructures import MultiValueDict

from orchestra.core.values.mistakes import suggest
from orchestra.engine.forms import times
from orchestra.exceptions import InvalidInput

AnyForm = Any  # A form or a formset.
MAX_ROWS = 1_000


def build(kind: Any, attributes: dict[str, Any], **arguments: Any) -> AnyForm:
    """Make a form that has these attributes already in its `__init__`. So do a formset's rows."""
    if getattr(kind, "user", None) is not None:  # It is the site's own.
        attributes = {name: value for name, value in attributes.items() if name != "user"}
    form = kind.__new__(kind)
    vars(form).update(attributes)
    if issubclass(kind, forms.BaseFormSet):
        form.form = type(kind.form)(kind.form.__name__, (kind.form,), dict(attributes))
    form.__init__(**arguments)
    for row in rows_of(form):
        times.guard(row)
    return form


def is_formset(form: AnyForm) -> bool:
    return isinstance(form, forms.BaseFormSet)


def rows_of(form: AnyForm) -> list[forms.BaseForm]:
    return list(form.forms) if is_formset(form) else [form]


def validate(form: AnyForm) -> None:
    """Raise a form's errors. Those of a formset are keyed by names such as `lines-0-price`."""
    if form.is_valid():
        return
    if not is_formset(form):
        raise ValidationError(form.errors.as_data())
    errors = {
        row.add_prefix(name): found
        for row in form.forms
        for name, found in row.errors.as_data().items()
    }
    if general := form.non_form_errors().as_data():
        errors[form.prefix] = general
    raise ValidationError(errors)


def without_errors(form: AnyForm) -> AnyForm:
    """Let a bound form show what was typed, and no complaints: it has not been sent yet."""
    if is_formset(form):
        form.non_form_errors().clear()
    for row in rows_of(form):
        row.errors.clear()
    return form


def starting_from(form: forms.BaseForm, draft: Mapping[str, Any]) -> forms.BaseForm:
    """Read the JSON that a draft from the API holds as text. Its field would quote it again."""
    for name, value in draft.items():
        if isinstance(form.fields.get(name), forms.JSONField) and isinstance(value, str):
            with suppress(ValueError, RecursionError):
                if isinstance(parsed := json.loads(value), dict | list):
                    form.initial[name] = parsed
    return form


def as_posted(form: forms.BaseForm, data: Mapping[str, Any]) -> Mapping[str, Any]:
    """Fields expect what a browser sends, and may crash on other shapes from JSON or a shell."""
    if isinstance(data, MultiValueDict):
        return data
    posted = dict(data)
    for name, value in data.items():
        field = form.fields.get(name)
        if isinstance(field, forms.JSONField | forms.BooleanField):
            continue
        if isinstance(value, bool):
            posted[name] = str(value).lower()
        elif isinstance(value, int | float | Decimal | date | time | timedelta | UUID):
            posted[name] = str(value)
        elif isinstance(value, list | dict) and not (field and hasattr(field.widget, "choices")):
            if field:
                raise ValidationError({name: ValidationError("Give one value.", code="invalid")})
            posted[name] = str(value)  # It may be one part of a field, such as a date and a time.
    return posted


def rows_as_posted(unbound: AnyForm, data: Any) -> Mapping[str, Any]:
    """Turn a list of rows, alone or under the formset's prefix, into what its page would send.

    A row with the key of a stored one changes that. Stored rows that are not named stay.
    """
    prefix = unbound.prefix
    if isinstance(data, Mapping) and f"{prefix}-TOTAL_FORMS" in data:
        return data if isinstance(data, MultiValueDict) else as_posted(unbound.empty_form, data)
    given = data
    if isinstance(data, Mapping):
        if others := [name for name in data if name != prefix]:
            raise InvalidInput(f"The formset takes no {others[0]!r}. Give its rows as {prefix!r}.")
        given = data.get(prefix, [])
    if not isinstance(given, list) or not all(isinstance(row, Mapping) for row in given):
        raise InvalidInput(f"{prefix} is a list, with a dict for each row.")
    if len(given) > MAX_ROWS:
        raise InvalidInput(f"{prefix} has more than the limit of {MAX_ROWS:,} rows.")
    rows = _over_the_stored_rows(unbound, given)
    posted = {
        f"{prefix}-TOTAL_FORMS": str(len(rows)),
        f"{prefix}-INITIAL_FORMS": str(unbound.initial_form_count()),
    }
    blank = unbound.empty_form
    for number, row in enumerate(rows):
        posted |= {f"{prefix}-{number}-{name}": v for name, v in as_posted(blank, row).items()}
    return posted


def _over_the_stored_rows(unbound: AnyForm, given: list[Any]) -> list[dict[str, Any]]:
    if not isinstance(unbound, forms.BaseModelFormSet):
        return given
    key = unbound.model._meta.pk.name
    stored = {str(row.instance.pk): _current_values(row) for row in unbound.initial_forms}
    added = []
    for row in given:
        if row.get(key) is None:
            added.append(row)
        elif str(row[key]) in stored:
            stored[str(row[key])] |= row
        else:
            raise InvalidInput(f"There is no row {row[key]!r}. {suggest(row[key], stored)}")
    return [*stored.values(), *added]


def _current_values(row: forms.BaseForm) -> dict[str, Any]:
    values = {}
    for field in row:
        value = field.value()
        if value is not None and not isinstance(field.field, forms.FileField):
            values[field.name] = value
    return values
