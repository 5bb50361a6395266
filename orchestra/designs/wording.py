"""A node, its settings and its flows, in an author's words."""

from collections.abc import Iterator
from functools import partial

from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from orchestra.designs import blueprint as parts
from orchestra.designs import conditions, forms, keys, tables, values
from orchestra.designs.blueprint import Exit, Node, People, Time
from orchestra.designs.setting import Setting
from orchestra.words import in_words, listed, name_of

KINDS = {
    "start": gettext_lazy("Start"),
    "approval": gettext_lazy("Approval"),
    "task": gettext_lazy("Task"),
    "choice": gettext_lazy("Choice"),
    "merge": gettext_lazy("Paths meet"),
    "parallel": gettext_lazy("Parallel branches"),
    "join": gettext_lazy("All branches are done"),
    "notice": gettext_lazy("Notice"),
    "timer": gettext_lazy("Wait"),
    "receive": gettext_lazy("Wait for a message"),
    "table": gettext_lazy("Decision table"),
    "assign": gettext_lazy("Set a variable"),
    "step": gettext_lazy("Step of the site"),
    "call": gettext_lazy("Run another workflow"),
    "end": gettext_lazy("End"),
    "drawn": gettext_lazy("Part of the diagram"),
}
NEEDS = {
    "one": gettext_lazy("Any one of them decides"),
    "majority": gettext_lazy("More than half must approve"),
    "all": gettext_lazy("All of them must approve"),
}
_EXITS = {
    "on:approve": gettext_lazy("Approved"),
    "on:reject": gettext_lazy("Rejected"),
    "on:send_back": gettext_lazy("Sent back"),
    "otherwise": gettext_lazy("Otherwise"),
    "error": gettext_lazy("On an error"),
    "change": gettext_lazy("If it is edited"),
}


def name_of_node(node: Node) -> str:
    return node.label or str(KINDS[node.kind])


def time_in_words(time: Time) -> str:
    count = time.amount
    phrases = {
        "working_days": ngettext("%d working day", "%d working days", count),
        "working_hours": ngettext("%d working hour", "%d working hours", count),
        "days": ngettext("%d day", "%d days", count),
        "hours": ngettext("%d hour", "%d hours", count),
        "minutes": ngettext("%d minute", "%d minutes", count),
    }
    return phrases[time.unit] % count


