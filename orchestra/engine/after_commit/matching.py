"""Bringing messages and waiting tokens together.

It runs after a send commits and after a park commits. Whichever is later sees both, so they meet.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from orchestra import log
from orchestra.engine.after_commit import budget
from orchestra.engine.after_commit.message_starts import has_its_instance, start_for
from orchestra.engine.turn.locked import lost_a_race, take_unattended
from orchestra.engine.turn.result import TurnResult
from orchestra.engine.turn.targets import Target, locate
from orchestra.exceptions import Conflict
from orchestra.kernel.delta import Author, Delta
from orchestra.kernel.state import TokenState
from orchestra.kernel.triggers.waits import Deliver
from orchestra.kernel.vocabulary import TokenStatus, Wait
from orchestra.models import Message, Token
from orchestra.store import messages as stored_messages
from orchestra.store.database import chunks
from orchestra.store.locks import Busy, LockWait

PAGE = 100


class Taken(Conflict):
    """Another token got the message first."""


@dataclass
class OwnDeliveries:
    """The deliveries that a caller waits for. Any other comes out of its budget."""

    messages: Collection[UUID] = ()  # Those that it sent.
    tokens: set[UUID] = field(default_factory=set)  # Those that it parked, for one message each.

    def allows(self, message_id: UUID, token_id: UUID | None = None) -> bool:
        is_own = message_id in self.messages or token_id in self.tokens
        if token_id:
            self.tokens.discard(token_id)
        return (is_own and budget.is_callers_own()) or budget.use_a_turn()


def deliver_after(using: str, delta: Delta) -> Iterator[TurnResult]:
    """Deliver what the turn has sent, and what was kept for the tokens that it has parked."""
    parked = [token for token in delta.tokens.values() if _began_listening(token)]
    own = OwnDeliveries(delta.messages, {token.id for token in parked})
    with_backlog = _with_a_message(using, {token.address for token in parked})
    for address in dict.fromkeys([*with_backlog, *delta.messages.values()]):
        yield from match(using, address, own)


def _began_listening(token: TokenState) -> bool:
    """Say whether it waits for a message and is new, was resumed, or has a new address."""
    if token.waits_for is not Wait.MESSAGE or token.status is not TokenStatus.PARKED:
        return False
    before = token.stored
    if before is None or before.paused:
        return True
    return before.waits_for is not Wait.MESSAGE or before.address != token.address


def _with_a_message(using: str, addresses: Collection[str]) -> list[str]:
    """Keep the addresses at which a message is kept, that with the oldest first."""
    messages = kept(using)
    if len(addresses) > 1:
        found = (messages.filter(address__in=some) for some in chunks(addresses))
        addresses = {a for some in found for a in some.values_list("address", flat=True).distinct()}
    oldest = [
        row
        for address in addresses
        for row in messages.filter(address=address).order_by("id").values_list("id", "address")[:1]
    ]
    return [address for _, address in sorted(oldest)]


def kept(using: str) -> QuerySet[Message]:
    messages = Message.objects.using(using)
    return messages.filter(status=Message.Status.KEPT, expires_at__gt=timezone.now())


def waiters(using: str) -> QuerySet[Token]:
    return Token.objects.using(using)._unpaused(TokenStatus.PARKED)


def match(
    using: str, address: str, own: OwnDeliveries, lock_wait: LockWait = LockWait.FULL
) -> Iterator[TurnResult]:
    """Deliver what is kept at an address, or else start instances with it."""
    yield from _pair(using, address, own, lock_wait)
    # One that has failed to start anything is left to the sweep, so that no sender pays for it.
    starters = kept(using).filter(address=address, error=None).exclude(starts="").order_by("id")
    later = starters
    while message := later.first():
        later = starters.filter(pk__gt=message.pk)
        if not may_start(using, message):
            starters = starters.filter(addressee__isnull=False)  # Only a broadcast still can.
            continue
        if not own.allows(message.pk):
            break
        if result := start_for(using, message):
            yield result
            yield from _pair(using, address, own, lock_wait)  # It may wait for the next one.


def may_start(using: str, message: Message) -> bool:
    """A send starts nothing while a token waits for it, even in a suspended instance."""
    waiting = Token.objects.using(using).filter(address=message.address, status=TokenStatus.PARKED)
    if message.addressee is not None:
        return True
    return not (waiting.exists() or has_its_instance(using, message))


def _pair(
    using: str, address: str, own: OwnDeliveries, lock_wait: LockWait
) -> Iterator[TurnResult]:
    """Pair the oldest message with the oldest token, until either runs out."""
    tokens = waiters(using).filter(address=address).order_by("id").values_list("id", flat=True)
    passed_over: set[UUID] = set()
    for message_id, addressee in _deliverable(using, address):
        while addressee not in passed_over:
            token_id = addressee or tokens.exclude(pk__in=passed_over).first()
            if token_id is None or not own.allows(message_id, token_id):
                return
            try:
                target = locate(Token, token_id)
                yield from take_unattended(target, partial(_claim, target, message_id), lock_wait)
                break
            except Taken:
                break
            except Busy:
                raise
            except Exception as error:  # One token that cannot take it holds up no other.
                if not lost_a_race(error):
                    log.failure("delivery_failed", f"the message {message_id} to {token_id}")
                passed_over.add(token_id)


def _deliverable(using: str, address: str) -> Iterator[tuple[UUID, UUID | None]]:
    """Yield each kept message's id and addressee, unless that addressee is not waiting."""
    messages = kept(using).filter(address=address).order_by("id").values_list("id", "addressee")
    page = list(messages[:PAGE])
    while page:
        named = waiters(using).filter(pk__in=[addressee for _, addressee in page if addressee])
        present = {None, *named.values_list("id", flat=True)}
        yield from (row for row in page if row[1] in present)
        page = list(messages.filter(pk__gt=page[-1][0])[:PAGE]) if len(page) == PAGE else []


def _claim(target: Target, message_id: UUID) -> Deliver:
    """Take the message, under the lock of the token's family."""
    message = Message.objects.using(target.using).filter(pk=message_id).first()
    if not (
        message and stored_messages.mark_delivered(target.using, message_id, target.instance_id)
    ):
        raise Taken
    if message._is_a_copy:
        stored_messages.discard(target.using, message_id)
    return Deliver(
        instance_id=target.instance_id,
        token_id=target.id,
        by=Author(key=message.sent_by_id, name=message.sender_name, reason=message.reason),
        message_id=message_id,
        address=message.address,
        variables=message.variables,
    )
