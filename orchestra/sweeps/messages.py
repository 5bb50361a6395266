"""Delivers messages that a crash or a caller left beside their token, and expires old ones."""

from collections.abc import Iterator
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from orchestra import signals
from orchestra.engine.after_commit import matching, queue
from orchestra.engine.after_commit.message_starts import start_for
from orchestra.engine.turn.result import TurnResult
from orchestra.models import Message, Token
from orchestra.store import messages
from orchestra.store.database import transact
from orchestra.store.locks import LockWait
from orchestra.sweeps.base import Item, Sweeper


class Messages(Sweeper):
    name = "messages"
    columns = ("address", "addressee", "expires_at", "starts")

    def candidates(self, using: str, now: datetime) -> QuerySet[Message]:
        awaited = Exists(matching.waiters(using).filter(address=OuterRef("address")))
        due = awaited | Q(expires_at__lte=now) | Q(addressee__isnull=False) | ~Q(starts="")
        return Message.objects.using(using).filter(due, status=Message.Status.KEPT)

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        addressee_is_suspended = False
        if item["addressee"] and not item["starts"]:
            token = Token.objects.using(using).filter(
                pk=item["addressee"], address=item["address"], status=Token.Status.PARKED
            )
            if (found := token.values("paused").first()) is None:
                return transact(using, lambda: messages.discard(using, item["id"]))
            addressee_is_suspended = found["paused"]
        if item["expires_at"] <= timezone.now():
            return _expire(using, item["id"])
        if addressee_is_suspended:
            return False
        return bool(queue.follow_each(_deliver(using, item["id"], lock_wait)))


def _deliver(using: str, id: UUID, lock_wait: LockWait) -> Iterator[TurnResult]:
    message = matching.kept(using).filter(pk=id).first()
    if message is None:
        return
    if not (message.error and matching.may_start(using, message)):
        yield from matching.match(using, message.address, matching.OwnDeliveries({id}), lock_wait)
    elif result := start_for(using, message):
        yield result


def _expire(using: str, id: UUID) -> bool:
    def announce() -> None:
        message = Message.objects.using(using).get(pk=id)
        signals.message_expired.send_robust(Message, message=message)

    expired = messages.expire(using, id)
    if expired:
        queue.after_commit(using, announce)
    return expired
