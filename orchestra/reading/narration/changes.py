"""What changed between two versions of a workflow, in words."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from django.utils.text import capfirst
from django.utils.translation import gettext as _

from orchestra.core.graph import difference
from orchestra.core.graph.difference import Difference
from orchestra.core.values.durations import parse_duration
from orchestra.core.values.mistakes import Mistake
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.definition.names import name_of_node
from orchestra.models import Release, WorkflowVersion, presentation
from orchestra.reading.narration import renames
from orchestra.store.database import alias
from orchestra.words import in_words, labelled

_DURATION_OPTIONS = {"after", "every", "due", "remind", "claim_timeout", "backoff", "max_backoff"}
_DURATION_OPTIONS |= {"timeout", "run_timeout", "cleanup_allowance"}

Namer = Callable[[str], str]


class Side(NamedTuple):
    """One of the two versions that are compared."""

    document: dict[str, Any]
    labels: Mapping[str, str]

    @property
    def namer(self) -> Namer:
        """A function that turns a node's id into its name in this version."""
        nodes = {node["id"]: node for node in self.document["nodes"]}
        return partial(name_of_node, nodes=nodes, label_of=lambda id: self.labels.get(id, id))


class Change(NamedTuple):
    part: str
    title: str
    before: str  # Empty if it was added.
    after: str  # Empty if it was removed.
    id: str = ""  # Of a node that was added or removed, for a migration's mapping.


def stored(version: WorkflowVersion) -> Side:
    """Return a stored version as one side of a comparison."""
    ids = [node["id"] for node in version.document["nodes"]]
    return Side(version.document, presentation.labels_in(version.name, version.pk, ids))


def in_the_code(definition: Definition) -> Side:
    """Return today's definition as one side of a comparison."""
    graph = definition.graph_as_written
    return Side(graph.document.dump(), presentation.labels(graph))


def between(old: Side, new: Side) -> list[Change]:
    """Describe each node, flow or setting that differs between two versions.

    A renamed node is one change, and so is a node that was added or removed, with its flows.
    """
    if of_releases := _between_releases(old, new):
        return of_releases
    new_ids = renames.guess(old.document, new.document, old.labels, new.labels)
    changes = [
        Change(
            f"[{now}]",
            capfirst(new.namer(now)),
            f"{capfirst(old.namer(was))} ({was})",
            _("Seems renamed to %s") % f"{capfirst(new.namer(now))} ({now})",
        )
        for was, now in new_ids.items()
    ]
    # From here on, a renamed node has its new id and its new name in both versions.
    labels = {renames.new_id(id, new_ids): v for id, v in old.labels.items() if v != id}
    labels |= {id: new.labels.get(id, id) for id in new_ids.values()}
    old = Side(renames.applied(old.document, new_ids), labels)
    found = list(difference.between(old.document, new.document))
    lone = {each.nodes[0] for each in found if len(each.nodes) == 1 and _is_on_one_side(each)}
    flows = [each for each in found if len(each.nodes) == 2 and lone.intersection(each.nodes)]
    old_name = old.namer
    new_name = new.namer
    for change in found:
        if change in flows or _follows_from(change, flows, lone):
            continue
        # A part that was removed has a name only in the old version.
        name = old_name if change.after is None else new_name
        title = " → ".join(capfirst(name(id)) for id in change.nodes)
        if not _is_on_one_side(change):
            texts = _options(change.before, old_name), _options(change.after, new_name)
            changes.append(Change(change.part, title or _("The workflow"), *texts))
            continue
        text = _whole(change, flows, name)
        texts = (text, "") if change.after is None else ("", text)
        id = change.nodes[0] if len(change.nodes) == 1 else ""
        changes.append(Change(change.part, title, *texts, id))
    return changes


