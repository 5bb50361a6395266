"""What someone has typed into a form and not yet sent."""

import json
from typing import Any

from django.forms import FileField
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict

from orchestra.engine.forms.building import AnyForm, is_formset
from orchestra.formats.forms import AnalystsForm
from orchestra.models.fields import digest


def typed_into(form: AnyForm | None) -> dict[str, Any]:
    """Return what the user has changed in a bound form, without files, to save as a draft."""
    if form is None:
        return {}
    if isinstance(form, AnalystsForm):
        return form.draft()
    if is_formset(form):
        # A formset is kept as it was posted, since its rows and their count belong together.
        return _formset_draft(form) if form.has_changed() else {}
    return {
        field.name: field.field.bound_data(field.data, field.initial)
        for field in form
        if field.name in form.changed_data and not isinstance(field.field, FileField)
    }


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
