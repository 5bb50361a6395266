"""Bringing messages and waiting tokens together.

It runs after a send commits and after a park commits. Whichever is later sees both, so they meet.
"""

from functools import partial
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from orchestra import log
from orchestra.engine import aftermath
from orchestra.engine.message_starts import start_for
from orchestra.engine.targets import Target, locate
from orchestra.engine.turn import act_unattended
from orchestra.exceptions import Conflict, NotFound, OrchestraError
from orchestra.kernel.delta import Author, Delta
from orchestra.kernel.triggers.waits import Deliver
from orchestra.kernel.vocabulary import TokenStatus, Wait
from orchestra.models import Message, Token
from orchestra.store.database import chunks
from orchestra.store.locks import Patience
from orchestra.store.transitions import StatusTransitions


class Taken(Conflict):
    """Another token got the message first."""


@aftermath.follower
def match_parked(using: str, delta: Delta) -> None:
    addresses = {
        token.address
        for token in delta.tokens.values()
        if token.waits_for is Wait.MESSAGE and token.status is TokenStatus.PARKED
        if not token.stored or token.stored.waits_for is not Wait.MESSAGE or token.stored.paused
    }
    early = [
        row
        for some in chunks(addresses)
        for row in kept(using).filter(address__in=some).values_list("id", "address")
    ]
    oldest_first = [address for _, address in sorted(early)]
    for address in dict.fromkeys(oldest_first + delta.addresses):
        match(using, address)


def kept(using: str) -> QuerySet[Message]:
    messages = Message.objects.using(using)
    return messages.filter(status=Message.Status.KEPT, expires_at__gt=timezone.now())


def waiters(using: str) -> QuerySet[Token]:
    return Token.objects.using(using)._unpaused(TokenStatus.PARKED)


def match(using: str, address: str, patience: Patience = Patience.FULL) -> bool:
    """Deliver what is kept at an address, or else start instances with it. True if any was."""
    met = _pair(using, address, patience)
    suspended = Token.objects.using(using).filter(address=address, status="parked", paused=True)
    for message in kept(using).filter(address=address).exclude(starts="").order_by("id"):
        try:
            if (message.addressee or not suspended.exists()) and start_for(using, message):
                met = True
                _pair(using, address, patience)  # The new instance may wait for the next one.
        except OrchestraError:  # It is kept, and tried by each sweep until it expires.
            log.failure("start_failed", f"{message.starts} on the message {message.pk}")
    return met


def _pair(using: str, address: str, patience: Patience) -> bool:
    """Pair the oldest message with the oldest token until either runs out. True if any met."""
    tokens = waiters(using).filter(address=address).order_by("id").values_list("id", flat=True)
    messages = kept(using).filter(address=address).order_by("id")
    for_any = Q(addressee=None) | Q(addressee__in=tokens.order_by())
    passed: set[UUID] = set()
    met = False
    while message := messages.filter(for_any).exclude(addressee__in=passed).first():
        if not (token_id := message.addressee or tokens.exclude(pk__in=passed).first()):
            break
        try:
            target = locate(Token, token_id)
            act_unattended(target, partial(_claim, target, message), patience)
            met = True
        except Taken:
            continue
        except (Conflict, NotFound):
            passed.add(token_id)
    return met


def _claim(target: Target, message: Message) -> Deliver:
    transitions, status = StatusTransitions(target.using), Message.Status
    delivered = {"status": status.DELIVERED, "instance_id": target.instance_id}
    if not transitions.move(Message, [message.pk], [status.KEPT], delivered):
        raise Taken
    if message.addressee:
        transitions.erase(Message.objects.filter(pk=message.pk))
    return Deliver(
        instance_id=target.instance_id,
        token_id=target.id,
        by=Author(key=message.sent_by_id, name=message.sender_name, reason=message.reason),
        message_id=message.pk,
        variables=message.variables,
    )
