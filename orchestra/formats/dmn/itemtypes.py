"""The types that a file names: FEEL's own, and those of its item definitions."""

from collections.abc import Callable
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from orchestra.core.expressions import feel
from orchestra.core.expressions.feel import types
from orchestra.core.expressions.feel.scopes import Scope
from orchestra.core.expressions.feel.types import ANY, Type
from orchestra.core.expressions.feel.values import Value
from orchestra.core.values.mistakes import Mistake
from orchestra.formats.dmn.model import Model
from orchestra.formats.dmn.xml import text_of

_NUMBER = types.BUILT_IN["number"]
_BUILT_IN = types.BUILT_IN | {"any": ANY, "datetime": types.BUILT_IN["dateTime"]}
_BUILT_IN |= dict.fromkeys(["integer", "int", "long", "double", "decimal"], _NUMBER)
_BUILT_IN |= {"collection": types.BUILT_IN["list"]}


@dataclass(eq=False)
class Defined(Type):
    """The type of an <itemDefinition>.

    The object is created before its `meaning` is read, so that a type may refer to itself.
    """

    element: Element
    meaning: Type = ANY

    def describes(self, value: Value, constrained: bool) -> bool:
        """Whether a value has the type that the definition stands for.

        Unless `constrained`, any list of allowed values is ignored.
        """
        return self.meaning.accepts(value, constrained=constrained)


@dataclass(frozen=True)
class Constrained(Type):
    """A type that is limited to some allowed values."""

    base: Type
    allowed: feel.UnaryTests

    def describes(self, value: Value, constrained: bool) -> bool:
        """Whether a value has the base type and, if `constrained`, is among the allowed values."""
        if not self.base.accepts(value, constrained=constrained):
            return False
        return not constrained or self.allowed.passes(value, Scope({}, {}))


def unwrap(type_: Type) -> tuple[Type, list[feel.UnaryTests]]:
    """Return the type behind any item definitions, and the tests of its allowed values."""
    tests, seen = [], []
    while isinstance(type_, Defined | Constrained):
        if isinstance(type_, Constrained):
            tests.append(type_.allowed)
            type_ = type_.base
        # Definitions that only refer to each other describe nothing.
        elif type_ in seen:
            return ANY, tests
        else:
            seen.append(type_)
            type_ = type_.meaning
    return type_, tests


def read_types(models: list[Model]) -> None:
    """Fill each model's `types` with its own item definitions and those that it imports."""
    own = {
        model: {
            each.get("name", ""): Defined(each) for each in model.root.findall("itemDefinition")
        }
        for model in models
    }
    for model in models:
        for prefix, imported in model.imports:
            for name, defined in own[imported].items():
                model.types[f"{prefix}.{name}" if prefix else name] = defined
        model.types |= own[model]
    for model in models:
        for defined in own[model].values():
            defined.meaning = _read_item(defined.element, model)


def find_type(reference: str | None, model: Model, warn: Callable[[str], None]) -> Type:
    """Return the type that a `typeRef` names. For an unknown name, warn and return `ANY`."""
    # In DMN 1.1 a reference has a namespace, as in feel:string.
    name = (reference or "").rpartition("}")[2].rpartition(":")[2].strip()
    if not name:
        return ANY
    if type_ := types.BUILT_IN.get(name) or model.types.get(name) or _BUILT_IN.get(name):
        return type_
    for _, imported in model.imports:
        if type_ := imported.types.get(name):
            return type_
    warn(f"The type {name!r} is not defined, so any value passes for it.")
    return ANY


def _read_item(element: Element, model: Model) -> Type:
    """Return the type that an <itemDefinition> or an <itemComponent> describes."""
    item: Type
    if components := element.findall("itemComponent"):
        item = types.ContextOf({c.get("name", ""): _read_item(c, model) for c in components})
    elif (function := element.find("functionItem")) is not None:
        item = types.FunctionOf(len(function.findall("parameters")))
    else:
        reference = element.findtext("typeRef") or element.get("typeRef")
        item = find_type(reference, model, model.warnings.append)
    item = _constrained(item, element, "allowedValues", model)
    if element.get("isCollection") in ("true", "1"):
        item = types.ListOf(item)
    return _constrained(item, element, "typeConstraint", model)


def _constrained(base: Type, element: Element, tag: str, model: Model) -> Type:
    """Limit `base` to the values that the element's child `tag` allows, if it has one."""
    if not (text := text_of(element.find(tag))):
        return base
    try:
        return Constrained(base, feel.parse_tests(text))
    except Mistake as mistake:
        name = element.get("name")
        model.warnings.append(f"The allowed values of {name!r} are ignored: {mistake}.")
        return base
