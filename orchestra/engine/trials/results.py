"""The forms in which an author says what a step returns, or what a message brings."""

import json
from contextlib import suppress
from decimal import Decimal
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from orchestra.designs import blueprint as parts
from orchestra.designs import fields, people
from orchestra.designs.setting import Setting
from orchestra.designs.uploads import unknowns
from orchestra.designs.values import Field
from orchestra.engine.arguments import storable_key
from orchestra.engine.trials.prompts import MAX_PEOPLE
from orchestra.formats.forms import numbers
from orchestra.words import name_of, spoken


class _AnyValue(numbers.TypedNumber, forms.CharField):
    """Reads a number, true, false or a list as JSON would, and anything else as text."""

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        with suppress(ValueError, RecursionError):
            return json.loads(text, parse_float=Decimal)
        return text or None


class ResultForm(forms.Form):
    def __init__(self, setting: Setting, tenant: str, node_id: str, data: Any = None) -> None:
        super().__init__(data, prefix="result", label_suffix="")
        self._node_id = node_id
        self._tenant = tenant
        self._is_uploaded = setting.blueprint.upload is not None
        node = setting.shape.nodes.get(node_id)
        for field in _set_by(setting, node) if node else ():
            self.fields[field.path] = self._input_for(field)

    def result(self) -> Any:
        """Return what the valid form says, as a step would return it."""
        values = {name: None if value == "" else value for name, value in self.cleaned_data.items()}
        if self._is_uploaded:  # A guess that is left empty must not wipe out a variable.
            values = {name: value for name, value in values.items() if value is not None}
        return values.get(self._node_id, values or None)

    def _input_for(self, field: Field) -> forms.Field:
        options: dict[str, Any] = {"label": field.label, "required": False}
        match field.type:
            case "number":
                return numbers.DecimalField(max_digits=30, **options)
            case "date":
                return forms.DateField(widget=forms.DateInput({"type": "date"}), **options)
            case "boolean":
                return forms.BooleanField(**options)
            case "choice":
                return forms.ChoiceField(choices=[("", "…"), *field.choices], **options)
            case "person":
                users = people.users_of(self._tenant).order_by("pk")[:MAX_PEOPLE]
                keys = {str(user.pk): storable_key(user.pk) for user in users}
                choices = [("", "…"), *((str(user.pk), name_of(user)) for user in users)]
                return forms.TypedChoiceField(choices=choices, coerce=keys.get, **options)
            case "text":
                return forms.CharField(**options)
        return _AnyValue(help_text=_("Text, a number, true or false."), **options)


def _set_by(setting: Setting, node: parts.Node) -> list[Field]:
    if isinstance(node, parts.Receive):
        return [Field(name, spoken(name), "other") for name in node.keeps]
    tool = setting.toolbox._steps.get(getattr(node, "tool", ""))
    declared = fields.results_of(tool, node) if tool else []
    # A file does not say what a message brings.
    is_open = setting.blueprint.upload and not declared
    return unknowns.tested_after(setting, node.id) if is_open else declared
