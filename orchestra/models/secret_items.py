"""Which for-each items must be masked wherever they are shown."""

from collections.abc import Callable, Collection

from orchestra.core.values.masking import is_secret, reads_a_secret
from orchestra.models.task import Task
from orchestra.models.token import Token
from orchestra.models.version import nodes_of


def secret_items(row: Task | Token) -> set[str]:
    """Name the for-each items around a task or token that must be masked."""

    def noted() -> Collection[str]:
        return (row if isinstance(row, Token) else row.token)._notes.secret_items

    return secret_items_at(row._state.db, row._version_id, row.node, noted)


def secret_items_at(
    using: str | None, version: str, id: str, noted: Callable[[], Collection[str]]
) -> set[str]:
    """Name the items to mask around a node. `noted` gives the token's note `secret_items`.

    An item is masked if its own name is a secret's, or if its list is read from a secret variable
    or from an outer item that is masked.
    """
    nodes = nodes_of(using, version)
    loops = []
    node = nodes.get(id)
    while node:
        loops += [node["for_each"]] if "for_each" in node else []
        node = nodes.get(node.get("scope", ""))
    # No node is around a function's call, so the function notes the items that are around itself.
    has_functions = any(one["kind"] == "function" for one in nodes.values())
    names = set(noted() if has_functions else ())
    for loop in reversed(loops):
        name = loop.get("item", "item")
        # If a function gave the list, no text shows what it read. The kernel has then compared the
        # items with the secrets, and noted any copy on the token.
        if reads_a_secret(loop["over"], names) or is_secret(name) or name in noted():
            names.add(name)
    return names
