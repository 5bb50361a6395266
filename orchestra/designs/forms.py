"""The forms that an author builds. They are Camunda Forms, as JSON data."""

import json
from collections.abc import Iterator
from typing import Any

from orchestra.designs.blueprint import Form, ValueType
from orchestra.designs.values import Field
from orchestra.formats.forms.files import FormFile, read_json

EMPTY: Form = {"type": "default", "components": []}
PERSON = {"orchestra": "person"}  # The `properties` of a select that offers the tenant's users.

_TYPES: dict[str, ValueType] = {
    "textfield": "text",
    "textarea": "text",
    "number": "number",
    "datetime": "date",
    "checkbox": "boolean",
    "radio": "choice",
    "select": "choice",
    "filepicker": "file",
    "dynamiclist": "list",
}


def read(form: Form) -> FormFile:
    return read_json(json.dumps(form))


def fields_of(form: Form | None) -> Iterator[Field]:
    """Yield the variables that a form sets. What cannot be read as a field is passed over."""
    components = (form or EMPTY).get("components")
    for component in components if isinstance(components, list) else ():
        if isinstance(component, dict) and (field := _field_of(component)):
            yield field


def component_of(form: Form | None, key: str) -> dict[str, Any] | None:
    """Return the top-level component that sets a variable, or None."""
    components = (one for one in (form or EMPTY).get("components", ()) if isinstance(one, dict))
    return next((one for one in components if key in (one.get("key"), one.get("path"))), None)


def _field_of(component: dict[str, Any]) -> Field | None:
    key = component.get("key") or component.get("path")
    type = _TYPES.get(str(component.get("type")))
    if not (isinstance(key, str) and key.isidentifier() and type):
        return None
    label = str(component.get("label") or component.get("dateLabel") or key)
    if component.get("properties") == PERSON:
        return Field(key, label, "person")
    if type == "list":
        return Field(key, label, type, columns=tuple(fields_of(component)))
    values = component.get("values")
    options = [one for one in values if isinstance(one, dict)] if isinstance(values, list) else []
    if options and all(isinstance(option.get("value"), bool) for option in options):
        return Field(key, label, "boolean")
    choices = tuple((str(option.get("value")), str(option.get("label"))) for option in options)
    return Field(key, label, type, choices)
