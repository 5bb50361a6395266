"""Starting one instance, or very many."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import cache, partial
from inspect import signature
from typing import Any

from django.db import IntegrityError
from django.db.models import Model

from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.kernel.notes import InstanceNotes
from orchestra.core.values import Variables, clean_variables
from orchestra.core.values.mistakes import show, suggest
from orchestra.definition.catalogue import Named, Retired, catalogue
from orchestra.definition.definitions import Definition
from orchestra.definition.options import Duration
from orchestra.definition.workflow import Workflow
from orchestra.engine import arguments
from orchestra.engine.acting import refresh
from orchestra.engine.after_commit import queue
from orchestra.engine.arguments import By, Key
from orchestra.engine.steps import origins
from orchestra.engine.turn import first, new_instances
from orchestra.engine.turn.first import Started
from orchestra.engine.turn.new_instances import TimeLimits
from orchestra.engine.turn.result import TurnResult
from orchestra.exceptions import InvalidInput, OrchestraError
from orchestra.models import Design, Instance
from orchestra.models.fields import digest
from orchestra.store import locks
from orchestra.store.database import CHUNK, alias, chunks, owns_transaction, transact
from orchestra.store.pauses import StartsPaused
from orchestra.tracing import traced


@traced
def start(
    workflow: Workflow[Any] | Design | str,
    *,
    subject: Model | None = None,
    variables: Mapping[str, Any] | None = None,
    unique_key: Key = None,
    idempotency_key: Key = None,
    tenant: str = "",
    priority: int = 0,
    defer: bool = False,
    timeout: Duration | None = None,
    run_timeout: Duration | None = None,
    cleanup_allowance: Duration | None = None,
    by: By = None,
    reason: str = "",
) -> Instance:
    """Start an instance and run it until it waits. With `defer`, a worker does that."""
    using = alias()
    owned = owns_transaction(using)
    # On SQLite, a caller's transaction must take the write lock before the checks below read.
    if not owned:
        locks.begin(using)
    tenant = arguments.key("tenant", tenant, MAX_NAME)
    try:
        definition = catalogue.find(workflow, tenant)
    except Retired:  # A start that is repeated after the retirement has still happened.
        key = arguments.key("idempotency_key", idempotency_key)
        name = workflow if isinstance(workflow, str) else workflow.name
        if earlier := started_with(name, tenant, key):
            return earlier
        raise
    given = {
        "subject": subject,
        "variables": variables,
        "unique_key": unique_key,
        "idempotency_key": idempotency_key,
        "tenant": tenant,
        "priority": priority,
        "timeout": timeout,
        "run_timeout": run_timeout,
        "cleanup_allowance": cleanup_allowance,
        "by": by,
        "reason": reason,
    }
    checked = read_start(using, definition, given)
    begin = partial(first.begin, using, definition, checked, owned=owned, defer=defer)
    return commit_start(using, begin)


_ARGUMENTS = signature(start).parameters.keys() - {"workflow"}


def started_with(workflow: str, tenant: str, key: str) -> Instance | None:
    """Return the instance that was started with an idempotency key, if there is one."""
    if not key:
        return None
    claim = digest(workflow, tenant, key)
    return Instance.objects.using(alias()).filter(start_claim=claim).first()


def start_job(
    definition: Definition,
    variables: Mapping[str, Any],
    *,
    queue_name: str,
    priority: int,
    run_after: datetime | None,
) -> Instance:
    """Start an instance of a workflow of one background step, with a queue and time of its own."""
    using = alias()
    notes = InstanceNotes({})
    notes.job_queue = queue_name
    if run_after is not None:
        notes.run_after = arguments.moment("run_after", run_after)
    checked = read_start(using, definition, {"variables": variables, "priority": priority})
    checked.fields["memo"] = checked.fields.get("memo", {}) | notes.memo
    begin = partial(first.begin, using, definition, checked, owned=owns_transaction(using))
    return commit_start(using, begin)


def commit_start(using: str, first_turn: Callable[[], Started]) -> Instance:
    """Run a first turn in a transaction and then its follow-ups, and return the instance."""
    instance, result = transact(using, first_turn)
    if result and queue.follow(result).outdated:  # A kept message, say, has moved it on since.
        refresh(using, instance)
    return instance


def read_start(using: str, definition: Definition, given: object) -> first.StartArguments:
    """Validate a dict of `start`'s arguments, and return them as `first.begin` takes them."""
    if not isinstance(given, Mapping):
        raise InvalidInput(f"A start is a dict of start's arguments, not {show(given)}.")
    if unknown := [name for name in given if name not in _ARGUMENTS]:
        name = unknown[0]
        raise InvalidInput(f"start takes no {show(name)}. {suggest(str(name), _ARGUMENTS)}")
    who = arguments.author(given.get("by"), given.get("reason", ""))
    spans = {name: given.get(name) for name in TimeLimits._fields}
    time_limits = new_instances.time_limits(definition, **spans)
    fields: dict[str, Any] = {
        "variables": _variables(definition, given.get("variables")),
        "unique_key": arguments.key("unique_key", given.get("unique_key")),
        "idempotency_key": arguments.key("idempotency_key", given.get("idempotency_key")),
        "tenant": tenant_of(given),
        "priority": arguments.priority(given.get("priority", 0)),
        **new_instances.subject_fields(using, definition, given.get("subject")),
        **origins.start_fields(definition, origins.of_the_running_step.get()),
    }
    return first.StartArguments(who, time_limits, fields)


