"""What changed between two versions of a workflow."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from orchestra.core.graph.document import flow_id
from orchestra.core.graph.fields import Raw
from orchestra.core.values import codec


class Difference(NamedTuple):
    part: str
    nodes: tuple[str, ...]  # A node, the two ends of a flow, or none for the workflow's options.
    before: Raw | None  # The options that differ. None if the part was added.
    after: Raw | None  # None if it was removed.


def between(old: Raw, new: Raw) -> Iterator[Difference]:
    """Yield each node, flow or set of options that differs between two stored documents."""
    before = _parts(old)
    after = _parts(new)
    for part in {**before, **after}:
        was = before.get(part)
        now = after.get(part)
        if was is None or now is None:
            yield Difference(*part, was, now)
        elif changed := [name for name in {**was, **now} if was.get(name) != now.get(name)]:
            yield Difference(
                *part, {n: was.get(n) for n in changed}, {n: now.get(n) for n in changed}
            )


def _parts(document: Raw) -> dict[tuple[str, tuple[str, ...]], Raw]:
    """Split a document into its options, nodes and flows, keyed by a caption and the node ids."""
    options = dict(document.get("options", {}))
    options["variables"] = codec.decode(json.loads(options.get("variables", "{}")))
    parts: dict[tuple[str, tuple[str, ...]], Raw] = {(document["name"], ()): options}
    nodes = {}
    for node in document["nodes"]:
        nodes[node["id"]] = {name: value for name, value in node.items() if name != "id"}
        parts[f"[{node['id']}]", (node["id"],)] = nodes[node["id"]]
    for flow in document["flows"]:
        id = flow_id(flow["source"], flow["target"], flow.get("ordinal", 1))
        conditions = {name: flow[name] for name in ("when", "on", "default") if name in flow}
        ends = (flow["source"], flow["target"])
        parts[id.replace("->", " → "), ends] = {"kind": "flow", **conditions}
        source = nodes.get(flow["source"], {})
        if source.get("split") == "first":
            source.setdefault("tries", []).append(flow["target"])  # The first that holds wins.
    return parts
