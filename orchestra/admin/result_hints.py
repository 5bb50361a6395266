"""What a step's result looks like as JSON, for an operator who has to type one."""

import dataclasses
import inspect
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from django.utils.translation import gettext as _
from pydantic import BaseModel


def outline(hint: Any) -> str:
    """Return a type hint as an outline, such as `{"total": …} or null`, or "" for no hint."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is inspect.Parameter.empty or hint is Any:
        return ""
    if hint is NoneType:
        return "null"
    if origin in (Union, UnionType):
        return _(" or ").join(map(outline, arguments))
    if origin is list and arguments:
        return f"[{outline(arguments[0]) or '…'}, …]"
    if fields := _fields_of(hint):
        return "{" + ", ".join(f'"{name}": …' for name in fields) + "}"
    return hint.__name__ if isinstance(hint, type) else inspect.formatannotation(hint)


def _fields_of(hint: Any) -> list[str]:
    if dataclasses.is_dataclass(hint):
        return [field.name for field in dataclasses.fields(hint)]
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        return [field.alias or name for name, field in hint.model_fields.items()]
    return []