class Wording:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._nodes = setting.shape.nodes

    def of_exit(self, node: Node, exit: Exit) -> str:
        """Say when a flow is taken, or return "" for one that always is."""
        if exit.label:
            return exit.label
        if exit.sort == "way":
            return self.of_condition(node, exit) or _("If …")
        if isinstance(node, parts.Waiting) and node.timeout and exit.name == "timeout":
            return _("After %s") % time_in_words(node.timeout)
        return str(_EXITS.get(exit.name, exit.outcome if exit.sort == "on" else ""))

    def of_condition(self, node: Node, exit: Exit) -> str:
        return conditions.in_words(exit.condition, partial(self._setting.fields.find, node))

    def of_target(self, node: Node) -> str:
        """Name a node as the place to which a flow leads. A merge has no name of its own."""
        if isinstance(node, parts.Merge):
            following = self._nodes[node.exits[0].to]
            return _("Where the paths meet, before “%s”") % name_of_node(following)
        if isinstance(node, parts.Join):
            return _("The end of this branch of “%s”") % name_of_node(self._nodes[node.of])
        if isinstance(node, parts.End):
            return _("End: %s") % node.label if node.label else _("End")
        return _("Back to the start") if isinstance(node, parts.Start) else name_of_node(node)

    def of_people(self, node: Node, who: People, last_word: str = "") -> str:
        names = [words for _value, words in self.each_of(node, who)]
        return listed(names, last_word or _("or"))

    def each_of(self, node: Node, who: People) -> Iterator[tuple[str, str]]:
        """Yield each entry of a list of people: as in "groups:Legal", and in words."""
        if who.requester:
            yield "requester:", _("The requester")
        for name in who.functions:
            tool = self._setting.toolbox._people.get(name)
            yield f"functions:{name}", str(tool.label) if tool else name
        for path in who.fields:
            field = self._setting.fields.find(node, path)
            is_a_group = field and field.type == "group"
            text = _("The group in “%s”") if is_a_group else _("The person in “%s”")
            yield f"fields:{path}", text % self.of_field(node, path)
        for id in who.answerers:
            step = name_of_node(self._nodes[id]) if id in self._nodes else "…"
            yield f"answerers:{id}", _("Whoever did “%s”") % step
        for name in who.groups:
            yield f"groups:{name}", str(capfirst(name))
        for key in who.users:
            user = self._setting.named_users.get(key)
            yield f"users:{key}", name_of(user) if user else _("Someone who has left")

    def of_field(self, node: Node, path: str) -> str:
        field = self._setting.fields.find(node, path)
        return field.label if field else path

    def remark_on(self, node: Node) -> str:
        """Return the few words that the diagram has under a node."""
        if isinstance(node, parts.ForPeople | parts.Notice):
            is_any_one = isinstance(node, parts.ForPeople) and getattr(node, "need", "one") == "one"
            return self.of_people(node, node.people, _("or") if is_any_one else _("and"))
        if isinstance(node, parts.Timer):
            return self._wait(node)
        if isinstance(node, parts.Start) and (count := len(list(forms.fields_of(node.form)))):
            return ngettext("%d question", "%d questions", count) % count
        if count := len(tables.grid_of(node).rows):
            return ngettext("%d row", "%d rows", count) % count
        return ""

    def settings_of(self, node: Node) -> dict[str, str]:
        """Give each of a node's settings in words, under a heading. Its flows are left out."""
        found = {_("Stage"): node.stage}
        if path := getattr(node, "each", ""):
            found[_("Repeated for each item of")] = self.of_field(node, path)
        if isinstance(node, parts.Waiting):
            found[_("The requester may withdraw it")] = in_words(node.withdrawable)
        if isinstance(node, parts.ForPeople):
            found |= self._of_work(node)
        for heading, value in self._own_settings(node):
            found[heading] = value
        return {heading: value for heading, value in found.items() if value}

    def _of_work(self, node: parts.ForPeople) -> dict[str, str]:
        return {
            _("Who"): self._all_of(node, node.people),
            _("Not by"): self._all_of(node, node.excluded),
            _("Instructions"): node.instructions,
            _("Due"): time_in_words(node.due) if node.due else "",
            _("Reminder"): _("Every %s") % time_in_words(node.reminder) if node.reminder else "",
        }

    def _own_settings(self, node: Node) -> Iterator[tuple[str, str]]:
        match node:
            case parts.Start():
                anyone = ", ".join(node.starters) or _("Everyone")
                yield _("Who may ask"), anyone if node.is_offered else _("Nobody")
                yield _("Starting message"), node.message
                yield _("Schedule"), node.cron and f"{node.cron} ({node.zone})"
            case parts.Approval():
                yield _("Votes"), str(NEEDS[node.need])
            case parts.Task():
                yield _("Corrects the request"), in_words(node.corrects)
                yield _("Answers are private"), in_words(node.is_private)
            case parts.Timer():
                yield _("Wait"), self._wait(node)
            case parts.Receive():
                yield _("Message"), node.message
                key = (
                    _("The subject") if node.key == keys.SUBJECT else self.of_field(node, node.key)
                )
                yield _("Key"), key
                yield _("Values to keep"), ", ".join(node.keeps)
            case parts.Assign():
                yield _("Variable"), node.variable
                yield _("Value"), node.expression or values.spoken_value(node.type, node.value)
            case parts.Notice():
                yield _("Who"), self._all_of(node, node.people)
                yield _("Text"), node.text
            case parts.Step():
                tool = self._setting.toolbox._steps.get(node.tool)
                yield _("Step of the site"), str(tool.label) if tool else node.tool
                fields = getattr(tool and tool.settings, "base_fields", {})
                for name, given in sorted(node.settings.items()):
                    label = getattr(fields.get(name), "label", None) or capfirst(name)
                    yield str(label), ", ".join(given)
            case parts.Call():
                yield _("Workflow"), node.workflow

    def _all_of(self, node: Node, who: People) -> str:
        return ", ".join(words for _value, words in self.each_of(node, who))

    def _wait(self, node: parts.Timer) -> str:
        if node.until:
            return _("Until “%s”") % self.of_field(node, node.until)
        return time_in_words(node.duration)
