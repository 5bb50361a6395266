"""What someone has typed into a form and not yet sent."""

import json
from typing import Any

from django.forms import BaseForm, BaseModelFormSet, BoundField, FileField
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict

from orchestra.engine.facts.revisions import Revision
from orchestra.engine.forms import starting_values
from orchestra.engine.forms.building import AnyForm, is_formset
from orchestra.formats.forms import AnalystsForm
from orchestra.models.fields import digest


def typed_into(form: AnyForm | None, revision: Revision | None) -> dict[str, Any]:
    """Return what the user has changed in a bound form, without files, to save as a draft.

    The page's `revision` tells which values the user was shown, which may not be the present ones.
    """
    if form is None:
        return {}
    if isinstance(form, AnalystsForm):
        typed = form.draft().items()
        return {k: v for k, v in typed if k not in form.fields or _is_touched(form[k], revision)}
    if isinstance(form, BaseModelFormSet):
        return _edits_of_rows(form, revision)
    if is_formset(form):
        # A formset is kept as it was posted, since its rows and their count belong together.
        return _formset_draft(form) if form.has_changed() else {}
    return _typed_fields(form, revision)


def _typed_fields(form: BaseForm, revision: Revision | None) -> dict[str, Any]:
    return {
        field.name: field.field.bound_data(field.data, field.initial)
        for field in form
        if not isinstance(field.field, FileField) and _is_touched(field, revision)
    }


def _is_touched(field: BoundField, revision: Revision | None) -> bool:
    """Say whether a posted value is neither the field's present one nor the one that it showed."""
    if field.name not in field.form.changed_data:
        return False
    key = starting_values.key_of(field)
    return (
        revision is None
        or revision.differs(key, starting_values.posted_spelling(field)) is not False
    )


def _edits_of_rows(formset: AnyForm, revision: Revision | None) -> dict[str, Any]:
    """Return the rows that were added, and only the touched fields of the stored rows."""
    key = formset.model._meta.pk.name
    rows = []
    for row in formset.forms:
        if not (typed := _typed_fields(row, revision)):
            continue
        if row not in formset.initial_forms:
            rows.append(
                {field.name: field.data for field in row.visible_fields() if _is_text(field)}
            )
        elif not row.instance._state.adding:  # Otherwise someone has deleted it since.
            rows.append(typed | {key: str(row.instance.pk)})
    return {formset.prefix: rows} if rows else {}


def _is_text(field: BoundField) -> bool:
    return field.data is not None and not isinstance(field.field, FileField)


def _formset_draft(formset: AnyForm) -> dict[str, Any]:
    """Return all the posted values that belong to a formset, by their names in the HTML."""
    return {
        name: values[0] if len(values) == 1 else values
        for name, values in formset.data.lists()
        if name.startswith(f"{formset.prefix}-")
    }


def version_of(draft: dict[str, Any]) -> str:
    """Return a digest of a draft, by which a posted page says which draft it was made from."""
    return digest(json.dumps(draft, sort_keys=True, default=str))


def with_another_row(formset: AnyForm, posted: QueryDict) -> QueryDict:
    """Return the posted data with one more row in the formset, at its initial values."""
    data = posted.copy()
    count = min(formset.total_form_count() + 1, formset.max_num)
    data[f"{formset.prefix}-TOTAL_FORMS"] = str(count)
    # A field that is not posted would read as cleared, and the new row as one that was filled in.
    for field in formset.empty_form:
        name = field.html_name.replace("__prefix__", str(count - 1))
        if name not in data and field.value() is not None:
            data[name] = str(field.value())
    return data


def file_names(files: MultiValueDict[str, Any]) -> list[str]:
    """Return the uploaded files' names, so that a page can ask for the files again."""
    return [str(file.name) for _, uploads in files.lists() for file in uploads]


def rewound(files: MultiValueDict[str, Any]) -> MultiValueDict[str, Any]:
    """Seek each uploaded file back to its start, so that another form can read it."""
    for _, uploads in files.lists():
        for file in uploads:
            file.seek(0)
    return files
