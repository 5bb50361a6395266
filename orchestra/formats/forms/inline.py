"""Forms that are written inside a BPMN element: `formData`, and the older `formProperty`."""

import re
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element

from orchestra.core.values.mistakes import show
from orchestra.formats.bpmn.elements import child, children, extensions
from orchestra.formats.bpmn.formulas import is_expression
from orchestra.formats.forms import formulas
from orchestra.formats.forms.components import Component, Input, Kind, Rules, Text
from orchestra.formats.forms.formulas import NOTHING, Formula, Template, constant
from orchestra.formats.forms.limits import MAX_CHOICES
from orchestra.formats.forms.reading import FormReport, Settings, Unreadable

_KINDS = {
    "string": Kind.TEXT,
    "textarea": Kind.LONG_TEXT,
    "long": Kind.NUMBER,
    "double": Kind.NUMBER,
    "boolean": Kind.CHECKBOX,
    "date": Kind.DATE,
    "enum": Kind.SELECT,
}
_DATE_LETTERS = {"yyyy": "%Y", "yyy": "%Y", "yy": "%y", "MM": "%m", "M": "%m", "dd": "%d"}
_DATE_LETTERS |= {"d": "%d", "HH": "%H", "H": "%H", "hh": "%H", "mm": "%M", "ss": "%S"}
_VARIABLE = re.compile(r"[$#]\{\s*([^\W\d]\w*(\.[^\W\d]\w*)*)\s*\}")


def has_a_form(element: Element) -> bool:
    return bool(extensions(element, "camunda:formField", "camunda:formProperty"))


def read(element: Element, report: FormReport) -> tuple[Component, ...]:
    report.id = element.get("id", "")
    for data in extensions(element, "camunda:formData"):
        form = Settings(data.attrib, "The form", report)
        if name := form.text("businessKey"):
            form.warn(f"makes the field {show(name)} the business key. Here it is a variable.")
        _report_other_children(data, form, "camunda:formField")
        form.report_the_rest()
    components = []
    for given in extensions(element, "camunda:formField", "camunda:formProperty"):
        report.count_a_component(depth=0)
        settings = Settings(given.attrib, f"The field {show(given.get('id', ''))}", report)
        read_one = _form_field if given.tag == "camunda:formField" else _form_property
        if component := read_one(given, settings):
            components.append(component)
            settings.report_the_rest()
    return tuple(components)


def _form_field(element: Element, settings: Settings) -> Component:
    """Read a `camunda:formField`, with its validation constraints and properties."""
    known = ("camunda:value", "camunda:validation", "camunda:properties", "camunda:property")
    _report_other_children(element, settings, *known)
    validation = child(element, "camunda:validation")
    constraints = _listed(() if validation is None else validation, "name", "config", settings)
    properties = _listed(element.iter("camunda:property"), "id", "value", settings)
    is_number = _KINDS.get(settings.peek("type")) is Kind.NUMBER
    # The engine's own `max` refuses the number that it names.
    bounds = {"min_value": "min", "below": "max"}
    if not is_number:
        bounds = {"min_length": "minlength", "max_length": "maxlength"}
    rules: dict[str, Any] = {rule: _bound(constraints, name) for rule, name in bounds.items()}
    # These two constraints apply by being present, whatever their `config` says.
    rules["required"] = constraints.take("required") is not None
    is_locked = constraints.take("readonly") is not None
    is_locked |= properties.flag("readonly")
    component = _input(
        element,
        settings,
        key=settings.key(settings.text("id")),
        label=settings.template("label", formulas.juel_template),
        default=settings.parsed("defaultValue", formulas.juel_value, NOTHING),
        is_locked=is_locked,
        rules=rules,
    )
    constraints.report_the_rest("validation.")
    properties.report_the_rest("properties.")
    return component


