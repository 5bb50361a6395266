"""Checks on how workflows wait for messages."""

from collections.abc import Iterator

from django.core import checks
from django.core.checks import CheckMessage

from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs import ListenerSpec, ReceiveSpec, StartSpec


def check_unique_starts(graph: Graph) -> Iterator[CheckMessage]:
    """Warn of a wait with no `match=` for a message that also starts instances by unique key.

    With `begin_on(unique=True)`, later messages with the same key are kept for the instance that
    the key started. A wait with no `match=` takes only messages with no key, and so misses them.
    """
    nodes = graph.nodes.values()
    unique = {node.message for node in nodes if isinstance(node, StartSpec) and node.unique}
    for node in (node for node in nodes if isinstance(node, ReceiveSpec | ListenerSpec)):
        if node.message in unique and node.match is None:
            message = (
                f"{node.id!r} has no match=, so it never gets a {node.message!r} that has a key, "
                "though such messages are kept for the instance that their key started."
            )
            hint = "Give it match=lambda ctx: ctx.instance.unique_key."
            yield checks.Warning(message, hint, graph.name, "orchestra.W013")
