"""What is paused, and what waits because of that."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from orchestra.models import Message, Pause, Token
from orchestra.store import pauses


@dataclass(frozen=True)
class Holdup:
    """A pause, with the numbers of due jobs and of messages that wait for its end."""

    pause: Pause
    jobs: int
    messages: int

    @property
    def age(self) -> timedelta:
        return timezone.now() - self.pause.created_at

    def __str__(self) -> str:
        """Return the sentences that the commands print."""
        pause = self.pause
        text = f"The {pause._kind} {pause._name!r} has been paused since "
        text += f"{pause.created_at:%Y-%m-%d %H:%M} UTC"
        text += f" by {pause.created_by}" if pause.created_by else ""
        text += f": {pause.reason!r}." if pause.reason else "."
        text += f" {self.jobs} job(s) wait."
        if pause.starts:
            text += f" It refuses new instances, and {self.messages} message(s) wait to start one."
        return text

    def as_json(self) -> dict[str, object]:
        pause = self.pause
        return {
            pause._kind: pause._name,
            "starts": pause.starts,
            "since": pause.created_at,
            "by": pause.created_by and str(pause.created_by),
            "reason": pause.reason,
            "jobs": self.jobs,
            "messages": self.messages,
        }


def in_force(using: str) -> QuerySet[Pause]:
    """List the pauses, oldest first."""
    return Pause.objects.using(using).order_by("created_at", "pk")


def holdups(using: str) -> list[Holdup]:
    return [holdup_of(using, pause) for pause in in_force(using)]


def holdup_of(using: str, pause: Pause) -> Holdup:
    kept = Message.objects.using(using).filter(status=Message.Status.KEPT, starts=pause.workflow)
    return Holdup(pause, pauses.held_by(using, pause).count(), kept.count() if pause.starts else 0)


def first_held(using: str, tokens: list[Token]) -> tuple[Token, Pause] | None:
    """Return the first of these tokens that a pause keeps from workers, with one such pause."""
    jobs = {token.pk: token for token in tokens if token.status == Token.Status.READY}
    found = [
        (jobs[id], pause)
        for pause in (in_force(using) if jobs else ())
        for id in Token.objects.using(using)
        .filter(pauses.jobs_of(pause), pk__in=jobs)
        .values_list("pk", flat=True)
    ]
    return min(found, key=lambda pair: tokens.index(pair[0]), default=None)
