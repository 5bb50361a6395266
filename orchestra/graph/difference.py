"""What changed between two versions of a workflow."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from orchestra.graph.document import flow_id
from orchestra.graph.fields import Raw
from orchestra.values.masking import masked


class Difference(NamedTuple):
    part: str
    before: str  # Empty if it was added.
    after: str  # Empty if it was removed.


def between(old: Raw, new: Raw) -> Iterator[Difference]:
    """Compare two stored documents."""
    before = _parts(old)
    after = _parts(new)
    for part in {**before, **after}:
        was = before.get(part)
        now = after.get(part)
        if was is None or now is None:
            yield Difference(
                part, *(_words(side) if side is not None else "" for side in (was, now))
            )
        elif changed := [name for name in {**was, **now} if was.get(name) != now.get(name)]:
            yield Difference(
                part, *(_words({n: side.get(n) for n in changed}) for side in (was, now))
            )


def _parts(document: Raw) -> dict[str, Raw]:
    options = dict(document.get("options", {}))
    options["variables"] = json.loads(options.get("variables", "{}"))
    parts = {document["name"]: options}
    for node in document["nodes"]:
        parts[f"[{node['id']}]"] = {name: value for name, value in node.items() if name != "id"}
    for flow in document["flows"]:
        id = flow_id(flow["source"], flow["target"], flow.get("ordinal", 1))
        conditions = {name: flow[name] for name in ("when", "on", "default") if name in flow}
        parts[id.replace("->", " → ")] = {"kind": "flow", **conditions}
        source = parts.get(f"[{flow['source']}]", {})
        if source.get("split") == "first":
            source.setdefault("tries", []).append(flow["target"])  # The first that holds wins.
    return parts


def _words(options: Raw) -> str:
    if "variables" in options:
        options = options | {"variables": masked(options["variables"])}
    return ", ".join(
        f"{name}: {json.dumps(v, ensure_ascii=False)}" for name, v in sorted(options.items())
    )
