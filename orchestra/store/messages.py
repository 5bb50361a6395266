"""Message rows. Storing one is all that a send does; it is delivered after the commit."""

from datetime import timedelta
from uuid import UUID

from orchestra.graph.workflow import started_by
from orchestra.kernel.delta import Delta
from orchestra.kernel.nodes.message import address, topic
from orchestra.models import Message, Token
from orchestra.models.fields import new_id
from orchestra.store.rows import Columns
from orchestra.store.transitions import StatusTransitions

TTL = timedelta(days=7)


def single(row: Columns, key: str) -> Columns:
    where, starts = address(row["tenant"], row["name"], key), started_by(row["name"])
    return row | {"id": new_id(), "key": key, "address": where, "starts": "".join(starts[:1])}


def copies(using: str, row: Columns, sparing: UUID | None = None) -> list[Columns]:
    """Make a broadcast: a row for each token that waits now, and each workflow that it starts."""
    prefix = topic(row["tenant"], row["name"])
    waiting = Token.objects.using(using).filter(
        address__gte=prefix, address__lte=prefix + "f" * 32, status=Token.Status.PARKED
    )
    tokens = waiting.exclude(instance=sparing).order_by("id").values_list("id", "address")
    return [row | {"id": new_id(), "addressee": id, "address": where} for id, where in tokens] + [
        single(row, "") | {"addressee": new_id(), "starts": name}
        for name in started_by(row["name"])
    ]


def post(using: str, delta: Delta) -> None:
    """Store what a turn's nodes have sent."""
    rows: list[Columns] = []
    for run, name, key, variables in delta.sent:
        row = {"name": name, "tenant": run.tenant, "variables": variables, "created_at": delta.at}
        row |= {"status": Message.Status.KEPT, "expires_at": delta.at + TTL}
        rows += copies(using, row, run.id) if key is None else [single(row, key)]
    StatusTransitions(using).insert(Message, rows)
    delta.addresses += dict.fromkeys(row["address"] for row in rows)