def _between_releases(old: Side, new: Side) -> list[Change]:
    """Compare two releases in an author's words. Their labels and forms are in neither document."""
    versions = [side.document.get("release") or "" for side in (old, new)]
    if not all(versions) or not all(map(catalogue.designs.definition, versions)):
        return []
    # A site that designs nothing never loads these.
    from orchestra.designs import difference as of_designs  # noqa: PLC0415
    from orchestra.designs import wording  # noqa: PLC0415
    from orchestra.designs.setting import Setting  # noqa: PLC0415

    rows = Release.objects.using(alias()).select_related("design")
    releases = (rows.get(version=version) for version in versions)
    was, now = (Setting.of_release(release) for release in releases)
    found = []
    for node, kind, text in of_designs.between(was, now):
        setting, texts = (was, (text, "")) if kind == "removed" else (now, ("", text))
        title = wording.name_of_node(setting.shape.nodes[node])
        found.append(Change(f"[{node}]", title, *texts, id="" if kind == "changed" else node))
    return found


def _is_on_one_side(change: Difference) -> bool:
    return change.before is None or change.after is None


def _follows_from(change: Difference, flows: list[Difference], lone: set[str]) -> bool:
    """Say whether a change only makes room for an added node, or closes a removed node's gap.

    `lone` has the ids of those nodes, and `flows` their flows.
    """
    if len(change.nodes) != 2 or not _is_on_one_side(change):
        return False
    source, target = change.nodes
    # A detour is in the version that lacks the flow, and begins on the same conditions.
    mirror = (change.after, change.before)
    reached = {f.nodes[1] for f in flows if f.nodes[0] == source and (f.before, f.after) == mirror}
    while more := {f.nodes[1] for f in flows if f.nodes[0] in reached & lone} - reached:
        reached |= more
    return target in reached


def _whole(change: Difference, flows: list[Difference], name: Namer) -> str:
    """Describe a flow, or a node with its flows, that only one of the versions has."""
    options = dict(change.before or change.after or {})
    kind = options.pop("kind")
    if len(change.nodes) == 2:
        return _("A path") + _conditions(change, name)
    [id] = change.nodes
    sentences = [capfirst(kind) + (f" ({_options(options, name)})" if options else "")]
    for flow in flows:
        source, target = flow.nodes
        if target == id:
            sentences.append(_("Comes after “%s”") % name(source) + _conditions(flow, name))
        elif source == id:
            sentences.append(_("Leads to “%s”") % name(target) + _conditions(flow, name))
    return ". ".join(sentences) + "."


def _conditions(flow: Difference, name: Namer) -> str:
    """Return what a flow is taken on, as text to follow a phrase."""
    options = flow.before or flow.after or {}
    phrases = {"on": _(" on “%s”"), "when": _(" if %s")}
    text = "".join(
        p % _value(key, options[key], name) for key, p in phrases.items() if key in options
    )
    return text + (_(" otherwise") if options.get("default") else "")


def _options(options: Mapping[str, Any] | None, name: Namer) -> str:
    """Return options as text, such as "kind: timer; after: 1 day", with the kind first."""
    in_order = sorted((options or {}).items(), key=lambda pair: (pair[0] != "kind", pair[0]))
    return "; ".join(
        labelled(option.replace("_", " "), _value(option, value, name))
        for option, value in in_order
    )


def _value(option: str, value: Any, name: Namer) -> str:
    """Return an option's value as text. `name` turns a node's id into its name."""
    if value is None:
        return _("not set")
    if option == "variables":
        return in_words(value) or _("none")
    if isinstance(value, list):
        return ", ".join(_value(option, item, name) for item in value)
    if isinstance(value, dict):
        # A document stores a bound function as a dict with only its role.
        return _("a function") if value.keys() == {"role"} else f"({_options(value, name)})"
    if option in _DURATION_OPTIONS:
        with suppress(Mistake):  # It may be the name of one of a call's inputs.
            return in_words(parse_duration(value))
    return (
        name(value)
        if option in renames.NODE_ID_OPTIONS and isinstance(value, str)
        else in_words(value)
    )
