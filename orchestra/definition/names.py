"""The words for a node, where its id would mean nothing to a reader."""

from collections.abc import Mapping
from typing import Any

from django.utils.translation import gettext as _

from orchestra.core.graph.document import BEGIN, CLEANUP
from orchestra.definition.registry import label_in_the_code


def name_of_node(
    workflow: str, id: str, nodes: Mapping[str, Any], old_labels: Mapping[str, str]
) -> str:
    """`nodes` are those of a stored document, by id."""
    node = nodes.get(id, {})
    is_numbered = "host" in node and id.startswith(f"{node['host']}:")
    # Today's code may have another boundary under the same number.
    label = id if is_numbered and id in old_labels else label_in_the_code(workflow, id)
    if label != id or id in old_labels:
        return label if label != id else old_labels[id]
    if id == CLEANUP:
        return _("cleanup")
    if node.get("kind") == "begin":
        scope = node.get("scope")
        inside = scope and name_of_node(workflow, scope, nodes, old_labels)
        return _("beginning of %s") % inside if inside else _("beginning")
    if not is_numbered:
        return id.replace("_", " ")
    host = (
        nodes.get(node["host"], {}).get("scope") if node["host"].endswith(BEGIN) else node["host"]
    )
    watched = name_of_node(workflow, host, nodes, old_labels) if host else _("the whole instance")
    return _boundary(node) % {**node, "host": watched}


def _boundary(node: Mapping[str, Any]) -> str:
    if node["kind"] == "timeout":
        return _("timeout of %(host)s") if node.get("interrupt", True) else _("timer on %(host)s")
    phrases = {
        "message": _("message %(message)s during %(host)s"),
        "conditional": _("condition on %(host)s"),
        "compensation": _("undoing of %(host)s"),
        "escalation": _("escalation from %(host)s"),
    }
    return phrases.get(node["kind"], _("error in %(host)s"))
