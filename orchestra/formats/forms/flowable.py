"""Flowable's own forms: JSON with a list of `fields`."""

import json
from typing import Any

from django.utils.translation import gettext

from orchestra.core.values.mistakes import show
from orchestra.formats.forms import formulas
from orchestra.formats.forms.components import Component, Gap, Group, Input, Kind, Rules, Text
from orchestra.formats.forms.formulas import ALWAYS, NOTHING, Formula, Scope, Template, constant
from orchestra.formats.forms.patterns import Pattern
from orchestra.formats.forms.reading import FormReport, Settings, Unreadable

_KINDS = {
    "text": Kind.TEXT,
    "multi-line-text": Kind.LONG_TEXT,
    "password": Kind.PASSWORD,
    "integer": Kind.NUMBER,
    "decimal": Kind.NUMBER,
    "amount": Kind.NUMBER,
    "boolean": Kind.CHECKBOX,
    "date": Kind.DATE,
    "dropdown": Kind.SELECT,
    "radio-buttons": Kind.RADIO,
    "upload": Kind.FILE,
    "people": Kind.TEXT,
    "functional-group": Kind.TEXT,
}
_VIEWS = ("expression", "hyperlink", "headline", "headline-with-line", "spacer", "horizontal-line")
_COSMETIC = ("fieldType", "overrideId", "layout", "optionType", "sizeX", "sizeY", "row", "col")


def read(document: dict[str, Any], report: FormReport) -> tuple[Component, ...]:
    form = Settings(document, "The form", report)
    report.id = form.text("key")
    form.ignore("id", "name", "description", "version")
    components = (*_fields(form.items("fields"), report, depth=0), *_outcome(form))
    form.report_the_rest()
    return components


def _outcome(form: Settings) -> list[Component]:
    """Return a required choice among the form's outcomes, as a list that is empty without any.

    Flowable shows a button for each outcome, and stores the one that is pressed.
    """
    variable = form.text("outcomeVariableName") or f"form_{form.report.id}_outcome"
    outcomes = [_option(given, form)["label"] for given in form.items("outcomes")]
    if not outcomes:
        return []
    choice = Input(
        kind=Kind.RADIO,
        key=form.key(variable),
        label=Template((lambda scope: gettext("Outcome"),)),
        options=constant(outcomes),
        rules=Rules(required=True),
    )
    return [choice]


def _fields(fields: list[Any], report: FormReport, depth: int) -> tuple[Component, ...]:
    components = []
    for given in fields:
        report.count_a_component(depth)
        if not isinstance(given, dict):
            raise Unreadable(f"The form has {show(given)} among its fields.")
        settings = Settings(given, f"The field {show(given.get('id'))}", report)
        settings.ignore(*_COSMETIC)
        kind = settings.text("type")
        if kind in _KINDS:
            components.append(_input(settings, kind))
        elif kind in _VIEWS:
            components.append(_view(settings, kind))
        elif kind == "container":
            components.append(_container(settings, depth))
        else:
            settings.leave_out(kind, is_needed=settings.flag("required"))
            continue
        settings.report_the_rest()
    return tuple(components)


def _container(settings: Settings, depth: int) -> Component:
    """Read a container as one group, which has the fields of all its rows in order."""
    settings.ignore("id", "name")
    rows = [row if isinstance(row, list) else [row] for row in settings.items("fields")]
    fields = [given for row in rows for given in row]
    return Group(components=_fields(fields, settings.report, depth + 1))


def _view(settings: Settings, kind: str) -> Component:
    """Read a field that only displays something: text, a link, a heading or a gap."""
    settings.ignore("id", "readOnly")
    parameters = settings.nested("params")
    parameters.ignore("size")
    name = formulas.literal(settings.text("name"))
    if kind == "expression":
        return Text(content=settings.template("expression", formulas.juel_template))
    if kind == "hyperlink":
        settings.warn("is a link, whose address is shown as text.")
        address = parameters.template("hyperlinkUrl", formulas.juel_template)
        return Text(content=Template((*name.parts, " (", *address.parts, ")")))
    if kind.startswith("headline"):
        return Text(content=name, syntax="heading")
    return Gap(has_line=kind == "horizontal-line")


def _input(settings: Settings, type_name: str) -> Component:
    kind = _KINDS[type_name]
    if type_name in ("people", "functional-group"):
        settings.warn("picks a user or a group. Here their id is typed, and is not checked.")
    parameters = settings.nested("params")
    default = settings.take("value")
    options = [_option(given, settings) for given in settings.items("options")]
    if settings.flag("hasEmptyValue") and options:
        prompt = options.pop(0)  # Such as "Please choose one".
        default = None if default == prompt["label"] else default
    # A file may give the default by its label, where the field needs its value.
    default = next((option["value"] for option in options if option["label"] == default), default)
    is_locked = settings.flag("readOnly")
    return Input(
        kind=kind,
        key=settings.key(settings.text("id")),
        label=formulas.literal(settings.text("name")),
        placeholder=settings.text("placeholder"),
        prefix=formulas.literal(parameters.text("currency")),
        default=constant(default),
        read_only=constant(is_locked),
        # A disabled field is not stored. A locked one with a default must store that default.
        disabled=constant(is_locked and default is None),
        options=settings.parsed("optionsExpression", _options_from, constant(options)),
        many_files=ALWAYS if parameters.flag("multiple") else NOTHING,
        rules=Rules(
            # "No" is an answer too, so a required checkbox need not be ticked.
            required=settings.flag("required") and kind is not Kind.CHECKBOX,
            decimal_places=0 if type_name == "integer" else None,
            **(_text_rules(parameters) if "text" in type_name or type_name == "password" else {}),
        ),
    )


def _text_rules(parameters: Settings) -> dict[str, Any]:
    def whole(source: str) -> Pattern:
        return Pattern(f"^(?:{source})$")

    return {
        "min_length": constant(parameters.count("minLength")),
        "max_length": constant(parameters.count("maxLength")),
        "pattern": parameters.parsed("regexPattern", whole, None),
    }


def _option(given: Any, settings: Settings) -> dict[str, Any]:
    if not isinstance(given, dict) or not isinstance(given.get("name"), str):
        raise Unreadable(f"{settings.owner} has the option {show(given)}, which has no name.")
    return {"value": given.get("id") or given["name"], "label": given["name"]}


def _options_from(source: str) -> Formula:
    """Parse an expression that gives a field's options, as a list or as JSON text."""
    formula = formulas.juel_value(source)

    def options(scope: Scope) -> list[Any]:
        given = formula(scope)
        try:
            given = json.loads(given) if isinstance(given, str) else given
        # Text that is not JSON gives no options, as an expression that fails does.
        except (ValueError, RecursionError):
            return []
        return [
            {"value": option.get("id") or option.get("name"), "label": option.get("name")}
            if isinstance(option, dict)
            else option
            for option in (given if isinstance(given, list) else ())
        ]

    return options
