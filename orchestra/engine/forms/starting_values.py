"""The values with which a form's fields start, and which of them a person has since touched.

A value is compared by its spelling: text that is the same for a stored value as for what a browser
sends back of that value.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, time
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any, NamedTuple

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet
from django.forms.models import InlineForeignKeyField
from django.utils.datastructures import MultiValueDict
from django.utils.translation import gettext as _

from orchestra.engine.forms import answers
from orchestra.engine.forms.building import AnyForm, is_formset
from orchestra.formats.forms import AnalystsForm
from orchestra.words import answer_in_words

PREFIX = "form:"
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)


class Partial(MultiValueDict[str, Any]):
    """Form data that no browser has sent, so a checkbox that it leaves out is not unticked."""


class Start(NamedTuple):
    label: str
    spelling: Any
    words: str | None
    is_made_up: bool = False  # The site's code gave it to the field.
    is_editable: bool = True


def of(build: Callable[[], AnyForm | None]) -> dict[str, Start]:
    """Return the starting values of the form that `build` makes, by `key_of`.

    A value that the site's code makes anew for each form, such as the time, is left out.
    """
    if (form := build()) is None:
        return {}
    starts = dict(_starts(form))
    if any(start.is_made_up for start in starts.values()):
        again = dict(_starts(build()))
        return {key: start for key, start in starts.items() if again.get(key) == start}
    return starts


def note_present_values(form: AnyForm, variables: Mapping[str, Any]) -> AnyForm:
    """Note on a new form what each of its fields stands for now: its object's value or a variable.

    The form's `initial` cannot tell, since a draft and the site's own code write there too.
    """
    rows: list[Any] = form.initial_forms if is_formset(form) else [form]
    for row in rows:
        present = dict(variables)
        if isinstance(row, forms.BaseModelForm):
            present = forms.model_to_dict(row.instance, row._meta.fields, row._meta.exclude)
        row._present_values = {
            name: present[name]
            for name, field in row.fields.items()
            if name in present and not isinstance(field, InlineForeignKeyField)
        }
        for name in row._present_values:
            # Django would find a change against what the page showed, which may be a draft.
            row.fields[name].show_hidden_initial = False
    return form


def key_of(field: forms.BoundField) -> str:
    """Name a field. A formset's row is named by its object's key, since rows may come and go."""
    row = getattr(field.form, "instance", None) if field.form.prefix else None
    return f"{PREFIX}{field.html_name if row is None else f'{row.pk}:{field.name}'}"


def _starts(form: AnyForm) -> Iterator[tuple[str, Start]]:
    if not is_formset(form):
        yield from _of_fields(form, "")
    else:
        for row in form.initial_forms:
            yield from _of_fields(row, f"{answers.name_of_row(row)}: ")
    if isinstance(form, forms.BaseModelFormSet):
        names = ", ".join(map(answers.name_of_row, form.initial_forms))
        keys = sorted(str(row.instance.pk) for row in form.initial_forms)
        yield f"{PREFIX}rows", Start(_("Rows"), keys, names)
    if isinstance(form, AnalystsForm):
        # Its texts can show any variable that they name.
        named = set(re.findall(r"\w+", repr(form.components))) - form.fields.keys()
        for name in named & form.variables.keys():
            yield f"{PREFIX}${name}", Start(name, spelling(form.variables[name]), None)


def _of_fields(form: forms.BaseForm, row_name: str) -> Iterator[tuple[str, Start]]:
    for field in answers.shown_fields(form):
        is_stored = _is_stored(field)
        is_a_time = isinstance(field.initial, datetime | time)
        if callable(form.initial.get(field.name, field.field.initial)):
            continue
        if is_stored or not is_a_time:
            words = answer_in_words(answers.of_its_start(field))
            is_made_up = not is_stored and field.initial is not None
            label, start = f"{row_name}{field.label}", _spelling_in(field.field, field.initial)
            yield key_of(field), Start(label, start, words, is_made_up, not field.field.disabled)
    # A page posts these too, and so would put back a value that someone has changed since.
    for field in filter(_is_stored, form.hidden_fields()):
        start = _spelling_in(field.field, field.initial)
        yield key_of(field), Start(f"{row_name}{field.label}", start, None)


def _is_stored(field: forms.BoundField) -> bool:
    """Say whether a field starts from the subject or from a variable."""
    if isinstance(field.form, AnalystsForm):
        return field.name in field.form.stored_names
    present = getattr(field.form, "_present_values", {})
    return field.name in present and _is_the_same(field.field, field.initial, present[field.name])


def spelling(value: Any) -> str:
    """Return text that stands for a value exactly, but for trailing zeros and the time zone."""
    if isinstance(value, Decimal):
        is_whole = value.is_finite() and value == value.to_integral() and value.adjusted() < 30
        return str(int(value) if is_whole else value.normalize(_EXACT))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.tzinfo:
        return str(value - datetime.min.replace(tzinfo=UTC))  # A conversion could overflow.
    if isinstance(value, dict | list):
        return json.dumps(value, default=spelling, sort_keys=True)
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _spelling_in(field: forms.Field, value: Any, *, was_sent: bool = False) -> Any:
    """Spell a field's value as well as a page can carry it: with no microseconds, for one."""
    if isinstance(field, forms.BooleanField) and not isinstance(field, forms.NullBooleanField):
        return str(bool(value))
    if isinstance(field, forms.JSONField):
        return spelling([value])
    if isinstance(field, forms.ModelChoiceField):
        value = field.prepare_value(value)
    if isinstance(value, list | tuple | set | QuerySet):
        items = [_spelling_in(field, item) for item in value]
        is_a_choice = isinstance(field, forms.ChoiceField)
        return (sorted(items) if is_a_choice or isinstance(value, set) else items) or ""
    if isinstance(value, datetime | time):
        second = value.second if was_sent or _shows_seconds(field.widget) else 0
        value = value.replace(second=second, microsecond=0)
    if isinstance(value, Model):
        value = value.pk
    text = "" if value is None else spelling(value).replace("\r\n", "\n")
    return text.strip() if getattr(field, "strip", True) else text


