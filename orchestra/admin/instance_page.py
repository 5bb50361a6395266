"""What the page of one instance shows. `?node=` narrows its lists to one node."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from django.contrib.admin import AdminSite
from django.core.paginator import Paginator
from django.db.models import Count, Min, QuerySet
from django.http import HttpRequest
from django.utils import formats, timezone
from django.utils.http import urlencode
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from orchestra.admin import (
    badges,
    calls,
    definitions,
    incidents,
    offers,
    tasks,
    token_values,
    tokens,
)
from orchestra.admin.base import url_if_viewable
from orchestra.core import diagram
from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.faults import Fault
from orchestra.models import Event, Instance, Token, WorkflowVersion
from orchestra.models.version import nodes_of
from orchestra.reading.narration import decisions, people, proof, timeline
from orchestra.reading.narration.places import MAX_ROWS
from orchestra.reading.narration.subjects import unique_key_of
from orchestra.reading.narration.summary import Summary
from orchestra.store import versions
from orchestra.store.database import alias
from orchestra.store.subjects import load_subjects

EVENTS_PER_PAGE = 50
MAX_VISITS_DRAWN = 2_000


def context(request: HttpRequest, site: AdminSite, instance: Instance) -> dict[str, Any]:
    summary = Summary(instance)
    names = _Names(instance)
    node = request.GET.get("node", "").replace("\0", "")
    at_node = {"node": node} if node else {}
    open_incidents = list(instance.incidents.open().order_by("pk")[:MAX_ROWS])
    # A for-each's items that have not begun wait for a "slot". They may be many, so are left out.
    live = list(
        instance.tokens.live().filter(**at_node).exclude(waits_for="slot").order_by("pk")[:MAX_ROWS]
    )
    own_values = token_values.differences(instance, live)
    node_tasks = instance.tasks.filter(**at_node).prefetch_related("candidate_rows").order_by("-pk")
    shown_tasks = list(node_tasks[:MAX_ROWS])
    holders = people.names_on(shown_tasks)
    history = instance.events.order_by("-sequence")
    # The diagram shows which nodes were entered, so the whole timeline leaves those events out.
    if node:
        history = history.filter(node__in=names.all_ids_of(node))
    else:
        history = history.exclude(kind="node_entered")
    page = Paginator(history, EVENTS_PER_PAGE).get_page(request.GET.get("page"))
    repairs = offers.buttons(request, site, incidents.REPAIRS, open_incidents)
    return {
        "summary": summary,
        "end": instance.end_node and names(instance.end_node),
        "variables": summary.variables,
        "unique_key": unique_key_of(instance),
        "subject": _subject(request, site, instance),
        "diagram": _draw(instance, names),
        "node": node and names(node),
        "incidents": repairs.items(),
        "calls": names.has_functions and calls.panel(request, instance, live, repairs, node),
        "tokens": [
            (
                row,
                tokens.name_of(row),
                tokens.awaited_by(row, in_a_sentence=True, with_key=True),
                own_values.get(row),
                buttons,
            )
            for row, buttons in offers.buttons(request, site, tokens.REPAIRS, live).items()
        ],
        "tasks": [
            (
                row,
                people.outcome_of(row),
                people.last_with(row, holders),
                buttons,
            )
            for row, buttons in offers.buttons(request, site, tasks.REPAIRS, shown_tasks).items()
        ],
        "children": _children(instance, history if node else None),
        "resources": list(instance.resources.order_by("-pk")[:MAX_ROWS]),
        "successor": instance.successor,
        "proof": proof.of(instance),
        "page": page,
        "decisions": decisions.tables_of(instance, list(page)),
        "timeline": timeline.describe(instance, page, names),
    }


class _Names:
    """Names the nodes in an instance's history, some of which may be of its earlier versions."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._nodes = nodes_of(alias(), instance.version_id)
        self._renamed: dict[str, str] = {}
        self._old_labels: dict[str, str] = {}
        moves = instance.events.filter(kind=Event.Kind.MIGRATED).values_list("data", flat=True)
        # An earlier version may have had a function.
        self.has_functions = bool(moves) or any(
            n["kind"] == "function" for n in self._nodes.values()
        )
        for data in moves:
            mapping = data["mapping"]
            # Compose the migrations, so that each old id leads straight to the newest id.
            self._renamed = mapping | {
                old: mapping.get(new, new) for old, new in self._renamed.items()
            }
        if moves:
            stored = WorkflowVersion.objects.using(alias()).filter(
                name=instance.workflow, tenant__in={"", instance.tenant}
            )
            for labels in stored.order_by("tenant", "number").values_list("labels", flat=True):
                self._old_labels |= labels or {}

    def __call__(self, id: str) -> str:
        """Return the name to show for a node's id, which may be from an earlier version."""
        if id in self._nodes or id not in self._old_labels:
            return self._instance._node_name(self.current_id(id))
        return self._old_labels[id]

    def current_id(self, id: str) -> str:
        """Return the id that a node has now, after any migrations that renamed it."""
        return id if id in self._nodes else self._renamed.get(id, id)

    def all_ids_of(self, node: str) -> list[str]:
        """Return a node's id, and each id that it had before a migration."""
        return [node, *(old for old in self._renamed if self.current_id(old) == node)]


