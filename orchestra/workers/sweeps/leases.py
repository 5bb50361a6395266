"""Takes jobs back from workers that have stopped."""

from datetime import datetime

from django.db.models import QuerySet

from orchestra import conf
from orchestra.core.kernel.triggers.jobs import ExpireLease
from orchestra.engine.acting import act_unattended
from orchestra.engine.turn.targets import locate
from orchestra.models import Token
from orchestra.store.locks import LockWait
from orchestra.store.sql import vendors
from orchestra.workers.sweeps.base import Item, Sweeper


class Leases(Sweeper):
    name = "leases"
    order = ("due_at", "id")
    columns = ("fence", "instance_id")

    def candidates(self, using: str, now: datetime) -> QuerySet[Token]:
        leased = [Token.Status.RUNNING, Token.Status.CANCELLED]
        tokens = Token.objects.using(using)
        # Both values of `paused` are listed so that the index on (status, paused, due_at) is used.
        return tokens.filter(status__in=leased, paused__in=[False, True], due_at__lte=now)

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        """Expire a lapsed lease in a turn, and say whether the token's due time has changed."""
        target = locate(Token, item["id"])
        # SQLite has one writer, so a healthy heartbeat may just be queued behind a slow one.
        may_be_queued = vendors.has_one_writer(using)
        trigger = ExpireLease(
            instance_id=target.instance_id,
            token_id=target.id,
            fence=item["fence"],
            expiry=item["due_at"],
            runs_on_for=conf.duration("LEASE"),
            grace=conf.duration("LEASE") if may_be_queued else None,
        )
        token = act_unattended(target, trigger, lock_wait).delta.tokens[target.id]
        return bool(token.due_at != item["due_at"])
