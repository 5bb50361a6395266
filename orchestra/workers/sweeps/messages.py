"""Delivers messages that a crash or a caller left beside their token, and expires old ones."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from orchestra import log, signals
from orchestra.core.kernel.incidents import ROLLOUT
from orchestra.definition.catalogue import catalogue
from orchestra.engine.after_commit import matching, queue
from orchestra.engine.after_commit.message_starts import start_for
from orchestra.engine.turn.held_messages import SuspendedInstances
from orchestra.engine.turn.result import TurnResult
from orchestra.models import Instance, Message, Token
from orchestra.store import messages, pauses
from orchestra.store.database import transact
from orchestra.store.locks import LockWait
from orchestra.workers.sweeps.base import Item, Sweeper

# A message that waits for a paused workflow is given `EXTENSION` more once it has only `MARGIN`
# left. After the pause, it therefore still has time to start its instance.
MARGIN = timedelta(hours=1)
EXTENSION = timedelta(days=1)


class Messages(Sweeper):
    name = "messages"
    columns = ("address", "addressee", "expires_at", "instance_id", "name", "starts")

    def candidates(self, using: str, now: datetime) -> QuerySet[Message]:
        """List the kept messages that may now be delivered, start an instance, or expire."""
        awaited = Exists(matching.waiters(using).filter(address=OuterRef("address")))
        due = awaited | Q(expires_at__lte=now) | Q(addressee__isnull=False) | ~Q(starts="")
        # A message that is held for an instance is left alone while that instance is suspended, or
        # has paused tokens because it waits to continue as new.
        holder = Instance.objects.filter(pk=OuterRef("held_for"), status=Instance.Status.SUSPENDED)
        listener = Token.objects.live().filter(instance=OuterRef("held_for"), paused=True)
        kept = Message.objects.using(using).filter(status=Message.Status.KEPT)
        waits_for_a_pause = Q(starts__in=pauses.refusing_starts(), expires_at__gt=now + MARGIN)
        kept = kept.filter(awaited | ~waits_for_a_pause)
        return kept.filter(due | _sent_by_older_code(), ~Exists(holder), ~Exists(listener))

    def page(self, using: str, now: datetime, cursor: list[Any] | None, size: int) -> list[Item]:
        # Building the whole query costs far more than asking whether any message is kept.
        if not Message.objects.using(using).filter(status=Message.Status.KEPT).exists():
            return []
        # All the page's items share one finder, so the suspended instances are read once for each
        # name.
        suspended = SuspendedInstances(using)
        return [item | {"suspended": suspended} for item in super().page(using, now, cursor, size)]

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        """Deliver one message or start its workflow, or else expire, hold or drop the message.

        `addressee` is the one token that the message is for, and `starts` the workflow that it
        starts if no token takes it.
        """
        if _extend_during_a_pause(using, item):
            return False
        addressee_is_suspended = False
        if item["addressee"] and not item["starts"]:
            token = Token.objects.using(using).filter(
                pk=item["addressee"], address=item["address"], status=Token.Status.PARKED
            )
            if (found := token.values("paused").first()) is None:
                return _give_up(using, item)
            addressee_is_suspended = found["paused"]
        if item["expires_at"] <= timezone.now():
            return _expire_or_hold(using, item["id"], item["suspended"])
        if addressee_is_suspended:
            return False
        # During a rolling deploy, the sender may not have known the workflow that this starts.
        if not (item["starts"] or item["addressee"]) and (
            workflows := catalogue.started_in_code_by(item["name"])
        ):
            messages.note_workflow(using, item["id"], workflows[0])
        return bool(queue.follow_each(_deliver(using, item["id"], lock_wait)))


def _extend_during_a_pause(using: str, item: Item) -> bool:
    """Extend a message that only a pause keeps from starting an instance. Say whether it was."""
    now = timezone.now()
    if not item["starts"] or item["expires_at"] > now + MARGIN:
        return False
    if not pauses.refuses_starts(using, item["starts"]):
        return False
    message = Message.objects.using(using).defer("variables").filter(pk=item["id"]).first()
    if message is None or not matching.may_start(using, message):
        return False
    transact(using, lambda: messages.keep_until(using, {item["id"]: now + EXTENSION}))
    return True


def _sent_by_older_code() -> Q:
    """Match the messages of a rolling deploy whose sender did not know what they start."""
    recent = [
        Q(name__in=list(starts), created_at__gte=definition.defined_at - ROLLOUT)
        for definition in catalogue.all_in_code()
        if (starts := definition.graph_as_written.starts)
    ]
    return reduce(or_, recent, Q())


def _deliver(using: str, id: UUID, lock_wait: LockWait) -> Iterator[TurnResult]:
    """Deliver the messages kept at a message's address, oldest first, up to that message.

    If the message has failed to start an instance before, retry only that start.
    """
    message = matching.kept(using).filter(pk=id).first()
    if message is None:
        return
    if not (message.error and matching.may_start(using, message)):
        own = matching.OwnDeliveries({id})
        yield from matching.match(using, message.address, own, lock_wait, up_to=id)
    elif result := start_for(using, message):
        yield result


def _give_up(using: str, item: Item) -> bool:
    """Dispose of a message whose addressed token has gone.

    One that was sent with `to=` expires, which is announced. A broadcast's copy is just deleted.
    """
    id = item["id"]
    if item["instance_id"]:
        ends_now = {id: timezone.now()}
        transact(using, lambda: messages.keep_until(using, ends_now, addressee=item["addressee"]))
        return _expire(using, id)
    return transact(using, lambda: messages.erase_copy(using, id, addressee=item["addressee"]))


def _expire_or_hold(using: str, id: UUID, suspended: SuspendedInstances) -> bool:
    """Expire a message, unless it is for a suspended instance, in which case hold it."""
    message = Message.objects.using(using).defer("variables").filter(pk=id).first()
    if message and (instance_id := suspended.awaiting(message)):
        return messages.hold(using, id, instance_id)
    return _expire(using, id)


def _expire(using: str, id: UUID) -> bool:
    """Expire a message, and after the commit log that and send the `message_expired` signal."""

    def announce() -> None:
        message = Message.objects.using(using).get(pk=id)
        log.logger.warning(
            "message_expired: nothing received the message %s, which is a %r",
            str(id),
            message.name,
            extra=log.extra("message_expired", workflow=message.starts),
        )
        signals.message_expired.send_robust(Message, message=message)

    expired = messages.expire(using, id)
    if expired:
        queue.after_commit(using, announce)
    return expired