def _form_property(element: Element, settings: Settings) -> Component | None:
    """Read a `camunda:formProperty`, or return None if it is not readable.

    A property whose expression is not just a variable's name becomes read-only text.
    """
    _report_other_children(element, settings, "camunda:value")
    if not settings.flag("readable", default=True):
        settings.warn("is not readable, and is left out.")
        return None
    name = ".".join(settings.key(settings.text("id")))
    label = settings.template("name", formulas.juel_template)
    variable = settings.text("variable")
    expression = "" if variable else str(settings.peek("expression") or "").strip()
    if named := _VARIABLE.fullmatch(expression):
        variable = named[1]
    elif expression:
        if settings.flag("writable", default=True):
            settings.warn("has an expression that names no variable, so it cannot be changed.")
        settings.ignore("type", "datePattern")
        value = settings.parsed("expression", formulas.juel_template, formulas.BLANK)
        return Text(content=Template((*(label.parts or (name,)), ": ", *value.parts)))
    settings.ignore("expression")
    return _input(
        element,
        settings,
        key=settings.key(variable or name),
        name=name,
        label=label,
        default=settings.parsed("default", formulas.juel_value, NOTHING),
        is_locked=not settings.flag("writable", default=True),
        rules={"required": settings.flag("required")},
    )


def _input(
    element: Element, settings: Settings, *, is_locked: bool, rules: dict[str, Any], **options: Any
) -> Input:
    """Make the input for a form field or a form property. `options` are passed on to `Input`."""
    type_name = settings.text("type") or "string"
    if type_name not in _KINDS:
        settings.warn(f"is of the unknown type {show(type_name)}, and is asked for as text.")
    kind = _KINDS.get(type_name, Kind.TEXT)
    if kind is Kind.DATE:
        options["date_format"] = _date_format(settings)
        kind = Kind.DATETIME if "%H" in options["date_format"] else kind
    elif kind is Kind.CHECKBOX:
        rules["required"] = False  # "No" is an answer too.
    elif type_name == "long":
        rules["decimal_places"] = 0
    return Input(
        **options,
        kind=kind,
        blank="" if kind in (Kind.TEXT, Kind.LONG_TEXT) else None,
        options=constant(_options(element, settings, kind)),
        read_only=constant(is_locked),
        # A disabled field is not stored. A locked one with a default must store that default.
        disabled=constant(is_locked and options["default"] is NOTHING),
        rules=Rules(**rules),
    )


def _options(element: Element, settings: Settings, kind: Kind) -> list[dict[str, Any]]:
    values = children(element, "camunda:value")
    if len(values) > MAX_CHOICES:
        raise Unreadable(f"{settings.owner} has more than the limit of {MAX_CHOICES:,} values.")
    if values and kind is not Kind.SELECT:
        settings.warn("has values, which are ignored since it is not an enum.")
    return [{"value": value.get("id"), "label": value.get("name")} for value in values]


def _date_format(settings: Settings) -> str:
    """Return a field's Java `datePattern` as a `strptime` format, for dates that come as text.

    If the pattern cannot be translated, warn and fall back on ISO 8601.
    """
    pattern = settings.text("datePattern") or "dd/MM/yyyy"
    pieces = [found[0] for found in re.finditer(r"'[^']*'|([A-Za-z])\1*|.", pattern)]
    letters = [_DATE_LETTERS.get(piece) for piece in pieces if piece.isalpha()]
    # `strptime` cannot take a directive twice.
    if None in letters or len(set(letters)) < len(letters):
        settings.warn(f"has the datePattern {show(pattern)}, which is ignored for ISO 8601.")
        return "%Y-%m-%dT%H:%M" if "mm" in pieces else ""
    return "".join(_DATE_LETTERS.get(p, p.strip("'").replace("%", "%%")) for p in pieces)


def _bound(constraints: Settings, name: str) -> Formula:
    """Read a constraint's limit, which is a number or an expression."""
    if is_expression(str(constraints.peek(name))):
        return constraints.parsed(name, formulas.juel_value, NOTHING)
    return constant(constraints.number(name))


def _listed(entries: Iterable[Element], name: str, value: str, owner: Settings) -> Settings:
    """Return constraints or properties as `Settings`. An entry with no value counts as "true".

    `name` and `value` say which attributes of an entry hold its name and its value.
    """
    given = {entry.get(name, entry.tag): entry.get(value) or "true" for entry in entries}
    return Settings(given, owner.owner, owner.report)


def _report_other_children(element: Element, settings: Settings, *known: str) -> None:
    for other in element:
        if other.tag not in known:
            settings.warn(f"has the element {show(other.tag)}, which is ignored.")
