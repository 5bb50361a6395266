"""Going on with tokens that an earlier turn left ready."""

from dataclasses import dataclass

from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.triggers.jobs import JobTrigger
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import STAGES, Role, TokenStatus, Wait
from orchestra.exceptions import Conflict


@dataclass(frozen=True, kw_only=True)
class Continue(JobTrigger):
    """A worker has leased a token that an earlier turn left ready, and moves it on."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        """Resume the leased token. If it has a streak, resume the other ready tokens too."""
        # This turn may move many tokens, so a crowded cluster is loaded whole and not in parts.
        turn.tree.whole_clusters = True
        tokens = [self.token(turn, instance)]
        if tokens[0].has(TokenState.streak):
            # The turn ran out of visits, so it may have left thousands. One turn takes them all.
            tokens += left_ready(turn, instance)
        resume_tokens(turn, tokens)


@dataclass(frozen=True, kw_only=True)
class FirstTurn(Trigger):
    """Move the first tokens of an instance that has just left its lane's queue.

    The thread that admitted the instance does so, unless a worker has leased the tokens already.
    """

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        if not (tokens := left_ready(turn, instance)):
            raise Conflict("A worker has the first turn.")
        resume_tokens(turn, tokens)


def left_ready(turn: Turn, instance: InstanceState) -> list[TokenState]:
    """Load the tokens that earlier turns left ready, locked so that no worker leases them."""
    ready = [TokenStatus.READY]
    where = TokenFilter(
        statuses=ready, waits_for=STAGES, due_by=turn.now, limit=turn.budget, lock=True
    )
    tokens = [
        token for token in turn.tree.load(instance, where) if token.status is TokenStatus.READY
    ]
    alone = (Role.ITEM, Wait.START)  # An item that has not begun is all that its cluster has.
    turn.tree.load_clusters(instance, {t.cluster for t in tokens if (t.role, t.waits_for) != alone})
    return tokens


def resume_tokens(turn: Turn, tokens: list[TokenState]) -> None:
    """Put the tokens on the agenda, each at the stage where it stopped, the oldest on top."""
    for token in sorted(tokens, key=lambda token: token.id, reverse=True):
        turn.take_streak(token)
        turn.push(token, token.waits_for)
