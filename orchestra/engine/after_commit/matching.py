"""Delivering kept messages to the tokens that wait for them.

Matching runs after a send commits, and after a token begins to wait. Whichever commits later sees
both rows, so a message and its token cannot miss each other.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from orchestra import log
from orchestra.core.kernel.delta import Author, Delta
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.triggers.waits import Deliver
from orchestra.core.kernel.vocabulary import TokenStatus, Wait
from orchestra.engine.after_commit import budget
from orchestra.engine.after_commit.message_starts import has_its_instance, start_for
from orchestra.engine.turn.locked import lost_a_race, take_unattended
from orchestra.engine.turn.result import TurnResult
from orchestra.engine.turn.targets import Target, locate
from orchestra.exceptions import Conflict
from orchestra.models import Message, Token
from orchestra.store import messages as stored_messages
from orchestra.store.database import chunks
from orchestra.store.locks import Busy, LockWait
from orchestra.store.pauses import refusing_starts

PAGE = 100


class Taken(Conflict):
    """Another token got the message first."""


@dataclass
class OwnDeliveries:
    """The deliveries that a caller always waits for. Any other comes out of its budget."""

    messages: Collection[UUID] = ()  # The messages that the caller sent.
    # Tokens that the caller parked. Each gets one message outside the budget.
    tokens: set[UUID] = field(default_factory=set)
    has_run_out: bool = False

    def allows(self, message_id: UUID, token_id: UUID | None = None) -> bool:
        """Say whether a delivery may be made now. Any but the caller's own uses up the budget."""
        is_own = message_id in self.messages or token_id in self.tokens
        if token_id:
            self.tokens.discard(token_id)
        is_allowed = (is_own and budget.is_callers_own()) or budget.use_a_turn()
        self.has_run_out |= not is_allowed
        return is_allowed


def deliver_after(using: str, delta: Delta) -> Iterator[TurnResult]:
    """Deliver what the turn has sent, and what was kept for the tokens that it has parked."""
    parked = [token for token in delta.tokens.values() if _began_listening(token)]
    own = OwnDeliveries(delta.messages, {token.id for token in parked})
    backlogs = _oldest_messages(using, {token.address for token in parked})
    addresses = {address for _, address in backlogs}
    yield from _match_oldest_first(using, backlogs, own)
    for address in dict.fromkeys(delta.messages.values()):
        # An address with a backlog was matched above, unless the budget ran out. The caller's own
        # messages need no budget.
        if address not in addresses or own.has_run_out:
            yield from match(using, address, own)


def _match_oldest_first(
    using: str, backlogs: list[tuple[UUID, str]], own: OwnDeliveries
) -> Iterator[TurnResult]:
    """Deliver the backlogs of several addresses, so that older messages always go first.

    `backlogs` is a heap of the oldest message's id and the address, for each address. If the budget
    runs out, the `messages` sweep continues in the same order.
    """
    while backlogs and not own.has_run_out:
        _, address = heappop(backlogs)
        up_to = backlogs[0][0] if backlogs else None
        has_a_taker = False
        for result in match(using, address, own, up_to=up_to):
            has_a_taker = True
            yield result
        # If nothing took this address's older messages, it is not tried again for the newer ones.
        if up_to and has_a_taker:
            rest = kept(using).filter(address=address, pk__gt=up_to).order_by("id")
            for backlog in rest.values_list("id", "address")[:1]:
                heappush(backlogs, backlog)


def _began_listening(token: TokenState) -> bool:
    """Say whether a token waits for a message and is new, was resumed, or has a new address."""
    if token.waits_for is not Wait.MESSAGE or token.status is not TokenStatus.PARKED:
        return False
    before = token.stored
    if before is None or before.paused:
        return True
    return before.waits_for is not Wait.MESSAGE or before.address != token.address


def _oldest_messages(using: str, addresses: Collection[str]) -> list[tuple[UUID, str]]:
    """Return the id and the address of the oldest message at each address, in order."""
    messages = kept(using)
    # Most addresses have no message, so one query spares a query for each of those.
    if len(addresses) > 1:
        in_use = messages.values_list("address", flat=True).distinct()
        addresses = {a for chunk in chunks(addresses) for a in in_use.filter(address__in=chunk)}
    oldest = [
        row
        for address in addresses
        for row in messages.filter(address=address).order_by("id").values_list("id", "address")[:1]
    ]
    return sorted(oldest)


