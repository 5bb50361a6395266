"""Finds the calls that can only give null: by a wrong name, or with wrong arguments."""

from collections.abc import Iterator, Mapping

from orchestra.core.expressions.feel import nodes
from orchestra.core.expressions.feel.functions import BUILT_IN
from orchestra.core.expressions.feel.nodes import Node
from orchestra.core.values.mistakes import Mistake, suggest

# The names that may hold a function. Each has its parameters, or None if those cannot be known.
Functions = Mapping[str, tuple[str, ...] | None]

_NEVER_A_FUNCTION = (nodes.Literal, nodes.TemporalLiteral, nodes.Arithmetic, nodes.Condition)


def wrong_calls(node: Node, functions: Functions, *, camunda: bool) -> Iterator[Mistake]:
    """Yield a mistake for each call in a tree that fits neither a built-in nor one of `functions`.

    With `camunda`, the built-ins are those of Camunda's FEEL.
    """
    if isinstance(node, nodes.Call) and (mistake := _mistake_in(node, functions, camunda)):
        yield mistake
    inner = {**functions, **defined} if (defined := _defined_by(node)) else functions
    for child in node.children:
        yield from wrong_calls(child, inner, camunda=camunda)


def _defined_by(node: Node) -> Functions:
    """Return the names that a node binds for those below it, and that may hold a function."""
    if isinstance(node, nodes.Context):
        return {
            name: _parameters_of(entry)
            for name, entry in node.entries
            if not isinstance(entry, _NEVER_A_FUNCTION)
        }
    names = list(node.defines())
    if isinstance(node, nodes.Filter):  # The condition sees the entries of each item.
        names += [name for inner in node.source.walk() for name in inner.defines()]
    return dict.fromkeys(names)


def _parameters_of(node: Node) -> tuple[str, ...] | None:
    return tuple(dict(node.parameters)) if isinstance(node, nodes.FunctionDefinition) else None


def _mistake_in(call: nodes.Call, functions: Functions, camunda: bool) -> Mistake | None:
    count, names = len(call.positional), tuple(dict(call.named))
    match call.function:
        case nodes.Path(source, name) if _is_a_variable(source, functions):
            hint = "FEEL has no methods. Write count(items), say, and not items.size()."
            return Mistake(f"there is no function {name!r} after a dot", hint)
        case nodes.Name(name):
            parameters = functions.get(name)
        case other:
            name, parameters = "function", _parameters_of(other)
    if parameters is not None:
        # A parameter that a call by names leaves out is null.
        fits = set(names) <= set(parameters) if names else count == len(parameters)
        spellings = [", ".join(parameters)]
    # A name such as `date` that is bound to who knows what is taken for data, which hides nothing.
    elif built_in := BUILT_IN.get(name):
        forms = built_in.forms(camunda=camunda)
        fits = any(form.allows(count, names) for form in forms)
        spellings = [form.spelling for form in forms]
    elif name in functions or not isinstance(call.function, nodes.Name):
        return None
    else:
        return Mistake(f"there is no function {name!r}", suggest(name, [*BUILT_IN, *functions]))
    if fits:
        return None
    given = ", ".join(map(repr, names)) or f"{count} argument{'s' * (count != 1)}"
    ways = " or ".join(f"{name}({spelling})" for spelling in dict.fromkeys(spellings))
    return Mistake(f"{name}() cannot be called with {given}", f"Write {ways}.")


def _is_a_variable(node: Node, functions: Functions) -> bool:
    """Whether a node reads a caller's variable or a part of one, which never holds a function."""
    while isinstance(node, nodes.Path | nodes.Filter):
        node = node.source
    if isinstance(node, nodes.Name):
        return node.name == nodes.INPUT or node.name not in functions
    return isinstance(node, _NEVER_A_FUNCTION)
