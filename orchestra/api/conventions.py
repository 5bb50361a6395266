"""The API's own formats, in place of those that DRF would take from the site's settings."""

from typing import Any

from django.db import models
from rest_framework import ISO_8601, negotiation, parsers, renderers, serializers
from rest_framework.settings import DEFAULTS, APISettings

STOCK_SETTINGS = APISettings(DEFAULTS)


class Negotiation(negotiation.DefaultContentNegotiation):
    settings = STOCK_SETTINGS


class JSONParser(parsers.JSONParser):
    strict = True


class JSONRenderer(renderers.JSONRenderer):
    ensure_ascii = False
    compact = True
    strict = True


class Day(serializers.DateField):
    format = ISO_8601
    input_formats = [ISO_8601]


class Moment(serializers.DateTimeField):
    format = ISO_8601
    input_formats = [ISO_8601]

    def to_internal_value(self, value: Any) -> Any:
        # Parse a time. One that overflows a `datetime` is a validation error, and not a crash.
        try:
            return super().to_internal_value(value)
        except OverflowError:
            self.fail("overflow")


class RowOut(serializers.ModelSerializer):
    serializer_field_mapping = {
        **serializers.ModelSerializer.serializer_field_mapping,
        models.DateField: Day,
        models.DateTimeField: Moment,
    }
