"""What the panel of each kind of node has in it."""

from collections.abc import Callable
from typing import Any

from django import forms as django_forms
from django.conf import settings
from django.utils.html import escape
from django.utils.translation import gettext as _
from django.utils.translation import ngettext, pgettext

from orchestra.admin.designer import paths
from orchestra.admin.designer.editing import Editing
from orchestra.admin.designer.panels import (
    Input,
    Link,
    Panel,
    Section,
    Words,
    checkbox,
    select,
    text,
)
from orchestra.admin.designer.picking import add_picker
from orchestra.admin.designer.rows import as_stored, value_field
from orchestra.admin.designer.times import time_inputs
from orchestra.core.expressions.parser import MAX_LENGTH
from orchestra.core.graph.draft import MAX_STAGE
from orchestra.definition.catalogue import WorkflowLabels
from orchestra.definition.toolbox import BUILT_IN
from orchestra.designs import blueprint as parts
from orchestra.designs import forms, keys, steps, tables
from orchestra.designs.blueprint import MAX_LABEL, MAX_TEXT, MAX_VALUE, Node
from orchestra.designs.tables.cells import Cells
from orchestra.designs.tables.changes import row_in_words
from orchestra.designs.wording import NEEDS
from orchestra.models.stage import StageField
from orchestra.words import as_the_site

_ROWS_SHOWN = 5  # Of a table.
_SETTINGS = "settings"  # The prefix of a toolbox step's own form.


def panel_for(editing: Editing, node: Node, data: Any) -> Panel:
    panel = Panel(editing, node, data)
    first = panel.section()
    if not isinstance(node, parts.Start | parts.Merge | parts.Join):
        first.row(panel.setting_input("label", text(_("Name"), MAX_LABEL, required=True)))
    if fill := _KINDS.get(node.kind):
        fill(panel, first)
    paths.add_sections(panel)
    _more(panel)
    return panel


def fill_the_start(panel: Panel, first: Section) -> None:
    node, setting = panel.setting.blueprint.start, panel.setting
    name = text(_("Name of the workflow"), MAX_LABEL, required=True)
    label = panel.input("title", name, setting.blueprint.label)
    panel.on_save(lambda blueprint: blueprint.changed(label=label.value))
    first.row(label)
    facts = setting.toolbox._facts
    asking = panel.section(_("Making a request"))
    if facts.subject and not facts.start_form:
        asking.row(Words(_("The site starts this workflow.")))
    else:
        if facts.start_form:
            asking.row(Words(_("The form comes with the toolbox “%s”.") % setting.toolbox.label))
        else:
            add_form_summary(panel, asking)
        asking.row(panel.setting_input("is_offered", checkbox(_("Offer it under “New request”"))))
        if groups := list(dict.fromkeys([*setting.directory.groups, *node.starters])):
            boxes = django_forms.MultipleChoiceField(
                label=_("Only to these groups"),
                help_text=_("With none ticked, everyone may ask."),
                choices=[(group, group) for group in groups],
                required=False,
                widget=django_forms.CheckboxSelectMultiple,
            )
            starters = panel.input("starters", boxes, node.starters)
            panel.on_save_set("starters", lambda: tuple(starters.value))
            asking.row(starters)
    _other_starts(panel, node)


def _other_starts(panel: Panel, node: parts.Start) -> None:
    setting = panel.setting
    section = panel.section(_("Other ways to start"), is_folded=not (node.cron or node.message))
    if node.cron or not (setting.toolbox._facts.subject or setting.directory.serves_all_tenants):
        help_text = _("Minute, hour, day, month and weekday. “0 9 * * 1” is each Monday at 9:00.")
        cron = panel.setting_input("cron", text(_("On a schedule"), MAX_VALUE, help_text))
        zone = panel.input("zone", text(_("Time zone"), MAX_VALUE), node.zone or settings.TIME_ZONE)
        panel.on_save_set("zone", lambda: zone.value if cron.value else "")
        section.row(cron)
        section.row(zone)
    if node.message or setting.toolbox.name != BUILT_IN:
        help_text = _("The name under which the site or another system sends it.")
        section.row(panel.setting_input("message", text(_("On a message"), MAX_LABEL, help_text)))


def add_form_summary(panel: Panel, section: Section) -> None:
    labels = [field.label for field in forms.fields_of(getattr(panel.node, "form", None))]
    section.row(Words(" · ".join(labels), "text") if labels else Words(_("No questions yet.")))
    action = _("Change the questions") if labels else _("Add questions")
    if panel.editing.may_edit or labels:
        url = panel.editing.url("form", panel.node.id)
        section.row(Link(url, action if panel.editing.may_edit else _("See the form")))


