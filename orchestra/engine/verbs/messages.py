"""Sending messages. A send only stores a row; `matching` delivers it after the commit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

from django.db import IntegrityError
from django.utils import timezone

from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.kernel.delta import Author, Sent
from orchestra.core.kernel.nodes.message import is_listening
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import Blocked, Trigger, name_of
from orchestra.core.kernel.triggers.waits import Broadcast, Deliver
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import LIVE_TOKEN, TokenStatus, Wait
from orchestra.core.values import clean_variables
from orchestra.core.values.mistakes import show
from orchestra.definition.options import Duration
from orchestra.engine import arguments
from orchestra.engine.acting import act, refresh
from orchestra.engine.after_commit import matching, queue
from orchestra.engine.arguments import By, Id, Key
from orchestra.engine.steps import origins
from orchestra.engine.turn import deferred
from orchestra.engine.turn.targets import Target, locate
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.models import Instance, Message, Token
from orchestra.models.fields import digest
from orchestra.store import loading, messages
from orchestra.store.database import alias, transact
from orchestra.store.sql.table import Columns
from orchestra.tracing import traced


@traced
def send(
    name: str,
    *,
    key: Key = "",
    variables: Mapping[str, Any] | None = None,
    idempotency_key: Key = None,
    ttl: Duration | None = None,
    tenant: str = "",
    to: Instance | Id | None = None,
    by: By = None,
    reason: str = "",
) -> Message:
    """Send a message to the token that has waited longest for it, or to the first that will.

    With `to`, it goes at once to the one token of that instance's family that waits for it.
    """
    using = alias()
    who = arguments.author(by, reason)
    target = None if to is None else locate(Instance, to)
    if target:
        tenant = _tenant_of(target, tenant)
    row = messages.single(_row(name, variables, ttl, tenant, who), arguments.key("key", key))
    if once := arguments.key("idempotency_key", idempotency_key):
        whose = [_first_root_id(target)] if target else []
        row["send_claim"] = digest(row["tenant"], row["name"], once, *whose)
    try:
        if target:
            act(target, SendToFamily(instance_id=target.family.root_id, by=who, row=row))
        else:
            _keep_and_deliver(using, [row])
    except (Conflict, IntegrityError):
        # A repeat of an idempotency key fails in either way, and gets the first message back.
        if earlier := _sent_before(using, row):
            return earlier
        raise
    message = Message(**row)
    message._state.adding = False
    refresh(using, message)
    return message


def _tenant_of(target: Target, given: object) -> str:
    """Return the target instance's tenant, and refuse a `tenant` argument that differs from it."""
    tenant = loading.load_instance(target.using, target.id).tenant
    if arguments.key("tenant", given, MAX_NAME) not in ("", tenant):
        raise InvalidInput(f"The instance is not one of the tenant {show(given)}.")
    return tenant


def _first_root_id(target: Target) -> str:
    """Return the id of a family's earliest predecessor, or else of its own root.

    An idempotency key is scoped by that id, so that a successor does not get the message again.
    """
    root = loading.load_instance(target.using, target.family.root_id)
    return str(root.first_predecessor_id or root.id)


def _sent_before(using: str, row: Columns) -> Message | None:
    """Return the stored message that has this row's idempotency key, if there is one."""
    if "send_claim" not in row:
        return None
    return Message.objects.using(using).filter(send_claim=row["send_claim"]).first()


@dataclass(frozen=True, kw_only=True)
class SendToFamily(Trigger):
    """Stores and delivers a `send(to=…)` in one turn, since only a turn knows which token waits."""

    row: Columns

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        """Store the message for the family's waiting token, and deliver it now if possible."""
        using = alias()
        if _sent_before(using, self.row):
            # `send` catches this, and returns the earlier message.
            raise Conflict("The message has been sent before.")
        token = self._waiter(turn, instance)
        deliver = Deliver(
            instance_id=token.instance.id,
            token_id=token.id,
            by=self.by,
            message_id=self.row["id"],
            address=token.address,
            variables=self.row["variables"],
        )
        deliver.admit(turn, token.instance)
        # The message's row refers to an instance, and a child made in this turn may have no row
        # yet.
        receiver = token.instance if token.instance.stored else instance
        place = {"key": token.message_key, "address": token.address}
        # `starts` names a workflow to start if no token takes the message. This one starts none.
        row = self.row | place | {"instance_id": receiver.id, "starts": ""}
        # `admit` has refused a suspended instance. So a paused token is a listener whose instance
        # waits to continue as new, and the message is kept for the instance that follows.
        if token.is_paused:
            messages.keep(using, [row | {"addressee": token.id}])
        else:
            messages.keep(using, [row | {"status": Message.Status.DELIVERED}])
            deliver(turn)

    def _waiter(self, turn: Turn, root: InstanceState) -> TokenState:
        """Return the family's token that waits for the message. Among several, the key decides."""
        name = self.row["name"]
        # Loading a token puts it in `turn.delta.tokens`, beside those that this turn has parked.
        for stored in messages.listeners(alias(), root.tenant, name, root_id=root.id):
            turn.tree.token(turn.tree.instance(stored.instance_id), stored.token_id)
        tokens = turn.delta.tokens.values()
        waiters = [token for token in tokens if is_listening(token) and token.message_name == name]
        if not waiters:
            raise Blocked(f"{name_of(root)} is not waiting for the message {name!r}.")
        keyed = [token for token in waiters if token.message_key == self.row["key"]]
        if len(waiters) > 1 and len(keyed) != 1:
            raise Blocked(
                f"{name_of(root)} waits for {name!r} at {len(waiters)} places. "
                "Give the key= of just one of them."
            )
        return waiters[0] if len(waiters) == 1 else keyed[0]


@traced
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
    """Store messages, and match them with waiting tokens once the transaction has committed."""
    transact(using, lambda: messages.keep(using, rows))
    own = matching.OwnDeliveries({row["id"] for row in rows})
    addresses = dict.fromkeys(row["address"] for row in rows)
    queue.after_commit(using, *(partial(matching.match, using, where, own) for where in addresses))


def _row(name: str, variables: object, ttl: object, tenant: str, who: Author) -> Columns:
    """Validate a send's arguments, and return the columns of its message."""
    now = timezone.now()
    if not arguments.text("name", name, MAX_NAME):
        raise InvalidInput("A message needs a name.")
    tenant = arguments.key("tenant", tenant, MAX_NAME)
    cleaned = clean_variables(variables)
    lifetime = messages.TTL if ttl is None else arguments.period("ttl", ttl)
    row = messages.new_row(str(name), tenant, cleaned, who, now, lifetime)
    return row | messages.with_origins(origins.of_the_running_step.get())
