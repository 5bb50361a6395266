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

_DURATIONS = {"after", "every", "due", "remind", "claim_timeout", "backoff", "max_backoff"}
_DURATIONS |= {"timeout", "run_timeout", "cleanup_allowance"}
_NODES = {"host", "scope", "of", "tries"}

Namer = Callable[[str], str]


class Side(NamedTuple):
    document: dict[str, Any]
    labels: Mapping[str, str]

    @property
    def namer(self) -> Namer:
        nodes = {node["id"]: node for node in self.document["nodes"]}
        return partial(name_of_node, nodes=nodes, labels=self.labels)


class Change(NamedTuple):
    part: str
    title: str
    before: str  # Empty if it was added.
    after: str  # Empty if it was removed.
    id: str = ""  # Of a node that was added or removed, for a migration's mapping.


def stored(version: WorkflowVersion) -> Side:
    ids = [node["id"] for node in version.document["nodes"]]
    return Side(version.document, presentation.labels_in(version.name, version.pk, ids))


def in_the_code(definition: Definition) -> Side:
    graph = definition.graph_as_written
    return Side(graph.document.dump(), presentation.labels(graph))


def between(old: Side, new: Side) -> list[Change]:
    was = old.namer
    now = new.namer
    changes = []
    for found in difference.between(old.document, new.document):
        names = map(was if found.after is None else now, found.nodes)
        title = " → ".join(map(capfirst, names)) or catalogue.label(new.document["name"])
        came_or_went = found.before is None or found.after is None
        id = found.nodes[0] if came_or_went and len(found.nodes) == 1 else ""
        before = _options(found.before, was)
        changes.append(Change(found.part, title, before, _options(found.after, now), id))
    return changes


def _options(options: Mapping[str, Any] | None, name: Namer) -> str:
    return "; ".join(
        f"{option.replace('_', ' ')}: {_value(option, value, name)}"
        for option, value in sorted(
            (options or {}).items(), key=lambda pair: (pair[0] != "kind", pair[0])
        )
    )


def _value(option: str, value: Any, name: Namer) -> str:
    if value is None:
        return _("not set")
    if option == "variables":
        return in_words(value) or _("none")
    if isinstance(value, list):
        return ", ".join(_value(option, item, name) for item in value)
    if isinstance(value, dict):
        return _("a function") if value.keys() == {"role"} else f"({_options(value, name)})"
    if option in _DURATIONS:
        with suppress(Mistake):  # It may be the name of one of a call's inputs.
            return in_words(parse_duration(value))
    return name(value) if option in _NODES and isinstance(value, str) else in_words(value)
