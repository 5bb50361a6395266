"""Message rows. Storing one is all that a send does; it is delivered after the commit."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from uuid import UUID

from django.utils import timezone

from orchestra.core.kernel.delta import Author, Delta, Listener
from orchestra.core.kernel.nodes.message import address, topic
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.vocabulary import InstanceStatus, Wait
from orchestra.core.values import Variables
from orchestra.definition.catalogue import catalogue
from orchestra.models import Message, Token
from orchestra.models.fields import new_id
from orchestra.store.database import transact
from orchestra.store.rows import Columns
from orchestra.store.transitions import StatusTransitions

Status = Message.Status

TTL = timedelta(days=7)


def new_row(
    name: str, tenant: str, variables: Variables, by: Author, at: datetime, ttl: timedelta = TTL
) -> Columns:
    """Return a message's columns, except its id and address, which `single` or `copies` add."""
    row: Columns = {"name": name, "tenant": tenant, "variables": variables}
    row |= {"status": Status.KEPT, "created_at": at, "expires_at": at + ttl}
    return row | {"sent_by_id": by.key, "sender_name": by.name, "reason": by.reason}


def with_origins(origins: tuple[str, ...]) -> Columns:
    return {"origins": " ".join(origins) or None}


def single(row: Columns, key: str, *, starting: bool = True) -> Columns:
    """Complete the row of a message for one receiver: its id, address and workflow to start."""
    where = address(row["tenant"], row["name"], key)
    starts = catalogue.started_by(row["name"], row["tenant"]) if starting else []
    # `starts` is the name of the first workflow that begins on this message, or "".
    return row | {"id": new_id(), "key": key, "address": where, "starts": "".join(starts[:1])}


def listeners(using: str, tenant: str, name: str, root_id: UUID | None = None) -> list[Listener]:
    """List the tokens that wait for a message of this name under any key, oldest first."""
    # An address is this prefix and 32 hex digits for the key, so one range covers all keys.
    prefix = topic(tenant, name)
    waiting = Token.objects.using(using).filter(
        address__gte=prefix, address__lte=prefix + "f" * 32, status=Token.Status.PARKED
    )
    if root_id:
        waiting = waiting.filter(instance__root=root_id)
    found = waiting.order_by("id").values_list("id", "address", "instance", "instance__root")
    return [Listener(*row) for row in found]


def copies(row: Columns, addressees: Iterable[Listener], *, starting: bool) -> list[Columns]:
    """Return a broadcast's rows: one for each addressee, and one for each workflow it starts."""
    for_tokens = [
        row | {"id": new_id(), "addressee": listener.token_id, "address": listener.address}
        for listener in addressees
    ]
    # The made-up addressee matches no token, so the row can only start its workflow.
    for_workflows = [
        single(row, "", starting=False) | {"addressee": new_id(), "starts": name}
        for name in (catalogue.started_by(row["name"], row["tenant"]) if starting else ())
    ]
    return for_tokens + for_workflows


def post(using: str, delta: Delta) -> None:
    """Store the messages that a turn has sent.

    If an instance has continued as new, also pass the messages kept for it to its successor.
    """
    rows: list[Columns] = []
    for sent in delta.sent:
        row = new_row(sent.name, sent.tenant, sent.variables, sent.by, delta.at)
        row |= with_origins(sent.origins)
        if sent.key is None:
            rows += copies(row, sent.addressees, starting=sent.starts and not sent.family_only)
        else:
            rows.append(single(row, sent.key, starting=sent.starts))
    keep(using, rows)
    # `matching.deliver_after` reads these after the commit, and delivers the messages.
    delta.messages |= {row["id"]: row["address"] for row in rows}
    for instance in delta.ended:
        if instance.status is InstanceStatus.CONTINUED:
            _pass_on(using, delta, instance)


