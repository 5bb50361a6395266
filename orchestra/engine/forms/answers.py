"""What a form was answered with, in words, for the story of a request.

Each answer is a dict with a `label` and a `value`. An edit also has the `old` value, and `files`
lists stored files. Secrets are masked here, so the history never holds them.
"""

from pathlib import PurePosixPath
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Model
from django.db.models.fields.files import FieldFile
from django.utils.choices import flatten_choices
from django.utils.translation import gettext as _

from orchestra.core.values import storable_text
from orchestra.core.values.masking import MASK
from orchestra.engine.forms.building import AnyForm, is_formset
from orchestra.engine.forms.masking import is_secret_field
from orchestra.words import in_words

Answer = dict[str, Any]
MAX_ANSWER_LENGTH = 10_000
MAX_ANSWERS = 200


def of_form(form: AnyForm, stored: dict[str, Any], *, as_edits: bool) -> list[Answer]:
    """Describe a valid form. `stored` is its data as it is kept, with the names of its files."""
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
    for field in _shown_fields(form):
        answer: Answer = {"label": str(field.label), "value": _initial_text(field)}
        if (
            isinstance(field.field, forms.FileField)
            and field.initial
            and not is_secret_field(field)
        ):
            names = field.initial if isinstance(field.initial, list) else [field.initial]
            answer |= {"value": "", "files": [_reference(field, str(name)) for name in names]}
            answer["variable"] = field.name.partition(".")[0]
        if answer["value"] or "files" in answer:
            answers.append(answer)
    return answers


def _of_fields(form: forms.BaseForm, stored: dict[str, Any], *, as_edits: bool) -> list[Answer]:
    """Describe the fields that were filled in, or with `as_edits`, those that were changed."""
    answers = []
    for field in _shown_fields(form):
        if as_edits and field.name not in form.changed_data:
            continue
        value = _display_text(field, form.cleaned_data.get(field.name))
        answer: Answer = {"label": storable_text(str(field.label), 200), "value": value}
        if as_edits:
            answer["old"] = _initial_text(field)
        if isinstance(field.field, forms.FileField) and value and not is_secret_field(field):
            names = stored.get(field.name)
            names = names if isinstance(names, list) else [names]
            answer |= {"value": "", "files": [_reference(field, name) for name in names if name]}
        if value or as_edits:
            answers.append(answer)
    return answers


def _of_rows(formset: AnyForm, stored: list[dict[str, Any]]) -> list[Answer]:
    """Describe the rows that a formset removed, edited and added."""
    answers: list[Answer] = []
    for row in formset.deleted_forms:
        if row in formset.initial_forms:
            old = " · ".join(filter(None, map(_initial_text, _shown_fields(row))))
            answers.append({"label": _("Removed"), "value": "", "old": old})
    for row, data in zip(kept_rows(formset), stored, strict=True):
        if row in formset.initial_forms:
            name = next(map(_initial_text, _shown_fields(row)), "")[:60]
            for edit in _of_fields(row, data, as_edits=True):
                answers.append(edit | {"label": f"{name}: {edit['label']}"})
        else:
            fields = _of_fields(row, data, as_edits=False)
            value = " · ".join(f"{f['label']}: {f['value']}" for f in fields if f["value"])
            files = [file for field in fields for file in field.get("files", ())]
            answers.append({"label": _("Added"), "value": value, "files": files})
    return answers


def kept_rows(formset: AnyForm) -> list[Any]:
    """List a valid formset's rows, less those that are blank or to be deleted."""
    rows = formset.ordered_forms if formset.can_order else formset.forms
    deleted = set(formset.deleted_forms)
    return [row for row in rows if row.cleaned_data and row not in deleted]


def _shown_fields(form: forms.BaseForm) -> list[forms.BoundField]:
    """List a form's visible fields, less those that a formset adds to delete and order rows."""
    return [field for field in form.visible_fields() if field.name not in ("DELETE", "ORDER")]


def _reference(field: forms.BoundField, name: str) -> dict[str, str]:
    """Say where a file is: in the default storage, or in that of a model's field."""
    subject = getattr(field.form, "instance", None)
    own = getattr(subject, field.name, None)
    if isinstance(subject, Model) and isinstance(own, FieldFile) and own.name == name:
        return {"name": name, "field": f"{subject._meta.label}.{field.name}"}
    return {"name": name}


def _initial_text(field: forms.BoundField) -> str:
    """Return the display text of the value with which a field began."""
    old = field.initial
    if isinstance(field.field, forms.FileField) and isinstance(old, str):
        old = PurePosixPath(old).name
    is_choice = isinstance(field.field, forms.ModelChoiceField)
    if is_choice and old is not None and not isinstance(old, Model | list):
        try:
            old = field.field.to_python(old)
        except ValidationError:
            return str(old)  # It is no longer among the choices.
    return _display_text(field, old)


def _display_text(field: forms.BoundField, value: Any) -> str:
    """Return a field's value as a reader sees it, with choices as labels and secrets masked."""
    if isinstance(field.field, forms.FileField) and not value:
        return ""
    if value is None or value == "":
        return ""
    if is_secret_field(field):
        return MASK
    labels = {}
    choices: Any = getattr(field.field, "choices", None)
    if choices is not None and not isinstance(field.field, forms.ModelChoiceField):
        pairs: Any = flatten_choices(choices)
        labels = {str(key): str(label) for key, label in pairs}
    return storable_text(in_words(value, labels), MAX_ANSWER_LENGTH)
