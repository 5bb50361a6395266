"""The one way that an instance ends."""

from typing import Any

from orchestra.kernel import teardown
from orchestra.kernel.delta import ENGINE, Author
from orchestra.kernel.state import Run
from orchestra.kernel.turn import Settle, Turn
from orchestra.kernel.vocabulary import EventKind, RunStatus


def close(turn: Turn, run: Run, status: RunStatus, by: Author = ENGINE, /, **why: Any) -> None:
    turn.tree.load_clusters(run, [run.cluster])
    teardown.withdraw(turn, turn.tree.under(run))
    run.status = status
    turn.record(run, EventKind.FINISHED, by, status=status, **why)
    let_go(turn, run)


def let_go(turn: Turn, run: Run) -> None:
    run.ended_at = run.ended_at or turn.now
    if run.parent_id:
        turn.agenda.append(Settle(run))


def run_dry(turn: Turn, run: Run) -> None:
    """End an instance that has no token left."""
    close(turn, run, RunStatus.COMPLETED if has_ended(run) else RunStatus.CANCELLED)


def has_ended(run: Run) -> bool:
    """Say whether any branch reached its end."""
    return bool(run.memo.get("ended") or run.end_node)


def disown(turn: Turn, parent: Run, child: Run) -> None:
    if child.live:
        abrupt = parent.status is RunStatus.TERMINATED
        close(turn, child, RunStatus.TERMINATED if abrupt else RunStatus.CANCELLED)
