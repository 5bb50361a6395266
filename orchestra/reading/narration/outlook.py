"""What a request is waiting for in detail, and what will happen next.

A stage is a node at which the request waits for people. A seat is one person's part in a stage,
such as one approver's vote, and has nothing to do with a seat in a lane.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils.translation import gettext as _

from orchestra.core.graph import specs
from orchestra.core.graph.graph import Graph, closure
from orchestra.core.kernel.host import Fault
from orchestra.core.kernel.vocabulary import LIVE_TASK, Role, Wait
from orchestra.models import Instance, Task, Token, presentation
from orchestra.reading.narration import people
from orchestra.reading.narration.places import live_tokens
from orchestra.reading.narration.subjects import item_of
from orchestra.store import versions
from orchestra.store.database import alias
from orchestra.words import by_when, listed, spoken

MAX_TOKENS = 300
MAX_STAGES = 10
MAX_SEATS = 30


@dataclass(frozen=True)
class Seat:
    """One person's part in a stage."""

    who: str
    state: str
    tone: str  # "yours" if they are being asked, or "waiting", "done" or "stopped".
    item: str = ""
    due_at: datetime | None = None


@dataclass
class Stage:
    """A node at which the request waits for someone."""

    label: str
    needs: str = ""  # How many must agree, if it is a vote.
    seats: list[Seat] = field(default_factory=list)
    next: list[str] = field(default_factory=list)


def stages(request: Instance) -> list[Stage]:
    """Return a stage for each node at which the request's family waits for people."""
    family = live_tokens().filter(instance__root=request.pk).select_related("instance")
    tokens = list(family.defer("instance__variables")[:MAX_TOKENS])
    stage_tokens = [token for token in tokens if _waits_for_people(token)][:MAX_STAGES]
    return _Outlook(tokens, stage_tokens).stages()


def _waits_for_people(token: Token) -> bool:
    """Say whether a token may be a stage: it waits for a task, a signal or a for-each's items.

    A watcher or a single item is shown within the stage of its parent token instead.
    """
    if token.role in (Role.WATCHER, Role.ITEM):
        return False
    return token.waits_for in (Wait.TASK, Wait.SIGNAL, Wait.ITEMS)


class _Outlook:
    """Builds the stages, having loaded their items, timers, tasks and names in a few queries."""

    def __init__(self, tokens: list[Token], stage_tokens: list[Token]) -> None:
        self._stage_tokens = stage_tokens
        self._alerted = {token.parent_id for token in tokens if token._notes.duty == "alert"}
        self._watchers = defaultdict(list)
        for token in tokens:
            if token.role == Role.WATCHER and token.due_at:
                self._watchers[token.parent_id].append(token)
        self._items = defaultdict(list)
        items = Token.objects.using(alias()).filter(role=Role.ITEM, position__lt=MAX_SEATS)
        items = items.filter(parent_id__in=[parent.pk for parent in stage_tokens])
        for item in items.order_by("position"):
            self._items[item.parent_id].append(item)
        seats = [*stage_tokens, *(item for group in self._items.values() for item in group)]
        tasks = Task.objects.using(alias()).filter(token__in=seats).order_by("pk")
        tasks = tasks.select_related("token", "instance").defer("instance__variables")
        self._tasks = {task.token_id: task for task in tasks.prefetch_related("candidate_rows")}
        self._names = people.names_on(self._tasks.values())
        unasked = [seat.locals.get("approver") for seat in seats if seat.pk not in self._tasks]
        self._names |= people.names_by_key(unasked)

    def stages(self) -> list[Stage]:
        """Return a stage for each token at a task or a wait, if its version can be loaded."""
        result = []
        for token in self._stage_tokens:
            with suppress(Fault):
                graph = versions.load(alias(), token.instance.version_id)
                if isinstance(graph.nodes[token.node], specs.TaskSpec | specs.WaitSpec):
                    result.append(self._stage(graph, token))
        return result

    def _stage(self, graph: Graph, token: Token) -> Stage:
        """Describe a token's node: who is asked, how many must agree, and what may follow."""
        node: Any = graph.nodes[token.node]
        stage = Stage(_label(graph, node.id))
        seats = self._items[token.pk] if node.for_each else [token]
        for seat in seats:
            if task := self._tasks.get(seat.pk):
                stage.seats.append(self._seat(task))
            elif getattr(node, "approval", None):
                who = self._names.get(str(seat.locals.get("approver")), _("a person"))
                stage.seats.append(_seat_with_no_task(seat, who))
        # `is_for_each` says that the token has made its items, and so has counts to show.
        if node.for_each and node.for_each.quorum and token._notes.is_for_each:
            counts = {"total": token._notes.item_count, "so_far": token._notes.item_votes}
            counts["needed"] = node.for_each.quorum.needed(counts["total"])
            stage.needs = _("%(needed)d of %(total)d needed, %(so_far)d so far") % counts
        stage.next = [
            *_next_steps(graph, token, is_a_vote=len(seats) > 1),
            *self._deadlines(graph, [token, *seats]),
        ]
        return stage

    def _seat(self, task: Task) -> Seat:
        """Return the `Seat` for a task: who has or had the task, and what has come of it."""
        who = people.holder(task, self._names)
        item = item_of(task) if task._node.is_shared else ""
        if task.status in LIVE_TASK and (task.token_id in self._alerted or people.has_nobody(task)):
            needs = _("Needs an approver") if task._is_approval else _("Needs someone to do it")
            return Seat(_("Nobody yet"), needs, "stopped")
        if task.status in LIVE_TASK:
            return Seat(who, _("Asked"), "yours", item, task.due_at)
        if task.status == Task.Status.CANCELLED:
            return Seat(who, _("Not needed"), "waiting", item)
        who = self._names.get(str(task.completed_by_id), who)
        return Seat(who, people.past_tense(task.outcome), people.tone_of(task.outcome), item)

    def _deadlines(self, graph: Graph, tokens: list[Token]) -> list[str]:
        """Return a sentence for each escalation or timeout of the tokens, soonest first."""
        watchers = {watcher for token in tokens for watcher in self._watchers[token.pk]}
        sentences = []
        for watcher in sorted(watchers, key=lambda watcher: (watcher.due_at, watcher.pk)):
            assert watcher.due_at
            parts = {"when": by_when(watcher.due_at)}
            if watcher._notes.duty == "escalate":
                sentences.append(_("If there is no answer %(when)s, it is escalated.") % parts)
            elif watcher._notes.interrupts:
                targets = [flow.target for flow in graph.outgoing[watcher.node]]
                what = _first_labels_from(graph, targets, tokens[0].instance)
                parts["what"] = what or _("it times out")
                sentences.append(_("If there is no answer %(when)s: %(what)s.") % parts)
        # The items of a for-each may each have a watcher that gives the same sentence.
        return list(dict.fromkeys(sentences))


