"""A blueprint's node for each element of a file, and keeping its settings for a newer file."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from orchestra.core.expressions import untagged
from orchestra.core.expressions.parser import MAX_LENGTH
from orchestra.core.graph.document import BEGIN
from orchestra.core.graph.fields import Raw
from orchestra.definition.toolbox import Toolbox
from orchestra.designs import blueprint as parts
from orchestra.designs.assembly import origin_of
from orchestra.designs.blueprint import (
    KEPT_IN_AN_EXPORT,
    MAX_LABEL,
    MAX_TEXT,
    SET_BESIDE_A_FILE,
    START,
    Blueprint,
    Condition,
    Exit,
    Node,
    People,
    Upload,
)
from orchestra.designs.setting import Setting
from orchestra.designs.uploads import reading as readings
from orchestra.designs.uploads.reading import Reading
from orchestra.designs.wording import name_of_node
from orchestra.exceptions import InvalidInput
from orchestra.formats.bpmn import forms as file_forms
from orchestra.formats.bpmn.elements import name_of
from orchestra.formats.deciding import Decider
from orchestra.formats.forms.files import read_json
from orchestra.models.fields import digest
from orchestra.words import for_the_site

MAX_FORM = 50_000  # The characters of a form that is copied to each of its nodes, to be edited.


class Uploaded(NamedTuple):
    blueprint: Blueprint
    remarks: list[str]  # What became of the earlier draft's settings, where that may surprise.


def replace_the_draft(setting: Setting, upload: Upload) -> Uploaded:
    """Make an upload the draft. A node with the same id keeps what the author has set for it."""
    old = setting.blueprint
    outline = Outline(readings.read(upload, setting.toolbox))
    # The old file tells what the author has changed. Of a design that was built, that is all.
    earlier = Outline(readings.read(old.upload, setting.toolbox)) if old.upload else None
    before = earlier.nodes if earlier else {}
    nodes, remarks = [], []
    for id, node in outline.nodes.items():
        own = own_settings(old.by_id[id], before.get(id)) if id in old.by_id else {}
        if earlier and id in old.by_id:  # A modeller may have dropped what an export kept.
            own |= own_settings(old.by_id[id], earlier.plain_nodes.get(id))
        if not old.upload:  # A file that was exported from it has its names, or newer ones.
            own = {name: value for name, value in own.items() if not _says(node, name)}
        kept = {name: value for name, value in own.items() if name in type(node).model_fields}
        if id in before and kept.keys() & own_settings(node, before[id]).keys():
            text = _("“%s” keeps what was set here, although the file has changed it too.")
            remarks += [text % name_of_node(old.by_id[id])] if node != node.changed(**kept) else []
        if old.upload and len(kept) < len(own):
            text = _("“%s” is now another kind of step, and has lost settings.")
            remarks.append(text % name_of_node(old.by_id[id]))
        if isinstance(old.by_id.get(id), parts.Table):
            text = _("“%s” now decides as plain DMN: capitals count, and no row need fit.")
            remarks.append(text % name_of_node(node))
        nodes.append(node.changed(**kept))
    for node in old.nodes if old.upload else ():
        if node.id not in outline.nodes and own_settings(node, before.get(node.id)):
            text = _("“%s” is no longer in the file, and its settings have gone with it.")
            remarks.append(text % name_of_node(node))
    return Uploaded(outline.blueprint(old.label, upload, nodes), remarks)


def as_a_new_draft(upload: Upload, toolbox: Toolbox) -> Blueprint:
    reading = readings.read(upload, toolbox)
    outline = Outline(reading)
    label = (
        name_of(reading.reader.process)
        or reading.reader.name
        or for_the_site(gettext_lazy("Uploaded design"))
    )
    return outline.blueprint(label[:MAX_LABEL], upload, list(outline.nodes.values()))


def verified(setting: Setting) -> Blueprint:
    """Outline an imported design's file afresh, so that what is shown is what would run."""
    old = setting.blueprint
    assert old.upload
    outline = Outline(readings.read(old.upload, setting.toolbox))
    if {node.id: node.kind for node in old.nodes} != {i: n.kind for i, n in outline.nodes.items()}:
        raise InvalidInput(_("The design’s steps are not those of the BPMN file that it holds."))
    nodes = [
        node.changed(**own_settings(old.by_id[id], node)) for id, node in outline.nodes.items()
    ]
    return outline.blueprint(old.label, old.upload, nodes)


