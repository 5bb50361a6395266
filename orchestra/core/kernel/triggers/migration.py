"""Moving an instance to another version of its workflow, wholly or not at all."""

from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

from orchestra.core.graph import specs
from orchestra.core.graph.document import BEGIN, begin_of
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.renaming import Renaming
from orchestra.core.graph.specs import CompensateSpec
from orchestra.core.kernel import (
    compensation,
    incidents,
    joins,
    own_values,
    routing,
    teardown,
    variables,
)
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.nodes import ARM
from orchestra.core.kernel.state import InstanceState, Scope, TokenState
from orchestra.core.kernel.triggers.base import Blocked, Trigger, name_of
from orchestra.core.kernel.triggers.refreshing import Holder, Refresher, refusal
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import (
    EventKind,
    InstanceStatus,
    Resolution,
    Role,
    TokenStatus,
    Wait,
)
from orchestra.core.values.mistakes import suggest
from orchestra.exceptions import Conflict, InvalidInput

_UNARMED = (Wait.ARRIVAL, Wait.ARMING, Wait.JOIN, Wait.RESULT, Wait.ROUTE)


class DryRunPassed(Exception):
    """A dry run has passed every check, and must now be undone."""


@dataclass(frozen=True, kw_only=True)
class Migrate(Trigger):
    """Move an instance to the version `to`. `mapping` gives the new ids of renamed nodes."""

    to: Graph
    # The target's version number, for the history.
    number: int
    mapping: Mapping[str, str]
    # Who holds each open task, by the task's id.
    holders: Mapping[UUID, Holder]
    dry_run: bool = False

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        if instance.status is InstanceStatus.CLOSING:
            raise Blocked(f"{name_of(instance)} is cleaning up.")
        if instance.version_id == self.to.version:
            raise Conflict(f"{name_of(instance)} is on that version already.")
        if instance.status is InstanceStatus.QUEUED and instance.predecessor_id:
            raise InvalidInput(
                f"{name_of(instance)} redrives another, and takes over its tokens when it leaves "
                "the queue. Migrate it then."
            )
        # Locks the tokens' rows, so that no worker leases one while it is being changed.
        turn.tree.load(instance, TokenFilter(lock=True))
        tokens = turn.tree.load_all(instance)
        visits_to_undo = turn.tree.visits_to_undo(instance) if instance.last_debt else []
        old = turn.graph(instance)
        if old.has_functions:
            tokens = _leave_the_calls(turn, tokens)
            visits_to_undo = _leave_the_calls(turn, visits_to_undo)
        refresh = Refresher(turn, dict(self.holders))
        plan = _Plan(turn, old, self.to, Renaming(old, self.to, self.mapping), refresh)
        defaults = self.to.document.options.initial_variables()
        missing = {name: v for name, v in defaults.items() if name not in instance.variables}
        variables.assign(turn, instance, missing)
        instance.version_id = self.to.version
        refresh.instance(instance, old.document.options, self.to.document.options)
        plan.move_instance(instance, tokens)
        # A watcher is moved together with the token or the instance that it watches.
        for token in dict.fromkeys([*tokens, *visits_to_undo]):
            if token.role is not Role.WATCHER and (token.live or token.debt):
                plan.move(token)
        moved = [*tokens, *visits_to_undo]
        # A finished owner's node still decides which tokens read that owner's values.
        for owner in own_values.all_owners(turn.tree, moved) - {*moved}:
            owner.node = plan.new_id(owner.node)
        if self.dry_run:
            # Raising rolls the turn back. The verb that asked for the dry run catches this.
            raise DryRunPassed
        details = {"number": self.number, "mapping": dict(self.mapping), "former": old.version}
        turn.record(instance, EventKind.MIGRATED, self.by, **details)


def _leave_the_calls(turn: Turn, tokens: list[TokenState]) -> list[TokenState]:
    """Pin the calls of functions to the version that they were made on, and return the others."""
    others = []
    for token in tokens:
        if token.role is Role.CALL or turn.graph_of(token).can_be_called(token.node):
            token.version = token.version_id
            if token.live and token.waits_for is Wait.TASK and token.status is TokenStatus.PARKED:
                turn.delta.tasks.move(token.task_id, token, "", release_version=token.version)
        else:
            others.append(token)
    return others


