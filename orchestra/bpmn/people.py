"""Who a user task is for."""

import re
from xml.etree.ElementTree import Element

from orchestra.bpmn import elements
from orchestra.bpmn.elements import child, is_expression, name_of, text, value_of
from orchestra.bpmn.reader import Reader
from orchestra.graph.fields import Raw

_ASSIGNING = ("assignee", "candidateUsers", "candidateGroups")


def of_task(reader: Reader, task: Element) -> Raw:
    def given(name: str) -> str:
        zeebe = elements.setting(task, "zeebe:assignmentDefinition", name)
        return zeebe or task.get(f"camunda:{name}", "").strip()

    if namespace := _unknown_assignment(task):
        hint = "Use Camunda's attributes, or the task would be open to everyone."
        reader.refuse(task, f"it says who may act in the namespace {namespace[:100]!r}", hint)
    who = {
        "assignee": given("assignee"),
        "users": given("candidateUsers"),
        "groups": given("candidateGroups"),
    }
    if not any(who.values()):
        who |= _roles(reader, task)
    node: Raw = {"assignee": value_of(who["assignee"])} if who["assignee"] else {}
    if who["users"]:
        node["users"] = {"expression": value_of(who["users"])}
    if is_expression(who["groups"]):
        node["groups"] = {"expression": value_of(who["groups"])}
    elif who["groups"]:
        node["groups"] = sorted(name.strip() for name in who["groups"].split(","))
    elif not node and (lane := _lane(reader, task)):
        node["groups"] = [lane]
    due = task.get("camunda:dueDate") or elements.setting(task, "zeebe:taskSchedule", "dueDate")
    return node | {"due_at": value_of(due) if due else None}


def _unknown_assignment(task: Element) -> str:
    """Find a namespace that we do not read, in which the task names its people."""
    for part in task.iter():
        for attribute in part.attrib:
            # Only the names of unknown namespaces still have the form {namespace}name.
            qualified = attribute if attribute.startswith("{") else part.tag
            if qualified.startswith("{") and attribute.rpartition("}")[2] in _ASSIGNING:
                return qualified[1:].rpartition("}")[0]
    return ""


def _roles(reader: Reader, task: Element) -> dict[str, str]:
    found: dict[str, list[str]] = {"assignee": [], "users": [], "groups": []}
    for role in elements.children(task, "potentialOwner", "humanPerformer"):
        formal = child(
            child(role, "resourceAssignmentExpression"), "formalExpression", "expression"
        )
        names = text(formal) or name_of(reader.find(text(child(role, "resourceRef"))))
        listed = [names] if is_expression(names) else names.split(",")
        for name in map(str.strip, listed):
            marked = re.fullmatch(r"(user|group)\((.*)\)", name)
            plain = "assignee" if role.tag == "humanPerformer" and text(formal) else "groups"
            found[f"{marked[1]}s" if marked else plain].append(marked[2] if marked else name)
    return {kind: ",".join(filter(None, names)) for kind, names in found.items()}


def _lane(reader: Reader, task: Element) -> str:
    """Name the innermost lane that has the task, or a subprocess around it."""
    here: Element | None = task
    while here is not None:
        if name := reader.lanes.get(here.get("id", "")):
            return name
        here = reader.parents.get(here)
    return ""