def own_settings(node: Node, base: Node | None) -> dict[str, Any]:
    """Return the settings in which a node differs from `base`, or else from the defaults."""
    fields = type(node).model_fields
    return {
        name: getattr(node, name)
        for name in SET_BESIDE_A_FILE & fields.keys()
        if getattr(node, name) != getattr(base, name, fields[name].default)
    }


def _says(node: Node, name: str) -> bool:
    return name in ("label", "instructions", "text", "form") and bool(getattr(node, name, None))


class Outline:
    """The nodes that a file has before anyone has set anything."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._reader = reader = reading.reader
        self._draft = reader.draft
        # One element may have become several of the graph's nodes.
        self._made: dict[str, list[Raw]] = {START: []}
        for raw in self._draft.nodes:
            self._made.setdefault(origin_of(raw["id"]), []).append(raw)
        parts.check_node_count(len(self._made))
        self._forms = {use.node or START: use for use in reader.forms}
        self._exits = self._find_the_exits()
        self.plain_nodes = {id: self._node(id, made) for id, made in self._made.items()}
        self.nodes = {id: self._as_exported(node) for id, node in self.plain_nodes.items()}

    def blueprint(self, label: str, upload: Upload, nodes: list[Node]) -> Blueprint:
        details = {id: digest(self._details(id))[:12] for id in self.nodes}
        process = self._reader.process.get("id", "")
        upload = upload.changed(process=process, details=details, outline=parts.outline_of(nodes))
        return Blueprint.checked(label=label, nodes=tuple(nodes), upload=upload)

    def _details(self, id: str) -> str:
        """Write what the file says of an element, to tell later whether that has changed."""
        said: list[Any] = [
            {n: v for n, v in raw.items() if n != "groups"} for raw in self._made[id]
        ]
        if isinstance(decider := self._draft.bindings.get((id, "run")), Decider):
            used = decider.decision.with_requirements()
            said += [getattr(part, "fingerprint", "") for part in used]
        return json.dumps(said, sort_keys=True, default=str)

    def _node(self, id: str, made: list[Raw]) -> Node:
        reader = self._reader
        element = reader.index.get(reader.picture.origins.get(id, ""))
        main = next((raw for raw in made if raw["id"] == id), {"kind": ""})
        common = {"id": id, "label": name_of(element)[:MAX_LABEL], "exits": self._exits[id]}
        if len(self._exits[id]) > parts.MAX_EXITS:
            text = _("More than %(limit)d paths leave “%(name)s”.")
            raise InvalidInput(text % {"limit": parts.MAX_EXITS, "name": common["label"] or id})
        text = str(self._draft.descriptions.get(id, ""))[:MAX_TEXT]
        if id == START:
            return parts.Start.checked(kind="start", **common, **self._of_the_start())
        if main["kind"] == "task":
            own = {"people": groups_of(main), "instructions": text, "form": self._form(id)}
            return parts.Task.checked(kind="task", **common, **own)
        if main["kind"] == "step" and not isinstance(
            self._draft.bindings.get((id, "run")), Decider
        ):
            return parts.Step.checked(kind="step", tool="", **common)
        if main["kind"] == "notify":
            return parts.Notice.checked(kind="notice", text=text, **common)
        if main["kind"] == "call":
            return parts.Call.checked(kind="call", workflow=main.get("workflow", ""), **common)
        if main["kind"] == "end" and not main.get("scope"):
            return parts.End.checked(kind="end", **common)
        return parts.Drawn.checked(kind="drawn", tag=getattr(element, "tag", ""), **common)

    def _as_exported(self, node: Node) -> Node:
        """Give a node the settings that an export has kept on its element."""
        if (text := self._reading.kept_settings.get(node.id)) is None:
            return node
        with suppress(ValueError, RecursionError, InvalidInput):
            kept = json.loads(text)
            if isinstance(kept, dict) and kept.keys() <= KEPT_IN_AN_EXPORT:
                own = type(node).model_fields  # The element may now be of another kind.
                return node.changed(**{name: kept[name] for name in kept if name in own})
        text = _("“%s” has settings that cannot be read. Export the design again.")
        raise InvalidInput(text % name_of_node(node))

    def _of_the_start(self) -> dict[str, Any]:
        reader = self._reader
        is_plain = any(flow["source"] == BEGIN for flow in self._draft.flows)
        is_timed = bool(reader.cron or reader.needs_schedule)
        has_own_form = getattr(self._reading.start_form, "components", None) is not None
        return {
            "is_offered": is_plain and not is_timed and reader.starters != [],
            "starters": tuple(reader.starters or ()),
            "form": self._form(START) if has_own_form else None,
            "cron": reader.cron or "",
            "zone": "UTC" if reader.cron else "",
        }

    def _form(self, id: str) -> parts.Form | None:
        """Return a node's Camunda Form. A form of any other sort applies, but cannot be edited."""
        if (use := self._forms.get(id)) is None:
            return None
        text = use.embedded or self._reading.forms.content_of(use.reference).decode()
        is_bound = use.node == file_forms.START or (id, "form") in self._draft.bindings
        if not (is_bound and 0 < len(text) <= MAX_FORM) or read_json(text).problems:
            return None
        form: parts.Form = json.loads(text.lstrip("\ufeff"), parse_constant=str)
        is_exact = "Infinity" not in json.dumps(form)  # As a number such as 1e999 becomes.
        return form if "components" in form and is_exact else None

    def _find_the_exits(self) -> dict[str, tuple[Exit, ...]]:
        exits: dict[str, list[Exit]] = defaultdict(list)
        for source, target, flow in self._ways():
            if source != target and target in self._made:
                exits[source].append(_exit(exits[source], target, flow))
        return defaultdict(tuple, {id: tuple(found) for id, found in exits.items()})

    def _ways(self) -> Iterator[tuple[str, str, Raw]]:
        """Yield the ends of each flow, and the ways to a boundary and to a message's beginning."""
        for flow in self._draft.flows:
            yield origin_of(flow["source"]), origin_of(flow["target"]), flow
        for raw in self._draft.nodes:
            if "host" in raw or (raw["kind"] == "begin" and raw.get("message")):
                yield origin_of(raw.get("host", BEGIN)), origin_of(raw["id"]), {"aside": True}


def groups_of(task: Raw) -> People:
    """Return a task's people if the file gives them as a list of groups, and else nobody."""
    groups = task.get("groups")
    is_plain = isinstance(groups, list) and not (task.get("assignee") or task.get("users"))
    return People.checked(groups=tuple(groups or ())) if is_plain else People()


def _exit(earlier: list[Exit], target: str, flow: Raw) -> Exit:
    """Make an exit. It is named by its target, so that the order of a file's flows is no matter."""
    taken = {exit.name for exit in earlier}
    when = flow.get("when") or flow.get("on")
    sort = "way" if when else "aside" if flow.get("aside") else "to"
    usual = "otherwise" if flow.get("default") else "next" if sort == "to" else f"{sort}:{target}"
    names = (usual, *(f"{sort}:{target}_{number}" for number in range(len(earlier) + 1)))
    text = untagged(when)[:MAX_LENGTH] if isinstance(when, str) else ""
    name = next(name for name in names if name not in taken)
    return Exit.checked(name=name, to=target, condition=Condition.checked(expression=text))
