"""Turning an uploaded blueprint into a definition: the file, with the author's settings on top."""

from typing import Any

from orchestra.core.graph import functions
from orchestra.core.graph.fields import Raw
from orchestra.core.values.calendars import WorkingTime
from orchestra.definition import handlers
from orchestra.definition.normalizing import with_calendars
from orchestra.definition.toolbox import Toolbox
from orchestra.definition.wiring import Node as Handle
from orchestra.designs import blueprint as parts
from orchestra.designs import keys, steps
from orchestra.designs.assembly import Assembly
from orchestra.designs.blueprint import START, Blueprint, Node
from orchestra.designs.people import Recipients
from orchestra.designs.uploads import reading
from orchestra.designs.uploads.outline import Outline


class UploadAssembly(Assembly):
    def __init__(self, name: str, blueprint: Blueprint, toolbox: Toolbox) -> None:
        assert blueprint.upload
        self.blueprint = blueprint
        self.toolbox = toolbox
        self.flows = {}
        self._group_fields = frozenset()
        self.reading = reading.read(blueprint.upload, toolbox)
        self.draft = self.reading.reader.draft
        self.draft.name = name
        # The graph's nodes as the file has them, by id.
        self.as_read = {raw["id"]: dict(raw) for raw in self.draft.nodes}
        self.outlined = Outline(self.reading).nodes
        options = self.reading.reader.options
        self._options = {name: value for name, value in options.items() if name != "label"}
        self._start_form = self._form_to_start()
        self._handles = {}
        for raw in self.draft.nodes:
            self._give_calendars(raw)
            node, base = blueprint.by_id.get(raw["id"]), self.outlined.get(raw["id"])
            if node and base and node.kind == base.kind:
                self._handles[node.id] = Handle(self.draft, node.id)
                self._apply(node, base, raw)
            if raw["kind"] == "call" and raw.get("all_inputs"):
                self._withhold_private_answers(raw)

    def _form_to_start(self) -> type | None:
        own = self.reading.start_form
        is_unchanged = self.blueprint.start.form == getattr(self.outlined[START], "form", None)
        return own if own and is_unchanged else super()._form_to_start()

    def _give_calendars(self, raw: Raw) -> None:
        """Have the working times of a file that was exported count in the toolbox's calendar."""
        calendar = self.toolbox._calendar
        for id, role in functions.needed_by(raw):
            if str(role).startswith("calendar:"):
                self.draft.bind(id, role, lambda ctx: calendar)

    def _apply(self, node: Node, base: Node, raw: Raw) -> None:
        if node.label != base.label:
            self.draft.labels[node.id] = node.label
        self.draft.set_stage(node.id, node.stage or None)
        if isinstance(node, parts.Task) and isinstance(base, parts.Task):
            self._apply_to_a_task(node, base, raw)
        elif isinstance(node, parts.Step) and node.tool:
            self._apply_to_a_step(node, raw)
        elif isinstance(node, parts.Notice):
            self.draft.descriptions[node.id] = node.text
            raw["to"] = self._bound(node, "to", Recipients(self._finder(node.people)), node.people)

    def _apply_to_a_task(self, node: parts.Task, base: parts.Task, raw: Raw) -> None:
        options: dict[str, Any] = {}
        if node.people:
            options |= {"assignee": None, "users": self._users(node, "users", node.people)}
            options["groups"] = sorted(node.people.groups) or None
        if node.excluded:
            options["exclude"] = self._users(node, "exclude", node.excluded)
        if node.due:
            options |= {"due": self._duration(node.due), "due_at": None}
        if node.reminder:
            options["remind"] = self._duration(node.reminder)
        if self._names_an_answerer:
            options["answered_by"] = keys.ANSWERED_BY
        working = raw.get("working")
        if isinstance(working, dict) or any(isinstance(v, WorkingTime) for v in options.values()):
            kept = working.items() if isinstance(working, dict) else ()
            options["working"] = {name: unit for name, unit in kept if name not in options}
        if node.form != base.form:
            self.draft.bindings.pop((node.id, "form"), None)
            raw.pop("form", None)
            if form := self._form_of(node):
                handlers.bind(self.draft, node.id, "form", form, {})
        for name, value in with_calendars(self.draft, node.id, options).items():
            raw.pop(name, None)
            if value is not None:
                raw[name] = value
        if node.instructions != base.instructions:
            self.draft.descriptions[node.id] = node.instructions
        if not node.is_private:
            self.draft.shared.add(node.id)

    @property
    def _names_an_answerer(self) -> bool:
        nodes = self.blueprint.nodes
        return any(who.answerers for node in nodes for who in node.people_settings().values())

    def _apply_to_a_step(self, node: parts.Step, raw: Raw) -> None:
        # A plain task does nothing by itself, which must not stand in for a tool that has gone.
        self.draft.bindings.pop((node.id, "run"), None)
        if (tool := self.toolbox._steps.get(node.tool)) is None:
            return
        options = self._options_of(tool, node)
        if "into" in raw:  # The file names the variable for the result.
            options.pop("into", None)
        self.draft.from_a_file.replaceable[node.id] = {}
        handlers.bind(self.draft, node.id, "run", steps.function_for(tool, node.settings), options)
