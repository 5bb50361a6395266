"""Bringing a migrated token up to date with its new node.

A token copies options from its node when it arrives, and here they are copied again. Due times that
are pending stay. A change that cannot be made half way through a visit refuses the migration.
"""

from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from orchestra.core.expressions.equivalence import mean_the_same
from orchestra.core.graph import specs
from orchestra.core.graph.document import Options
from orchestra.core.graph.specs import ConditionalSpec
from orchestra.core.graph.specs.policies import ForEachSpec
from orchestra.core.kernel import alerts, approvals, clocks, compensation, foreach, tasks, teardown
from orchestra.core.kernel.nodes import message, step, timeout
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import InstanceStatus, TokenStatus, Wait
from orchestra.exceptions import InvalidInput


class Holder(NamedTuple):
    """The user who has a task."""

    key: str
    claimed: bool  # They took it themselves, so their claim can lapse.


def refusal(node: specs.NodeSpec, problem: str) -> InvalidInput:
    """Return the error that refuses a migration. `problem` completes "the target version has …"."""
    return InvalidInput(f"A token is at {node.id!r}, and the target version has {problem}")


@dataclass
class Refresher:
    """Copies options to migrated rows. `was` is from the old version, and `now` from the new."""

    turn: Turn
    holders: dict[UUID, Holder]  # By task.

    def token(self, token: TokenState, was: specs.NodeSpec, now: specs.NodeSpec) -> None:
        """Update a token according to what it is doing, or refuse the migration."""
        if not token.live or token.compensates is not None:
            self._compensation(token, was, now)
        # Only the token of a for-each that has begun has this note.
        elif token.has(TokenState.items_unfinished):
            self._for_each(token, was, now)
        elif token.waits_for is Wait.WORKER and isinstance(now, specs.StepSpec):
            self._job(token, was, now)
        elif token.status is TokenStatus.PARKED and token.waits_for is not Wait.SLOT:
            self._wait(token, was, now)
        elif token.waits_for in (Wait.SCOPE, Wait.CHILD, Wait.GATHER):
            _check_work_under(token, was, now)

    def watcher(self, watcher: TokenState, was: specs.NodeSpec, now: specs.BoundarySpec) -> None:
        """Update a watcher whose boundary is in both versions."""
        watcher.interrupts = now.interrupt
        if isinstance(now, specs.TimeoutSpec):
            self._timeout(watcher, was, now)
        elif isinstance(now, specs.ListenerSpec) and _differ(was, now, "message", "named", "match"):
            message.start(self.turn, watcher, now)
        elif isinstance(now, ConditionalSpec) and _differ(was, now, "holds"):
            # The new condition counts as false so far, and so fires if it holds now.
            del watcher.condition_held

    def instance(self, instance: InstanceState, was: Options, now: Options) -> None:
        """Start the time limits that the new version adds, and drop those that it removes.

        A limit that differs from the old version's was passed to `engine.start`, and stays.
        """
        overall = instance.overall_deadline
        span = instance.run_timeout
        allowance = instance.cleanup_allowance
        # Rows from release 1.0 have the run deadline only in `deadline`, if it was the earlier.
        run_ends = instance.run_deadline or (
            None if instance.deadline == overall else instance.deadline
        )
        if overall is None and now.timeout and not was.timeout:
            overall = self.turn.now + now.timeout
        elif was.timeout and not now.timeout:
            inherited = instance.predecessor_id is not None
            overall = None if inherited or overall == instance.created_at + was.timeout else overall
        if span == was.run_timeout:
            span = now.run_timeout
        if allowance == was.cleanup_allowance or not instance.clocks:
            allowance = now.cleanup_allowance
        if span is None or instance.status is InstanceStatus.QUEUED:
            run_ends = None
        elif run_ends is None and (instance.run_timeout is None or overall is None):
            run_ends = self.turn.now + span
        clocks.reset(instance, overall, span, allowance, run_ends)
        if clocks.overdue(instance, self.turn.now):
            raise InvalidInput("The target version's cleanup_allowance would take all its time.")

    def _compensation(self, token: TokenState, was: specs.NodeSpec, now: specs.NodeSpec) -> None:
        """Update the queue of a compensation, whether it has begun or is only owed."""
        if token.compensates is not None and not getattr(now, "compensate", None):
            raise refusal(was, f"no function for the compensation of {now.id!r} that has begun.")
        in_worker = isinstance(now, specs.StepSpec) and now.background
        token.queue = getattr(now, "queue", "default") if in_worker else "default"

    def _job(self, token: TokenState, was: specs.NodeSpec, now: specs.StepSpec) -> None:
        """Update a job's options. If its step is now inline and has not run, start it again."""
        may_have_run = compensation.may_have_run(token)
        running = token.status is TokenStatus.RUNNING
        if not self.turn.graph(token.instance).compensable(now.id):
            if may_have_run:
                raise refusal(was, f"nothing to compensate {now.id!r} with, which may have run.")
            # Having this count is what marks a job as one that can be compensated.
            del token.claims_without_effect
        # Every earlier lease counts as harmless, but not one that is running now.
        step.note_job_options(self.turn, token, now, claims_without_effect=token.fence - running)
        if not (now.background or running or may_have_run):
            token.waits_for = Wait.START
            token.queue = "default"

    def _wait(self, token: TokenState, was: specs.NodeSpec, now: specs.NodeSpec) -> None:
        """Update a token that is parked at a task, a wait or a `receive`."""
        if isinstance(now, specs.TaskSpec) and token.waits_for is Wait.TASK:
            self._task(token, was, now)
        elif isinstance(now, specs.WaitSpec) and token.waits_for is Wait.SIGNAL:
            token.outcomes = list(now.outcomes)
        elif isinstance(now, specs.ReceiveSpec) and _differ(was, now, "message", "named", "match"):
            message.start(self.turn, token, now)

    def _task(self, token: TokenState, was: specs.NodeSpec, now: specs.TaskSpec) -> None:
        """Update an open task's outcomes, due time, candidates and claim timeout."""
        assert isinstance(was, specs.TaskSpec)
        change = self.turn.delta.tasks.move(
            token.task_id, token, "", node=now.id, outcomes=list(now.outcomes)
        )
        change.fields["release_version"] = self.turn.graph(token.instance).document.release
        if _has_due_time(was) != _has_due_time(now):
            change.fields["due_at"] = tasks.due_time(self.turn, token, now)
            if now.approval:
                approvals.move_due_time(self.turn, token, change.fields["due_at"])
        if now.approval:
            approvals.update_duties(self.turn, token, was, now)
        elif _differ(was, now, "remind"):
            alerts.remind_at(self.turn, token, alerts.next_reminder(self.turn, token, now))
        if _differ(was, now, "assignee", "users", "groups", "permission", "exclude"):
            self._offer_again(token, now)
        tasks.note_claim_timeout(token, now)
        holder = self.holders.get(token.task_id)
        # At a task, the token's due time is when the claim lapses.
        if now.claim_timeout is None:
            token.due_at = None
        elif holder and holder.claimed and token.due_at is None:
            token.due_at = tasks.claim_lapses_at(self.turn, token)

    def _offer_again(self, token: TokenState, now: specs.TaskSpec) -> None:
        """Give the task its new candidates. Whoever holds it keeps it, unless now excluded."""
        if now.approval:
            candidates = approvals.candidates_for(self.turn, token, now)
            assignee = None
        else:
            candidates, assignee, fault = tasks.offer(self.turn, token, now)
            if fault:
                raise fault
        self.turn.delta.tasks.move(token.task_id, token, "").candidates = candidates
        holder = self.holders.get(token.task_id)
        if holder and holder.key not in candidates.exclude:
            return
        # `_task` then starts no claim timeout for a holder who has lost the task.
        self.holders.pop(token.task_id, None)
        if now.approval:
            approvals.find_a_holder(self.turn, token)
        elif assignee:
            tasks.assign(self.turn, token, assignee)
        elif holder:
            tasks.give_back(self.turn, token)

    def _timeout(self, watcher: TokenState, was: specs.NodeSpec, now: specs.TimeoutSpec) -> None:
        """Update how a timeout repeats and what it counts from. Its pending due time stays."""
        if now.cycle and not _differ(was, now, "cycle", "cycle_ends", "interrupt"):
            return  # It was worked out on arrival, and still holds.
        count = watcher.repeats
        del watcher.period, watcher.max_repeats, watcher.repeats, watcher.anchor
        del watcher.follows_calendar, watcher.rhythm
        if now.cycle:
            timeout.change_cycle(self.turn, watcher, now, count)
            return
        timeout.note_options(watcher, now, count)
        if now.anchor == "node" and watcher.due_at:
            # If a loop comes back to the node, the time that is pending now still holds.
            scope = self.turn.tree.scope(watcher)
            since = watcher.due_at - now.after if now.after else self.turn.now
            scope.timeout_anchors = {now.id: since, **scope.timeout_anchors}
        if now.times is not None and count >= now.times:
            teardown.withdraw(self.turn, [watcher])

    def _for_each(self, token: TokenState, was: specs.NodeSpec, now: specs.NodeSpec) -> None:
        """Refuse changes that a running for-each cannot follow, and apply its new concurrency."""
        before = _for_each_of(was)
        after = _for_each_of(now)
        if _differ(before, after, "item", "counted") or _differ_in_meaning(before, after, "over"):
            raise refusal(was, f"another list for {now.id!r}, whose items have begun.")
        has_a_new_count = after.count_into not in (None, before.count_into)
        if has_a_new_count or not after.counters.items() <= before.counters.items():
            raise refusal(was, f"a counter for the items of {now.id!r}, which have begun.")
        if token.requester is not None:
            assert isinstance(was, specs.TaskSpec)
            assert isinstance(now, specs.TaskSpec)
            if problem := approvals.why_not_migrate(token, was, now):
                raise refusal(was, problem)
        some_finished = token.items_unfinished < token.item_count
        votes = [e.quorum and (e.quorum.outcome, e.quorum.when) for e in (before, after)]
        if some_finished and (
            votes[0] != votes[1] or _differ_in_meaning(before, after, "result", "until")
        ):
            raise refusal(was, f"another way to count the items of {now.id!r} that have finished.")
        if token.status is TokenStatus.ACTIVE and token.has(TokenState.items_started):
            foreach.go_on(self.turn, token, after)


