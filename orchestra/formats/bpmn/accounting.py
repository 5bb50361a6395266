"""Reporting all of a file that the reader has not read, unless it is known to be cosmetic."""

import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from orchestra.formats.bpmn import elements
from orchestra.formats.bpmn.reader import Reader
from orchestra.formats.bpmn.xml import ITSELF, what_was_read

# These do nothing when a process runs. What stands within them is looked at all the same.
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
# Attributes with the values that ask for nothing but what orchestra does anyway.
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
_OF_COSMETIC_ELEMENTS = {
    *("sourceRef", "targetRef", "associationDirection", "textFormat", "categoryValueRef", "value"),
    *("processRef", "messageRef", "minimum", "maximum", "partitionElementRef"),
    *("dataObjectRef", "dataStoreRef"),
}
MOST_OF_A_NAMESPACE = 10  # Of one that we do not know. A tool may put its own on every element.
_GENERAL_ADVICE = "If it matters, do the same in Python."


def report(reader: Reader) -> None:
    unknown: Counter[str] = Counter()
    by_element: dict[tuple[Element, str], list[str]] = {}
    for owner, name, value in _unread_in_the_file(reader):
        local = re.split("[:}]", name)[-1]
        if name.startswith("{"):
            unknown[name[1:].rpartition("}")[0]] += 1
            if unknown[name[1:].rpartition("}")[0]] > MOST_OF_A_NAMESPACE:
                continue
        takes_a_handler = reader.id(owner) in reader.draft.from_a_file.replaceable
        known = _ADVICE | _ADVICE_FOR_A_STEP if takes_a_handler else _ADVICE
        advice = next((a for names, a in known.items() if re.fullmatch(names, local)), "")
        spelt = reader.file.spelling(name)[:80]
        shown = f"<{spelt}>" if value is None else f'{spelt}="{value[:60]}"'
        by_element.setdefault((owner, advice or _GENERAL_ADVICE), []).append(shown)
    for (owner, advice), found in by_element.items():
        listed = ", ".join(dict.fromkeys(found))
        reader.warn(owner, f"has {listed}, which orchestra ignores", advice)
    for namespace, count in unknown.items():
        if count > MOST_OF_A_NAMESPACE:
            what = (
                f"has {count - MOST_OF_A_NAMESPACE} more parts in the namespace {namespace[:100]}"
            )
            reader.warn(reader.process, f"{what}, which orchestra ignores", _GENERAL_ADVICE)


def _unread_in_the_file(reader: Reader) -> Iterator[tuple[Element, str, str | None]]:
    """Yield the element to blame, a name, and the value if that is an attribute's name."""
    process = reader.process
    yield from _unread_attributes(process, reader.root)
    for part in reader.root:
        is_a_declaration = ":" not in part.tag and ITSELF not in what_was_read(part)
        if part is process or part.tag == "collaboration":
            yield from _unread(process, part)
        elif part.tag != "process" and not is_a_declaration:
            yield from _unread(part if part.get("id") else process, part)


def _unread(owner: Element, part: Element) -> Iterator[tuple[Element, str, str | None]]:
    if COSMETIC_NAMESPACES.search(part.tag):
        return
    if part.tag in elements.NODES or part.tag == "sequenceFlow":
        owner = part
    if ITSELF not in what_was_read(part) and part.tag not in COSMETIC_ELEMENTS:
        if ":" in part.tag or len(part) or elements.text(part) or part.attrib.keys() - {"id"}:
            yield owner, part.tag, None
        return
    yield from _unread_attributes(owner, part)
    if part.tag not in ("documentation", "spiffworkflow:unitTests"):
        for inner in part:
            yield from _unread(owner, inner)


def _unread_attributes(owner: Element, part: Element) -> Iterator[tuple[Element, str, str]]:
    for name, value in part.attrib.items():
        is_cosmetic = name in COSMETIC_ATTRIBUTES or bool(COSMETIC_NAMESPACES.search(name))
        is_cosmetic |= part.tag in COSMETIC_ELEMENTS and name in _OF_COSMETIC_ELEMENTS
        usual = USUAL_VALUES.get(value.strip().lower())
        is_usual = not value.strip() or (usual and re.fullmatch(usual, name.rpartition(":")[2]))
        if not (name in what_was_read(part) or is_cosmetic or is_usual):
            yield owner, name, value
