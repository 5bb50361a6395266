"""An operator's four answers to an incident."""

from dataclasses import dataclass, field
from uuid import UUID

from orchestra.core.graph.specs import RaceSpec, StepSpec
from orchestra.core.kernel import (
    alerts,
    closing,
    compensation,
    dropping,
    incidents,
    joins,
    tasks,
    teardown,
    variables,
)
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.nodes import step
from orchestra.core.kernel.rounds import open_rounds
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import TokenTrigger
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import (
    EventKind,
    Resolution,
    Role,
    TokenStatus,
    Wait,
)
from orchestra.core.values import Variables
from orchestra.exceptions import Conflict


@dataclass(frozen=True, kw_only=True)
class Repair(TokenTrigger):
    """Resolve an incident by retrying, skipping, cancelling its branch or failing its instance."""

    incident_id: UUID
    action: Resolution
    variables: Variables = field(default_factory=dict)
    result: Success | None = None  # For a function to get from a call that is skipped.

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = turn.tree.token(instance, self.token_id)
        if token is None or token.incident_id != self.incident_id:
            raise Conflict("The incident has been resolved already.")
        # An alert only holds the incident. What the operator repairs is the task beside it.
        task = alerts.task_of(turn, token)
        self._set_variables(turn, task or token)
        incidents.resolve(turn, token, self.action, self.by)
        if task:
            token.locals = task.locals
        if self.action is Resolution.FAIL:
            closing.fail(turn, instance, self.by, at=token.node)
            return
        if task and self.action is not Resolution.RETRY:
            token = task
        if self.result:
            token.result = self.result.result
            token.is_flattened = self.result.is_flattened
            turn.record(
                token, EventKind.VARIABLES_SET, self.by, variables={token.node: token.result}
            )
        try:
            _ACTIONS[self.action](turn, token)
        except Fault as fault:
            incidents.halt(turn, token, fault)

    def _set_variables(self, turn: Turn, token: TokenState) -> None:
        """Set the operator's variables where the token will read them.

        A name that the token has as a branch variable is set there, since it hides the instance's.
        """
        own = {k: v for k, v in self.variables.items() if k in token.locals or k == "outcome"}
        shared = {name: value for name, value in self.variables.items() if name not in own}
        variables.set_for_everyone(turn, token.instance, shared)
        if self.variables:
            token.set_locals(own)
            turn.record(token, EventKind.VARIABLES_SET, self.by, variables=self.variables)


@dataclass(frozen=True, kw_only=True)
class RetryAfterDeploy(Repair):
    """Retry an incident about missing code, from a sweep whose process has that code.

    A sweep does so once. After that, an operator must.
    """

    action: Resolution = Resolution.RETRY

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        stage = token.waits_for
        super().apply(turn, instance)
        # Marks the one automatic retry as used, for the stage that had failed.
        token.stage_retried_after_deploy = stage


def _retry(turn: Turn, token: TokenState) -> None:
    """Try the failed stage again.

    A job's inputs and limit key are evaluated afresh, as the operator may have corrected the
    variables that they come from.
    """
    is_step = token.waits_for is Wait.WORKER and token.compensates is None
    if is_step and (token.topic or token.limit) and isinstance(node := turn.node(token), StepSpec):
        step.note_job_options(turn, token, node, claims_without_effect=token.fence)
    incidents.try_again(turn, token)


def _skip(turn: Turn, token: TokenState) -> None:
    """Move a token that is stopped on an incident past its node, with no result."""
    if token.difference == "arguments":  # The function goes on, with the results on record.
        token.accepted_calls = token.call_count
        incidents.try_again(turn, token)
    elif token.waits_for is Wait.ARRIVAL and turn.graph_of(token).merges(token.node):
        token.wait(TokenStatus.JOINING, Wait.JOIN)  # It comes to the join, and counts for nothing.
        turn.settle_later(turn.tree.scope(token))
    elif token.waits_for is Wait.JOIN:
        # Skipping a stuck join fires the join with the tokens that have come.
        scope = turn.tree.scope(token)
        rounds = [round for round in open_rounds(turn, scope) if round.node.id == token.node]
        joins.fire(turn, scope, next(round for round in rounds if round.peers([token])))
    else:
        work_done = token.waits_for in (Wait.RESULT, Wait.ROUTE)
        # The undoing is skipped, so the instance must not report that all was undone.
        if not work_done and compensation.is_undoing(turn, token):
            compensation.note_left_out(token.instance)
        # A failed attempt may have had its effect, so the skipped step can still be compensated.
        if compensation.may_have_run(token):
            compensation.add_debt(turn, token, token.late_result)
        # A `compensate` node that is skipped counts as under way no longer.
        del token.debts_left
        teardown.withdraw_below(turn, token)
        if token.is_function:
            token.is_over = True
        teardown.close_task(turn, token)
        if token.asks_an_approver and tasks.is_open(token):
            turn.record(token, EventKind.NODE_WITHDRAWN)
        if token.role in (Role.ITEM, Role.CALL):
            token.skipped = True
        else:
            del token.result
        # Past a race lie its rivals, of which still only one may win.
        turn.push(token, Wait.START if isinstance(turn.node(token), RaceSpec) else Wait.ROUTE)


_ACTIONS = {
    Resolution.RETRY: _retry,
    Resolution.SKIP: _skip,
    Resolution.CANCEL_BRANCH: dropping.drop,
}
