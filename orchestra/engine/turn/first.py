"""The first turn of an instance, which has no row to lock yet."""

from copy import deepcopy
from typing import Any, NamedTuple

from django.utils import timezone

from orchestra.definition.registry import Definition
from orchestra.engine.turn import new_instances
from orchestra.engine.turn.host import LockedHost
from orchestra.engine.turn.locked import decide_and_write
from orchestra.engine.turn.new_instances import TimeLimits
from orchestra.engine.turn.result import TurnResult
from orchestra.kernel import clocks
from orchestra.kernel.delta import Author
from orchestra.kernel.triggers.instances import Start
from orchestra.models import Instance
from orchestra.store import instances, locks, rows, versions


class Started(NamedTuple):
    instance: Instance
    result: TurnResult | None  # None if its idempotency key had been used, and nothing was done.


def begin(
    using: str,
    definition: Definition,
    who: Author,
    time_limits: TimeLimits,
    fields: dict[str, Any],
    *,
    owned: bool,
    defer: bool = False,
    form: dict[str, Any] | None = None,
) -> Started:
    """Make an instance and take its first turn, in the transaction that the caller has open."""
    instance = new_instances.new_instance(
        definition, timezone.now(), started_by_id=who.key, **fields
    )
    clocks.set_up(instance, *time_limits)
    locks.begin(using)
    new_instances.enqueue(using, instance, definition.lane)
    if defer and instance.lane:
        instance.deferred = True
    subject = locks.lock_subject(
        using, locks.Family(instance.id, instance.subject_type_id, instance.subject_id)
    )
    versions.store(using, definition.graph)
    return launch(LockedHost(using, instance, subject, owned=owned), who, defer=defer, form=form)


def launch(
    host: LockedHost, who: Author, *, defer: bool = False, form: dict[str, Any] | None = None
) -> Started:
    """Take the first turn of the host's new root. Its keys are taken before any user code runs."""
    instance = host.root
    if not (instance.unique_key or instance.idempotency_key):
        host.insert_when_needed(instance)
    elif earlier := instances.insert_with_keys(host.using, instance):
        return Started(earlier, None)
    else:
        instance.mark_stored()
    result = decide_and_write(
        host, Start(instance_id=instance.id, by=who, defer=defer, form=form or {})
    )
    model = rows.model_of(instance, host.using)
    model.variables = deepcopy(instance.variables)
    return Started(model, result)
