"""Compiling a draft into a graph, and collecting every mistake on the way."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError, create_model

from orchestra.core.graph import fingerprints, validation
from orchestra.core.graph.document import FORMAT, Document, Flow, Options
from orchestra.core.graph.draft import Draft
from orchestra.core.graph.fields import FROM_A_DRAFT, Raw
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.problems import Problem
from orchestra.core.graph.specs import AnySpec, BoundarySpec, KnownSpec, NodeSpec
from orchestra.core.values.mistakes import Mistake, show

_HINTS = {
    "extra_forbidden": "This kind of node has no such option.",
    "model_type": "Pass the matching object from orchestra, such as Retry(3) or ForEach('lines').",
}


def compile_draft(
    draft: Draft, options: Raw, release: str | None = None
) -> tuple[Graph, list[Problem]]:
    """Return the graph and its problems. A graph with problems can be drawn, but must not run.

    `release` is the version of a graph that is to be a design's release.
    """
    problems = list(draft.problems)

    def checked(schema: Any, raw: Raw, node: str, where: str) -> Any:
        try:
            return _adapter(schema).validate_python(raw, context=FROM_A_DRAFT)
        except ValidationError as error:
            problems.extend(_explain(error, raw, node, where))
            return None

    nodes: dict[str, NodeSpec] = {}
    for raw in draft.nodes:
        id = str(raw["id"])
        if id in nodes:
            problems.append(Problem(id, f"Two nodes have the id {id!r}.", "Give one another id=."))
        nodes.setdefault(id, checked(AnySpec, raw, id, repr(id)) or _stand_in(raw))
    flows = []
    for raw in draft.flows:
        where = f"The flow from {raw['source']!r} to {raw['target']!r}"
        plain = Flow(source=raw["source"], target=raw["target"], ordinal=raw["ordinal"])
        flows.append(checked(Flow, raw, raw["source"], where) or plain)
    settings = checked(Options, options, "", "The workflow") or Options()

    # A faulty part has a stand-in, so that the shape of the rest can still be checked.
    parts: Raw = {"options": settings, "nodes": tuple(nodes.values()), "flows": tuple(flows)}
    document = Document.model_construct(format=FORMAT, name=draft.name, release=release, **parts)
    graph = Graph(document, fingerprints.of_bindings(draft.bindings))
    is_drawn = draft.picture is not None
    problems += (
        validation.of_a_drawing(graph, warnings=False) if is_drawn else validation.check(graph)
    )
    return graph, problems


@cache
def _adapter(schema: Any) -> TypeAdapter[Any]:
    return TypeAdapter(schema)


def _stand_in(raw: Raw) -> NodeSpec:
    """Make a placeholder for a node with invalid options, keeping its id, scope and traits."""
    schema = _stand_in_class(str(raw["kind"]), BoundarySpec if "host" in raw else NodeSpec)
    place: Raw = {key: str(raw[key]) for key in ("kind", "id", "host", "scope") if raw.get(key)}
    place.setdefault("id", str(raw["id"]))
    return schema.model_construct(None, **place)


@lru_cache(maxsize=64)
def _stand_in_class(kind: str, base: type[NodeSpec]) -> type[NodeSpec]:
    """Make a class that has no options of its own, but has the traits of this kind of node."""
    stand_in = create_model("StandIn", __base__=base)
    for spec in get_args(KnownSpec):
        if get_args(spec.model_fields["kind"].annotation) == (kind,):
            stand_in.traits = spec.traits
    return stand_in


def _explain(error: ValidationError, raw: Raw, node: str, where: str) -> Iterator[Problem]:
    """Yield a problem for each option that pydantic refused. `where` starts each message."""
    # Only a flow has a target. A node has a kind, which pydantic puts first in an error's path.
    others = (raw["target"],) if "target" in raw else ()
    for detail in error.errors():
        path = detail["loc"][1:] if "kind" in raw else detail["loc"]
        option = ".".join(str(part) for part in path if str(part).isidentifier())
        subject = f"{where} has a bad {option}" if option else f"{where} is wrong"
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, Mistake):
            yield Problem(node, f"{subject}: {cause}.", cause.hint, other_nodes=others)
        else:
            hint = _HINTS.get(detail["type"], detail["msg"].replace("Input", "It") + ".")
            yield Problem(node, f"{subject}: {show(detail['input'])}.", hint, other_nodes=others)
