"""What all triggers share, and the kernel's entry point."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from orchestra.exceptions import Conflict
from orchestra.kernel import loop
from orchestra.kernel.delta import ENGINE, Author, Delta
from orchestra.kernel.host import Host
from orchestra.kernel.state import Run, Token
from orchestra.kernel.turn import Turn


@dataclass(frozen=True, kw_only=True)
class Trigger(ABC):
    instance_id: UUID
    by: Author = ENGINE

    def __call__(self, turn: Turn) -> None:
        run = turn.tree.run(self.instance_id)
        self.admit(turn, run)
        self.apply(turn, run)

    def admit(self, turn: Turn, run: Run) -> None:
        if not run.live:
            raise Conflict(f"{name_of(run)} has finished: it is {run.status}.")

    @abstractmethod
    def apply(self, turn: Turn, run: Run) -> None: ...


@dataclass(frozen=True, kw_only=True)
class TokenTrigger(Trigger):
    token_id: UUID

    def token(self, turn: Turn, run: Run) -> Token:
        if (token := turn.tree.token(run, self.token_id)) is None:
            raise Conflict(f"{name_of(run)} has moved on: the token is no longer there.")
        return token


def decide(host: Host, trigger: Trigger, now: datetime) -> Delta:
    turn = Turn(host, now)
    trigger(turn)
    loop.drain(turn)
    return turn.delta


def name_of(run: Run) -> str:
    return f"Instance {run.id} of {run.workflow!r}"
