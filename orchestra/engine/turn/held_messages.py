"""A message's time to live stands still while the instance that it is for is suspended.

The `messages` sweep holds such a message instead of expiring it. Resuming the instance gives the
message the time that it had left. Until then it is past its time, so no other instance can get it.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from orchestra.core.expressions import Reading, parse
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs import ListenerSpec, ReceiveSpec, StartSpec
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.host import Call
from orchestra.core.kernel.nodes.message import address, as_key
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.suspension import Resume
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import InstanceStatus
from orchestra.definition.bindings import binding
from orchestra.engine.steps.context import StepContext
from orchestra.models import Event, Instance, Message, Token
from orchestra.store import loading, messages, versions
from orchestra.store.database import alias, chunks


@dataclass
class SuspendedInstances:
    """Finds the suspended instance that a message is for. It serves one batch of a sweep."""

    using: str
    _by_address: dict[tuple[str, str], dict[str, UUID]] = field(default_factory=dict)

    def awaiting(self, message: Message) -> UUID | None:
        """Return the id of a suspended instance that awaits or will await a message, or None."""
        tokens = Token.objects.using(self.using).filter(
            address=message.address, status=Token.Status.PARKED, paused=True
        )
        if message.addressee:  # One token's copy of a broadcast.
            return tokens.filter(pk=message.addressee).values_list("instance", flat=True).first()
        if waiting := tokens.values_list("instance", flat=True).first():
            return waiting
        topic = (message.tenant, message.name)
        if topic not in self._by_address:
            self._by_address[topic] = dict(self._expecting(*topic))
        return self._by_address[topic].get(message.address)

    def _expecting(self, tenant: str, name: str) -> Iterator[tuple[str, UUID]]:
        """Yield the address and id of each suspended instance that would await this message."""
        rows = Instance.objects.using(self.using).filter(
            status=Instance.Status.SUSPENDED, tenant=tenant
        )
        for version in rows.order_by().values_list("version", flat=True).distinct():
            if name not in _messages_awaited_by(self.using, version):
                continue
            for ids in chunks(rows.filter(version=version).values_list("pk", flat=True)):
                for instance in loading.load_instances(self.using, set(ids)).values():
                    expected = _expected_addresses(self.using, instance, [name])
                    yield from ((where, instance.id) for where in expected)


@dataclass(frozen=True, kw_only=True)
class ResumeWithMessages(Resume):
    """Resumes an instance, and in the same commit restarts the clocks of its messages."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        if instance.status is InstanceStatus.SUSPENDED:
            _restart_clocks(alias(), turn, instance)
        super().apply(turn, instance)


def _restart_clocks(using: str, turn: Turn, instance: InstanceState) -> None:
    """Give the messages kept for a resumed instance the time they had left at its suspension."""
    names = _messages_awaited_by(using, instance.version_id)
    if not (names or _has_functions(using, instance.version_id)):
        return
    history = Event.objects.using(using).filter(instance=instance.id, kind=Event.Kind.SUSPENDED)
    if (suspended_at := history.values_list("at", flat=True).last()) is None:
        return  # It was suspended in this very turn.
    kept = Message.objects.using(using).filter(
        status=Message.Status.KEPT, tenant=instance.tenant, expires_at__gt=suspended_at
    )
    tokens = {token.id: token.address for token in turn.tree.load_all(instance) if token.address}
    sent = [name for name in names if kept.filter(name=name).exists()]
    addresses = {*tokens.values(), *_expected_addresses(using, instance, sent)}
    rows = kept.values_list("pk", "addressee", "created_at", "expires_at")
    expiries = {
        id: turn.now + (expires_at - max(created_at, suspended_at))
        for chunk in chunks(addresses)
        for id, addressee, created_at, expires_at in rows.filter(address__in=chunk)
        if addressee is None or addressee in tokens
    }
    messages.keep_until(using, expiries)


def _has_functions(using: str, version: str) -> bool:
    """Say whether a version may receive messages that its document does not name."""
    graph = versions.load_if_readable(using, version)
    return graph is not None and graph.has_functions


def _messages_awaited_by(using: str, version: str) -> set[str]:
    """Return the names of all the messages that a workflow version can receive."""
    try:
        nodes = versions.load(using, version).nodes.values()
    except Fault:  # A newer release stored the version.
        return set()
    return {
        node.message
        for node in nodes
        if isinstance(node, ReceiveSpec | ListenerSpec | StartSpec) and node.message
    }


def _expected_addresses(using: str, instance: InstanceState, names: Collection[str]) -> set[str]:
    """Return the addresses at which an instance would await these messages, given its variables."""
    graph = versions.load(using, instance.version_id)
    expected: set[tuple[str, str]] = set()
    for node in graph.nodes.values():
        if isinstance(node, ReceiveSpec | ListenerSpec) and node.message in names:
            # A key that needs a later step's result is not known yet, so nothing is held for it.
            with suppress(Exception):
                expected.add((node.message, _key(using, graph, instance, node)))
    for name in names:
        start = graph.nodes.get(graph.starts.get(name, ""))
        if isinstance(start, StartSpec) and start.unique and instance.unique_key:
            # A message with no key gives its name as the unique key.
            expected.add((name, "" if instance.unique_key == name else instance.unique_key))
    return {address(instance.tenant, name, key) for name, key in expected}


def _key(
    using: str, graph: Graph, instance: InstanceState, node: ReceiveSpec | ListenerSpec
) -> str:
    """Evaluate a node's `match` for an instance whose token has not reached the node yet."""
    if node.match is None:
        return ""
    if isinstance(node.match, str):
        reading = Reading(instance.variables, timezone.now(), timezone.get_default_timezone())
        return as_key(reading.evaluate(parse(node.match)))
    # A `Context` needs a token, so the function gets a stand-in that is never stored.
    token = TokenState(id=instance.id, instance=instance, node=node.id, cluster=instance.id)
    call = Call(token=token, role=node.match.role, variables=instance.variables)
    with transaction.atomic(using=using):
        key = as_key(binding(graph, node.id, call.role)(StepContext(using, call)))
        transaction.set_rollback(True, using)  # No token is really there, so undo any writes.
    return key
