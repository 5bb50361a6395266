"""Delivers messages that a crash or a caller left beside their token, and expires old ones."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from orchestra import signals
from orchestra.engine.after_commit import matching, queue
from orchestra.engine.after_commit.message_starts import start_for
from orchestra.models import Message, Token
from orchestra.store.database import transact
from orchestra.store.locks import Patience
from orchestra.store.transitions import StatusTransitions
from orchestra.sweeps.base import Item, Sweeper


class Messages(Sweeper):
    name = "messages"
    columns = ("address", "addressee", "expires_at", "starts")

    def candidates(self, using: str, now: datetime) -> QuerySet[Message]:
        awaited = Exists(matching.waiters(using).filter(address=OuterRef("address")))
        due = awaited | Q(expires_at__lte=now) | Q(addressee__isnull=False) | ~Q(starts="")
        return Message.objects.using(using).filter(due, status=Message.Status.KEPT)

    def act(self, using: str, item: Item, patience: Patience) -> bool:
        transitions = StatusTransitions(using)
        message = Message.objects.using(using).filter(pk=item["id"])
        suspended = False
        if item["addressee"] and not item["starts"]:
            token = Token.objects.using(using).filter(
                pk=item["addressee"], address=item["address"], status=Token.Status.PARKED
            )
            if (found := token.values("paused").first()) is None:
                return bool(transact(using, lambda: transitions.erase(message)))
            suspended = found["paused"]
        if item["expires_at"] > timezone.now():
            return not suspended and self._deliver(using, item, patience)
        expiry = {"status": Message.Status.EXPIRED}
        if not transact(using, lambda: transitions.move(Message, [item["id"]], ["kept"], expiry)):
            return False
        queue.after_commit(
            using, lambda: signals.message_expired.send_robust(Message, message=message.get())
        )
        return True

    def _deliver(self, using: str, item: Item, patience: Patience) -> bool:
        message = matching.kept(using).filter(pk=item["id"]).first()
        if message is None:
            return False
        if message.error and matching.may_start(using, message):
            return start_for(using, message)
        return matching.match(using, message.address, matching.Own(message.pk), patience)
