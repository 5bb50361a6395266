"""Reading Camunda Forms, the JSON of form-js for Camunda 7 and 8, into components.

`settings` is one component's JSON, and `validate` is the object of that name within it. Reading a
setting removes it, so that the rest can be reported as ignored. `common` has the arguments that
every component takes. A formula is a function that computes a setting from the form's values.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from orchestra.core.values.mistakes import Mistake, show
from orchestra.formats.forms import formulas
from orchestra.formats.forms.components import (
    Component,
    Computed,
    Embedded,
    Gap,
    Group,
    Input,
    Kind,
    Repeated,
    Rules,
    Table,
    Text,
    Zone,
)
from orchestra.formats.forms.formulas import ALWAYS, NOTHING, Formula, Template, constant
from orchestra.formats.forms.limits import MAX_ROWS
from orchestra.formats.forms.patterns import Pattern
from orchestra.formats.forms.reading import FormReport, Settings, Unreadable

Options = dict[str, Any]  # Arguments for a component.

_ABOUT_THE_FILE = (
    "$schema",
    "type",
    "name",
    "schemaVersion",
    "exporter",
    "executionPlatform",
    "executionPlatformVersion",
    "versionTag",
    "generated",
)
_COSMETIC = (
    "id",
    "layout",
    "height",
    "searchable",
    "use24h",
    "timeInterval",
    "verticalAlignment",
    "disableCollapse",
    "nonCollapsedItems",
    "rowCount",
)
_MOMENTS = {"date": Kind.DATE, "time": Kind.TIME, "datetime": Kind.DATETIME}


def read(document: dict[str, Any], report: FormReport) -> tuple[Component, ...]:
    form = Settings(document, "The form", report)
    report.id = form.text("id")
    form.ignore(*_ABOUT_THE_FILE)
    components = _components(form, depth=0)
    form.report_the_rest()
    # The page of such a form offers to update itself from the answers so far.
    report.can_change |= _can_change(document)
    return components


def _can_change(value: Any) -> bool:
    """Say whether there is an expression, a template or a list anywhere in a part of the file."""
    if isinstance(value, dict):
        return bool(value.get("valuesKey")) or any(map(_can_change, value.values()))
    if isinstance(value, list):
        return any(map(_can_change, value))
    text = str(value).lstrip()
    return text.startswith("=") or "{{" in text or text == "dynamiclist"


def _components(container: Settings, depth: int) -> tuple[Component, ...]:
    components = []
    for given in container.items("components"):
        container.report.count_a_component(depth)
        if not isinstance(given, dict):
            raise Unreadable(f"{container.owner} has {show(given)} among its components.")
        name = next(filter(None, map(given.get, ("key", "path", "id", "label", "type"))), "")
        settings = Settings(given, f"The field {show(name)}", container.report)
        if component := _component(settings, depth):
            components.append(component)
    return tuple(components)


def _component(settings: Settings, depth: int) -> Component | None:
    """Read one component. Return None for a button, or for a type that is unknown."""
    kind = settings.text("type")
    if kind == "button":
        return _button(settings)
    if kind not in (*_INPUTS, *_VIEWS, "group", "dynamiclist"):
        is_required = settings.nested("validate").flag("required")
        settings.leave_out(kind, is_needed=is_required or bool(settings.peek("components")))
        return None
    settings.ignore(*_COSMETIC)
    conditional = settings.nested("conditional")
    common = {
        "label": _template(settings, "label"),
        "hide": conditional.parsed("hide", _expression, NOTHING, "It is always shown."),
    }
    component: Component
    if kind in _INPUTS:
        component = _input(settings, common, kind)
    elif kind in _VIEWS:
        component = _VIEWS[kind](settings, common)
    else:
        component = _group(settings, common, kind, depth)
    settings.report_the_rest()
    return component


def _button(settings: Settings) -> Component | None:
    """Leave a button out, since the page has its own, and warn if it does more than submit."""
    if (action := settings.text("action") or "submit") != "submit":
        settings.warn(f"is a button to {show(action)}, and is left out.")
    elif settings.nested("conditional").text("hide"):
        settings.warn("is a button that is hidden at times. The page's own is always shown.")
    return None


def _group(settings: Settings, common: Options, kind: str, depth: int) -> Group:
    """Read a group or a dynamic list, with the components inside it."""
    path = settings.text("path")
    repeats = kind == "dynamiclist" and settings.flag("isRepeating", default=True)
    options = common | _locks(settings)
    options["key"] = settings.key(path) if path or repeats else ()
    options["outlined"] = settings.flag("showOutline")
    options["components"] = _components(settings, depth + 1)
    if not repeats:
        return Group(**options)
    rows = settings.count("defaultRepetitions")
    if rows and rows > MAX_ROWS:
        raise Unreadable(f"{settings.owner} starts with more than the limit of {MAX_ROWS} rows.")
    can_resize = settings.flag("allowAddRemove", default=True)
    options["needs_a_row"] = _extension(settings, "required") == "true"
    return Repeated(**options, initial_rows=1 if rows is None else rows, can_resize=can_resize)


# Inputs


def _input(settings: Settings, common: Options, kind: str) -> Input:
    """Read an input. Its entry in `_INPUTS` reads the settings and rules special to its type."""
    validate = settings.nested("validate")
    appearance = settings.nested("appearance")
    options = common | _locks(settings) | _INPUTS[kind](settings, validate)
    is_required = validate.flag("required")
    rules = Rules(required=is_required, hold_if_read_only=True, **options.pop("rules", {}))
    return Input(
        **options,
        key=settings.key(settings.text("key")),
        description=_template(settings, "description"),
        placeholder=settings.text("placeholder"),
        prefix=_template(appearance, "prefixAdorner"),
        suffix=_template(appearance, "suffixAdorner"),
        default=_default(settings),
        rules=rules,
    )


def _text_input(kind: Kind, settings: Settings, validate: Settings) -> Options:
    check = validate.text("validationType")
    if check not in ("", "custom", "email", "phone"):
        raise Unreadable(f"{settings.owner} has the unknown validationType {show(check)}.")
    rules = {
        "min_length": _number_or_expression(validate, "minLength"),
        "max_length": _number_or_expression(validate, "maxLength"),
        "pattern": validate.parsed("pattern", Pattern, None),
        "pattern_message": validate.text("patternErrorMessage"),
        "is_email": check == "email",
        "is_phone": check == "phone",
    }
    return {"kind": kind, "blank": "", "rules": rules}


def _number(settings: Settings, validate: Settings) -> Options:
    rules = {
        "min_value": _number_or_expression(validate, "min"),
        "max_value": _number_or_expression(validate, "max"),
        "decimal_places": settings.count("decimalDigits"),
        "step": settings.number("increment"),
    }
    return {"kind": Kind.NUMBER, "as_text": settings.flag("serializeToString"), "rules": rules}


def _checkbox(settings: Settings, validate: Settings) -> Options:
    return {"kind": Kind.CHECKBOX}


def _choice(kind: Kind, settings: Settings, validate: Settings) -> Options:
    """Read a field's choices, from `valuesExpression`, or else `valuesKey`, or else `values`."""
    if kind is Kind.SELECT and _extension(settings, "orchestra") == "person":
        settings.report.can_change = True  # Among many users, one is searched for.
        return {"kind": Kind.PERSON}
    options = constant(settings.items("values"))
    if name := settings.text("valuesKey"):
        options = _variable(name)
    options = settings.parsed("valuesExpression", _expression, options)
    return {"kind": kind, "options": options}


