"""What several routes take or give."""

import html
from itertools import islice
from typing import Any

from django.utils.choices import flatten_choices
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from orchestra.api.conventions import Moment
from orchestra.core.values import clean, codec, storable_text
from orchestra.core.values.masking import masked, refuse_masks
from orchestra.core.values.mistakes import suggest
from orchestra.engine.arguments import MAX_REASON
from orchestra.engine.forms.masking import shown_value
from orchestra.exceptions import InvalidInput
from orchestra.formats.forms import AnalystsForm
from orchestra.formats.forms.people import PersonField

MAX_CHOICES = 200


@extend_schema_field(OpenApiTypes.OBJECT)
class Values(serializers.Field):
    """JSON in which a decimal, say, is `{"$decimal": "9.50"}`."""

    def to_internal_value(self, data: Any) -> Any:
        try:
            values = codec.decode_object(data)
            if self.field_name != "data":  # `data` goes to a form, which restores masked values.
                refuse_masks(values)
            return values
        except InvalidInput as error:
            raise serializers.ValidationError(storable_text(str(error), 2_000)) from None

    def to_representation(self, value: Any) -> Any:
        return codec.encode(masked(value))


def text(limit: int = 200, **options: Any) -> Any:
    """Make a `CharField` that is optional by default, and keeps its whitespace."""
    options = {"required": False, "allow_blank": True, **options}
    return serializers.CharField(max_length=limit, trim_whitespace=False, **options)


class Strict(serializers.Serializer):
    """Refuses a field that it does not know, which would otherwise be lost in silence."""

    def validate(self, data: Any) -> Any:
        for name in self.initial_data:
            if name not in self.fields:
                raise serializers.ValidationError(
                    {storable_text(name, 200): suggest(name, self.fields)}
                )
        return data


class Reason(Strict):
    reason = text(MAX_REASON)


class RescheduleIn(Reason):
    at = Moment()


class WithVariables(Reason):
    variables = Values(required=False)


@extend_schema_field({"nullable": True})
class AnyValue(Values):
    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value({self.field_name: data})[self.field_name]


class ChoiceOut(serializers.Serializer):
    value = serializers.CharField()
    label = serializers.CharField()


class FieldOut(serializers.Serializer):
    """A field of a form."""

    name = serializers.CharField()
    label = serializers.CharField()
    type = serializers.CharField(help_text="The class of the field, such as DecimalField.")
    required = serializers.BooleanField()
    disabled = serializers.BooleanField(help_text="What is sent for it is ignored.")
    hidden = serializers.BooleanField(help_text="It applies only if other answers bring it up.")
    help_text = serializers.CharField()
    choices = ChoiceOut(many=True, help_text=f"The first {MAX_CHOICES}.")
    value = AnyValue(help_text="What it holds now.")


def describe_fields(form: Any) -> list[dict[str, Any]]:
    """Describe a form's fields for `FieldOut`.

    Last come the fields that an analyst's form file hides until other answers call for them.
    """
    hidden = form.hidden_for_now() if isinstance(form, AnalystsForm) else ()
    return [
        *(_describe(field, is_hidden=False) for field in form),
        *(_describe(field, is_hidden=True) for field in hidden),
    ]


def _describe(field: Any, *, is_hidden: bool) -> dict[str, Any]:
    help_text = str(field.help_text)
    if isinstance(field.form, AnalystsForm):
        help_text = html.unescape(help_text)  # It is plain text, escaped for Django's templates.
    return {
        "name": field.name,
        "label": str(field.label),
        "type": type(field.field).__name__,
        "required": field.field.required,
        "disabled": field.field.disabled,
        "hidden": is_hidden,
        "help_text": help_text,
        "choices": _choices(field.field),
        "value": value_of(field),
    }


def value_of(field: Any) -> Any:
    """Return a bound field's value, masked, in a form that JSON can carry."""
    value = shown_value(field)
    try:
        return clean(value, field.name)
    except InvalidInput:
        return str(value)  # Such as a file, which gives its name.


def _choices(field: Any) -> list[dict[str, str]]:
    choices = getattr(field, "choices", ())
    if isinstance(field, PersonField):
        choices = field.roster.everyone or ()
    pairs: Any = islice(flatten_choices(choices), MAX_CHOICES)
    return [{"value": str(value), "label": str(label)} for value, label in pairs if value != ""]
