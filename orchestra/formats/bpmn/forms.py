"""The forms that a file's tasks and start events have, and who may use the one that starts it."""

from xml.etree.ElementTree import Element

from orchestra.core.graph.problems import Gap, Urgency
from orchestra.formats.bpmn import formulas
from orchestra.formats.bpmn.elements import extensions, setting, text
from orchestra.formats.bpmn.reader import FormUse, Reader
from orchestra.formats.unread import note_all_read

START = ""  # Stands for a node's id, in the gap for the start form.


def note(reader: Reader, element: Element, node: str) -> None:
    """Note the element's form, if it has one. It is a warning until it has been applied."""
    inline = extensions(element, "camunda:formData", "camunda:formProperty")
    for part in inline:
        note_all_read(part)
    names = ("formId", "formKey", "externalReference")
    named = [setting(element, "zeebe:formDefinition", name) for name in names]
    named += [element.get(f"camunda:{name}", "").strip() for name in ("formRef", "formKey")]
    reference = next(filter(None, named), "")
    if not (reference or inline):
        return
    embedded = ""
    for form in extensions(reader.process, "zeebe:userTaskForm"):
        if reference.rpartition(":")[2] == form.get("id"):
            embedded = text(form)
    reader.forms.append(FormUse(element, node, reference, embedded))
    own = f"bind your own with flow.handler({node!r}, role='form')" if node else "pass start_form="
    given = "forms=True" if inline or embedded else "its file in forms="
    what = f"has the form {reference[:100]!r}" if reference else "has a form"
    problem = reader.problem(element, f"{what}, which is not shown", f"Pass {given}, or {own}.")
    reader.draft.from_a_file.gaps[node, "form"] = Gap(problem, Urgency.IGNORED)


def note_starters(reader: Reader) -> None:
    process = reader.process
    groups = process.get("camunda:candidateStarterGroups", "").strip()
    others = process.get("camunda:candidateStarterUsers", "").strip()
    for starter in extensions(process, "camunda:potentialStarter"):
        note_all_read(starter)
        others = others or "".join(starter.itertext()).strip()
    if not (groups or others):
        return
    is_readable = not (others or formulas.is_expression(groups))
    reader.starters = sorted(map(str.strip, groups.split(","))) if is_readable else []
    listed = " ".join(f"{groups} {others}".split())[:100]
    what = f"says who may start it (candidate starters {listed}), which engine.start does not check"
    hint = "It applies to a start form. Pass forms=, or start_form= with starters=."
    gap = Gap(reader.problem(process, what, hint), Urgency.IGNORED)
    reader.draft.from_a_file.gaps[START, "starters"] = gap
