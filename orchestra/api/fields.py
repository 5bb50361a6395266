"""What several routes take or give."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from orchestra.engine.arguments import MAX_REASON
from orchestra.exceptions import InvalidInput
from orchestra.values import codec, storable_text
from orchestra.values.masking import masked
from orchestra.values.mistakes import suggest


@extend_schema_field(OpenApiTypes.OBJECT)
class Values(serializers.Field):
    """JSON in which a decimal, say, is `{"$decimal": "9.50"}`."""

    def to_internal_value(self, data: Any) -> Any:
        try:
            return codec.decode_object(data)
        except InvalidInput as error:
            raise serializers.ValidationError(storable_text(str(error), 2_000)) from None

    def to_representation(self, value: Any) -> Any:
        return codec.encode(masked(value))


def text(limit: int = 200, **options: Any) -> Any:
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


class WithVariables(Reason):
    variables = Values(required=False)
