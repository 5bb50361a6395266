"""A hash of a decision's logic, which stays the same when only its drawing or notes change."""

import json
from functools import cache
from hashlib import sha256
from xml.etree.ElementTree import Element

from orchestra.formats.dmn.leftovers import is_cosmetic
from orchestra.formats.dmn.model import Decision, Model, Part

_NOT_LOGIC = ("id", "label", "href", "extensionElements")


def set_fingerprints(decisions: list[Decision]) -> None:
    """Give each decision a hash of its logic, its requirements and their files' types.

    The history records the hash of each table that was evaluated. A page draws today's table for a
    past evaluation only if the two hashes match.
    """

    @cache
    def of_types(model: Model) -> str:
        return _hash([model.dialect.name, *map(_logic, model.root.findall("itemDefinition"))])

    @cache
    def of_part(part: Part) -> str:
        requires = sorted(required.name for required in part.requires)
        return _hash([_logic(part.element), requires, of_types(part.model)])

    for decision in decisions:
        own, *required = map(of_part, decision.with_requirements())
        decision.fingerprint = _hash([own, sorted(required)])


def _logic(element: Element) -> object:
    """Return an element as nested lists, without the parts that cannot affect its value."""
    attributes = {name: value for name, value in element.items() if _is_logic(name)}
    children = [_logic(child) for child in element if _is_logic(child.tag)]
    return [element.tag, attributes, (element.text or "").strip(), children]


def _is_logic(name: str) -> bool:
    return name not in _NOT_LOGIC and not is_cosmetic(name)


def _hash(data: object) -> str:
    return sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
