"""Django's XML format for fixtures, but the text in orchestra's own rows comes back exactly.

XML cannot hold most control characters, a parser turns a carriage return into a line feed, and
Django strips each value that it loads. Text that would suffer is written as a marked JSON string.
"""

import json
import re
from copy import copy
from typing import Any

from django.core import serializers
from django.core.serializers import xml_serializer
from django.db import models

from orchestra.models.base import EngineModel

_MARK = "orchestra-json:"
_LOST_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def register() -> None:
    """Make this module the format `xml`, unless the site has its own."""
    if serializers.get_serializer("xml") is xml_serializer.Serializer:
        serializers.register_serializer("xml", __name__)


def _text_of(row: models.Model, field: Any) -> str:
    """Return the value of a text column of one of orchestra's rows, or else the empty text."""
    is_ours = isinstance(row, EngineModel) and isinstance(
        field, models.CharField | models.TextField
    )
    return (is_ours and getattr(row, field.attname)) or ""


class Serializer(xml_serializer.Serializer):
    def handle_field(self, obj: models.Model, field: Any) -> None:
        text = _text_of(obj, field)
        if text != text.strip() or text.startswith(_MARK) or _LOST_IN_XML.search(text):
            obj = copy(obj)
            setattr(obj, field.attname, _MARK + json.dumps(text))
        super().handle_field(obj, field)


class Deserializer(xml_serializer.Deserializer):
    def __next__(self) -> Any:
        loaded = super().__next__()
        row = loaded.object
        for field in row._meta.fields:
            if (text := _text_of(row, field)).startswith(_MARK):
                setattr(row, field.attname, json.loads(text.removeprefix(_MARK)))
        return loaded
