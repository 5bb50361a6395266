"""The states that can follow a state of a workflow's skeleton, and words for each move.

The skeleton is the workflow with its code and data taken out, so that each condition is a free
choice. A move is one visit of a ready token, or the end of one wait.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.decide import decide
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.host import Call
from orchestra.core.kernel.memory import MemoryHost
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import TokenTrigger, Trigger
from orchestra.core.kernel.triggers.instances import Start
from orchestra.core.kernel.triggers.leftovers import resume_tokens
from orchestra.core.kernel.triggers.waits import FireNow, Signal
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role, TokenStatus, Wait
from orchestra.core.soundness.skeleton import STEP_OUTCOME, skeleton

NOW = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class State:
    instance: InstanceState
    tokens: dict[UUID, TokenState]


@dataclass(frozen=True, kw_only=True)
class Proceed(TokenTrigger):
    """Move a ready token on by one visit."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        resume_tokens(turn, [self.token(turn, instance)])


class Moves:
    """Runs a workflow's skeleton in the real kernel, one visit at a time, trying every choice."""

    def __init__(self, graph: Graph, entry: str, name_of: Callable[[str], str]) -> None:
        self.graph = graph
        self._name_of = name_of
        self._flows = {flow.id: flow for flow in graph.document.flows}
        self._host = MemoryHost({graph.name: skeleton(graph, entry)}, self._answer)
        self._answers: list[bool] = []
        self._asked = 0
        self._outcome = ""
        # Otherwise branches cannot affect each other, and one order of events stands for all.
        self._order_matters = any(
            node.quorum
            or ((node.traits.is_scope or node.traits.is_beginning) and graph.boundaries[node.id])
            or getattr(node, "terminate", None)
            or getattr(node, "error", None)
            or getattr(node, "continue_as_new", None)
            for node in graph.nodes.values()
        )

    def first(self) -> State:
        """Return the state of an instance that has just started."""
        state = State(self._host.new_instance(self.graph.name, NOW), {})
        return next(self._play(state, Start(instance_id=state.instance.id, defer=True)))[0]

    def after(self, state: State) -> Iterator[tuple[State, Delta, list[str]]]:
        """Yield each next state, with the choices that lead to it in words."""
        for trigger in self._triggers(state):
            for successor, delta in self._play(state, trigger):
                yield successor, delta, self._words(state.tokens[trigger.token_id], delta)

    def _triggers(self, state: State) -> Iterator[TokenTrigger]:
        """Yield the triggers to try: a ready token's next visit, or each way a wait can end."""
        tokens = list(state.tokens.values())
        # No wait ends while a token can still move, as in a real turn.
        if ready := [token for token in tokens if token.status is TokenStatus.READY]:
            yield Proceed(instance_id=state.instance.id, token_id=ready[-1].id)
            return
        parked = [token for token in tokens if token.status is TokenStatus.PARKED]
        # The branches are independent, so trying one top-level branch at a time saves states.
        if parked and not self._order_matters:
            parked = [t for t in parked if _top(state, t) is _top(state, parked[-1])]
        for token in parked:
            names: dict[str, Any] = {"instance_id": state.instance.id, "token_id": token.id}
            if token.waits_for is Wait.TIMER:
                yield FireNow(**names)
            else:
                outcomes: list[str | None] = [*token.outcomes] or [None]
                for outcome in outcomes:
                    yield Signal(**names, outcome=outcome, variables={})

    def _play(self, state: State, trigger: Trigger) -> Iterator[tuple[State, Delta]]:
        """Yield a trigger's next state for each combination of its conditions' answers.

        It backtracks: each run turns the last True answer to False, and later ones start as True.
        """
        answers: list[bool] = []
        while True:
            self._host.instances = {state.instance.id: state.instance}
            self._host.rows = state.tokens
            self._answers = answers
            self._asked = 0
            self._outcome = ""
            delta = decide(self._host, trigger, NOW, budget=1)
            self._host.commit(delta)
            yield State(self._host.instances[state.instance.id], self._host.rows), delta
            while answers and not answers[-1]:
                answers.pop()
            if not answers:
                return
            answers[-1] = False

    def _answer(self, call: Call) -> bool:
        """Answer a condition in place of user code, from the combination that `_play` is trying.

        A step has only one outcome, so once a test of the outcome is true, all others are false.
        """
        about_outcome = call.role.startswith(STEP_OUTCOME)
        if about_outcome and self._outcome:
            return call.role == self._outcome
        if self._asked == len(self._answers):
            self._answers.append(True)
        self._asked += 1
        if about_outcome and self._answers[self._asked - 1]:
            self._outcome = call.role
        return self._answers[self._asked - 1]

    def _words(self, token: TokenState, delta: Delta) -> list[str]:
        """Return phrases for the choices that one move made, for a problem's message."""
        name_of = self._name_of
        if token.role is Role.WATCHER:
            # The skeleton adds "!" to the id of the timeout that stands for an error in a scope.
            node = self.graph.nodes[token.node.removesuffix("!")]
            what = {"timeout": "times out", "error": "raises an error", "message": "gets a message"}
            happens = what.get(node.kind, f"sets off {name_of(node.id)}")
            return [f"{name_of(getattr(node, 'host', ''))} {happens}"]
        words = (
            [f"{name_of(token.node)} wins its race"]
            if token.role is Role.CONTENDER and token.waits_for is Wait.SIGNAL
            else []
        )
        # A token has taken a flow if it is new, or if it has moved on in the same row.
        moved = [t for t in delta.tokens.values() if not t.stored or t.visits != t.stored.visits]
        for flow in filter(None, (self._flows.get(token.flow) for token in moved)):
            if flow.default:
                words.append(f"{name_of(flow.source)} takes its default flow")
            elif flow.on:
                words.append(f"{name_of(flow.source)} ends with {flow.on!r}")
            elif flow.when:
                words.append(f"{name_of(flow.source)} takes its flow to {name_of(flow.target)}")
        return words


def _top(state: State, token: TokenState) -> TokenState:
    """Return the branch token that a watcher or a contender is under, or a branch token itself."""
    while token.role is not Role.BRANCH and token.parent_id:
        token = state.tokens[token.parent_id]
    return token