def _pass_on(using: str, delta: Delta, instance: InstanceState) -> None:
    """Pass to a successor the messages that were kept while `instance` waited to continue as new.

    Messages that were held back from expiring get a new time to live. A message addressed to one
    token is readdressed to the successor's token that waits for the same name.
    """
    if not (instance.stored and instance.stored.continues_at):
        return
    listeners = [token for token in delta.tokens.values() if token.waits_for is Wait.MESSAGE]
    heirs = [t for t in listeners if t.live and t.instance.predecessor_id == instance.id]
    for old in (t for t in listeners if t.instance is instance and t.stored and t.stored.paused):
        same_name = [token for token in heirs if token.message_name == old.message_name]
        heir = next(
            (token for token in same_name if token.node == old.node),
            same_name[0] if same_name else None,
        )
        kept = Message.objects.using(using).filter(address=old.address, status=Status.KEPT)
        held = kept.filter(held_for=instance.id).values_list("pk", flat=True)
        keep_until(using, dict.fromkeys(held, delta.at + TTL))
        if heir:
            ids = list(kept.filter(addressee=old.id).values_list("pk", flat=True))
            changes = {"addressee": heir.id, "address": heir.address}
            StatusTransitions(using).move(Message, ids, [Status.KEPT], changes)


def keep(using: str, rows: list[Columns]) -> None:
    """Insert message rows, whatever their status."""
    StatusTransitions(using).insert(Message, rows)


def mark_delivered(using: str, id: UUID, instance_id: UUID | None = None) -> bool:
    """Mark a kept message as delivered. Return False if another transaction got it first."""
    changes = {"status": Status.DELIVERED, "instance_id": instance_id, "error": None}
    return bool(StatusTransitions(using).move(Message, [id], [Status.KEPT], changes))


def note_receiver(using: str, id: UUID, instance_id: UUID) -> None:
    """Record the instance that a message has just started."""
    StatusTransitions(using).move(Message, [id], [Status.DELIVERED], {"instance_id": instance_id})


def note_error(using: str, id: UUID, error: str) -> None:
    """Record why a message that is still kept could not start its workflow."""
    move = StatusTransitions(using).move
    transact(using, lambda: move(Message, [id], [Status.KEPT], {"error": error}))


def expire(using: str, id: UUID) -> bool:
    """Mark a kept message as expired if its time is up, and say whether it was marked."""
    return _change_if_expired(using, id, {"status": Status.EXPIRED, "held_for": None})


def hold(using: str, id: UUID, instance_id: UUID) -> bool:
    """Keep a message from expiring for as long as this instance is suspended."""
    return _change_if_expired(using, id, {"held_for": instance_id})


def _change_if_expired(using: str, id: UUID, changes: Columns) -> bool:
    """Change a kept message only if it is past its expiry time, and say whether it was changed."""
    move = StatusTransitions(using).move
    guard = {"expires_at__lte": timezone.now()}  # A resume may just have given it more time.
    return bool(transact(using, lambda: move(Message, [id], [Status.KEPT], changes, **guard)))


def keep_until(using: str, expiries: Mapping[UUID, datetime], **guard: object) -> None:
    """Give kept messages new expiry times. Their rows are locked in the order of their ids."""
    for id, expires_at in sorted(expiries.items()):
        changes = {"expires_at": expires_at, "held_for": None}
        StatusTransitions(using).move(Message, [id], [Status.KEPT], changes, **guard)


def note_workflow(using: str, id: UUID, workflow: str) -> None:
    """Record the workflow that a message starts, which the sending process did not know."""
    move = StatusTransitions(using).move
    transact(using, lambda: move(Message, [id], [Status.KEPT], {"starts": workflow}, starts=""))


def mark_discarded(using: str, id: UUID, by: Author) -> bool:
    """Mark a kept or expired message as discarded, so that it no longer counts as a problem."""
    move = StatusTransitions(using).move
    changes = {"discarded_by": by.name, "discard_reason": by.reason, "error": None}
    expiry = {"status": Status.EXPIRED, "expires_at": timezone.now()}
    if move(Message, [id], [Status.KEPT], changes | expiry):
        return True
    return bool(move(Message, [id], [Status.EXPIRED], changes, discarded_by=None))


def erase_copy(using: str, id: UUID, **guard: object) -> bool:
    """Delete one token's copy of a broadcast, once it is delivered or the token has gone."""
    return bool(StatusTransitions(using).erase(Message.objects.filter(pk=id, **guard)))
