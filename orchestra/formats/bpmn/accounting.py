"""Reporting all of a file that the reader has not read, unless it is known to be cosmetic."""

import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from orchestra.formats.bpmn import elements
from orchestra.formats.bpmn.reader import Reader
from orchestra.formats.unread import Cosmetics, Unread, find_unread, unread_attributes, was_read

# These elements do nothing when a process runs. Their contents are still searched.
COSMETIC_ELEMENTS = {
    *("documentation", "textAnnotation", "text", "group", "association", "categoryValueRef"),
    *("incoming", "outgoing", "auditing", "monitoring", "supports", "operationRef"),
    *("collaboration", "participant", "participantMultiplicity", "messageFlow", "interfaceRef"),
    *("laneSet", "childLaneSet", "lane", "flowNodeRef", "partitionElement"),
    *("dataObject", "dataObjectReference", "dataStoreReference", "dataState", "property"),
    *("ioSpecification", "dataInput", "dataOutput", "inputSet", "outputSet"),
    *("dataInputRefs", "dataOutputRefs", "optionalInputRefs", "optionalOutputRefs"),
    *("inputSetRefs", "outputSetRefs", "supportedInterfaceRef", "source", "target"),
    *("extensionElements", "camunda:inputOutput", "zeebe:ioMapping", "zeebe:userTask"),
    *("zeebe:executionListeners", "zeebe:taskListeners", "zeebe:versionTag"),
    *("camunda:historyLevel", "camunda:task-candidates-type", "camunda:work-form-field-validation"),
    *("drools:metaData", "drools:metaValue", "drools:import", "spiffworkflow:unitTests"),
}
COSMETIC_ATTRIBUTES = {
    *("id", "name", "isExecutable", "processType", "isClosed", "definitionalCollaborationRef"),
    *("exporter", "exporterVersion", "typeLanguage", "expressionLanguage", "targetNamespace"),
    *("gatewayDirection", "isImmediate", "evaluatesToTypeRef", "implementation", "operationRef"),
    *("itemRef", "itemSubjectRef", "structureRef", "isCollection", "method", "scriptFormat"),
    # These are read wherever they mean anything.
    *("isInterrupting", "parallelMultiple", "isForCompensation", "triggeredByEvent", "default"),
    *("instantiate", "eventGatewayType", "errorCode", "escalationCode", "waitForCompletion"),
    *("camunda:versionTag", "camunda:modelerTemplate", "camunda:modelerTemplateVersion"),
    *("camunda:diagramRelationId", "camunda:formFieldValidation", "camunda:autoStoreVariables"),
    *("zeebe:modelerTemplate", "zeebe:modelerTemplateVersion", "zeebe:modelerTemplateIcon"),
    *("drools:packageName", "drools:version", "drools:dtype", "drools:taskName"),
}
# For each value, a pattern for the attributes in which it asks for what orchestra does anyway.
USUAL_VALUES = {
    "false": r"async\w*|triggerable|adHoc|local|inherit\w+|fallbackToDefaultTenant",
    "true": r"exclusive|isStartableInTasklist",
    "latest": r"\w*Binding|bindingType",
    "deployment": r"\w*Binding|bindingType",
    "global": r"scope",
    "key": r"calledElementType",
}
# What modelling tools keep for themselves: colours, positions, their copy of each setting.
COSMETIC_NAMESPACES = re.compile(
    r"^(bpmndi|dc|di):|^\{https?://(www\.)?("
    r"(w3\.org|bpmn\.io|omg\.org|bpsim\.org|signavio\.com|trisotech\.com)[/}]"
    r"|(camunda|operaton|cibseven)\.org/schema/modeler/"
    r"|(flowable\.org|activiti\.(com|org))/(modeler|design)\})"
)
_ADVICE = {
    r"async\w*|exclusive": "A step runs inline, unless its handler has background=True.",
    r"\w*[pP]riority\w*": "Start the instance with priority=.",
    r"historyTimeToLive": "Use the setting RETENTION.",
    r"businessKey": "Pass it as a variable.",
    r"triggerable": "The step does not wait for a trigger. Draw a receive task after it.",
    r"eventListener": "Connect a receiver to one of orchestra's signals.",
}
# Only for an element to which a handler can be bound.
_ADVICE_FOR_A_STEP = {
    r"failedJobRetryTimeCycle|retries": "Give its handler retry=.",
    r"resultVariableName": "Give its handler into=.",
    r"taskHeaders|field|properties": "Put these values into its handler.",
    r"errorEventDefinition": "Raise StepError in its handler.",
}
_ATTRIBUTES_OF_COSMETIC_ELEMENTS = {
    *("sourceRef", "targetRef", "associationDirection", "textFormat", "categoryValueRef", "value"),
    *("processRef", "messageRef", "minimum", "maximum", "partitionElementRef"),
    *("dataObjectRef", "dataStoreRef"),
}
_FREE_CONTENT = ("documentation", "spiffworkflow:unitTests")  # Anything may stand inside these.
# A tool may put its own attributes on every element, so only the first few are reported by name.
MAX_PER_UNKNOWN_NAMESPACE = 10
_GENERAL_ADVICE = "If it matters, do the same in Python."


