"""What changed between two versions of a workflow, in words."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from django.utils.text import capfirst
from django.utils.translation import gettext as _

from orchestra.core.graph import difference
from orchestra.core.values.durations import parse_duration
from orchestra.core.values.mistakes import Mistake
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.definition.names import name_of_node
from orchestra.models import WorkflowVersion, presentation
from orchestra.words import in_words

_DURATION_OPTIONS = {"after", "every", "due", "remind", "claim_timeout", "backoff", "max_backoff"}
_DURATION_OPTIONS |= {"timeout", "run_timeout", "cleanup_allowance"}
_NODE_ID_OPTIONS = {"host", "scope", "of", "tries"}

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
    """Describe each node, flow or setting that differs between two versions."""
    old_name = old.namer
    new_name = new.namer
    changes = []
    for change in difference.between(old.document, new.document):
        # A part that was removed has a name only in the old version.
        names = map(old_name if change.after is None else new_name, change.nodes)
        title = " → ".join(map(capfirst, names)) or catalogue.label(new.document["name"])
        is_added_or_removed = change.before is None or change.after is None
        id = change.nodes[0] if is_added_or_removed and len(change.nodes) == 1 else ""
        before = _options(change.before, old_name)
        changes.append(Change(change.part, title, before, _options(change.after, new_name), id))
    return changes


def _options(options: Mapping[str, Any] | None, name: Namer) -> str:
    """Return options as text, such as "kind: timer; after: 1 day", with the kind first."""
    in_order = sorted((options or {}).items(), key=lambda pair: (pair[0] != "kind", pair[0]))
    return "; ".join(
        f"{option.replace('_', ' ')}: {_value(option, value, name)}" for option, value in in_order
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
    return name(value) if option in _NODE_ID_OPTIONS and isinstance(value, str) else in_words(value)