def _moment(settings: Settings, validate: Settings) -> Options:
    """Read the settings of a date, a time or a date with a time."""
    subtype = settings.text("subtype") or "date"
    if subtype not in _MOMENTS:
        raise Unreadable(f"{settings.owner} has the unknown subtype {show(subtype)}.")
    zone = settings.text("timeSerializingFormat") or Zone.NONE.value
    if zone not in (known.value for known in Zone):
        raise Unreadable(f"{settings.owner} has the unknown timeSerializingFormat {show(zone)}.")
    options = {
        "kind": _MOMENTS[subtype],
        "as_text": True,
        "zone": Zone(zone),
        "rules": {"not_in_the_past": settings.flag("disallowPassedDates")},
    }
    # Two inputs in Camunda are one here, so it has both of their labels.
    labels = {part: _template(settings, f"{part}Label") for part in ("date", "time")}
    shown = [label for part, label in labels.items() if part in subtype and label.parts]
    if len(shown) == 2:
        options["label"] = Template((*shown[0].parts, " / ", *shown[1].parts))
    elif shown:
        options["label"] = shown[0]
    return options


def _file(settings: Settings, validate: Settings) -> Options:
    return {
        "kind": Kind.FILE,
        "many_files": _flag_or_expression(settings, "multiple", "It takes several files."),
        "rules": {"file_types": _template(settings, "accept")},
    }


