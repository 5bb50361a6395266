"""Checking the calls of a function, as far as its source shows them."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from pathlib import PurePath
from types import FunctionType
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
            for source in _with_its_helpers(draft.bindings[id, "run"]):
                for verb, node in source.calls_of_nodes():
                    if wrong := why_not_callable(graph, node, as_a_step=verb == "run"):
                        yield Problem(id, f"{id!r} cannot {verb} it: {wrong[0]}.", wrong[1])
                for name, line in source.dropped_coroutines():
                    message = f"{id!r} calls {name}() at {line}, and never awaits it."
                    yield Problem(id, message, "Await it, or give it to ctx.start.")


class _Source:
    """The syntax of an `async def`, and what its global and free names stand for."""

    def __init__(self, function: Callable[..., Any]) -> None:
        lines, self._first_line = inspect.getsourcelines(function)
        self._file = "/".join(PurePath(function.__code__.co_filename).parts[-2:])
        self._nodes = list(ast.walk(ast.parse(textwrap.dedent("".join(lines)))))
        self._context = next(iter(inspect.signature(function).parameters), "")
        own = {one.arg for one in self._nodes if isinstance(one, ast.arg)}
        own |= {one.name for one in self._nodes if isinstance(one, ast.FunctionDef)}
        names = [one for one in self._nodes if isinstance(one, ast.Name)]
        own |= {one.id for one in names if isinstance(one.ctx, ast.Store)}
        outer = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        used = {one.id for one in names} - own
        self._outer = {name: outer[name] for name in sorted(used) if name in outer}
        self._inner = {
            one.name for one in self._nodes if isinstance(one, ast.AsyncFunctionDef)
        } - own
        self.helpers = {name: one for name, one in self._outer.items() if _is_async(one)}

    def calls_of_nodes(self) -> Iterator[tuple[str, Node[Any]]]:
        """Yield "run" or "ask" and the node, for each call of a global or a free name."""
        for call in self._nodes:
            match call:
                case ast.Call(
                    func=ast.Attribute(value=ast.Name(id=receiver), attr="run" | "ask" as verb),
                    args=[ast.Name(id=name), *_],
                ) if receiver == self._context and isinstance(self._outer.get(name), Node):
                    yield verb, self._outer[name]

    def dropped_coroutines(self) -> Iterator[tuple[str, str]]:
        """Yield the name and the line of each `async def` that is called as a whole statement."""
        for statement in self._nodes:
            match statement:
                case ast.Expr(value=ast.Call(func=ast.Name(id=name)), lineno=number):
                    if name in self.helpers or name in self._inner:
                        yield name, f"{self._file}:{self._first_line + number - 1}"


def _is_async(value: object) -> bool:
    return type(value) is FunctionType and inspect.iscoroutinefunction(value)


def _with_its_helpers(function: Callable[..., Any]) -> Iterator[_Source]:
    """Yield the source of a function, and of each `async def` that it leads to by name."""
    functions = [inspect.unwrap(function)]
    for one in functions:
        try:
            source = _Source(one)
        except (OSError, TypeError, SyntaxError, ValueError):  # Each call is checked as it is made.
            continue
        yield source
        functions += [helper for helper in source.helpers.values() if helper not in functions]