def _children(instance: Instance, events: QuerySet[Event] | None) -> list[Instance]:
    """Return the newest children. With `events`, only those that these events started."""
    children = Instance.objects.using(alias()).filter(parent=instance).defer("variables", "memo")
    children = badges.annotated(children)
    if events is not None:
        calls = events.filter(kind=Event.Kind.CHILD_STARTED).values_list("data", flat=True)
        children = children.filter(pk__in=[data["child"] for data in calls[:MAX_ROWS]])
    return list(children.order_by("-pk")[:MAX_ROWS])


def _draw(instance: Instance, names: _Names) -> str:
    """Return the instance's diagram as SVG, or "" if its version cannot be loaded."""
    with suppress(Fault):
        graph = versions.load(alias(), instance.version_id)
        return definitions.draw(graph, _marks(instance, graph, names))
    return ""


def _marks(instance: Instance, graph: Graph, names: _Names) -> diagram.Marks:
    """Return what to mark on the diagram: visited nodes, tokens, incidents and due times."""
    entries = instance.events.filter(kind="node_entered").order_by("-sequence")
    visited = set()
    for node, data in entries.values_list("node", "data")[:MAX_VISITS_DRAWN]:
        visited |= {names.current_id(node), data["flow"]}
    # `visited` holds the ids of both nodes and flows. The source of a flow that was taken was
    # visited too, even if no `node_entered` event that was read names it.
    visited |= {flow.source for flow in graph.document.flows if flow.id in visited}
    alive = instance.tokens.live()
    # A for-each is counted by its items, and a function by itself and not by its sleeps too.
    functions = [id for id, node in graph.nodes.items() if node.kind == "function"]
    here = alive.exclude(role="watcher").exclude(waits_for="items")
    here = here.exclude(role="call", node__in=functions)
    live = dict(here.values_list("node").annotate(Count("pk")))
    # An approval has tokens of its own beside those of its tasks.
    live |= dict(instance.tasks.open().order_by().values_list("node").annotate(Count("pk")))
    stopped = dict(alive.filter(status="error").values_list("node").annotate(Count("pk")))
    if functions:  # One may call a node that only a later version has, and that is not drawn.
        undrawn = alive.filter(status="error", role="call", node__in=stopped.keys() - graph.nodes)
        callers = alive.filter(pk__in=undrawn.values("parent_id"))
        stopped |= dict(callers.values_list("node").annotate(Count("pk")))
    timers = alive.filter(role="watcher", waits_for="timer", status=Token.Status.PARKED)
    return diagram.Marks(
        visited=visited,
        live=live,
        stopped=stopped,
        links={
            id: f"?{urlencode({'node': id})}#details"
            for id, node in graph.nodes.items()
            if (id in visited or id in live or id in stopped) and not node.traits.is_beginning
        },
        # After a migration or a change by hand, a timer is not due when its node says.
        captions={
            node: _("due %s") % _to_the_minute(due)
            for node, due in timers.values_list("node").annotate(Min("due_at"))
            if due and getattr(graph.nodes.get(node), "kind", "") == "timeout"
        },
    )


def _subject(request: HttpRequest, site: AdminSite, instance: Instance) -> tuple[str, str] | None:
    """Return the subject's name and its admin URL, which may be "", or None with no subject."""
    if not instance.subject_id:
        return None
    load_subjects([instance])
    if instance.subject is None:
        return _("Deleted (its key was %s)") % instance.subject_id, ""
    return str(instance.subject), url_if_viewable(request, site, instance.subject)


def _to_the_minute(moment: datetime) -> str:
    return formats.date_format(timezone.localtime(moment), pgettext("date format", "M j, H:i"))
