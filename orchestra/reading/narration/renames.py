"""Guessing which nodes of a stored document were renamed in another. Only words depend on this."""

from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Any

Document = dict[str, Any]
NODE_ID_OPTIONS = {"host", "scope", "of", "tries"}


def guess(
    old: Document, new: Document, old_labels: Mapping[str, str], new_labels: Mapping[str, str]
) -> dict[str, str]:
    """Map the id of each node that seems renamed to its new id.

    Such a node has kept its kind, and two of these: its options, its label, and a neighbour.
    """
    before, after = ({node["id"]: node for node in each["nodes"]} for each in (old, new))
    # An id with a colon is made from another node's id, and follows that one.
    gone = {id: _neighbours(old, id) for id in before if id not in after and ":" not in id}
    come = {id: _neighbours(new, id) for id in after if id not in before and ":" not in id}
    pairs = []
    for was, had in gone.items():
        for now, has in come.items():
            signs = [
                _options(before[was]) == _options(after[now]),
                old_labels.get(was, was) == new_labels.get(now, now),
                bool(had & has),
            ]
            if before[was]["kind"] == after[now]["kind"] and sum(signs) >= 2:
                likeness = SequenceMatcher(None, was, now).ratio()
                pairs.append((sum(signs), len(had & has), likeness, was, now))
    renames: dict[str, str] = {}
    for *_, was, now in sorted(pairs, reverse=True):
        if was not in renames and now not in renames.values():
            renames[was] = now
    return renames


def applied(document: Document, renames: Mapping[str, str]) -> Document:
    """Return a document in which the renamed nodes have their new ids."""

    def renamed(part: dict[str, Any], options: set[str]) -> dict[str, Any]:
        names = [name for name in options if isinstance(part.get(name), str)]
        return part | {name: new_id(part[name], renames) for name in names}

    return document | {
        "nodes": [renamed(node, {"id", *NODE_ID_OPTIONS}) for node in document["nodes"]],
        "flows": [renamed(flow, {"source", "target"}) for flow in document["flows"]],
    }


def new_id(id: str, renames: Mapping[str, str]) -> str:
    owner, colon, rest = id.partition(":")
    return renames.get(owner, owner) + colon + rest


def _neighbours(document: Document, id: str) -> set[tuple[str, str]]:
    ends = (("source", "target"), ("target", "source"))
    return {
        (far, flow[far]) for flow in document["flows"] for near, far in ends if flow[near] == id
    }


def _options(node: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in node.items() if name not in {"id", *NODE_ID_OPTIONS}}