def kept(using: str, up_to: UUID | None = None) -> QuerySet[Message]:
    """List the undelivered messages that have not expired, optionally up to an id."""
    messages = Message.objects.using(using).filter(**{"pk__lte": up_to} if up_to else {})
    return messages.filter(status=Message.Status.KEPT, expires_at__gt=timezone.now())


def waiters(using: str) -> QuerySet[Token]:
    """List the parked tokens that are not paused. Filtered by address, they can take a message."""
    return Token.objects.using(using)._unpaused(TokenStatus.PARKED)


def match(
    using: str,
    address: str,
    own: OwnDeliveries,
    lock_wait: LockWait = LockWait.FULL,
    up_to: UUID | None = None,
) -> Iterator[TurnResult]:
    """Deliver the messages kept at an address, and start instances with those that are left.

    Yield each turn taken. With `up_to`, messages with a later id are ignored.
    """
    messages = kept(using, up_to).filter(address=address).order_by("id")
    pair = partial(_pair, using, address, messages, own, lock_wait)
    yield from pair()
    # A message whose start has failed before is left to the sweep, so that it does not slow down
    # senders.
    starters = messages.filter(error=None).exclude(starts="").exclude(starts__in=refusing_starts())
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
            yield from pair()  # The new instance may wait for the next message.


def may_start(using: str, message: Message) -> bool:
    """Say whether a message may start an instance.

    A broadcast's row, which has an `addressee`, always may. Any other message may not while a token
    waits for it, even a suspended token, or while a live instance has its unique key.
    """
    waiting = Token.objects.using(using).filter(address=message.address, status=TokenStatus.PARKED)
    if message.addressee is not None:
        return True
    return not (waiting.exists() or has_its_instance(using, message))


def _pair(
    using: str, address: str, messages: QuerySet[Message], own: OwnDeliveries, lock_wait: LockWait
) -> Iterator[TurnResult]:
    """Pair the oldest message with the oldest token, until either runs out."""
    tokens = waiters(using).filter(address=address).order_by("id").values_list("id", flat=True)
    passed_over: set[UUID] = set()
    for message_id, addressee in _deliverable(using, messages):
        # A message with an addressee is for that token alone. With None, any waiting token will do.
        while addressee not in passed_over:
            token_id = addressee or tokens.exclude(pk__in=passed_over).first()
            if token_id is None or not own.allows(message_id, token_id):
                return
            try:
                target = locate(Token, token_id)
                take_message = partial(_take_message, target, message_id)
                yield from take_unattended(target, take_message, lock_wait)
                break
            except Taken:
                break
            # A locked token has not failed and must not lose its place, so the caller tries later.
            except Busy:
                raise
            except Exception as error:  # A token that fails must not hold up the others.
                if not lost_a_race(error):
                    log.failure("delivery_failed", f"the message {message_id} to {token_id}")
                passed_over.add(token_id)


def _deliverable(using: str, in_order: QuerySet[Message]) -> Iterator[tuple[UUID, UUID | None]]:
    """Yield each kept message's id and addressee, unless that addressee is not waiting."""
    messages = in_order.values_list("id", "addressee")
    page = list(messages[:PAGE])
    while page:
        named = waiters(using).filter(pk__in=[addressee for _, addressee in page if addressee])
        present = {None, *named.values_list("id", flat=True)}
        yield from (row for row in page if row[1] in present)
        page = list(messages.filter(pk__gt=page[-1][0])[:PAGE]) if len(page) == PAGE else []


def _take_message(target: Target, message_id: UUID) -> Deliver:
    """Mark a message as delivered and return its trigger. The caller holds the family's lock."""
    message = Message.objects.using(target.using).filter(pk=message_id).first()
    if not (
        message and stored_messages.mark_delivered(target.using, message_id, target.instance_id)
    ):
        # This rolls the turn back. `_pair` catches it, and goes on to the next message.
        raise Taken
    # A broadcast has a row for each token, and such a row is not kept once it is delivered.
    if message._is_a_copy:
        stored_messages.erase_copy(target.using, message_id)
    return Deliver(
        instance_id=target.instance_id,
        token_id=target.id,
        by=Author(key=message.sent_by_id, name=message.sender_name, reason=message.reason),
        message_id=message_id,
        address=message.address,
        variables=message.variables,
    )
