"""Sending messages. A send only stores a row; `matching` delivers it after the commit."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django.db import IntegrityError
from django.utils import timezone

from orchestra.engine import aftermath, arguments, matching
from orchestra.engine.arguments import By, Key
from orchestra.exceptions import InvalidInput
from orchestra.graph.fields import MAX_NAME
from orchestra.graph.options import Duration
from orchestra.graph.values import clean_variables
from orchestra.models import Message
from orchestra.models.fields import digest
from orchestra.store.database import alias, transact
from orchestra.store.messages import TTL, copies, single
from orchestra.store.rows import Columns
from orchestra.store.transitions import StatusTransitions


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
    aftermath.after_commit(using, partial(matching.match, using, row["address"]))
    return messages.get(pk=row["id"])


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
    rows = copies(using, row)
    transact(using, lambda: StatusTransitions(using).insert(Message, rows))
    addresses = dict.fromkeys(copy["address"] for copy in rows)
    aftermath.after_commit(using, *(partial(matching.match, using, where) for where in addresses))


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