_INPUTS: dict[str, Callable[[Settings, Settings], Options]] = {
    "textfield": partial(_text_input, Kind.TEXT),
    "textarea": partial(_text_input, Kind.LONG_TEXT),
    "number": _number,
    "checkbox": _checkbox,
    "select": partial(_choice, Kind.SELECT),
    "radio": partial(_choice, Kind.RADIO),
    "checklist": partial(_choice, Kind.CHECKLIST),
    "taglist": partial(_choice, Kind.CHECKLIST),
    "datetime": _moment,
    "filepicker": _file,
}


# What nobody fills in


def _text(settings: Settings, common: Options) -> Component:
    return Text(**common, content=_template(settings, "text"), syntax="markdown")


def _html(settings: Settings, common: Options) -> Component:
    settings.warn("is HTML, of which only the text is shown.")
    return Text(**common, content=_template(settings, "content"), syntax="html")


def _computed(settings: Settings, common: Options) -> Component:
    """Read an expression field, whose value is computed and stored but not shown."""
    settings.ignore("computeOn")  # Either way, what is stored is its value at the end.
    key = settings.key(settings.text("key"))
    formula = settings.parsed("expression", _expression, None, "It is not stored.")
    if formula is None:
        # A hidden component is not stored, so the variable keeps its value.
        return Computed(key=key, formula=NOTHING, hide=ALWAYS)
    return Computed(**common, key=key, formula=formula)


def _table(settings: Settings, common: Options) -> Component:
    columns = settings.parsed("columnsExpression", _expression, constant(settings.items("columns")))
    rows = settings.parsed("dataSource", formulas.from_feel, NOTHING)
    return Table(**common, rows=rows, columns=columns)


def _image(settings: Settings, common: Options) -> Component:
    settings.warn("is an image, which is named and not shown.")
    common["label"] = _template(settings, "alt")
    is_inline = str(settings.peek("source")).startswith("data:")
    if is_inline:
        # Dropped first, so that the image's data is not read as a template below.
        settings.ignore("source")
    return Embedded(**common, kind="image", source=_template(settings, "source"))


def _iframe(settings: Settings, common: Options) -> Component:
    settings.warn("is an embedded page, which is named and not shown.")
    settings.ignore("security")
    return Embedded(**common, kind="page", source=_template(settings, "url"))


def _documents(settings: Settings, common: Options) -> Component:
    settings.warn("is a preview of documents, which are named and not shown.")
    settings.ignore("maxHeight", "endpointKey")
    source = settings.parsed("dataSource", formulas.from_feel, NOTHING)
    return Embedded(**common, kind="documents", source=source)


_VIEWS: dict[str, Callable[[Settings, Options], Component]] = {
    "text": _text,
    "html": _html,
    "expression": _computed,
    "table": _table,
    "image": _image,
    "iframe": _iframe,
    "documentPreview": _documents,
    "spacer": lambda settings, common: Gap(**common),
    "separator": lambda settings, common: Gap(**common, has_line=True),
}


# Settings that may be expressions


def _expression(source: str) -> Formula:
    if not source.lstrip().startswith("="):
        raise Mistake("it does not start with =", "Put = before the expression.")
    return formulas.from_feel(source)


def _variable(name: str) -> Formula:
    return lambda scope: scope.values.get(name)


def _template(settings: Settings, name: str) -> Template:
    return settings.template(name, formulas.feel_template)


def _locks(settings: Settings) -> Options:
    """Read `readonly` and `disabled`. An expression that does not parse locks the component."""
    effect = "It cannot be changed."
    _extension(settings, "shownIf")  # Only the form builder reads it.
    return {
        "is_cleared_when_hidden": settings.report.is_designed,
        "read_only": _flag_or_expression(settings, "readonly", effect),
        "disabled": _flag_or_expression(settings, "disabled", effect),
    }


def _extension(settings: Settings, name: str) -> str:
    """Take one of orchestra's own `properties`, which only a design's form has."""
    return settings.nested("properties").text(name) if settings.report.is_designed else ""


def _default(settings: Settings) -> Formula:
    if str(settings.peek("defaultValue")).startswith("="):
        return settings.parsed("defaultValue", _expression, NOTHING)
    return constant(settings.take("defaultValue"))


def _flag_or_expression(settings: Settings, name: str, effect: str) -> Formula:
    """Read a setting that is a boolean or FEEL, as a formula.

    FEEL that does not parse counts as true, and gives a warning that ends with `effect`.
    """
    if str(settings.peek(name)).startswith("="):
        return settings.parsed(name, _expression, ALWAYS, effect)
    return constant(settings.flag(name))


def _number_or_expression(settings: Settings, name: str) -> Formula:
    if str(settings.peek(name)).startswith("="):
        return settings.parsed(name, _expression, NOTHING)
    return constant(settings.number(name))
