"""Warnings about whatever a file holds that is neither run nor known to be cosmetic."""

import re
from functools import lru_cache
from xml.etree.ElementTree import Element

from orchestra.formats.unread import Cosmetics, Unread, find_unread

# These are read wherever they mean anything.
_ATTRIBUTES = {
    *("id", "name", "label", "href", "namespace", "typeRef", "outputTypeRef", "isCollection"),
    *("hitPolicy", "aggregation", "kind", "iteratorVariable", "importType", "locationURI"),
    *("expressionLanguage", "typeLanguage", "camunda:inputVariable"),
}
# These links are drawn in the diagram, and a decision is not always evaluated by following them.
_DRAWN_LINKS = ("encapsulatedDecision", "requiredInput")
_COSMETIC = {
    *("description", "question", "allowedAnswers", "annotation", "annotationEntry"),
    *("textAnnotation", "association", "group", "elementCollection", "knowledgeSource"),
    *("authorityRequirement", "performanceIndicator", "organizationUnit", "supportedObjective"),
    *("impactedPerformanceIndicator", "decisionMaker", "decisionOwner", "usingProcess"),
    *("usingTask", "exporter", "exporterVersion", "preferredOrientation", "outputLabel"),
    *("camunda:historyTimeToLive", "camunda:versionTag", "camunda:diagramRelationId"),
    *("zeebe:versionTag", "modeler:executionPlatform", "modeler:executionPlatformVersion"),
    *("flowable:operator", "flowable:expression"),  # The editor's copy of a cell's text.
}
# Drawings, schema locations, and the notes of tools that put no behaviour in extensions.
_COSMETIC_NAMESPACE = re.compile(
    r"\{[^}]*(/DMNDI|/dmndi|/biodi/|/XMLSchema-instance|/XML/1998/|trisotech\.com|/DMN/\d+/testcase)"
    r"|\{[^}]*drools\.org/kie/dmn[^}]*\}(Component|attachment|constraintType|nameLocked)"
)


def leftovers(element: Element, *, skip: frozenset[str] = frozenset()) -> list[str]:
    """Return a warning for each unread part of an element. Call this once reading is over.

    Children with a tag in `skip` are left out, since they get warnings of their own.
    """
    cosmetics = Cosmetics(
        element=lambda each: is_cosmetic(each.tag) or each.tag in skip,
        containers={element.tag, "extensionElements", *_DRAWN_LINKS},
        attribute=lambda _, name: name in _ATTRIBUTES or is_cosmetic(name),
    )
    return list(dict.fromkeys(map(_warning, find_unread((element,), cosmetics))))


def _warning(unread: Unread) -> str:
    tags = [element.tag for element in unread.path]
    if unread.attribute:
        return f"The attribute {unread.attribute} of <{tags[-1]}> is ignored."
    if tags[-2] == "extensionElements":
        return f"The extension <{tags[-1]}> of <{tags[-3]}> is ignored."
    return f"A <{tags[-1]}> in <{tags[-2]}> is ignored."


@lru_cache(maxsize=1024)
def is_cosmetic(name: str) -> bool:
    """Say whether a tag or an attribute's name has no effect on a decision's result."""
    return name in _COSMETIC or _COSMETIC_NAMESPACE.match(name) is not None