def _variables(definition: Definition, given: object) -> Variables:
    """Return storable variables. A first function's parameter may be a dataclass or a model."""
    graph = definition.graph
    function = graph.has_functions and first.first_function(definition, graph.first)
    if function and isinstance(given, Mapping):
        given = function.with_models_flattened(given)
    return clean_variables(given)


@traced
def start_many(workflow: Workflow[Any] | Design | str, starts: Iterable[Mapping[str, Any]]) -> int:
    """Start an instance for each dict of `start`'s arguments, and count those that are new.

    They are committed in batches, and workers take their first turns. If one is refused, its batch
    is not written and no later one is read.
    """
    using = alias()
    if isinstance(starts, Mapping | str) or not isinstance(starts, Iterable):
        raise InvalidInput(f"starts is a list or a generator of dicts, not {show(starts)}.")
    # On SQLite, a caller's transaction must take the write lock before the checks below read.
    if not owns_transaction(using):
        locks.begin(using)
    check_name(workflow)
    count = 0
    for batch in chunks(enumerate(starts, 1), CHUNK):
        definition_of = cache(partial(catalogue.find, workflow))
        by_number = {}
        for number, given in batch:
            with _numbering_errors(number, count):
                definition = definition_of(tenant_of(given))
                by_number[number] = (definition, read_start(using, definition, given))
        results = _start_batch(using, by_number, count)
        queue.follow_each(results)
        count += sum(len(result.delta.instances) for result in results)
    return count


def check_name(workflow: Named | str) -> None:
    """Raise `NotFound` unless the code, or some tenant's design, has a workflow of this name."""
    name = getattr(workflow, "name", workflow)
    if name not in catalogue.names_in_code() and name not in catalogue.names(None):
        catalogue.find(workflow)


def tenant_of(given: object) -> str:
    """Read the tenant from a dict of `start`'s arguments, which `read_start` has yet to check."""
    tenant = given.get("tenant") if isinstance(given, Mapping) else None
    return arguments.key("tenant", tenant, MAX_NAME)


def _start_batch(
    using: str, starts: dict[int, tuple[Definition, first.StartArguments]], count: int
) -> list[TurnResult]:
    """Start a batch in one write. If that fails, go one by one to find the start at fault.

    `starts` is keyed by each start's position in the input, and `count` is the number of instances
    started before this batch. Both numbers are for error messages.
    """
    owned = owns_transaction(using)

    def one_by_one() -> list[TurnResult]:
        results = []
        for number, (definition, checked) in starts.items():
            with _numbering_errors(number, count):
                results.append(first.begin(using, definition, checked, owned=owned, defer=True))
        return [started.result for started in results if started.result]

    together = partial(first.begin_together, using, starts.values(), owned=owned)
    try:
        return transact(using, together)
    except (IntegrityError, InvalidInput, StartsPaused):
        # A key is taken, a lane's key is bad, or starts are paused. Find the first start refused.
        return transact(using, one_by_one)


@contextmanager
def _numbering_errors(number: int, count: int) -> Iterator[None]:
    """Add to an error's message which start it is about, and how many were started before."""
    try:
        yield
    except OrchestraError as error:
        error.args = (f"Start number {number:,}: {error} Instances started before: {count:,}.",)
        raise
