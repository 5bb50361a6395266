"""The blueprints from which a new design can begin."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.utils.translation import gettext_lazy

from orchestra.designs import blueprint as parts
from orchestra.designs import edits, keys
from orchestra.designs.blueprint import START, Blueprint, People
from orchestra.designs.setting import Setting
from orchestra.designs.shape import Flow
from orchestra.designs.wording import KINDS
from orchestra.words import for_the_site


def add_node(setting: Setting, flow: Flow, kind: str, id: str, **settings: Any) -> Blueprint:
    """Add a node with the name and the settings that suit a new one of its kind."""
    taken = {node.label for node in setting.blueprint.nodes}
    name = settings.pop("label", "") or for_the_site(KINDS.get(kind, ""))
    numbered = (f"{name} {number}" for number in range(2, len(taken) + 3))
    label = name if name not in taken else next(one for one in numbered if one not in taken)
    earlier = setting.shape.before(flow.source) | {flow.source}
    if kind == "approval":
        # Two levels are two people, unless the author says otherwise.
        approvals = [n.id for n in setting.shape.in_order if n.kind == kind and n.id in earlier]
        levels = [id for id in approvals if _comes_first(setting, id, flow)]
        settings.setdefault("excluded", People(requester=True, answerers=tuple(levels[-1:])))
    elif kind == "notice":
        settings.setdefault("people", People(requester=True))
    blueprint = edits.add(setting.blueprint, flow, kind, id, label=label, **settings)
    # A yes that was given before an edit must not count for what the request has become.
    if kind == "approval" and setting.can_watch:
        return edits.set_side_exit(blueprint, Flow(id, "change"), True)
    return blueprint


def _comes_first(setting: Setting, id: str, flow: Flow) -> bool:
    return setting.shape.position[id] <= setting.shape.position[flow.source]


def _blank(setting: Setting) -> Blueprint:
    return setting.blueprint


def _approval(setting: Setting, *labels: str) -> Blueprint:
    flow = Flow(START, "next")
    setting = setting.having(_with_a_question(setting))
    for label in labels or [for_the_site(gettext_lazy("Manager’s approval"))]:
        id = keys.new_id("approval")
        setting = setting.having(add_node(setting, flow, "approval", id, label=label))
        setting = setting.having(
            edits.set_side_exit(setting.blueprint, Flow(id, "on:send_back"), True)
        )
        flow = Flow(id, "on:approve")
    last = setting.blueprint.node(flow.source).exits[0].to
    return edits.change(setting.blueprint, last, label=for_the_site(gettext_lazy("Approved")))


def _two_levels(setting: Setting) -> Blueprint:
    return _approval(
        setting,
        for_the_site(gettext_lazy("First approval")),
        for_the_site(gettext_lazy("Second approval")),
    )


def _checklist(setting: Setting) -> Blueprint:
    fork = keys.new_id("parallel")
    blueprint = _with_a_question(setting)
    blueprint = edits.add(
        blueprint,
        Flow(START, "next"),
        "parallel",
        fork,
        label=for_the_site(gettext_lazy("Checklist")),
    )
    blueprint = edits.add_exit(blueprint, fork)
    for number, exit in enumerate(blueprint.node(fork).exits, 1):
        id, label = keys.new_id("task"), for_the_site(gettext_lazy("Task %d")) % number
        blueprint = edits.add(blueprint, Flow(fork, exit.name), "task", id, label=label)
    return blueprint


def _with_a_question(setting: Setting) -> Blueprint:
    """Give the start a form to go on from, unless the toolbox says how requests are made."""
    facts = setting.toolbox._facts
    if facts.start_form or facts.subject:
        return setting.blueprint
    label = for_the_site(gettext_lazy("What is it about?"))
    question = {"type": "textfield", "key": "about", "label": label, "validate": {"required": True}}
    form: parts.Form = {"type": "default", "components": [question]}
    return edits.change(setting.blueprint, START, form=form)


class Pattern(NamedTuple):
    label: Any
    explanation: Any
    build: Callable[[Setting], Blueprint]  # Given a blank blueprint.


PATTERNS = {
    "approval": Pattern(
        gettext_lazy("An approval"),
        gettext_lazy("Someone fills in a form, and another approves it or sends it back."),
        _approval,
    ),
    "two_levels": Pattern(
        gettext_lazy("A two-level review"),
        gettext_lazy("Two people approve, one after the other."),
        _two_levels,
    ),
    "checklist": Pattern(
        gettext_lazy("A checklist"),
        gettext_lazy("Several people each get a task, all at once."),
        _checklist,
    ),
    "blank": Pattern(gettext_lazy("Blank"), gettext_lazy("Only a start and an end."), _blank),
}