@dataclass
class _Plan:
    """Moves one instance's tokens. `was` is a node of the old version, and `now` of the new."""

    turn: Turn
    old: Graph
    new: Graph
    new_id: Renaming
    refresh: Refresher

    def move_instance(self, instance: InstanceState, tokens: list[TokenState]) -> None:
        """Rename the nodes that the instance notes, and update the watchers of its top level."""
        self._rename_notes(instance)
        self._move_the_beginning(instance, tokens)
        instance.end_node = self.new_id(instance.end_node)
        if instance.seen_at:
            instance.seen_at = self.new_id(instance.seen_at)
        if end := instance.continues_at:
            if self.new_id(end) not in self.new.continues_as_new:
                raise refusal(self.old.nodes[end], "no such end at which to continue as new.")
            instance.continues_at = self.new_id(end)
        # The new version may have other conditions, so the parked ones are read again.
        self.turn.changed[instance.id] = instance
        if tokens and not any(self._is_unopened(token) for token in tokens if not token.parent_id):
            self._rearm(instance, BEGIN, BEGIN)

    def move(self, token: TokenState) -> None:
        """Move a live token, or a finished one that may be compensated, to its new node."""
        was = self.old.nodes[token.node]
        now = self._place(token)
        self._rename(token, now)
        # A watcher with a duty is at the task's own node, and has no boundary to follow.
        if isinstance(was, specs.TaskSpec):
            for watcher in self.turn.tree.children(token, Role.WATCHER):
                if watcher.duty:
                    self._rename(watcher, now)
        del token.undo_branch
        # A debt, or a job that can be compensated and so has this count, needs the new version's
        # branch that undoes it.
        if token.debt or token.claims_without_effect is not None:
            compensation.note_undo_branch(self.turn, token)
        try:
            if token.live:
                self._reconnect(token, was, now)
            self.refresh.token(token, was, now)
        except Fault as fault:
            raise refusal(was, f"something that cannot be worked out. {fault.message}") from None

    def _reconnect(self, token: TokenState, was: specs.NodeSpec, now: specs.NodeSpec) -> None:
        """Fit a live token to the flows, boundaries and rivals that its new node has."""
        opened = next(self.turn.tree.children(token, Role.BRANCH), None)
        if was.traits.is_scope and opened and not self._is_unopened(opened):
            self._rearm(token, begin_of(was.id), begin_of(now.id))
        only_finishes = token.detached or token.compensates is not None
        if token.waits_for in (Wait.ARRIVAL, Wait.JOIN):
            self._reroute(token, was, now)
        elif token.waits_for not in _UNARMED and token.role is not Role.ITEM and not only_finishes:
            self._rearm(token, was.id, now.id)
        if token.waits_for is Wait.RACE:
            self._update_contenders(token, was, now)

    def _is_unopened(self, token: TokenState) -> bool:
        """Say whether the token is at a scope's beginning, and has yet to arm its watchers."""
        at_beginning = self.old.nodes[token.node].traits.is_beginning
        return at_beginning and token.waits_for in (Wait.ARRIVAL, Wait.ARMING)

    def _rename(self, token: TokenState, now: specs.NodeSpec) -> None:
        """Put a token and its incident at the node `now`, and rename the nodes in its memo."""
        token.node = now.id
        self._rename_notes(token)
        if incident := token.incident_id:
            self.turn.delta.incidents.move(incident, token, "", node=now.id)

    def _move_the_beginning(self, instance: InstanceState, tokens: list[TokenState]) -> None:
        """Rename the instance's beginning. One that has gone is never replaced by a guess."""
        entry = self.new_id(instance.entry)
        if entry in self.new.entries and self.new.outgoing[entry]:
            instance.entry = entry
            return
        is_queued = instance.status is InstanceStatus.QUEUED
        is_there = any(t.node == instance.entry and t.role is Role.BRANCH for t in tokens)
        if is_there or (is_queued and self.new.needs_a_message):
            raise InvalidInput(
                f"{name_of(instance)} has not begun, and the target version lacks its beginning."
            )
        instance.entry = BEGIN if self.new.needs_a_message else self.new.first

    def _rename_notes(self, holder: InstanceState | TokenState) -> None:
        """Replace the old node ids in a row's memo with the new ones."""
        if holder.has(TokenState.timeout_anchors):
            holder.timeout_anchors = {
                self.new_id(id): at for id, at in holder.timeout_anchors.items()
            }
        if holder.has(TokenState.spent_timeouts):
            holder.spent_timeouts = [self.new_id(id) for id in holder.spent_timeouts]
        if holder.voters:
            holder.voters = {self.new_id(id): votes for id, votes in holder.voters.items()}
        if isinstance(holder, TokenState) and holder.late_for:
            holder.late_for = self._renamed(holder.late_for)
        if isinstance(holder, TokenState) and holder.no_vote_at:
            holder.no_vote_at = [self.new_id(id) for id in holder.no_vote_at]
        if isinstance(holder, TokenState) and holder.undoing:
            holder.undoing = self._renamed(holder.undoing)

    def _renamed(self, by_node: dict[str, UUID]) -> dict[str, UUID]:
        """Return a dict with its keys changed to new node ids, less the nodes that have gone."""
        renamed = {self.new_id(id): value for id, value in by_node.items()}
        return {id: value for id, value in renamed.items() if id in self.new.nodes}

    def _place(self, token: TokenState) -> specs.NodeSpec:
        """Return the token's node in the new version, or raise if the token cannot move to it."""
        was = self.old.nodes[token.node]
        now = self.new.nodes.get(self.new_id(token.node))
        if now is None:
            alike = [id for id, node in self.new.nodes.items() if node.kind == was.kind]
            added = [id for id in alike if id not in self.old.nodes]
            hint = suggest(was.id, added or alike or self.new.nodes)
            raise refusal(was, f"no such node. Map it. {hint}")
        if now.scope != (was.scope and self.new_id(was.scope)):
            raise refusal(was, f"{now.id!r} in another scope.")
        if token.waits_for not in (Wait.ARRIVAL, Wait.JOIN) and _shape(was) != _shape(now):
            raise refusal(was, f"another kind of node as {now.id!r}.")
        if token.debt and not self.new.compensable(now.id):
            raise refusal(was, f"nothing to compensate {now.id!r} with.")
        begun = isinstance(was, CompensateSpec) and token.debts_left is not None
        if begun and self.new_id(getattr(was, "of", "")) != getattr(now, "of", ""):
            raise refusal(was, f"something else for {now.id!r} to undo, which has begun.")
        return now

    def _reroute(self, token: TokenState, was: specs.NodeSpec, now: specs.NodeSpec) -> None:
        """Give an arriving token the new version's id for its flow, and reconsider its join."""
        came = next((flow for flow in self.old.incoming[was.id] if flow.id == token.flow), None)
        source = came and (self.new_id(came.source), came.ordinal)
        flows = [
            flow.id for flow in self.new.incoming[now.id] if (flow.source, flow.ordinal) == source
        ]
        if self.new.merges(now.id) and not flows:
            raise refusal(was, f"no flow into {now.id!r} from {came and came.source!r}.")
        token.flow = flows[0] if flows else ""
        if token.waits_for is not Wait.JOIN:
            return
        # The node is a join no longer, so the token that waited there goes straight on.
        if not self.new.merges(now.id):
            incidents.resolve(self.turn, token, Resolution.WITHDRAWN)
            self.turn.push(token, Wait.ARMING)
            return
        votes = [node.quorum and (node.quorum.outcome, node.quorum.when) for node in (was, now)]
        if now.quorum and votes[0] != votes[1]:
            token.counts_for_quorum = joins.counts(self.turn, token, now.quorum)
        self.turn.settle_later(self.turn.tree.scope(token))

    def _update_contenders(
        self, race: TokenState, was: specs.NodeSpec, now: specs.NodeSpec
    ) -> None:
        """Start the rivals that are new, and withdraw those that no longer take part."""
        before = {self.new_id(flow.target) for flow in self.old.outgoing[was.id]}
        flows = self.new.outgoing[now.id]
        targets = {flow.target for flow in flows}
        contenders = list(self.turn.tree.children(race, Role.CONTENDER))
        teardown.withdraw(self.turn, [t for t in contenders if self.new_id(t.node) not in targets])
        for flow in reversed(routing.choose(self.turn, race, flows) if targets - before else []):
            if flow.target not in before:
                contender = self.turn.spawn(race, flow.target, role=Role.CONTENDER, flow=flow.id)
                self.turn.push(contender)
        if not any(self.turn.tree.children(race, Role.CONTENDER)):
            raise refusal(was, f"no rival left in the race {now.id!r}.")

    def _rearm(self, token: Scope, was: str, now: str) -> None:
        """Keep the watchers that both versions have, withdraw the others, and arm the new ones."""
        inside = self.old.nodes[was].traits.is_beginning
        # A scope that one of its boundaries has interrupted is watched no longer.
        if inside and token.interrupted:
            return
        known = {(self.new_id(b.id), b.kind) for b in self.old.boundaries[was]}
        boundaries = {(b.id, b.kind): b for b in self.new.boundaries[now]}
        for boundary in self.old.boundaries[was]:
            if boundary.id in self.new_id.ambiguous:
                lack = f"several boundaries that {boundary.id!r} could be. Map it."
                raise refusal(self.old.nodes[was], lack)
        watchers = self.turn.tree.children(token, Role.WATCHER)
        try:
            for watcher in [t for t in watchers if t.watches_scope == inside and not t.duty]:
                before = self.old.nodes[watcher.node]
                if kept := boundaries.get((self.new_id(before.id), before.kind)):
                    self._rename(watcher, kept)
                    self.refresh.watcher(watcher, before, kept)
                else:
                    teardown.withdraw(self.turn, [watcher])
            for key, boundary in boundaries.items():
                if key not in known and boundary.kind in ARM:
                    ARM[boundary.kind](self.turn, token, boundary)
        except Fault as fault:
            lack = f"a timeout or a listener that cannot be armed. {fault.message}"
            raise refusal(self.old.nodes[was], lack) from None


def _shape(node: specs.NodeSpec) -> tuple[str, bool, bool]:
    """Return the properties of a node that a migration may not change while a token works there."""
    return node.kind, bool(getattr(node, "for_each", None)), bool(getattr(node, "approval", None))
