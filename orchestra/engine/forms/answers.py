"""What a form was answered with, as the history keeps it.

Each answer is a dict with the field's `name` and `label`, and a `value` of a storable type. Where
people read something else, such as a choice's label, that is in `text`. An edit also has `old` and
perhaps `old_text`, a formset's row has `parts`, and `files` lists stored files. Secrets are masked
here, so the history never holds them. `words.answer_in_words` formats an answer for its reader.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from math import isfinite
from pathlib import PurePosixPath
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import ValidationError
from django.core.files import File
from django.db.models import Model
from django.db.models.fields.files import FieldFile
from django.utils.choices import flatten_choices
from django.utils.functional import Promise
from django.utils.translation import gettext as _

from orchestra.core.values import storable_text
from orchestra.core.values.masking import MASK, masked
from orchestra.engine.forms.building import AnyForm, is_formset
from orchestra.engine.forms.masking import is_secret_field
from orchestra.formats.forms.people import PersonField
from orchestra.words import answer_in_words, as_the_site, in_words

Answer = dict[str, Any]
MAX_ANSWER_LENGTH = 10_000
MAX_ANSWERS = 200


def of_form(form: AnyForm, stored: dict[str, Any], *, as_edits: bool) -> list[Answer]:
    """Describe a valid form. `stored` is its data as it is kept, with the names of its files."""
    with as_the_site():
        if is_formset(form):
            answers = _of_rows(form, stored[form.prefix])
        else:
            answers = _of_fields(form, stored, as_edits=as_edits)
        if (excess := len(answers) - MAX_ANSWERS) > 0:
            answers[MAX_ANSWERS:] = [{"label": "…", "value": _("and %d more") % excess}]
    return answers


def of_subject(form: forms.BaseForm) -> list[Answer]:
    """Describe what an unbound form starts from: its object, or its `initial`.

    An answer that has files also names their `variable`.
    """
    answers = []
    for field in shown_fields(form):
        answer = of_its_start(field)
        if _has_files(field, answer):
            names = field.initial if isinstance(field.initial, list) else [field.initial]
            answer = _with_files(field, map(str, names))
            answer["variable"] = field.name.partition(".")[0]
        if not _is_blank(answer):
            answers.append(answer)
    return answers


def _of_fields(form: forms.BaseForm, stored: dict[str, Any], *, as_edits: bool) -> list[Answer]:
    """Describe the fields that were filled in, or with `as_edits`, those that were changed."""
    answers = []
    for field in shown_fields(form):
        if as_edits and field.name not in form.changed_data:
            continue
        answer = _of_a_value(field, form.cleaned_data.get(field.name))
        if _has_files(field, answer):
            names = stored.get(field.name)
            answer = _with_files(field, filter(None, names if isinstance(names, list) else [names]))
        if as_edits:
            answer |= _as_old(of_its_start(field))
        if as_edits or not _is_blank(answer):
            answers.append(answer)
    return answers


def _as_old(answer: Answer) -> Answer:
    """Return the keys by which an edit gives this answer as its old value."""
    old = {"old": answer["value"]}
    return old | {"old_text": answer["text"]} if "text" in answer else old


def _of_rows(formset: AnyForm, stored: list[dict[str, Any]]) -> list[Answer]:
    """Describe the rows that a formset removed, edited and added."""
    answers: list[Answer] = []
    for row in formset.deleted_forms:
        if row in formset.initial_forms:
            parts = [part for part in map(of_its_start, shown_fields(row)) if not _is_blank(part)]
            answers.append({"label": _("Removed"), "value": "", "old": "", "old_parts": parts})
    for row, data in zip(kept_rows(formset), stored, strict=True):
        if row in formset.initial_forms:
            for edit in _of_fields(row, data, as_edits=True):
                answers.append(edit | {"label": f"{name_of_row(row)}: {edit['label']}"})
        else:
            fields = _of_fields(row, data, as_edits=False)
            parts = [field for field in fields if "files" not in field]
            files = [file for field in fields for file in field.get("files", ())]
            answers.append({"label": _("Added"), "value": "", "parts": parts, "files": files})
    return answers


def name_of_row(row: forms.BaseForm) -> str:
    """Name a formset's row by the value with which its first field began."""
    return next((answer_in_words(of_its_start(field)) for field in shown_fields(row)), "")[:60]


def kept_rows(formset: AnyForm) -> list[Any]:
    """List a valid formset's rows, less those that are blank or to be deleted."""
    rows = formset.ordered_forms if formset.can_order else formset.forms
    deleted = set(formset.deleted_forms)
    return [row for row in rows if row.cleaned_data and row not in deleted]


def shown_fields(form: forms.BaseForm) -> list[forms.BoundField]:
    """List a form's visible fields, less those that a formset adds to delete and order rows."""
    return [field for field in form.visible_fields() if field.name not in ("DELETE", "ORDER")]


