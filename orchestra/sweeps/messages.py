"""Delivers messages that a crash left beside their token, and expires old ones."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from orchestra import signals
from orchestra.engine import aftermath, matching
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
        addressee = Token.objects.using(using).live().filter(pk=item["addressee"])
        if item["addressee"] and not item["starts"] and not addressee.exists():
            return bool(transact(using, lambda: transitions.erase(message)))
        if item["expires_at"] > timezone.now():
            return matching.match(using, item["address"], patience)
        expiry = {"status": Message.Status.EXPIRED}
        if not transact(using, lambda: transitions.move(Message, [item["id"]], ["kept"], expiry)):
            return False
        aftermath.after_commit(
            using, lambda: signals.message_expired.send_robust(Message, message=message.get())
        )
        return True
