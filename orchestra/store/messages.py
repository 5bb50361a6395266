"""Message rows. Storing one is all that a send does; it is delivered after the commit."""

from collections.abc import Iterable
from datetime import timedelta

from orchestra.definition.registry import started_by
from orchestra.kernel.delta import Delta, Listener
from orchestra.kernel.nodes.message import address, topic
from orchestra.models import Message, Token
from orchestra.models.fields import new_id
from orchestra.store.rows import Columns
from orchestra.store.transitions import StatusTransitions

TTL = timedelta(days=7)


def single(row: Columns, key: str) -> Columns:
    where, starts = address(row["tenant"], row["name"], key), started_by(row["name"])
    return row | {"id": new_id(), "key": key, "address": where, "starts": "".join(starts[:1])}


def listeners(using: str, tenant: str, name: str) -> list[Listener]:
    prefix = topic(tenant, name)
    waiting = Token.objects.using(using).filter(
        address__gte=prefix, address__lte=prefix + "f" * 32, status=Token.Status.PARKED
    )
    found = waiting.order_by("id").values_list("id", "address", "instance", "instance__root")
    return [Listener(*row) for row in found]


def copies(row: Columns, addressees: Iterable[Listener]) -> list[Columns]:
    """Make a broadcast: a row for each token that waits, and each workflow that it starts."""
    for_tokens = [
        row | {"id": new_id(), "addressee": listener.token_id, "address": listener.address}
        for listener in addressees
    ]
    for_workflows = [
        single(row, "") | {"addressee": new_id(), "starts": name}
        for name in started_by(row["name"])
    ]
    return for_tokens + for_workflows


def post(using: str, delta: Delta) -> None:
    """Store what a turn has sent."""
    rows: list[Columns] = []
    for sent in delta.sent:
        row: Columns = {"name": sent.name, "tenant": sent.tenant, "variables": sent.variables}
        row |= {"status": Message.Status.KEPT, "created_at": delta.at, "expires_at": delta.at + TTL}
        row |= {"sent_by_id": sent.by.key, "sender_name": sent.by.name, "reason": sent.by.reason}
        rows += copies(row, sent.addressees) if sent.key is None else [single(row, sent.key)]
    StatusTransitions(using).insert(Message, rows)
    delta.messages |= {row["id"]: row["address"] for row in rows}
