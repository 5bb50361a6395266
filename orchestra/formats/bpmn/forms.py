"""The forms that a file's tasks and start events have, and who may use the one that starts it."""

from xml.etree.ElementTree import Element

from orchestra.core.graph.problems import Gap, Urgency
from orchestra.formats.bpmn import formulas
from orchestra.formats.bpmn.elements import extensions, setting, text
from orchestra.formats.bpmn.reader import FormUse, Reader
from orchestra.formats.unread import note_all_read

START = ""  # Used in place of a node's id for the start form, which belongs to no node.


def note(reader: Reader, element: Element, node: str) -> None:
    """Record the element's form, if any, with a warning that stays until the form is supplied.

    `node` is the id of the task's node, or `START`.
    """
    inline = extensions(element, "camunda:formData", "camunda:formProperty")
    for part in inline:
        # The form's own reader reports what it ignores, if the form is used.
        note_all_read(part)
    names = ("formId", "formKey", "externalReference")
    named = [setting(element, "zeebe:formDefinition", name) for name in names]
    named += [element.get(f"camunda:{name}", "").strip() for name in ("formRef", "formKey")]
    reference = next(filter(None, named), "")
    if not (reference or inline):
        return
    embedded = ""
    for form in extensions(reader.process, "zeebe:userTaskForm"):
        # The key of an embedded form is like `camunda-forms:bpmn:<id>`.
        if reference.rpartition(":")[2] == form.get("id"):
            embedded = text(form)
    reader.forms.append(FormUse(element, node, reference, embedded))
    own = f"bind your own with flow.handler({node!r}, role='form')" if node else "pass start_form="
    given = "forms=True" if inline or embedded else "its file in forms="
    what = f"has the form {reference[:100]!r}" if reference else "has a form"
    problem = reader.problem(element, f"{what}, which is not shown", f"Pass {given}, or {own}.")
    reader.draft.from_a_file.gaps[node, "form"] = Gap(problem, Urgency.IGNORED)


def note_starters(reader: Reader) -> None:
    """Record the groups that may start the process, with a warning until a start form applies.

    Named users and expressions cannot be read as groups, and give an empty list.
    """
    process = reader.process
    groups = process.get("camunda:candidateStarterGroups", "").strip()
    users = process.get("camunda:candidateStarterUsers", "").strip()
    for starter in extensions(process, "camunda:potentialStarter"):
        # The warning below covers this element, so it is not also reported as ignored.
        note_all_read(starter)
        users = users or "".join(starter.itertext()).strip()
    if not (groups or users):
        return
    is_readable = not (users or formulas.is_expression(groups))
    reader.starters = sorted(map(str.strip, groups.split(","))) if is_readable else []
    listed = " ".join(f"{groups} {users}".split())[:100]
    what = f"says who may start it (candidate starters {listed}), which engine.start does not check"
    hint = "It applies to a start form. Pass forms=, or start_form= with starters=."
    gap = Gap(reader.problem(process, what, hint), Urgency.IGNORED)
    reader.draft.from_a_file.gaps[START, "starters"] = gap