def _for_people(panel: Panel, first: Section) -> None:
    node = panel.node
    assert isinstance(node, parts.ForPeople)
    is_approval = isinstance(node, parts.Approval)
    add_picker(panel, first, "people", _("Who approves") if is_approval else _("Who does it"))
    if is_approval and _may_be_several(node, panel.setting.blueprint):
        first.row(panel.setting_input("need", select(_("If they are several"), NEEDS, saves=True)))
    add_picker(panel, first, "excluded", _("But never"))
    first.row(panel.setting_input("instructions", text_for_people(panel, _("Instructions"))))
    paths.add_outcomes(panel)
    has_questions = any(forms.fields_of(node.form))
    corrects = getattr(node, "corrects", False)
    asking = panel.section(_("Form"), is_folded=is_approval and not has_questions)
    if not corrects:
        add_form_summary(panel, asking)
    if isinstance(node, parts.Task):
        again = checkbox(_("Show the request’s own form, to be corrected"), saves=True)
        asking.row(panel.setting_input("corrects", again))
        if has_questions and not corrects:
            add_privacy(panel, asking)
    timing = panel.section(
        pgettext("duration", "Time"), is_folded=not (node.due or node.reminder or node.timeout)
    )
    panel.on_save_set("due", time_inputs(panel, timing, "due", _("Due after")))
    panel.on_save_set("reminder", time_inputs(panel, timing, "reminder", _("Remind every")))
    paths.add_timeout(panel, timing)


def _may_be_several(node: parts.ForPeople, blueprint: parts.Blueprint) -> bool:
    who = node.people
    count = len((*who.users, *who.fields, *who.answerers))
    has_a_group = who.groups or {*who.fields} & tables.group_fields(blueprint)
    return bool(has_a_group or who.functions) or count > 1 or getattr(node, "need", "") != "one"


def text_for_people(panel: Panel, label: str) -> django_forms.Field:
    """Make the field for a text that may show values, and list those that it can show."""
    fields = [one for one in panel.setting.fields.at(panel.node).values() if not one.is_private]
    shown = [one for one in fields if one.type in ("text", "number", "date", "boolean", "choice")]
    names = " ".join(f"<code>${{{escape(field.path)}}}</code>" for field in shown[:12])
    hint = escape(_("To show an answer, type:"))
    help_text = f"{hint} {names}" if names else ""
    return text(label, MAX_TEXT, help_text, rows=3)


def fill_a_notice(panel: Panel, first: Section) -> None:
    add_picker(panel, first, "people", _("Who is told"))
    first.row(panel.setting_input("text", text_for_people(panel, _("Text"))))


def _timer(panel: Panel, first: Section) -> None:
    node = panel.node
    assert isinstance(node, parts.Timer)
    if dates := _fields_of_type(panel, "date", node.until):
        choices = {"": _("Some time has passed"), **dates}
        until = select(_("Wait until"), choices, saves=True, required=False)
        first.row(panel.setting_input("until", until))
    if not node.until:
        duration = time_inputs(panel, first, "duration", _("Wait for"), required=True)
        panel.on_save_set("duration", duration)


def _receive(panel: Panel, first: Section) -> None:
    node = panel.node
    assert isinstance(node, parts.Receive)
    help_text = _("The name under which the site or another system sends it.")
    first.row(panel.setting_input("message", text(_("Message"), MAX_LABEL, help_text)))
    choices = {"": _("It has no key")}
    if panel.setting.toolbox._facts.subject or node.key == keys.SUBJECT:
        choices[keys.SUBJECT] = _("What the request is about")
    own = node.key if node.key != keys.SUBJECT else ""
    choices |= _fields_of_type(panel, "text", own) | _fields_of_type(panel, "number", "")
    key = select(_("Its key must equal"), choices, required=False)
    first.row(panel.setting_input("key", key))
    help_text = _("Their names, with commas between. The message’s other values are dropped.")
    keeps = panel.input("keeps", text(_("Values to keep"), 1_000, help_text), ", ".join(node.keeps))
    panel.on_save_set("keeps", lambda: tuple(keeps.value.replace(",", " ").split()))
    first.row(keeps)
    paths.add_timeout(
        panel, panel.section(pgettext("duration", "Time"), is_folded=not node.timeout)
    )


def _table(panel: Panel, first: Section) -> None:
    cells = Cells(panel.setting, panel.node)
    grid = cells.relabelled(tables.grid_of(panel.node))
    action = _("Open the table") if grid.columns else _("Fill in the table")
    first.row(Link(panel.editing.url("table", panel.node.id), action))
    for row in grid.rows[:_ROWS_SHOWN]:
        first.row(Words(row_in_words(cells, grid, row), "text"))
    if (more := len(grid.rows) - _ROWS_SHOWN) > 0:
        first.row(Words(ngettext("And %d more row.", "And %d more rows.", more) % more))
    if grid.outputs:
        first.row(Words(_("Later steps can test its results, or pick their people from them.")))


def _assign(panel: Panel, first: Section) -> None:
    node = panel.node
    assert isinstance(node, parts.Assign)
    first.row(panel.setting_input("variable", text(_("Variable"), MAX_LABEL)))
    types = {"text": _("Text"), "number": _("Number"), "date": _("Date"), "boolean": _("Yes or no")}
    type = panel.setting_input("type", select(_("It holds"), types, saves=True))
    value = panel.input("value", value_field(_("Value"), node.type, node.value), node.value)
    panel.on_save_set("value", lambda: as_stored(value.value) if type.value == node.type else "")
    first.row(type, value)
    numbers = ", ".join(list(_fields_of_type(panel, "number", ""))[:12])
    help_text = escape(_("It can calculate with: %s") % numbers) if numbers else ""
    first.row(panel.setting_input("expression", text(_("Or work it out"), MAX_LENGTH, help_text)))


