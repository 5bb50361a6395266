"""The panel of a flow's +: what can be put on the flow, and where else it can be sent."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from orchestra.designs import edits, keys, patterns, steps
from orchestra.designs.blueprint import Blueprint
from orchestra.designs.setting import Setting
from orchestra.designs.shape import Flow, branch_of
from orchestra.designs.wording import KINDS, Wording, name_of_node
from orchestra.exceptions import InvalidInput


class Offer(NamedTuple):
    value: str  # A kind of node, or "step:<name>" for one of the toolbox's.
    label: Any
    explanation: str = ""


class Menu:
    def __init__(self, setting: Setting, flow: Flow) -> None:
        self._setting = setting
        self._source, self._exit = edits.exit_of(setting.blueprint, flow)
        self.after = name_of_node(self._source)
        self.path = Wording(setting).of_exit(self._source, self._exit)

    def groups(self) -> Iterator[tuple[str, list[Offer]]]:
        def offers(**explanations: str) -> list[Offer]:
            return [Offer(kind, KINDS[kind], text) for kind, text in explanations.items()]

        toolbox = self._setting.toolbox
        yield (
            _("People"),
            offers(
                approval=_("Someone approves or rejects."),
                task=_("Someone does something, or fills in a form."),
                notice=_("Someone is told, and need not answer."),
            ),
        )
        yield (
            _("Paths"),
            offers(
                choice=_("Take one path or another, by a condition."),
                parallel=_("Do several things at the same time."),
                end=_("The request ends here."),
            ),
        )
        own = [Offer(f"step:{tool.name}", tool.label) for tool in toolbox._steps.values()]
        if own := own + (offers(call=_("Wait until it has ended.")) if toolbox._calls else []):
            yield _("The site’s own"), own
        yield (
            _("Time and data"),
            offers(
                timer=_("For some days, or until a date."),
                receive=_("From another system."),
                table=_("Look a value up by rules."),
                assign=_("Remember a value for later steps."),
            ),
        )

    def targets(self) -> list[tuple[str, str]]:
        """List the other nodes to which the flow can be sent."""
        words = Wording(self._setting)
        nodes = self._setting.shape.targets(branch_of(self._source, self._exit))
        return [(node.id, words.of_target(node)) for node in nodes if node.id != self._exit.to]


def apply(setting: Setting, flow: Flow, posted: Mapping[str, Any]) -> tuple[Blueprint, str]:
    """Do what was chosen from a flow's menu. Return the blueprint, and the id of any new node."""
    menu = Menu(setting, flow)
    chosen = posted.get("do", "")
    if chosen == "send":
        if posted.get("to") not in dict(menu.targets()):
            raise InvalidInput(_("Choose where the path is to lead."))
        return edits.redirect(setting.blueprint, flow.source, {flow.exit: posted["to"]}), ""
    if all(offer.value != chosen for _title, offers in menu.groups() for offer in offers):
        raise InvalidInput(_("The site does not offer that step."))
    kind, _colon, name = chosen.partition(":")
    settings: dict[str, Any] = {}
    if kind == "step":
        tool = setting.toolbox._steps[name]
        settings = {"tool": name, "label": str(tool.label)}
        settings["settings"] = steps.first_settings(tool, setting.tenant)
    elif kind == "call" and len(setting.toolbox._calls) == 1:
        settings = {"workflow": setting.toolbox._calls[0]}
    id = keys.new_id(kind)
    return patterns.add_node(setting, flow, kind, id, **settings), id
