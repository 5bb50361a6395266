"""The first turn of an instance, which has no row to lock yet."""

from collections.abc import Collection
from copy import deepcopy
from datetime import datetime
from typing import Any, NamedTuple

from django.utils import timezone

from orchestra import tracing
from orchestra.core.graph.specs import FunctionSpec
from orchestra.core.kernel import clocks
from orchestra.core.kernel.decide import decide
from orchestra.core.kernel.delta import Author, together
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.triggers.instances import Start
from orchestra.definition.definitions import Definition
from orchestra.definition.signatures import Signature, signature_of
from orchestra.engine.turn import new_instances, stages
from orchestra.engine.turn.host import LockedHost
from orchestra.engine.turn.locked import decide_and_write
from orchestra.engine.turn.new_instances import TimeLimits
from orchestra.engine.turn.result import TurnResult
from orchestra.models import Instance
from orchestra.store import instances, locks, pauses, rows, versions


class StartArguments(NamedTuple):
    """The arguments of one start, once they have been checked."""

    who: Author
    time_limits: TimeLimits
    fields: dict[str, Any]


class Started(NamedTuple):
    instance: Instance
    result: TurnResult | None  # None if its idempotency key had been used, and nothing was done.


def begin(
    using: str,
    definition: Definition,
    start: StartArguments,
    *,
    owned: bool,
    defer: bool = False,
    form: dict[str, Any] | None = None,
) -> Started:
    """Make an instance and take its first turn, in the transaction that the caller has open.

    `owned` says that the engine began that transaction. With `defer`, a worker moves the first
    token. `form` is what the history keeps of a start form.
    """
    locks.begin(using)
    instance = make(using, definition, start, timezone.now(), defer=defer)
    subject = locks.lock_subject(
        using, locks.Family(instance.id, instance.subject_type_id, instance.subject_id)
    )
    versions.store(using, definition.graph)
    host = LockedHost(using, instance, subject, owned=owned)
    return launch(host, start.who, defer=defer, form=form)


def begin_together(
    using: str, starts: Collection[tuple[Definition, StartArguments]], *, owned: bool
) -> list[TurnResult]:
    """Write many deferred starts as one turn, and skip those whose idempotency key is used.

    The starts are of one workflow, of which each tenant may have a definition of its own.

    A key that turns out to be taken only as the rows are inserted raises `IntegrityError`.
    """
    locks.begin(using)
    for definition in {definition for definition, _ in starts}:
        versions.store(using, definition.graph)
    now = timezone.now()
    made = [(make(using, own, start, now, defer=True), start.who) for own, start in starts]
    digests = [rows.key_digest(instance, instance.idempotency_key) for instance, _ in made]
    used = instances.used_start_claims(using, list(filter(None, digests)))
    deltas = []
    for (instance, who), key_digest in zip(made, digests, strict=True):
        if key_digest in used:
            continue
        # A later start in this batch may have the same key.
        if key_digest:
            used.add(key_digest)
        host = LockedHost(using, instance, None, owned=owned)
        deltas.append(decide(host, Start(instance_id=instance.id, by=who, defer=True), now))
    if not deltas:
        return []
    whole = together(deltas)
    stages.write(using, whole, holds_the_subjects=False)
    pauses.commit_start(using, whole, made[0][0].workflow)
    return [TurnResult(using, whole, committed=owned)]


def make(
    using: str, definition: Definition, start: StartArguments, now: datetime, *, defer: bool
) -> InstanceState:
    """Build the state of a new family's root instance, in memory only."""
    who, time_limits, fields = start
    instance = new_instances.new_instance(definition, now, started_by_id=who.key, **fields)
    if definition.graph.has_functions and (function := first_function(definition, instance.entry)):
        function.validated(instance.variables)
    clocks.set_up(instance, *time_limits)
    new_instances.enqueue(using, instance, definition.lane)
    # Admission comes in a later turn, and reads this note to leave the first turn to a worker.
    if defer and instance.lane:
        instance.deferred = True
    # The spans of later steps, which may run in a worker, link to the starter's trace.
    if trace := tracing.current():
        instance.trace = trace
    return instance


def first_function(definition: Definition, entry: str) -> Signature | None:
    """Return the signature of the node that follows a beginning, if that is a function."""
    graph = definition.graph
    match graph.outgoing[entry]:
        case [flow] if flow.when is None:
            node = graph.nodes[flow.target]
            if isinstance(node, FunctionSpec) and not node.for_each:
                return signature_of(definition.bindings[node.id, "run"])
    return None


def launch(
    host: LockedHost, who: Author, *, defer: bool = False, form: dict[str, Any] | None = None
) -> Started:
    """Take the first turn of the host's new root.

    A root with a unique key or an idempotency key is inserted first, so that a duplicate is found
    before any user code runs.
    """
    instance = host.root
    if not (instance.unique_key or instance.idempotency_key):
        host.insert_when_needed(instance)
    elif earlier := instances.insert_with_keys(host.using, instance):
        return Started(earlier, None)
    else:
        instance.mark_stored()
    # This comes after the keys, since repeating an earlier start makes no new instance.
    host.unchecked_start = instance.workflow
    result = decide_and_write(
        host, Start(instance_id=instance.id, by=who, defer=defer, form=form or {})
    )
    model = rows.model_of(instance, host.using)
    model.variables = deepcopy(instance.variables)
    return Started(model, result)