def _check_work_under(token: TokenState, was: specs.NodeSpec, now: specs.NodeSpec) -> None:
    """Refuse a migration that changes an option which a running scope or call has acted on.

    An option such as the workflow to call takes effect only when the node begins.
    """
    if isinstance(now, specs.ScopeSpec):
        if _differ(was, now, "private", "sealed"):
            raise refusal(was, f"other rules for the variables of {now.id!r}, which has begun.")
        if now.into and token.written is None:
            raise refusal(was, f"a result for {now.id!r}, which has not kept what was set in it.")
    elif isinstance(now, specs.CallSpec) and (
        _differ(was, now, "workflow", "all_outputs") or _differ_in_meaning(was, now, "chooses")
    ):
        raise refusal(was, f"another child or other outputs for {now.id!r}, which has begun.")


def _has_due_time(node: specs.TaskSpec) -> bool:
    return node.due is not None or node.due_at is not None


def _for_each_of(node: specs.NodeSpec) -> ForEachSpec:
    assert isinstance(node, specs.ActivitySpec)
    assert node.for_each
    return node.for_each


def _differ(was: object, now: object, *options: str) -> bool:
    """Say whether any of the named options differs between the two versions."""
    return any(getattr(was, option, None) != getattr(now, option) for option in options)


def _differ_in_meaning(was: object, now: object, *options: str) -> bool:
    """Say whether any of the named expressions has another meaning in the new version."""
    return not all(mean_the_same(getattr(was, name), getattr(now, name)) for name in options)
