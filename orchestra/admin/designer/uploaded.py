"""The panel of a node in an uploaded file. It has only what can be set beside the file."""

from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from orchestra.admin.designer import sections
from orchestra.admin.designer.editing import Editing
from orchestra.admin.designer.panels import Link, Panel, Section, Words, select, text
from orchestra.admin.designer.picking import add_picker
from orchestra.admin.designer.times import time_inputs
from orchestra.core.expressions import untagged
from orchestra.designs import blueprint as parts
from orchestra.designs import edits, steps
from orchestra.designs.blueprint import MAX_LABEL, Blueprint, Node
from orchestra.designs.uploads.assembly import UploadAssembly
from orchestra.designs.wording import name_of_node
from orchestra.formats.bpmn.implementations import describe_code


def panel_for(editing: Editing, node: Node, data: Any) -> Panel:
    """Return the panel of a node of any design."""
    setting = editing.setting
    if setting.blueprint.upload is None:
        return sections.panel_for(editing, node, data)
    panel = Panel(editing, node, data)
    first = panel.section()
    built = UploadAssembly(setting.name, setting.blueprint, setting.toolbox)
    if not isinstance(node, parts.Start):  # A modeller leaves many elements without a name.
        first.row(panel.setting_input("label", text(_("Name"), MAX_LABEL)))
    if isinstance(node, parts.Start):
        sections.fill_the_start(panel, first)
        if built.reading.start_form and not (node.form or setting.toolbox._facts.start_form):
            first.row(Words(_("It has the file’s form. Questions that you add take its place.")))
    elif isinstance(node, parts.Task):
        _task(panel, first, node, built)
    elif isinstance(node, parts.Step):
        _step(panel, first, node, built)
    elif isinstance(node, parts.Notice):
        sections.fill_a_notice(panel, first)
    elif isinstance(node, parts.Call):
        first.row(Words(_("It runs the workflow “%s”.") % node.workflow))
    _paths(panel)
    more = panel.section(_("More"), is_folded=not node.stage)
    sections.add_withdrawable(panel, more)
    if node.id in built.as_read:
        more.row(panel.setting_input("stage", sections.stage_field(panel)))
    return panel


def _task(panel: Panel, first: Section, node: parts.Task, built: UploadAssembly) -> None:
    raw = built.as_read.get(node.id, {})
    add_picker(panel, first, "people", _("Who does it"))
    given = (raw.get(name) for name in ("assignee", "users", "groups"))
    said = [one.get("expression") if isinstance(one, dict) else one for one in given]
    if names := ", ".join(untagged(one) for one in said if isinstance(one, str)):
        first.row(
            Words(_("The file says: %s. Whoever you choose takes the place of that.") % names)
        )
    add_picker(panel, first, "excluded", _("But never"))
    first.row(
        panel.setting_input("instructions", sections.text_for_people(panel, _("Instructions")))
    )
    asking = panel.section(_("Form"))
    has_a_form = (node.id, "form") in built.draft.bindings
    if has_a_form and not node.form:
        asking.row(Words(_("It has the file’s form, which is changed in the modeller.")))
    else:
        sections.add_form_summary(panel, asking)
    if has_a_form:
        sections.add_privacy(panel, asking)
    due_at = raw.get("due_at")
    timing = panel.section(
        pgettext("duration", "Time"), is_folded=not (node.due or node.reminder or due_at)
    )
    panel.on_save_set("due", time_inputs(panel, timing, "due", _("Due after")))
    if isinstance(due_at, str):
        note = _("The file says: %s. A time that you give takes the place of that.")
        timing.row(Words(note % untagged(due_at)))
    panel.on_save_set("reminder", time_inputs(panel, timing, "reminder", _("Remind every")))


def _step(panel: Panel, first: Section, node: parts.Step, built: UploadAssembly) -> None:
    """Offer the toolbox's steps. Choosing another one begins with that step's own settings."""
    tools = panel.setting.toolbox._steps
    choices = {"": pgettext("step", "None")} | ({node.tool: node.tool} if node.tool else {})
    choices |= {name: str(tool.label) for name, tool in tools.items()}
    chosen = panel.input(
        "tool", select(_("Step of the site"), choices, saves=True, required=False), node.tool
    )
    first.row(chosen)
    reader = built.reading.reader
    element = reader.index.get(reader.picture.origins.get(node.id, ""))
    if element is not None and (code := describe_code(element).strip()[1:-1]):
        first.row(Words(_("The file names this, which is never run: %s") % code))
    if not tools:
        first.row(Words(_("The toolbox “%s” has no steps.") % panel.setting.toolbox.label))
    sections.add_settings_of_the_tool(panel, first)

    def choose(blueprint: Blueprint) -> Blueprint:
        if chosen.value == node.tool:
            return blueprint
        tool = tools.get(chosen.value)
        settings = steps.first_settings(tool, panel.setting.tenant) if tool else {}
        return edits.change(blueprint, node.id, tool=chosen.value, settings=settings)

    panel.on_save(choose)


def _paths(panel: Panel) -> None:
    """Show where a node's flows lead, and when."""
    exits = [exit for exit in panel.node.exits if exit.sort in ("way", "otherwise")]
    section = panel.section(_("Paths"))
    for exit in exits:
        when = exit.condition.expression or (_("Otherwise") if exit.sort == "otherwise" else "…")
        target = name_of_node(panel.setting.shape.nodes[exit.to])
        section.row(Words(when, "text"), Link(panel.editing.url(node=exit.to), target))
