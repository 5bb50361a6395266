"""Moving an instance to another version of its workflow, wholly or not at all."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestra.exceptions import Conflict, InvalidInput
from orchestra.graph import specs
from orchestra.graph.document import BEGIN, begin_of
from orchestra.graph.graph import Graph
from orchestra.graph.problems import suggest
from orchestra.kernel import compensation, teardown, variables
from orchestra.kernel.host import Fault, Where
from orchestra.kernel.nodes import ARM
from orchestra.kernel.state import Run, Scope, Token
from orchestra.kernel.triggers.base import Trigger, name_of
from orchestra.kernel.triggers.renaming import Renaming
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, Role, RunStatus, TokenStatus, Wait

_UNARMED = (Wait.ARRIVAL, Wait.ARMING, Wait.JOIN, Wait.RESULT, Wait.ROUTE)


class Rehearsed(Exception):
    """A dry run has passed every check, and must now be undone."""


@dataclass(frozen=True, kw_only=True)
class Migrate(Trigger):
    to: Graph
    number: int
    mapping: Mapping[str, str]
    dry_run: bool = False

    def apply(self, turn: Turn, run: Run) -> None:
        if run.status is RunStatus.CLOSING:
            raise Conflict(f"{name_of(run)} is cleaning up.")
        if run.version_id == self.to.version:
            raise Conflict(f"{name_of(run)} is on that version already.")
        turn.tree.load(run, Where(lock=True))
        tokens = turn.tree.load_all(run)
        debtors = turn.tree.debtors(run) if run.memo.get("debts") else []
        old = turn.graph(run)
        plan = _Plan(turn, old, self.to, Renaming(old, self.to, self.mapping))
        variables.assign(turn, run, self.to.document.options.initial_variables() | run.variables)
        run.version_id = self.to.version
        plan.rename_notes(run)
        plan.move_instance(run, tokens)
        for token in dict.fromkeys([*tokens, *debtors]):
            if token.role is not Role.WATCHER:
                plan.move(token)
        if self.dry_run:
            raise Rehearsed
        turn.record(
            run, EventKind.MIGRATED, self.by, number=self.number, mapping=dict(self.mapping)
        )


@dataclass
class _Plan:
    turn: Turn
    old: Graph
    new: Graph
    name: Renaming

    def move_instance(self, run: Run, tokens: list[Token]) -> None:
        entry = self.name(run.entry)
        run.remember(entry=entry if entry in self.new.entries else self.new.first)
        self.turn.changed[run.id] = run
        if tokens and not any(token.node in self.old.entries for token in tokens):
            self._rearm(run, BEGIN, BEGIN)

    def move(self, token: Token) -> None:
        was, now = self.old.nodes[token.node], self._place(token)
        token.node = now.id
        if "undoer" in token.memo:
            token.forget("undoer")
        if token.debt or "compensable" in token.memo:
            compensation.note_undoer(self.turn, token)
        if not token.live:
            return
        if incident := token.memo.get("incident"):
            self.turn.delta.incidents.move(incident, token, "", node=now.id)
        opened = next(self.turn.tree.children(token, Role.BRANCH), None)
        if was.kind == "scope" and opened and opened.node != begin_of(was.id):
            self._rearm(token, begin_of(was.id), begin_of(now.id))
        self.rename_notes(token)
        if token.waits_for in (Wait.ARRIVAL, Wait.JOIN):
            self._reroute(token, was, now)
        elif token.waits_for not in _UNARMED and token.role is not Role.ITEM:
            self._rearm(token, was.id, now.id)
        if token.status is TokenStatus.PARKED:
            self._refresh(token, now)

    def rename_notes(self, holder: Run | Token) -> None:
        if "anchors" in holder.memo:
            holder.remember(
                anchors={self.name(id): at for id, at in holder.memo["anchors"].items()}
            )
        if "spent" in holder.memo:
            holder.remember(spent=[self.name(id) for id in holder.memo["spent"]])
        if late := holder.memo.get("trail", {}).get("late"):
            marks = {
                self.name(id): mark for id, mark in late.items() if self.name(id) in self.new.nodes
            }
            holder.remember(trail={**holder.memo["trail"], "late": marks})

    def _place(self, token: Token) -> specs.NodeSpec:
        was, now = self.old.nodes[token.node], self.new.nodes.get(self.name(token.node))
        if now is None:
            raise self._refusal(was, f"no such node. Map it. {suggest(was.id, self.new.nodes)}")
        if now.scope != (was.scope and self.name(was.scope)):
            raise self._refusal(was, f"{now.id!r} in another scope.")
        shapes = [(node.kind, bool(getattr(node, "for_each", None))) for node in (was, now)]
        if token.waits_for not in (Wait.ARRIVAL, Wait.JOIN) and shapes[0] != shapes[1]:
            raise self._refusal(was, f"another kind of node as {now.id!r}.")
        if token.debt and not self.new.compensable(now.id):
            raise self._refusal(was, f"nothing to compensate {now.id!r} with.")
        return now

    def _reroute(self, token: Token, was: specs.NodeSpec, now: specs.NodeSpec) -> None:
        came = next((flow for flow in self.old.incoming[was.id] if flow.id == token.flow), None)
        source = came and (self.name(came.source), came.ordinal)
        flows = [
            flow.id for flow in self.new.incoming[now.id] if (flow.source, flow.ordinal) == source
        ]
        if self.new.merges(now.id) and not flows:
            raise self._refusal(was, f"no flow into {now.id!r} from {came and came.source!r}.")
        token.flow = flows[0] if flows else ""
        if token.status is TokenStatus.JOINING:
            self.turn.stir(self.turn.tree.scope(token))

    def _rearm(self, token: Scope, was: str, now: str) -> None:
        """Keep pending due times, arm what is new, and leave what is spent."""
        inside = self.old.nodes[was].kind == "begin"
        if inside and "interrupted" in token.memo:
            return
        known = {(self.name(b.id), b.kind) for b in self.old.boundaries[was]}
        boundaries = {(b.id, b.kind): b for b in self.new.boundaries[now]}
        watchers = self.turn.tree.children(token, Role.WATCHER)
        for watcher in [t for t in watchers if ("inside" in t.memo) == inside]:
            if kept := boundaries.get((self.name(watcher.node), self.old.nodes[watcher.node].kind)):
                watcher.node = kept.id
                watcher.remember(interrupt=kept.interrupt)
                if isinstance(kept, specs.ListenerSpec) and kept.message != watcher.memo["message"]:
                    teardown.withdraw(self.turn, [watcher])
                    known.remove((kept.id, kept.kind))
            else:
                teardown.withdraw(self.turn, [watcher])
        for key, boundary in boundaries.items():
            if key not in known and boundary.kind in ARM:
                try:
                    ARM[boundary.kind](self.turn, token, boundary)
                except Fault as fault:
                    lack = f"a timeout that cannot be armed. {fault.message}"
                    raise self._refusal(self.old.nodes[was], lack) from None

    def _refresh(self, token: Token, now: specs.NodeSpec) -> None:
        if isinstance(now, specs.TaskSpec) and token.waits_for is Wait.TASK:
            self.turn.delta.tasks.move(
                token.memo["task"], token, "", node=now.id, outcomes=list(now.outcomes)
            )
        elif isinstance(now, specs.WaitSpec) and token.waits_for is Wait.SIGNAL:
            token.remember(outcomes=list(now.outcomes))
        elif (
            isinstance(now, specs.ReceiveSpec)
            and token.memo.get("message", now.message) != now.message
        ):
            self.turn.push(token, Wait.START)

    def _refusal(self, node: specs.NodeSpec, lack: str) -> InvalidInput:
        return InvalidInput(f"A token is at {node.id!r}, and the target version has {lack}")