def _step(panel: Panel, first: Section) -> None:
    if tool := panel.setting.toolbox._steps.get(getattr(panel.node, "tool", "")):
        first.row(Words(_("The site does this: %s") % tool.label))
    add_settings_of_the_tool(panel, first)


def add_settings_of_the_tool(panel: Panel, first: Section) -> None:
    """Show the form of a toolbox's step. What is typed is kept even if that form refuses it."""
    node = panel.node
    assert isinstance(node, parts.Step)
    tool = panel.setting.toolbox._steps.get(node.tool)
    if tool is None or tool.settings is None:
        return
    posted: Any = {f"{_SETTINGS}-{name}": given for name, given in node.settings.items()}
    if panel.is_bound:
        posted = {n: v for n, v in panel.data.lists() if n.startswith(f"{_SETTINGS}-")}  # type: ignore[attr-defined]
    options = {"prefix": _SETTINGS, "label_suffix": "", "use_required_attribute": False}
    with as_the_site():
        form = steps.settings_form(tool, panel.setting.tenant, posted, **options)
        form.full_clean()
    for name, field in form.fields.items():
        field.widget.attrs["disabled"] = not panel.editing.may_edit
        first.row(Input(form, name))
    # A widget may have several inputs, whose names begin with that of its field.
    known = tuple(form.add_prefix(name) for name in form.fields)
    kept = {
        name.removeprefix(f"{_SETTINGS}-"): tuple(given)
        for name, given in sorted(posted.items())
        if name.startswith(known) and any(given)
    }
    panel.on_save_set("settings", lambda: kept)


def _call(panel: Panel, first: Section) -> None:
    node = panel.node
    assert isinstance(node, parts.Call)
    labels = WorkflowLabels(panel.setting.tenant)
    names = filter(None, [*panel.setting.toolbox._calls, node.workflow])
    choices = {"": "…"} | {name: labels[name] for name in names}
    workflow = select(_("Workflow"), choices, saves=True, required=False)
    first.row(panel.setting_input("workflow", workflow))
    first.row(Words(_("It gets this request’s answers. A choice can then test how it ended.")))
    paths.add_timeout(
        panel, panel.section(pgettext("duration", "Time"), is_folded=not node.timeout)
    )


def _more(panel: Panel) -> None:
    """Add the settings that several kinds of node have, and few designs need."""
    node = panel.node
    if isinstance(node, parts.Merge | parts.Join):
        return
    each = getattr(node, "each", None)
    section = panel.section(_("More"), is_folded=not (each or node.stage))
    if each is not None and (lists := _fields_of_type(panel, "list", each)):
        choices = {"": _("Do it once"), **lists}
        repeats = select(_("Repeat it for each item of"), choices, saves=True, required=False)
        section.row(panel.setting_input("each", repeats))
    paths.add_side_exits(panel, section)
    add_withdrawable(panel, section)
    section.row(panel.setting_input("stage", stage_field(panel)))


def add_withdrawable(panel: Panel, section: Section) -> None:
    if isinstance(panel.node, parts.Waiting):
        may = checkbox(_("The requester may withdraw the request while it is here"))
        section.row(panel.setting_input("withdrawable", may))


def add_privacy(panel: Panel, section: Section) -> None:
    private = checkbox(_("Keep the answers from others who take part"))
    section.row(panel.setting_input("is_private", private))


def stage_field(panel: Panel) -> django_forms.Field:
    """Offer the stages that the subject's own status column knows, or else take any text."""
    model = panel.setting.toolbox._facts.model
    columns = [one for one in model._meta.fields if isinstance(one, StageField)] if model else []
    if known := {str(value): label for one in columns for value, label in one.flatchoices}:
        stage = panel.node.stage
        choices = {
            "": _("It stays as it was"),
            **known,
            **({} if stage in ("", *known) else {stage: stage}),
        }
        return select(_("Stage from here on"), choices, required=False)
    return text(_("Stage from here on"), MAX_STAGE, _("For a status column of the site’s."))


def _fields_of_type(panel: Panel, type: str, chosen: str) -> dict[str, str]:
    """Give the labels of the fields of a type that can exist at the node, with the chosen one."""
    fields = panel.setting.fields.at(panel.node).values()
    own = [one for one in fields if one.type == type and not one.path.startswith(f"{keys.ITEM}.")]
    return ({chosen: chosen} if chosen else {}) | {field.path: field.label for field in own}


_KINDS: dict[str, Callable[[Panel, Section], None]] = {
    "start": fill_the_start,
    "task": _for_people,
    "approval": _for_people,
    "notice": fill_a_notice,
    "timer": _timer,
    "receive": _receive,
    "table": _table,
    "assign": _assign,
    "step": _step,
    "call": _call,
}
