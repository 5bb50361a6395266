"""Sending messages. A send only stores a row; `matching` delivers it after the commit."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from uuid import UUID

from django.db import IntegrityError
from django.utils import timezone

from orchestra.definition.options import Duration
from orchestra.engine import arguments
from orchestra.engine.acting import act, refresh
from orchestra.engine.after_commit import matching, queue
from orchestra.engine.arguments import By, Id, Key
from orchestra.engine.turn import deferred
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.graph.fields import MAX_NAME
from orchestra.kernel.delta import Author, Sent
from orchestra.kernel.triggers.base import Blocked
from orchestra.kernel.triggers.waits import Broadcast, Deliver
from orchestra.kernel.vocabulary import LIVE_TOKEN, TokenStatus, Wait
from orchestra.models import Message, Token
from orchestra.models.fields import digest
from orchestra.store import messages
from orchestra.store.database import alias, transact
from orchestra.store.sql.table import Columns
from orchestra.values import clean_variables


def send(
    name: str,
    *,
    key: Key = "",
    variables: Mapping[str, Any] | None = None,
    idempotency_key: Key = None,
    ttl: Duration | None = None,
    tenant: str = "",
    by: By = None,
    reason: str = "",
) -> Message:
    """Send a message to the token that has waited longest for it, or to the first that will."""
    using = alias()
    row = _row(name, variables, ttl, tenant, arguments.author(by, reason))
    row = messages.single(row, arguments.key("key", key))
    if once := arguments.key("idempotency_key", idempotency_key):
        row["send_claim"] = digest(row["tenant"], row["name"], once)
    try:
        _keep_and_deliver(using, [row])
    except IntegrityError:
        if not once:
            raise
        return Message.objects.using(using).get(send_claim=row["send_claim"])
    message = Message(**row)
    message._state.adding = False
    refresh(using, message)
    return message


def broadcast(
    name: str,
    *,
    variables: Mapping[str, Any] | None = None,
    tenant: str = "",
    by: By = None,
    reason: str = "",
) -> None:
    """Send a message to every token that waits for it now, whatever its key."""
    using = alias()
    who = arguments.author(by, reason)
    row = _row(name, variables, None, tenant, who)
    # If an inline step is calling, its family's rows are out of date, so its turn delivers to them.
    in_turns: set[UUID] = set()
    for verbs in deferred.collecting():
        if verbs.in_a_turn:
            sent = Sent(row["tenant"], row["name"], None, row["variables"], who, family_only=True)
            verbs.post(Broadcast(instance_id=verbs.root_id, sent=sent))
            in_turns |= verbs.roots
    listeners = messages.listeners(using, row["tenant"], row["name"])
    others = [listener for listener in listeners if listener.root_id not in in_turns]
    _keep_and_deliver(using, messages.copies(row, others, starting=True))


def send_to_token(
    token: Token | Id,
    *,
    variables: Mapping[str, Any] | None = None,
    by: By = None,
    reason: str = "",
) -> None:
    """Give one token the message that it waits for, though others may have waited longer."""
    target = locate(Token, token)
    who = arguments.author(by, reason)

    def store_as_delivered() -> Deliver:
        stored = Token.objects.using(target.using).select_related("instance").get(pk=target.id)
        if stored.status not in LIVE_TOKEN:
            raise Conflict("The token no longer waits.")
        if (stored.status, stored.waits_for) != (TokenStatus.PARKED, Wait.MESSAGE):
            raise Blocked("The token is not waiting for a message.")
        row = _row(stored._notes.message_name, variables, None, stored.instance.tenant, who)
        row = messages.single(row, stored._notes.message_key)
        delivered = {"status": Message.Status.DELIVERED, "instance_id": target.instance_id}
        messages.keep(target.using, [row | delivered])
        return Deliver(
            instance_id=target.instance_id,
            token_id=target.id,
            by=who,
            message_id=row["id"],
            address=stored.address,
            variables=row["variables"],
        )

    act(target, store_as_delivered)


def discard(id: UUID, *, by: By = None, reason: str = "") -> None:
    """Give up a message that was not delivered. Its row stays, and with it its idempotency key."""
    if not messages.mark_discarded(alias(), id, arguments.author(by, reason)):
        raise Conflict("The message has been delivered or discarded already.")


def correct(
    id: UUID, *, name: str, key: str, variables: Mapping[str, Any], by: By = None, reason: str = ""
) -> None:
    """Discard a message that was not delivered, and send another in its place."""

    def both() -> None:
        discard(id, by=by, reason=reason)
        tenant = Message.objects.using(alias()).get(pk=id).tenant
        send(name, key=key, variables=variables, tenant=tenant, by=by, reason=reason)

    transact(alias(), both)


def _keep_and_deliver(using: str, rows: list[Columns]) -> None:
    transact(using, lambda: messages.keep(using, rows))
    own = matching.OwnDeliveries({row["id"] for row in rows})
    addresses = dict.fromkeys(row["address"] for row in rows)
    queue.after_commit(using, *(partial(matching.match, using, where, own) for where in addresses))


def _row(name: str, variables: object, ttl: object, tenant: str, who: Author) -> Columns:
    now = timezone.now()
    if not arguments.text("name", name, MAX_NAME):
        raise InvalidInput("A message needs a name.")
    return {
        "name": str(name),
        "tenant": arguments.key("tenant", tenant, MAX_NAME),
        "variables": clean_variables(variables),
        "status": Message.Status.KEPT,
        "created_at": now,
        "expires_at": now + (messages.TTL if ttl is None else arguments.period("ttl", ttl)),
        "sent_by_id": who.key,
        "sender_name": who.name,
        "reason": who.reason,
    }