def _seat_with_no_task(seat: Token, who: str) -> Seat:
    """Return the `Seat` of an approver whose item token, `seat`, has no task.

    Either the approver has not been asked yet, or they answered in a failed instance that this one
    has resumed (a redrive), and the token has kept the answer.
    """
    if isinstance(result := seat._notes.result, dict):
        return Seat(who, people.past_tense(result["outcome"]), people.tone_of(result["outcome"]))
    return Seat(who, _("Not asked yet"), "waiting")


def _next_steps(graph: Graph, token: Token, *, is_a_vote: bool) -> list[str]:
    """Return a sentence for each flow out of a token's node, as in "If approved: “Pay”"."""
    conditions = {
        "approve": _("Once enough have approved") if is_a_vote else _("If approved"),
        "reject": _("If rejected"),
        "send_back": _("If sent back"),
        "accept": _("If accepted"),
        "decline": _("If declined"),
    }
    sentences = []
    for flow in graph.outgoing[token.node]:
        if flow.on:
            when = conditions.get(flow.on) or _("If the answer is “%s”") % spoken(flow.on)
        elif flow.when is not None or flow.default:
            when = _("Perhaps then")
        else:
            when = _("Then")
        if what := _first_labels_from(graph, [flow.target], token.instance):
            sentences.append(f"{when}: {what}.")
    return sentences


def _first_labels_from(graph: Graph, nodes: list[str], instance: Instance) -> str:
    """Name the first nodes, at or after `nodes`, that mean something to a person.

    Those are tasks, waits, ends and labelled work. The search passes through gateways and other
    nodes.
    """
    labels = presentation.labels(graph)

    def matters(id: str) -> bool:
        node = graph.nodes[id]
        if id not in labels and _after_a_scopes_end(graph, node):
            return False
        if isinstance(node, specs.TaskSpec | specs.WaitSpec | specs.EndSpec):
            return True
        # A gateway (a diamond) only routes, and an instant node is no work that anyone waits for.
        return id in labels and node.traits.shape != "diamond" and not node.traits.is_instant

    def onward(id: str) -> list[str]:
        if matters(id):
            return []
        following = [flow.target for flow in graph.outgoing[id]]
        return following or _after_a_scopes_end(graph, graph.nodes[id])

    reached = closure(nodes, onward)
    names = []
    for id, node in graph.nodes.items():
        if id in reached and matters(id):
            # After the end of a scope or of a child, the request goes on.
            is_the_end = isinstance(node, specs.EndSpec) and not (node.scope or instance.parent_id)
            name = f"“{_label(graph, id)}”"
            names.append(_("it ends as %s") % name if is_the_end else name)
    return listed(names, _("or"))


def _after_a_scopes_end(graph: Graph, node: specs.NodeSpec) -> list[str]:
    """For an end in a scope, return what follows the scope, or the boundary for the end's error."""
    if not (isinstance(node, specs.EndSpec) and node.scope) or node.continue_as_new:
        return []
    if node.error is None:
        return [flow.target for flow in graph.outgoing[node.scope]]
    catchers = [one for one in graph.boundaries[node.scope] if isinstance(one, specs.CatchSpec)]
    return [catcher.id for catcher in catchers if catcher.code == node.error]


def _label(graph: Graph, node: str) -> str:
    return spoken(presentation.labels(graph).get(node, node))
