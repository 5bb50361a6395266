"""Warnings about whatever a file holds that is neither run nor known to be cosmetic."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

_BOXES = (
    "conditional context decisionTable every filter for functionDefinition invocation list "
    "literalExpression relation some"
)
_PARTS = "inputData decision businessKnowledgeModel decisionService"
_ITEM = "typeRef allowedValues typeConstraint itemComponent functionItem"
_FUNCTION = f"formalParameter {_BOXES}"
_REQUIREMENTS = "informationRequirement knowledgeRequirement"

# The children that are read, for each element that has any.
_CHILDREN = {
    "definitions": f"import itemDefinition {_PARTS}",
    "itemDefinition": _ITEM,
    "itemComponent": _ITEM,
    "functionItem": "parameters",
    "inputData": "variable",
    "decision": f"variable {_REQUIREMENTS} {_BOXES}",
    "businessKnowledgeModel": "variable knowledgeRequirement encapsulatedLogic",
    "decisionService": "variable outputDecision encapsulatedDecision inputDecision inputData",
    "informationRequirement": "requiredDecision requiredInput",
    "knowledgeRequirement": "requiredKnowledge",
    "encapsulatedLogic": _FUNCTION,
    "functionDefinition": _FUNCTION,
    "decisionTable": "input output rule",
    "input": "inputExpression inputValues",
    "output": "outputValues defaultOutputEntry",
    "rule": "inputEntry outputEntry",
    "context": "contextEntry",
    "contextEntry": f"variable {_BOXES}",
    "invocation": f"binding {_BOXES}",
    "binding": f"parameter {_BOXES}",
    "relation": "column row",
    "conditional": "if then else",
    "filter": "in match",
    "for": "in return",
    "some": "in satisfies",
    "every": "in satisfies",
    "literalExpression": "text importedValues",
    **dict.fromkeys(["list", "row", "if", "then", "else"], _BOXES),
    **dict.fromkeys(["in", "match", "return", "satisfies"], _BOXES),
    **dict.fromkeys(["inputExpression", "inputEntry", "outputEntry", "defaultOutputEntry"], "text"),
    **dict.fromkeys(["inputValues", "outputValues", "allowedValues", "typeConstraint"], "text"),
}
_ATTRIBUTES = {
    *("id", "name", "label", "href", "namespace", "typeRef", "outputTypeRef", "isCollection"),
    *("hitPolicy", "aggregation", "kind", "iteratorVariable", "importType", "locationURI"),
    *("expressionLanguage", "typeLanguage", "camunda:inputVariable"),
}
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
    """Give the warnings for an element and all inside it, except children with a tag in `skip`."""
    return list(dict.fromkeys(_leftovers(element, skip)))


def _leftovers(element: Element, skip: frozenset[str]) -> Iterator[str]:
    for name in element.attrib:
        if name not in _ATTRIBUTES and not is_cosmetic(name):
            yield f"The attribute {name} of <{element.tag}> is ignored."
    for child in element:
        if child.tag == "extensionElements":
            unknown = [each.tag for each in child if not is_cosmetic(each.tag)]
            yield from (f"The extension <{tag}> of <{element.tag}> is ignored." for tag in unknown)
        elif child.tag in _CHILDREN.get(element.tag, "").split():
            if child.tag not in skip:
                yield from _leftovers(child, frozenset())
        elif not is_cosmetic(child.tag):
            yield f"A <{child.tag}> in <{element.tag}> is ignored."


def is_cosmetic(name: str) -> bool:
    return name in _COSMETIC or _COSMETIC_NAMESPACE.match(name) is not None