def _is_blank(answer: Answer) -> bool:
    return answer["value"] in (None, "", [], {}) and "files" not in answer


def _has_files(field: forms.BoundField, answer: Answer) -> bool:
    is_for_files = isinstance(field.field, forms.FileField)
    return is_for_files and not _is_blank(answer) and not is_secret_field(field)


def _with_files(field: forms.BoundField, names: Iterable[str]) -> Answer:
    return _named(field) | {"value": "", "files": [_reference(field, name) for name in names]}


def _reference(field: forms.BoundField, name: str) -> dict[str, str]:
    """Say where a file is: in the default storage, or in that of a model's field."""
    subject = getattr(field.form, "instance", None)
    own = getattr(subject, field.name, None)
    if isinstance(subject, Model) and isinstance(own, FieldFile) and own.name == name:
        return {"name": name, "field": f"{subject._meta.label}.{field.name}"}
    return {"name": name}


def _named(field: forms.BoundField) -> Answer:
    return {"name": field.name, "label": storable_text(str(field.label), 200)}


def of_its_start(field: forms.BoundField) -> Answer:
    """Describe the value with which a field began."""
    old = field.initial
    if isinstance(field.field, forms.FileField) and isinstance(old, str):
        old = PurePosixPath(old).name
    return _of_a_value(field, _with_objects(field, old))


def of_a_stored_value(field: forms.BoundField, value: Any) -> Answer:
    """Do as `described` does for a variable that a field has set. Nothing is masked."""
    return _described_by(field, _with_objects(field, value))


def _with_objects(field: forms.BoundField, value: Any) -> Any:
    """Replace the keys in a model choice's value with their objects, if those are still offered."""
    is_loaded = any(
        isinstance(one, Model) for one in (value if isinstance(value, list) else [value])
    )
    if isinstance(field.field, forms.ModelChoiceField) and value is not None and not is_loaded:
        with suppress(ValidationError):
            return field.field.to_python(value)
    return value


def _of_a_value(field: forms.BoundField, value: Any) -> Answer:
    """Describe one value of a field, with its secrets masked and a long one cut."""
    if value in (None, "") or (isinstance(field.field, forms.FileField) and not value):
        return _named(field) | {"value": ""}
    if is_secret_field(field):
        return _named(field) | {"value": MASK}
    answer = _described_by(field, value)
    answer["value"] = masked(answer["value"])
    if len(words := in_words(answer["value"])) > MAX_ANSWER_LENGTH:
        answer["value"] = storable_text(words, MAX_ANSWER_LENGTH)
    return _named(field) | answer


def _described_by(field: forms.BoundField, value: Any) -> Answer:
    if isinstance(field.field, PersonField) and value not in (None, ""):
        name = field.field.roster.name_for(str(value))
        return {"value": plain(value), "text": storable_text(name, MAX_ANSWER_LENGTH)}
    return described(value, _choices_of(field))


def _choices_of(field: forms.BoundField) -> Iterable[Any]:
    if isinstance(field.field, forms.ModelChoiceField):
        return ()
    return flatten_choices(getattr(field.field, "choices", None) or ())


def described(value: Any, choices: Iterable[Any]) -> Answer:
    """Return a value in a storable type, with the `text` that people read if that differs."""
    items = list(value) if _is_several(value) else [value]
    answer: Answer = {"value": plain(items if _is_several(value) else value)}
    labels = {str(key): str(label) for key, label in choices if key not in (None, "")}
    if any(isinstance(item, Model) for item in items):
        answer["text"] = storable_text(", ".join(map(str, items)), MAX_ANSWER_LENGTH)
    elif any(str(item) in labels for item in items):
        text = storable_text(in_words(items, labels), MAX_ANSWER_LENGTH)
        answer |= {"text": text, "is_a_choice": True}
    return answer


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(
        value, str | bytes | Promise | Mapping | File
    )


def plain(value: Any) -> Any:
    """Convert any value to a storable type: an object to its key, and at worst to its text."""
    if isinstance(value, Model | Enum):
        return plain(value.pk if isinstance(value, Model) else value.value)
    if value is None or isinstance(value, int | date | timedelta | UUID):
        return value
    if isinstance(value, float | Decimal) and (isfinite(value) or Decimal(value).is_finite()):
        return value
    if isinstance(value, Mapping):
        return {plain(str(name)): plain(item) for name, item in value.items()}
    if _is_several(value):
        # A set's order differs from one process to the next.
        return [plain(one) for one in (sorted(value, key=str) if isinstance(value, set) else value)]
    if isinstance(value, File):
        value = PurePosixPath(str(value.name)).name
    text = value.isoformat() if isinstance(value, time) else str(value)
    return storable_text(str.__str__(text), len(text))
