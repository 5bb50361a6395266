"""The kinds of value that a document holds, each with its check."""

import json
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationInfo

from orchestra.core import expressions, values
from orchestra.core.values import codec
from orchestra.core.values.durations import parse_duration, parse_period
from orchestra.core.values.mistakes import Mistake, show
from orchestra.exceptions import InvalidInput

# The context in which a draft is validated. It is held to more than a stored version is.
FROM_A_DRAFT = "draft"
MAX_NAME = 200


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Function(Frozen):
    """Python that stands for an expression. It is bound by workflow, node and this role."""

    role: str


class Computed(Frozen):
    """A list of people that an expression gives: users by login or key, or groups by name."""

    expression: "Expr"


def _name(value: object) -> str:
    if not (isinstance(value, str) and value.isprintable() and 0 < len(value) <= MAX_NAME):
        hint = f"Give 1 to {MAX_NAME} printable characters."
        raise Mistake(f"{show(value)} cannot be a name", hint)
    # This gives the plain text of a subclass, such as a `TextChoices` member.
    return str.__str__(value)


def _expression(value: object, info: ValidationInfo) -> object:
    """Return the value if it is an expression that parses or a `Function`, or raise `Mistake`."""
    if isinstance(value, str):
        (expressions.checked if info.context == FROM_A_DRAFT else expressions.parse)(value)
    elif not isinstance(value, Function | dict):
        # A dict is a `Function` as a stored document has it.
        raise Mistake(f"{show(value)} is not an expression", "Give text or a function of Context.")
    return value


def _listed(value: object) -> object:
    """Validate a list of names and drop repeats. A set is sorted, so that the hash is stable."""
    if isinstance(value, Function | Computed | dict):
        return value
    if not isinstance(value, list | tuple | set | frozenset):
        raise Mistake(f"{show(value)} is not a list", f"Write [{show(value)}].")
    names = [_name(item) for item in value]
    return tuple(sorted(names) if isinstance(value, set | frozenset) else dict.fromkeys(names))


def _encoded(value: object) -> object:
    """Encode initial variables as JSON text with sorted keys. Text is taken as already encoded."""
    if isinstance(value, str):
        return value
    try:
        return json.dumps(codec.encode(values.clean_variables(value)), sort_keys=True)
    except InvalidInput as error:
        raise Mistake(str(error).rstrip("."), "Give a dict of storable values.") from None


def _seconds(duration: timedelta) -> str:
    """Write a duration in ISO 8601 with seconds only, as in "PT90S"."""
    return f"PT{duration.total_seconds():f}".rstrip("0").rstrip(".") + "S"


Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
People = Annotated[tuple[str, ...] | Function | Computed, BeforeValidator(_listed)]
Count = Annotated[int, Field(ge=1, le=1_000_000, strict=True)]
Expr = Annotated[str | Function, BeforeValidator(_expression)]
Span = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(_seconds)]
Period = Annotated[timedelta, BeforeValidator(parse_period), PlainSerializer(_seconds)]
# Text, so that the order in which a database returns keys cannot change the hash.
EncodedVariables = Annotated[str, BeforeValidator(_encoded)]
Raw = dict[str, Any]


def person_key(role: str, person: Any) -> str:
    """Return a group's name if `role` is "groups", and else a user's primary key, as text.

    `person` may be a model object, or the name or key itself.
    """
    return str(getattr(person, "name" if role == "groups" else "pk", person))
