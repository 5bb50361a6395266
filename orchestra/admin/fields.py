"""The fields that the console's forms share. A mask is shown in place of a secret."""

import json
from typing import Any

from django import forms
from django.utils import formats
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from orchestra.core.values import codec
from orchestra.core.values.masking import refuse_masks
from orchestra.engine.arguments import MAX_REASON
from orchestra.exceptions import InvalidInput
from orchestra.formats.forms import numbers


class ObjectField(forms.CharField):
    """A JSON object in a text area. It refuses masks, which would be stored as values."""

    widget = forms.Textarea({"rows": 8, "class": "orchestra-json", "spellcheck": "false"})
    takes_masks = False
    _bound: forms.BoundField | None = None

    def get_bound_field(self, form: forms.BaseForm, field_name: str) -> forms.BoundField:
        self._bound = super().get_bound_field(form, field_name)
        return self._bound

    def clean(self, value: Any) -> Any:
        try:
            values = self.read(text := super().clean(value))
            self._refuse_doubtful_numbers(text)
            # Text that was copied from a page may hold a mask, which would be stored in place of
            # the secret.
            if not self.takes_masks:
                refuse_masks(values)
            return values
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from None

    def _refuse_doubtful_numbers(self, text: str) -> None:
        """Refuse a newly typed 2.500 where the page's language may have that mean 2500."""
        if self.widget.is_hidden or formats.get_format("DECIMAL_SEPARATOR") == ".":
            return
        prefilled = _fractions_in(self._bound.initial) if self._bound else []
        for typed in _fractions_in(text):
            if typed not in prefilled and (whole := numbers.readings(typed).get(",")):
                decimal = numbers.spelled(typed.rstrip("0").rstrip("."))
                message = gettext(
                    "In JSON, %(text)s means %(decimal)s. "
                    "Write %(whole)s, or %(text)s0 to keep the decimals."
                )
                raise InvalidInput(message % {"text": typed, "decimal": decimal, "whole": whole})

    def read(self, text: str) -> dict[str, Any]:
        return codec.read_object(text or "{}")


def _fractions_in(text: str | None) -> list[str]:
    """List the numbers with a point in valid JSON, as they are written."""
    found: list[str] = []
    json.loads((text or "null").lstrip("\ufeff"), parse_float=found.append)
    return found


class EditedObjectField(ObjectField):
    """For variables that were shown masked. Its form restores the values behind the masks."""

    takes_masks = True


class ResultField(ObjectField):
    """Any JSON value, which it gives as `{"result": value}`, or as `{}` if it is left empty."""

    widget = forms.Textarea({"rows": 3, "class": "orchestra-json", "spellcheck": "false"})

    def __init__(self, *, required: bool) -> None:
        help_text = _('JSON, such as 12, "text" or null. The function gets it from the step.')
        super().__init__(label=_("Result"), help_text=help_text, required=required)

    def read(self, text: str) -> dict[str, Any]:
        return codec.decode_object({"result": codec.read_json(text)} if text else {})


class SeveralFilesField(forms.Field):
    """Cleans to a list of uploaded files."""

    class Widget(forms.FileInput):
        allow_multiple_selected = True

    widget = Widget


def reason_field() -> forms.CharField:
    return forms.CharField(
        label=_("Reason"),
        help_text=_("It is kept in the history."),
        max_length=MAX_REASON,
        required=False,
        widget=forms.Textarea({"rows": 2}),
    )
