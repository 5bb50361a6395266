"""Checking the nodes that a function calls, as far as its source shows them."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from orchestra.core.graph.draft import Draft
from orchestra.core.graph.graph import CALLABLE_KINDS, Graph
from orchestra.core.graph.problems import Problem
from orchestra.definition.wiring import Node, Step


def why_not_callable(graph: Graph, node: object, *, as_a_step: bool) -> tuple[str, str] | None:
    """Return what is wrong with giving a node to `ctx.run` or `ctx.ask`, and the remedy."""
    if not isinstance(node, Node):
        name = getattr(node, "__name__", type(node).__name__)
        return f"{name!r} is no node", "Make it one, as with @flow.step."
    if node._draft.name != graph.name:
        remedy = "Declare it in this workflow too, or run that workflow with flow.call."
        return f"{node.id!r} is a node of the workflow {node._draft.name!r}", remedy
    if (spec := graph.nodes.get(node.id)) is None:
        return f"{node.id!r} is no longer in the workflow", "Declare it again."
    if spec.kind == "function":
        return f"{node.id!r} is a function", "Make it a plain `async def`, and await that."
    if spec.kind not in CALLABLE_KINDS:
        return f"{node.id!r} is a {spec.kind}, which no function can call", "Write it in Python."
    if not graph.can_be_called(node.id):
        remedy = "Remove them. In a function, use `try` for errors and ctx.first for a timeout."
        return f"{node.id!r} has flows or catchers", remedy
    is_a_step = isinstance(node, Step) and getattr(spec, "for_each", None) is None
    if is_a_step != as_a_step:
        verb = "run" if is_a_step else "ask"
        return f"{node.id!r} is {'a' if is_a_step else 'no'} plain step", f"Use ctx.{verb}."
    return None


def check(draft: Draft, graph: Graph) -> Iterator[Problem]:
    for id, spec in graph.nodes.items():
        # A function that is read from a file has no code until a handler is bound.
        if spec.kind == "function" and (id, "run") in draft.bindings:
            for verb, node in _calls_in(draft.bindings[id, "run"]):
                if wrong := why_not_callable(graph, node, as_a_step=verb == "run"):
                    yield Problem(id, f"{id!r} cannot {verb} it: {wrong[0]}.", wrong[1])


def _calls_in(function: Callable[..., Any]) -> Iterator[tuple[str, Node[Any]]]:
    """Yield "run" or "ask", with the node, for each call whose node is a global or a free name."""
    function = inspect.unwrap(function)
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
        free = inspect.getclosurevars(function).nonlocals
    except (OSError, TypeError, SyntaxError, ValueError):  # Each call is checked when it is made.
        return
    names = {**function.__globals__, **free}
    own = {
        one.id
        for one in ast.walk(tree)
        if isinstance(getattr(one, "ctx", 0), ast.Store) and isinstance(one, ast.Name)
    }
    own |= {one.arg for one in ast.walk(tree) if isinstance(one, ast.arg)}
    context = next(iter(inspect.signature(function).parameters), "")
    for call in ast.walk(tree):
        match call:
            case ast.Call(
                func=ast.Attribute(value=ast.Name(id=receiver), attr="run" | "ask" as verb),
                args=[ast.Name(id=name), *_],
            ) if receiver == context and name not in own and isinstance(names.get(name), Node):
                yield verb, names[name]
