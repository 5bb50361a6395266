"""One field of a form as its author sees it, read from and written to a Camunda component.

Camunda's `properties` hold what Camunda has no setting for. An imported component may have any
shape, so reading never fails: `form_checks` says what is wrong with one.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import pgettext_lazy
from pydantic import ValidationError

from orchestra.designs import visibility
from orchestra.designs.blueprint import Condition, ValueType
from orchestra.designs.values import Field
from orchestra.formats.forms.conversions import as_text, to_number

Component = dict[str, Any]
Place = tuple[int, ...]  # A question's position in its form, and then a column's in its list.
Kind = Literal[
    "text", "long_text", "number", "date", "yes_or_no", "choice", "person", "file", "list", "other"
]

PERSON = {"orchestra": "person"}  # In the `properties` of a select that offers the tenant's users.
SHOWN_IF = "shownIf"  # The property with the rows from which `conditional.hide` was compiled.

KINDS = {
    "text": pgettext_lazy("kind of question", "Text"),
    "long_text": pgettext_lazy("kind of question", "Long text"),
    "number": pgettext_lazy("kind of question", "Number"),
    "date": pgettext_lazy("kind of question", "Date"),
    "yes_or_no": pgettext_lazy("kind of question", "Yes or no"),
    "choice": pgettext_lazy("kind of question", "Choice"),
    "person": pgettext_lazy("kind of question", "Person"),
    "file": pgettext_lazy("kind of question", "File"),
    "list": pgettext_lazy("kind of question", "List of rows"),
}
_COMPONENTS: dict[Kind, Component] = {
    "text": {"type": "textfield"},
    "long_text": {"type": "textarea"},
    "number": {"type": "number"},
    "date": {"type": "datetime", "subtype": "date"},
    "choice": {"type": "select"},
    "yes_or_no": {"type": "radio"},
    "person": {"type": "select"},
    "file": {"type": "filepicker"},
    "list": {"type": "dynamiclist", "isRepeating": True, "allowAddRemove": True},
}
_VALUE_TYPES: dict[str, ValueType] = {"long_text": "text", "yes_or_no": "boolean"}
# The names in `validate` of the lower and the upper limit.
_LIMITS = {
    "number": ("min", "max"),
    "text": ("minLength", "maxLength"),
    "long_text": ("minLength", "maxLength"),
}
# For each kind that has one, its setting that is on or off, with the value for on.
_SWITCHES: dict[str, tuple[str, Any]] = {
    "number": ("decimalDigits", 0),
    "date": ("disallowPassedDates", True),
    "file": ("multiple", True),
}


class Option(NamedTuple):
    value: str  # It is made once, so that a condition survives a change of the label.
    label: str


@dataclass(frozen=True)
class Question:
    key: str
    kind: Kind
    label: str
    help: str = ""
    is_required: bool = False
    least: Decimal | None = None  # A number's value, or a text's length.
    most: Decimal | None = None
    switch: bool = False  # Only whole numbers, no dates in the past, or several files.
    file_types: str = ""
    options: tuple[Option, ...] = ()
    shown_if: Condition = Condition()  # noqa: RUF009


def components_of(holder: Any) -> list[Component]:
    """List the components of a form or of a list. One that is no object is given as empty."""
    given = holder.get("components") if isinstance(holder, dict) else None
    return [one if isinstance(one, dict) else {} for one in _as(list, given)]


def each_in(form: Any) -> Iterator[tuple[Place, Component]]:
    """Yield a form's components in order, with the columns of each list after that list."""
    for position, component in enumerate(components_of(form)):
        yield (position,), component
        if kind_of(component) == "list":
            yield from (((position, at), one) for at, one in enumerate(components_of(component)))


def kind_of(component: Component) -> Kind:
    type = component.get("type")
    if type == "select" and _as(dict, component.get("properties")).get("orchestra") == "person":
        return "person"
    if type in ("radio", "select"):
        given = [_as(dict, one).get("value") for one in _as(list, component.get("values"))]
        return "yes_or_no" if given and all(isinstance(one, bool) for one in given) else "choice"
    if type == "datetime" and component.get("subtype") not in (None, "date"):
        return "other"
    return next((kind for kind, base in _COMPONENTS.items() if base["type"] == type), "other")


def read(component: Component) -> Question:
    kind = kind_of(component)
    key = str(component.get("path" if kind == "list" else "key") or "")
    validate = _as(dict, component.get("validate"))
    least, most = (to_number(validate.get(name)) for name in _LIMITS.get(kind, ("", "")))
    switch, on = _SWITCHES.get(kind, ("", True))
    rules = _as(dict, component.get("properties")) if kind == "list" else validate
    label = component.get("dateLabel") or component.get("label") or component.get("text")
    return Question(
        key=key,
        kind=kind,
        label=plain(label) or key or str(component.get("type", "…")),
        help=plain(component.get("description")),
        is_required=rules.get("required") in (True, "true"),
        least=least,
        most=most,
        switch=component.get(switch) == on,
        file_types=plain(component.get("accept")),
        options=tuple(map(_option, _as(list, component.get("values")))) if kind == "choice" else (),
        shown_if=_shown_if(component),
    )


