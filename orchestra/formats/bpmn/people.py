"""Who a user task is for."""

import re
from xml.etree.ElementTree import Element

from orchestra.core.graph.fields import Raw
from orchestra.formats.bpmn import accounting, elements, formulas, hooks, supplied
from orchestra.formats.bpmn.elements import child, name_of, text
from orchestra.formats.bpmn.formulas import is_expression
from orchestra.formats.bpmn.reader import Reader

_ASSIGNING = ("assignee", "candidateUsers", "candidateGroups")
_ABOUT_PEOPLE = re.compile(
    r"assign|candidate|owner|performer|actor|identitylink|resource|role|group|users?(id)?$"
    r"|permission|approver|reviewer|responsible",
    re.IGNORECASE,
)


def task_options(reader: Reader, task: Element, global_task: Element | None = None) -> Raw:
    """Return the options that say who may do a user task, and when it is due.

    A call of a global task takes that task's people, unless it names its own. With nobody named,
    the lane's name is the group. Failing that, a restriction that cannot be read asks for a
    function, so that the task is never opened to everyone by mistake.
    """
    if namespace := _unknown_assignment(task):
        hint = "Use Camunda's attributes, or the task would be open to everyone."
        reader.refuse(task, f"it says who may act in the namespace {namespace[:100]!r}", hint)
    who = _named_people(reader, task)
    restriction = _unread_restriction(reader, task)
    if global_task is not None and not any(who.values()) and not restriction:
        who = _named_people(reader, global_task)
        restriction = _unread_restriction(reader, global_task)
    node: Raw = {"assignee": formulas.value(reader, who["assignee"])} if who["assignee"] else {}
    if who["assignee"] == "$INITIATOR":  # Flowable's name for the user who started it.
        # In a document, this refers to the function that is bound for the role.
        node["assignee"] = {"role": "assignee"}
        reader.draft.supply(reader.id(task), "assignee", supplied.starter)
    if who["users"]:
        node["users"] = {"expression": formulas.value(reader, who["users"])}
    if is_expression(who["groups"]):
        node["groups"] = {"expression": formulas.value(reader, who["groups"])}
    elif who["groups"]:
        node["groups"] = sorted(name.strip() for name in who["groups"].split(","))
    elif not node and (lane := _lane(reader, task)):
        node["groups"] = [lane]
    elif not node and restriction:
        node["users"] = {"expression": formulas.code(restriction)}
        what = f"says who may act in {restriction}, and needs a function that lists those people"
        reader.need(reader.id(task), "users", what, element=task.get("id", ""))
    due = task.get("camunda:dueDate") or elements.setting(task, "zeebe:taskSchedule", "dueDate")
    return node | {"due_at": formulas.value(reader, due) if due else None}


def _named_people(reader: Reader, task: Element) -> dict[str, str]:
    """Return a task's assignee, users and groups as text, from extensions or else BPMN's roles."""
    who = {}
    for option, name in zip(("assignee", "users", "groups"), _ASSIGNING, strict=True):
        zeebe = elements.setting(task, "zeebe:assignmentDefinition", name)
        who[option] = zeebe or task.get(f"camunda:{name}", "").strip()
    return who if any(who.values()) else _roles(reader, task)


def _unknown_assignment(task: Element) -> str:
    """Return an unknown namespace in which the task names its people, or "" if there is none."""
    for part in task.iter():
        for attribute in part.attrib:
            # Only the names of unknown namespaces still have the form {namespace}name.
            qualified = attribute if attribute.startswith("{") else part.tag
            if qualified.startswith("{") and attribute.rpartition("}")[2] in _ASSIGNING:
                return qualified[1:].rpartition("}")[0]
    return ""


def _unread_restriction(reader: Reader, task: Element) -> str:
    """Name a part of the task that may restrict who can do it and that we cannot read, or "".

    That is a task listener, jBPM's `ActorId` or `GroupId`, or any element or attribute whose name
    suggests people.
    """
    for listener in elements.extensions(task, *hooks.TASK_LISTENERS):
        if hooks.moment_of(listener) in ("create", "assignment", "all"):
            return "a task listener"
    for link in elements.children(task, "dataInputAssociation"):
        name = name_of(reader.find(text(child(link, "targetRef"))))
        if name in ("ActorId", "GroupId") and "".join(link.itertext()).strip():
            return f"its input {name}"
    holder = child(task, "extensionElements")
    extensions = [] if holder is None else list(holder)
    # We know what may stand within the extensions of the engines that we read, but not of others.
    nested = [inner for part in extensions if part.tag.startswith("{") for inner in part.iter()]
    for part in (task, *task, *extensions, *nested):
        if accounting.COSMETIC_NAMESPACES.search(part.tag):
            continue
        is_filled = "".join(part.itertext()).strip() or any(
            value.strip() for inner in part.iter() for n, value in inner.items() if n != "id"
        )
        names = [name for name, value in part.items() if value.strip()]
        for name in [part.tag, *names] if is_filled and part is not task else names:
            is_cosmetic = name in accounting.COSMETIC_ELEMENTS
            is_cosmetic |= bool(accounting.COSMETIC_NAMESPACES.search(name))
            if _ABOUT_PEOPLE.search(re.split("[:}]", name)[-1]) and not is_cosmetic:
                return reader.file.spelling(name)
    return ""


def _roles(reader: Reader, task: Element) -> dict[str, str]:
    """Read the assignee, users and groups from BPMN's `potentialOwner` and `humanPerformer`."""
    people: dict[str, list[str]] = {"assignee": [], "users": [], "groups": []}
    for role in elements.children(task, "potentialOwner", "humanPerformer"):
        assignment = child(role, "resourceAssignmentExpression")
        formal = child(assignment, "formalExpression", "expression")
        names = text(formal) or name_of(reader.find(text(child(role, "resourceRef"))))
        listed = [names] if is_expression(names) else names.split(",")
        for name in map(str.strip, listed):
            marked = re.fullmatch(r"(user|group)\((.*)\)", name)
            # Where a name goes that is not written as `user(…)` or `group(…)`.
            plain = "assignee" if role.tag == "humanPerformer" and text(formal) else "groups"
            people[f"{marked[1]}s" if marked else plain].append(marked[2] if marked else name)
    return {kind: ",".join(filter(None, names)) for kind, names in people.items()}


def _lane(reader: Reader, task: Element) -> str:
    """Return the name of the task's lane, or else that of an enclosing subprocess's lane, or ""."""
    here: Element | None = task
    while here is not None:
        if name := reader.lanes.get(here.get("id", "")):
            return name
        here = reader.parents.get(here)
    return ""
