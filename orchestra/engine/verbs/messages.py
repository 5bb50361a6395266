"""Sending messages. A send only stores a row; `matching` delivers it after the commit."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django.db import IntegrityError
from django.utils import timezone

from orchestra.definition.options import Duration
from orchestra.engine import arguments
from orchestra.engine.after_commit import matching, queue
from orchestra.engine.arguments import By, Key
from orchestra.engine.turn.deferred import innermost_inbox
from orchestra.exceptions import InvalidInput
from orchestra.graph.fields import MAX_NAME
from orchestra.kernel.delta import Sent
from orchestra.kernel.triggers.waits import Broadcast
from orchestra.models import Message
from orchestra.models.fields import digest
from orchestra.store import loading
from orchestra.store.database import alias, transact
from orchestra.store.messages import TTL, copies, listeners, single
from orchestra.store.rows import Columns
from orchestra.store.transitions import StatusTransitions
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
    using, row = alias(), _row(name, variables, ttl, tenant, by, reason)
    row = single(row, arguments.key("key", key))
    if once := arguments.key("idempotency_key", idempotency_key):
        row["send_claim"] = digest(row["tenant"], row["name"], once)
    messages = Message.objects.using(using)
    try:
        transact(using, lambda: StatusTransitions(using).insert(Message, [row]))
    except IntegrityError:
        if not once:
            raise
        return messages.get(send_claim=row["send_claim"])
    _deliver_after_commit(using, [row])
    message = Message(**row)
    queue.refresh(using, lambda: loading.refresh(using, message))
    message._state.adding = False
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
    using, row = alias(), _row(name, variables, None, tenant, by, reason)
    if (inbox := innermost_inbox()) and inbox.turn_root:
        who = arguments.author(by, reason)
        sent = Sent(row["tenant"], row["name"], None, row["variables"], who)
        inbox.post(Broadcast(instance_id=inbox.turn_root, sent=sent))
        return
    rows = copies(row, listeners(using, row["tenant"], row["name"]))
    transact(using, lambda: StatusTransitions(using).insert(Message, rows))
    _deliver_after_commit(using, rows)


def _deliver_after_commit(using: str, rows: list[Columns]) -> None:
    own = matching.Own(max((row["id"] for row in rows), default=None))
    addresses = dict.fromkeys(row["address"] for row in rows)
    queue.after_commit(using, *(partial(matching.match, using, a, own) for a in addresses))


def _row(name: str, variables: object, ttl: object, tenant: str, by: By, reason: str) -> Columns:
    who, now = arguments.author(by, reason), timezone.now()
    if not arguments.text("name", name, MAX_NAME):
        raise InvalidInput("A message needs a name.")
    return {
        "name": str(name),
        "tenant": arguments.key("tenant", tenant, MAX_NAME),
        "variables": clean_variables(variables),
        "status": Message.Status.KEPT,
        "created_at": now,
        "expires_at": now + (TTL if ttl is None else arguments.period("ttl", ttl)),
        "sent_by_id": who.key,
        "sender_name": who.name,
        "reason": who.reason,
    }
