"""The words for a node, where its id would mean nothing to a reader."""

from collections.abc import Callable, Mapping
from typing import Any

from django.utils.translation import gettext as _

from orchestra.core.graph.document import BEGIN, CLEANUP


def is_numbered(node: Mapping[str, Any]) -> bool:
    """Say whether a stored node is a boundary whose id was made up from its position."""
    return "host" in node and node["id"].startswith(f"{node['host']}:")


def name_of_node(id: str, nodes: Mapping[str, Any], label_of: Callable[[str], str]) -> str:
    """Return a node's label, or else describe the node.

    `nodes` are a stored document's, by id. `label_of` returns the id of a node that has no label.
    """
    node = nodes.get(id, {})
    if (label := label_of(id)) != id:
        return label
    if id == CLEANUP:
        return _("cleanup")
    if node.get("kind") == "begin":
        scope = node.get("scope")
        inside = scope and name_of_node(scope, nodes, label_of)
        return _("beginning of %s") % inside if inside else _("beginning")
    if not is_numbered(node):
        return id.replace("_", " ")
    # A boundary on `during` has its scope's `begin` as its host, and is named after the scope.
    host = (
        nodes.get(node["host"], {}).get("scope") if node["host"].endswith(BEGIN) else node["host"]
    )
    watched = name_of_node(host, nodes, label_of) if host else _("the whole instance")
    return _boundary(node) % {**node, "host": watched}


def _boundary(node: Mapping[str, Any]) -> str:
    """Return a phrase for a boundary, with placeholders for its host and its message."""
    if node["kind"] == "timeout":
        return _("timeout of %(host)s") if node.get("interrupt", True) else _("timer on %(host)s")
    phrases = {
        "message": _("message %(message)s during %(host)s"),
        "conditional": _("condition on %(host)s"),
        "change": _("change during %(host)s"),
        "compensation": _("undoing of %(host)s"),
        "escalation": _("escalation from %(host)s"),
    }
    return phrases.get(node["kind"], _("error in %(host)s"))