def field_of(component: Component) -> Field | None:
    """Describe the variable that a component sets, or return None if it sets none."""
    question = read(component)
    if not question.key.isidentifier():
        return None
    type: Any = _VALUE_TYPES.get(question.kind, question.kind)
    if component.get("type") == "checkbox":
        type = "boolean"
    elif component.get("serializeToString"):
        type = "text"
    columns = filter(None, map(field_of, components_of(component))) if type == "list" else ()
    return Field(question.key, question.label, type, question.options, tuple(columns))


def written(question: Question, component: Component | None = None) -> Component:
    """Return `component` with what `question` changes of it, or else a new component.

    Unless its kind changes, a component keeps the settings that the builder does not know.
    """
    old = component or {}
    new = _settings_of(question)
    if not old or kind_of(old) != question.kind:
        made = _COMPONENTS[question.kind] | _patched({}, {}, new)
        return made | {"components": []} if question.kind == "list" else made
    return _patched(old, _settings_of(read(old)), new)


def _settings_of(question: Question) -> Component:
    """Write a question's settings, with None for each that is off."""
    kind = question.kind
    condition = question.shown_if
    properties = {SHOWN_IF: condition.model_dump_json() if condition.rows else None}
    validate: Component = {}
    settings: Component = {
        "path" if kind == "list" else "key": question.key,
        "label": _literal(question.label),
        "conditional": {"hide": visibility.hide_for(condition)},
        "properties": properties,
        "validate": validate,
    }
    if kind == "list":
        properties["required"] = "true" if question.is_required else None
        return settings
    settings["description"] = _literal(question.help)
    validate["required"] = question.is_required or None
    if kind in _LIMITS:
        validate |= zip(_LIMITS[kind], map(_as_json, (question.least, question.most)), strict=True)
    if kind in _SWITCHES:
        name, on = _SWITCHES[kind]
        settings[name] = on if question.switch else None
    match kind:
        case "date":
            settings["dateLabel"] = settings["label"]
        case "file":
            settings["accept"] = _literal(question.file_types)
        case "person":
            properties |= PERSON
        case "choice":
            settings["values"] = [option._asdict() for option in question.options]
        case "yes_or_no":
            settings["values"] = [
                {"value": True, "label": _("Yes")},
                {"value": False, "label": _("No")},
            ]
    return settings


def _patched(given: Component, old: Component, new: Component) -> Component:
    """Copy `given`, with each setting that differs between `old` and `new` as `new` has it."""
    patched = dict(given)
    for name, value in new.items():
        if name in old and old[name] == value:
            continue
        inner = _as(dict, given.get(name)), old.get(name) or {}
        patched[name] = _patched(*inner, value) if isinstance(value, dict) else value
        if patched[name] in (None, {}):
            del patched[name]
    return patched


def is_evaluated(text: str) -> bool:
    """Say whether a form would take a label or a help text for an expression or a template."""
    return text.startswith("=") or "{{" in text


def _literal(text: str) -> str | None:
    """Write an author's text so that it is shown as it is: if need be, as a FEEL string."""
    return f"={visibility.string(text)}" if is_evaluated(text) else text or None


def plain(given: Any) -> str:
    """Undo `_literal`. Any other expression or template is returned as it is written."""
    text = as_text(given)
    if text.startswith('="'):
        with suppress(ValueError):
            if _literal(inner := json.loads(text[1:])) == text:
                return str(inner)
    return text


def _shown_if(component: Component) -> Condition:
    """Return the rows of a component's condition, unless its FEEL has been changed by hand."""
    stored = _as(dict, component.get("properties")).get(SHOWN_IF)
    with suppress(ValidationError):
        condition = Condition.model_validate_json(_as(str, stored))
        if visibility.hide_for(condition) == hide_of(component):
            return condition.changed(expression="")
    return Condition()


def hide_of(component: Component) -> str | None:
    return as_text(_as(dict, component.get("conditional")).get("hide")) or None


def _option(given: Any) -> Option:
    named = given if isinstance(given, dict) else {"value": given}
    value = as_text(named.get("value"))
    return Option(value, as_text(named.get("label")) or value)


def _as_json(number: Decimal | None) -> int | float | None:
    if number is None:
        return None
    return int(number) if number == int(number) else float(number)


def _as(kind: type, value: Any) -> Any:
    """Return a value if it is of a type, and else an empty one of that type."""
    return value if isinstance(value, kind) else kind()