def report(reader: Reader) -> None:
    """Warn of each element and attribute that was not read, with advice where there is some.

    What is unread in one BPMN element and has the same advice goes into one warning.
    """
    count_by_namespace: Counter[str] = Counter()
    by_element: dict[tuple[Element, str], list[str]] = {}
    for path, attribute in _unread_in_the_file(reader):
        # What stands inside documentation or a tool's tests has no effect on the process.
        if any(outer.tag in _FREE_CONTENT for outer in path[:-1]):
            continue
        owner = _owner(reader, path)
        name = attribute or path[-1].tag
        local = re.split("[:}]", name)[-1]
        # The parser shortens known namespaces to prefixes, so this namespace is unknown.
        if name.startswith("{"):
            namespace = name[1:].rpartition("}")[0]
            count_by_namespace[namespace] += 1
            if count_by_namespace[namespace] > MAX_PER_UNKNOWN_NAMESPACE:
                continue
        # `replaceable` has the nodes that run a site's function once a handler is bound.
        takes_a_handler = reader.id(owner) in reader.draft.from_a_file.replaceable
        advice_by_name = _ADVICE | _ADVICE_FOR_A_STEP if takes_a_handler else _ADVICE
        advice = next((a for names, a in advice_by_name.items() if re.fullmatch(names, local)), "")
        spelt = reader.file.spelling(name)[:80]
        shown = f'{spelt}="{path[-1].attrib[name][:60]}"' if attribute else f"<{spelt}>"
        by_element.setdefault((owner, advice or _GENERAL_ADVICE), []).append(shown)
    for (owner, advice), ignored in by_element.items():
        listed = ", ".join(dict.fromkeys(ignored))
        reader.warn(owner, f"has {listed}, which orchestra ignores", advice)
    for namespace, count in count_by_namespace.items():
        if count > MAX_PER_UNKNOWN_NAMESPACE:
            rest = count - MAX_PER_UNKNOWN_NAMESPACE
            what = f"has {rest} more parts in the namespace {namespace[:100]}"
            reader.warn(reader.process, f"{what}, which orchestra ignores", _GENERAL_ADVICE)


def _unread_in_the_file(reader: Reader) -> Iterator[Unread]:
    """Yield what is unread in the process and its declarations, but not in other processes."""
    cosmetics = Cosmetics(_is_cosmetic_element, COSMETIC_ELEMENTS, _is_cosmetic_attribute)
    yield from unread_attributes((reader.root,), cosmetics)
    for part in reader.root:
        # A tag with a colon is not BPMN's own. A declaration is read only if it is referred to.
        is_used = part.tag != "process" and (":" in part.tag or was_read(part))
        if is_used or part is reader.process or part.tag == "collaboration":
            yield from find_unread((part,), cosmetics)


def _owner(reader: Reader, path: tuple[Element, ...]) -> Element:
    """Return the element that a warning names: the innermost node or flow on `path`.

    Failing that, return the declaration, such as a message, or else the process.
    """
    for element in reversed(path):
        if element.tag in elements.NODES or element.tag == "sequenceFlow":
            return element
    outermost = path[0]
    is_a_declaration = outermost.tag not in ("definitions", "collaboration")
    return outermost if is_a_declaration and outermost.get("id") else reader.process


def _is_cosmetic_element(element: Element) -> bool:
    """Say whether an element is a modelling tool's own, or is a standard one that is empty."""
    # Only the tags of BPMN's own namespace have no prefix.
    if ":" in element.tag:
        return bool(COSMETIC_NAMESPACES.search(element.tag))
    return not (len(element) or element.attrib.keys() - {"id"} or elements.text(element))


def _is_cosmetic_attribute(element: Element, name: str) -> bool:
    """Say whether an attribute has no effect, is blank, or asks for what orchestra does anyway."""
    if name in COSMETIC_ATTRIBUTES or COSMETIC_NAMESPACES.search(name):
        return True
    if element.tag in COSMETIC_ELEMENTS and name in _ATTRIBUTES_OF_COSMETIC_ELEMENTS:
        return True
    value = element.attrib[name].strip().lower()
    usual_for = USUAL_VALUES.get(value)
    return not value or bool(usual_for and re.fullmatch(usual_for, name.rpartition(":")[2]))
