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


def build(form_class: Any, attributes: dict[str, Any], **arguments: Any) -> AnyForm:
    """Instantiate a form or formset, with `attributes` set before its `__init__` runs.

    That lets a site's form read `self.task` or `self.user` there. A formset's rows get them too.
    """
    if getattr(form_class, "user", None) is not None:  # The class defines a `user` of its own.
        attributes = {name: value for name, value in attributes.items() if name != "user"}
    form = form_class.__new__(form_class)
    vars(form).update(attributes)
    if issubclass(form_class, forms.BaseFormSet):
        row_class = form_class.form
        form.form = type(row_class)(row_class.__name__, (row_class,), dict(attributes))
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
    """Clear a bound form's errors, so that it can show a draft without complaints."""
    if is_formset(form):
        form.non_form_errors().clear()
    for row in rows_of(form):
        row.errors.clear()
    return form


def starting_from(form: forms.BaseForm, draft: Mapping[str, Any]) -> forms.BaseForm:
    """Parse a draft's JSON text for the form's JSON fields, which would quote it again."""
    for name, value in draft.items():
        if isinstance(form.fields.get(name), forms.JSONField) and isinstance(value, str):
            with suppress(ValueError, RecursionError):
                if isinstance(parsed := json.loads(value), dict | list):
                    form.initial[name] = parsed
    return form


def as_posted(form: forms.BaseForm, data: Mapping[str, Any]) -> Mapping[str, Any]:
    """Convert data from JSON or Python to the strings that a browser would send.

    Form fields may crash on other types.
    """
    if isinstance(data, MultiValueDict):
        return data
    posted = dict(data)
    for name, value in data.items():
        field = form.fields.get(name)
        # These fields take Python values as they are.
        if isinstance(field, forms.JSONField | forms.BooleanField):
            continue
        if field and isinstance(field.widget, forms.MultiWidget) and isinstance(value, list):
            parts = zip(vars(field.widget)["widgets_names"], value, strict=False)
            posted |= {name + end: "" if part is None else str(part) for end, part in parts}
        elif isinstance(value, bool):
            posted[name] = str(value).lower()
        elif isinstance(value, int | float | Decimal | date | time | timedelta | UUID):
            posted[name] = str(value)
        elif isinstance(value, list | dict) and not (field and hasattr(field.widget, "choices")):
            if field:
                raise ValidationError({name: ValidationError("Give one value.", code="invalid")})
            posted[name] = str(value)  # It may be one part of a field, such as a date and a time.
    return posted


def rows_as_posted(unbound: AnyForm, data: Any) -> Mapping[str, Any]:
    """Convert a list of rows, alone or under the formset's prefix, to a formset's POST data.

    A row with the primary key of a stored row edits that row. Other stored rows stay as they are.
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
    rows = _merged_with_stored_rows(unbound, given)
    posted = {
        f"{prefix}-TOTAL_FORMS": str(len(rows)),
        f"{prefix}-INITIAL_FORMS": str(unbound.initial_form_count()),
    }
    blank = unbound.empty_form
    for number, row in enumerate(rows):
        posted |= {f"{prefix}-{number}-{name}": v for name, v in as_posted(blank, row).items()}
    return posted


def _merged_with_stored_rows(unbound: AnyForm, given: list[Any]) -> list[dict[str, Any]]:
    """Return a model formset's stored rows with the given edits applied, and then the new rows."""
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
    """Return a stored row's values by field name, leaving out files and None."""
    values = {}
    for field in row:
        value = field.value()
        if isinstance(widget := field.field.widget, forms.MultiWidget):
            values[field.name] = widget.decompress(value)
        elif value is not None and not isinstance(field.field, forms.FileField):
            values[field.name] = value
    return values
