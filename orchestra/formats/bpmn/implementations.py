"""Reading how the other engine does a task's work: by code, a job, a decision or an expression."""

from xml.etree.ElementTree import Element

from orchestra.core.expressions import FEEL
from orchestra.core.graph.fields import Raw
from orchestra.core.graph.problems import Urgency
from orchestra.formats.bpmn import dialects, elements, formulas, supplied
from orchestra.formats.bpmn.elements import child, extensions, setting, text
from orchestra.formats.bpmn.formulas import Formula
from orchestra.formats.bpmn.reader import DecisionUse, Reader
from orchestra.formats.unread import note_all_read, note_read

ATTRIBUTES = ("class", "delegateExpression", "expression", "resource", "topic", "type")
_CODE = ("camunda:connector", "camunda:script", "spiffworkflow:serviceTaskOperator")


def read(reader: Reader, task: Element, *, is_plain: bool, stays_local: bool) -> Raw:
    """Return the node for a service, script, business rule, plain or manual task.

    A task that only stores an expression's value becomes an assignment, which sets a branch
    variable if `stays_local`. Any other becomes a step. A plain or manual task (`is_plain`) does
    nothing until a handler is bound.
    """
    id = reader.id(task)
    into = task.get("camunda:resultVariable") or "".join(
        setting(task, f"zeebe:{name}", "resultVariable") for name in ("script", "calledDecision")
    )
    # `replaceable` has the options that the node gets if a handler is bound and makes it a step. A
    # handler that replaces an assignment stores its result in the same variable.
    reader.draft.from_a_file.replaceable[id] = {}
    formula = _formula(reader, task) if into else formulas.NOTHING
    mistake = dialects.mistake_in(formula) if formula else None
    if formula and not (formula.is_code or formula.doubt or mistake):
        reader.draft.from_a_file.replaceable[id] = {"into": into}
        return {"kind": "assign", "values": {into: formula}, "local": stays_local or None}
    if is_plain:
        reader.draft.supply(id, "run", supplied.nothing)
    # A plain task that names no code is complete as it is, so no function is asked for.
    if not is_plain or describe_code(task):
        note_need(reader, task, task, Urgency.EXPECTED if is_plain else Urgency.NEEDED)
    # FEEL can run here, so FEEL that does not parse is a mistake to correct in the file. The fault
    # replaces the need that was just recorded.
    if mistake and formula.startswith(FEEL) and not is_plain:
        reader.fault(id, f"has an expression that cannot be read: {mistake}", mistake.hint)
    return {"kind": "step", "into": into or None}


def note_need(
    reader: Reader, element: Element, holder: Element, urgency: Urgency = Urgency.NEEDED
) -> None:
    """Record that an element's step needs a function, with any job topic or decision it names.

    `holder` has the attributes that name the code. It is the element, or its event definition.
    """
    id = reader.id(element)
    what = f"needs a function{describe_code(holder) or describe_code(element)}"
    topic = setting(element, "zeebe:taskDefinition", "type") or holder.get("camunda:topic", "")
    if topic := formulas.constant(topic.strip()) or "":
        reader.topics[id] = topic
        _note_properties(reader, element, holder)
        what += ", or external=True for a worker to fetch it"
    if use := _decision(id, element):
        reader.decisions.append(use)
        what = f"needs a function, or decisions= with the decision {use.reference[:80]!r}"
    reader.need(id, "run", what, urgency, element=element.get("id", ""))


def _note_properties(reader: Reader, element: Element, holder: Element) -> None:
    """Keep the version tag and a step's `camunda:properties`, for its external worker."""
    file = reader.draft.from_a_file
    file.version_tag = reader.process.attrib.get("camunda:versionTag")
    owners = dict.fromkeys([element, holder])
    parts = [part for one in owners for part in extensions(one, "camunda:properties")]
    found = [note_read(one) for part in parts for one in part]
    if properties := {one.get("name", ""): one.get("value", "") for one in found}:
        file.extension_properties[reader.id(element)] = properties
        what = "has <camunda:properties>, which only an external worker is given"
        reader.warn(element, what, "Pass external=True, or put these values into its handler.")
        reader.unless_external.append(file.warnings[-1])


def describe_code(holder: Element) -> str:
    """Describe the code that an element names, as in " (class com.example.Pay)", or return ""."""
    # A listener is itself in Camunda's namespace, so its attributes have no prefix.
    prefix = "" if holder.tag.endswith("Listener") else "camunda:"
    named = {name: holder.get(prefix + name, "").strip() for name in ATTRIBUTES}
    named["job type"] = setting(holder, "zeebe:taskDefinition", "type")
    for part in (*extensions(holder, *_CODE), *elements.children(holder, "script", *_CODE)):
        if part.tag == "camunda:connector":
            named["connector"] = text(child(part, "camunda:connectorId"))
        elif part.tag.endswith("script"):
            named.setdefault("script", text(part) or part.get("resource", ""))
        else:
            named["operator"] = part.get("id", "")
        if part.tag != "camunda:connector":  # Its mappings are the task's.
            note_all_read(part)
    named["script"] = named.get("script") or setting(holder, "zeebe:script", "expression")
    parts = [f"{name} {' '.join(code.split())[:80]}" for name, code in named.items() if code]
    return f" ({', '.join(parts)})" if parts else ""


def _formula(reader: Reader, task: Element) -> Formula:
    """Return the task's expression or its FEEL or JUEL script, or `NOTHING` if it has neither."""
    language = task.get("scriptFormat", "").lower()
    written = setting(task, "zeebe:script", "expression") or task.get("camunda:expression", "")
    if task.tag == "scriptTask" and (dialects.is_feel(language) or language == "juel"):
        return formulas.expression(reader, written or text(child(task, "script")), language)
    if formulas.is_expression(written):
        return formulas.expression(reader, written)
    return formulas.NOTHING


def _decision(id: str, task: Element) -> DecisionUse | None:
    """Return the decision that a task calls, in any engine's notation, if its id is a constant."""
    reference = setting(task, "zeebe:calledDecision", "decisionId")
    # The form in which the task's engine gives the result. See `DecisionUse.shape`.
    shape = ""
    if named := task.get("camunda:decisionRef"):
        reference, shape = named, task.get("camunda:mapDecisionResult") or "resultList"
    elif task.get("camunda:type") == "dmn":
        for field in extensions(task, "camunda:field"):
            if field.attrib.get("name") == "decisionTableReferenceKey":
                reference = field.get("stringValue") or text(child(field, "camunda:string"))
                shape = "outputs"
    elif called := extensions(task, "spiffworkflow:calledDecisionId"):
        reference, shape = text(called[0]), "outputs"
    fixed = formulas.constant(reference.strip())
    return DecisionUse(id, fixed, shape) if fixed else None
