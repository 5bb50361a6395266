"""Which for-each items must be masked wherever they are shown."""

import re

from orchestra.core.values.masking import is_secret
from orchestra.models.task import Task
from orchestra.models.token import Token
from orchestra.models.version import nodes_of


def secret_items(row: Task | Token) -> set[str]:
    """Name the for-each items around a task or token that must be masked.

    An item is masked if its own name is a secret's, or if its list is read from a secret variable
    or from an outer item that is masked.
    """
    nodes = nodes_of(row._state.db, row.instance.version_id)
    loops = []
    node = nodes.get(row.node)
    while node:
        loops += [node["for_each"]] if "for_each" in node else []
        node = nodes.get(node.get("scope", ""))
    names: set[str] = set()
    for loop in reversed(loops):
        name = loop.get("item", "item")
        over = loop["over"]
        reads_one = isinstance(over, str) and (
            is_secret(over) or not names.isdisjoint(re.findall(r"\w+", over))
        )
        token = row if isinstance(row, Token) else row.token
        # If a function gave the list, no text shows what it read. The kernel has then compared the
        # items with the secrets, and noted any copy on the token.
        if reads_one or is_secret(name) or name in token._notes.secret_items:
            names.add(name)
    return names
