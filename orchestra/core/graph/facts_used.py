"""The facts that a stored document names."""

import re
from collections.abc import Iterator
from typing import Any

from orchestra.core.graph.fields import Raw

_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_READ = re.compile(r"(?<![\w.])facts\.(\w+)")
# Any other option that is text may be an expression.
_NO_EXPRESSIONS = ("id", "scope", "host", "source", "target", "message", "workflow", "permission")


def everywhere(document: Raw) -> Iterator[tuple[str, str]]:
    """Yield a node's id and a fact's name, for each fact that is watched or read there."""
    for node in document["nodes"]:
        yield from ((node["id"], name) for name in node.get("facts", ()))
    yield from in_expressions(document)


def in_expressions(document: Raw) -> Iterator[tuple[str, str]]:
    """Yield a node's id and a fact's name, for each `facts.name` in an expression."""
    for part in (*document["nodes"], *document["flows"]):
        for name in dict.fromkeys(_names_read(part)):
            yield part.get("id") or part["source"], name


def _names_read(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from _READ.findall(_QUOTED.sub("", value))
    elif isinstance(value, dict):
        for option, item in value.items():
            if option not in _NO_EXPRESSIONS:
                yield from _names_read(item)
