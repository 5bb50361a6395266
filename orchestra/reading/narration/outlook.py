"""What a request is waiting for in detail, and what will happen next.

A stage is a node at which the request waits for people. A seat is one person's part in a stage,
such as one approver's vote, and has nothing to do with a seat in a lane.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from django.utils.translation import gettext as _

from orchestra.core.graph import specs
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs.policies import QuorumSpec
from orchestra.core.kernel import added_approvers
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.vocabulary import LIVE_TASK, Role, Wait
from orchestra.models import Instance, Task, Token
from orchestra.reading.narration import people
from orchestra.reading.narration.next_steps import first_labels_after, label_of, next_steps
from orchestra.reading.narration.places import live_tokens
from orchestra.reading.narration.subjects import item_of
from orchestra.store import versions
from orchestra.store.database import alias
from orchestra.words import by_when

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
        self._tokens: dict[Any, Token] = {token.pk: token for token in tokens}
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
        approvers = {str(key) for seat in seats if (key := seat.locals.get("approver")) is not None}
        self._names |= people.names_by_key(approvers - self._names.keys())

    def stages(self) -> list[Stage]:
        """Return a stage for each token at a task or a wait, if its version can be loaded."""
        result = []
        for token in self._stage_tokens:
            with suppress(Fault):
                graph = versions.load(alias(), token._version_id)
                if isinstance(graph.nodes[token.node], specs.TaskSpec | specs.WaitSpec):
                    result.append(self._stage(graph, token))
        return result

    def _stage(self, graph: Graph, token: Token) -> Stage:
        """Describe a token's node: who is asked, how many must agree, and what may follow."""
        node: Any = graph.nodes[token.node]
        stage = Stage(token._notes.title or label_of(graph, node.id))
        seats = self._items[token.pk] if node.for_each else [token]
        added = token._notes.added_approvers
        for seat in seats:
            if task := self._tasks.get(seat.pk):
                shown = self._seat(task)
            elif getattr(node, "approval", None):
                shown = _seat_with_no_task(seat, self._to_be_asked(seat, seats))
            else:
                continue
            if added and str(seat.locals["approver"]) in added:
                shown = replace(shown, item=_("Added, and must agree"))
            stage.seats.append(shown)
        # `is_for_each` says that the token has made its items, and so has counts to show.
        if node.for_each and node.for_each.quorum and token._notes.is_for_each:
            stage.needs = _needs(token, node.for_each.quorum)
        stage.next = [
            *next_steps(graph, token, is_a_vote=len(seats) > 1),
            *self._deadlines([token, *seats, *self._scopes_around(token)]),
        ]
        return stage

    def _scopes_around(self, token: Token) -> list[Token]:
        """List the tokens that a token is inside, whose timeouts would end it too."""
        parent = self._tokens.get(token.parent_id)
        if parent is None or parent.instance_id != token.instance_id:
            return []
        return [parent, *self._scopes_around(parent)]

    def _to_be_asked(self, seat: Token, seats: list[Token]) -> str:
        """Name the approver whom a seat with no task is for.

        If its own approver has answered a colleague's task, the two have swapped.
        """
        key = str(seat.locals.get("approver"))
        for other in seats:
            if (task := self._tasks.get(other.pk)) and str(task.completed_by_id) == key:
                return self._names.get(str(other.locals["approver"]), _("a person"))
        return self._names.get(key, _("a person"))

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
        result = people.past_tense(task.outcome, task._outcome_label)
        return Seat(who, result, people.tone_of(task.outcome), item)

    def _deadlines(self, tokens: list[Token]) -> list[str]:
        """Return a sentence for each escalation or timeout of the tokens, soonest first."""
        watchers = {watcher for token in tokens for watcher in self._watchers[token.pk]}
        sentences = []
        for watcher in sorted(watchers, key=lambda watcher: (watcher.due_at, watcher.pk)):
            assert watcher.due_at
            parts = {"when": by_when(watcher.due_at)}
            if watcher._notes.duty == "escalate":
                sentences.append(_("If there is no answer %(when)s, it is escalated.") % parts)
            elif watcher._notes.interrupts:
                graph = versions.load(alias(), watcher._version_id)
                what = first_labels_after(graph, watcher.node, tokens[0].instance)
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


def _needs(token: Token, quorum: QuorumSpec) -> str:
    """Say how many yeses a vote needs. An added approver's is needed on top of the quorum."""
    notes = token._notes
    listed = added_approvers.listed_items(notes)
    of_the_listed = quorum.needed(listed.total)
    added = list(notes.added_approvers.values())
    counts = {
        "total": notes.item_count,
        "needed": of_the_listed + len(added),
        "so_far": min(listed.votes, of_the_listed) + added.count(True),
    }
    return _("%(needed)d of %(total)d needed, %(so_far)d so far") % counts