def _shows_seconds(widget: forms.Widget) -> bool:
    if isinstance(widget, forms.SplitDateTimeWidget):
        widget = widget.widgets[1]
    pattern = getattr(widget, "format", None)
    return not pattern or bool(re.search("%[STXcrs]", str(pattern)))


def _is_the_same(field: forms.Field, one: Any, other: Any) -> bool:
    return bool(_spelling_in(field, one) == _spelling_in(field, other))


def posted_spelling(field: forms.BoundField) -> Any:
    """Spell what was posted for a field. An invalid value equals no starting value."""
    if field.data in field.field.empty_values:
        return _spelling_in(field.field, None)
    # A field of a form from a file puts back the seconds that its page did not show.
    is_as_sent = not isinstance(field.form, AnalystsForm)
    try:
        return _spelling_in(field.field, field.field.clean(field.data), was_sent=is_as_sent)
    except ValidationError:
        return _spelling_in(field.field, field.data)


@contextmanager
def keeping_the_untouched(form: forms.BaseForm) -> Iterator[None]:
    """Validate a form within this block, and a field that was not touched keeps its present value.

    That is a field that the data leaves out, or for which it repeats that value as a page shows it.
    """
    present = getattr(form, "_present_values", {})
    untouched = [
        field
        for field in form
        if field.name in present and not field.field.disabled
        if not isinstance(field.field, forms.FileField)
        if _is_left_out(field)
        or posted_spelling(field) == _spelling_in(field.field, present[field.name])
    ]
    subject = getattr(form, "instance", None)
    exact = {
        f.name: vars(subject)[f.name] for f in untouched if subject and f.name in vars(subject)
    }
    for field in untouched:
        _keep(field, present[field.name])
    yield
    # Cleaning has stripped their text. The form's own code may also have given them new values.
    for name, value in exact.items():
        if _is_the_same(form.fields[name], getattr(subject, name), value):
            setattr(subject, name, value)


def _keep(field: forms.BoundField, present: Any) -> None:
    """Have a field clean to its present value, also if a page shows that in another unit."""
    form, hook = field.form, f"clean_{field.name}"
    is_shown_as_another = not _is_the_same(field.field, field.initial, present)
    if is_shown_as_another and _is_left_out(field) and hasattr(form, hook):
        # The method expects what a page would send, and may convert that.
        setattr(form, hook, lambda: form.cleaned_data[field.name])
    start = _input_that_gives(field, present)
    # Django takes a disabled field's value from `initial`, and counts it as unchanged.
    field.field.disabled = True
    vars(field)["initial"] = form.initial[field.name] = start


def _input_that_gives(field: forms.BoundField, present: Any) -> Any:
    """Return what a field cleans to `present`. A site's own kind may take only a page's text."""
    own = field.field
    if type(own).__module__.startswith("django.forms."):
        return present
    inputs: list[Callable[[], Any]] = [
        lambda: present,
        lambda: field.data,
        lambda: own.prepare_value(present),
    ]
    for make in inputs:
        with suppress(ValidationError, AttributeError, TypeError, ValueError):
            if _is_the_same(own, own.clean(candidate := make()), present):
                return candidate
    return present


def _is_left_out(field: forms.BoundField) -> bool:
    """Say whether the data has no value for a field. A browser sends none for an unticked box."""
    data = field.form.data
    if field.field.widget.value_omitted_from_data(data, field.form.files, field.html_name):
        return True
    is_from_a_browser = isinstance(data, MultiValueDict) and not isinstance(data, Partial)
    if is_from_a_browser or field.html_name in data:
        return False
    has_parts = isinstance(field.field.widget, forms.MultiWidget | forms.SelectDateWidget)
    return not (has_parts and any(name.startswith(f"{field.html_name}_") for name in data))
