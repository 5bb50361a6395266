"""The parts of a panel that are about a node's exits: which it has, and where each leads."""

from functools import partial
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import pgettext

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
from orchestra.admin.designer.rows import ConditionInputs
from orchestra.admin.designer.times import time_inputs
from orchestra.designs import blueprint as parts
from orchestra.designs import edits
from orchestra.designs.blueprint import MAX_LABEL, Blueprint, Exit
from orchestra.designs.shape import Flow, branch_of
from orchestra.designs.wording import Wording


def add_sections(panel: Panel) -> None:
    """Add a choice's conditions or a fork's branches, and then where each of the exits leads."""
    node = panel.node
    if isinstance(node, parts.Choice):
        _add_ways(panel)
    elif isinstance(node, parts.Parallel):
        _add_branches(panel)
    if node.exits and not isinstance(node, parts.Parallel):
        _add_targets(panel)


def add_outcomes(panel: Panel) -> None:
    """Add the buttons with which a task or an approval is answered."""
    node = panel.node
    if isinstance(node, parts.Approval):
        offer = _("They can also send it back, to be corrected")
        _add_toggle(panel, panel.sections[-1], "on:send_back", offer)
        return
    outcomes = node.exits_of("on")
    section = panel.section(_("Buttons"), is_folded=not outcomes)
    if not outcomes:
        section.row(Words(_("It has one button, “Done”. With outcomes, each has its own path.")))
    for number, exit in enumerate(outcomes, 1):
        flow = Flow(node.id, exit.name)
        field = text(_("Outcome %d") % number, MAX_LABEL, required=True)
        label = panel.input(
            f"outcome_{number}", field, exit.label or exit.outcome, hides_label=True
        )
        panel.on_save(partial(_change_exit, flow, label=label.read))
        remove = partial(edits.remove_exit, flow=flow)
        spoken = _("Remove the outcome “%s”") % exit.label
        section.row(label, panel.button(f"remove {exit.name}", "✕", remove, spoken))
    if panel.editing.may_edit:
        example = text(_("Another outcome"), MAX_LABEL, placeholder=_("Such as: In stock"))
        new = panel.input("new_outcome", example, "", hides_label=True)
        panel.on_save(
            lambda draft: edits.add_exit(draft, node.id, new.value) if new.value else draft
        )
        section.row(new, panel.button("add outcome", _("Add"), lambda blueprint: blueprint))


def add_timeout(panel: Panel, section: Section) -> None:
    time = time_inputs(panel, section, "timeout", _("Stop waiting after"))
    panel.on_save(lambda blueprint: edits.set_timeout(blueprint, panel.node.id, time()))


def add_side_exits(panel: Panel, section: Section) -> None:
    node = panel.node
    if "error" in node.side_exits:
        label = _("Take another path if it reports an error")
        _add_toggle(panel, section, "error", label, _("Otherwise it waits for an operator."))
    if "change" in node.side_exits and (panel.setting.can_watch or node.exit("change")):
        _add_toggle(panel, section, "change", _("Take another path if the request is edited"))


def _add_toggle(panel: Panel, section: Section, exit: str, label: str, help_text: str = "") -> None:
    flow = Flow(panel.node.id, exit)
    name = f"has_{exit.rpartition(':')[2]}"
    box = panel.input(name, checkbox(label, help_text, saves=True), bool(panel.node.exit(exit)))
    panel.on_save(lambda blueprint: edits.set_side_exit(blueprint, flow, box.value))
    section.row(box)


def _add_ways(panel: Panel) -> None:
    node = panel.node
    fields = panel.setting.fields.at(node)
    ways = node.exits_of("way")
    for number, exit in enumerate(ways, 1):
        flow = Flow(node.id, exit.name)
        section = panel.section(_("Path %d is taken if") % number)
        if not fields:
            section.row(
                Words(_("There is nothing to test yet. Add questions to the start’s form."))
            )
        inputs = ConditionInputs(panel, section, f"way_{exit.outcome}", exit.condition, fields)
        field = text(
            _("Name on the diagram"), MAX_LABEL, placeholder=_("Name on the diagram (optional)")
        )
        label = panel.input(f"way_{exit.outcome}_label", field, exit.label, hides_label=True)
        panel.on_save(partial(_change_exit, flow, condition=inputs.cleaned, label=label.read))
        earlier = remove = None
        if number > 1:
            move = partial(edits.try_earlier, flow=flow)
            earlier = panel.button(
                f"earlier {exit.name}", "↑", move, _("Try path %d earlier") % number
            )
        if len(ways) > 1:
            drop = partial(edits.remove_exit, flow=flow)
            remove = panel.button(f"remove {exit.name}", "✕", drop, _("Remove path %d") % number)
        section.row(label, earlier, remove)
    last = panel.section()
    last.row(Words(_("The first path that fits is taken. If none does, “Otherwise” is.")))
    last.row(panel.button("add way", _("Add a path"), partial(edits.add_exit, id=node.id)))


def _add_branches(panel: Panel) -> None:
    node = panel.node
    section = panel.section(_("Branches"))
    section.row(Words(_("All begin at once, and the request goes on when all are done.")))
    words = Wording(panel.setting)
    for number, exit in enumerate(node.exits, 1):
        first = panel.setting.shape.nodes[exit.to]
        is_empty = all(one.branch != branch_of(node, exit) for one in panel.setting.blueprint.nodes)
        remove = None
        if is_empty and len(node.exits) > 2:
            drop = partial(edits.remove_exit, flow=Flow(node.id, exit.name))
            remove = panel.button(f"remove {exit.name}", "✕", drop, _("Remove branch %d") % number)
        name = _("Nothing yet") if isinstance(first, parts.Join) else words.of_target(first)
        add = None
        if is_empty and panel.editing.may_edit:
            add = Link(panel.editing.url(node=node.id, exit=exit.name), _("Add a step"))
        section.row(Words(f"{number}. {name}", "text"), add, remove)
    section.row(panel.button("add branch", _("Add a branch"), partial(edits.add_exit, id=node.id)))


def _add_targets(panel: Panel) -> None:
    node = panel.node
    words = Wording(panel.setting)
    targets = [(one.id, words.of_target(one)) for one in panel.setting.shape.targets(node.branch)]
    section = panel.section(_("What comes next"), is_folded=len(node.exits) == 1)
    chosen: dict[Exit, Input] = {}
    for exit in node.exits:
        field = select(words.of_exit(node, exit) or pgettext("path", "Next"), targets, saves=True)
        chosen[exit] = panel.input(f"to_{exit.name.replace(':', '_')}", field, exit.to)
        section.row(chosen[exit])

    def redirect(blueprint: Blueprint) -> Blueprint:
        moved = {exit.name: to.value for exit, to in chosen.items() if to.value != exit.to}
        return edits.redirect(blueprint, node.id, moved) if moved else blueprint

    panel.on_save(redirect, is_first=True)  # A later edit may take one of the exits away.


def _change_exit(flow: Flow, blueprint: Blueprint, **getters: Any) -> Blueprint:
    return edits.change_exit(blueprint, flow, **{name: get() for name, get in getters.items()})
