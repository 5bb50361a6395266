"""Storing a workflow's document at its first use, and reading old ones back."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Max, Q, QuerySet
from django.utils import timezone, translation
from pydantic import ValidationError

from orchestra.core.graph.document import FORMAT, Document, is_release
from orchestra.core.graph.fingerprints import Fingerprints
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs import TaskSpec, WaitSpec
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.incidents import ROLLOUT
from orchestra.core.kernel.vocabulary import IncidentKind
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.models import WorkflowVersion, presentation
from orchestra.store import django_internals
from orchestra.store.database import chunks, write_alone
from orchestra.store.sql.table import Columns
from orchestra.store.transitions import StatusTransitions

_FORM_REMOVED_AT = "form_removed_at"  # Beside the roles of a node, in a version's `bindings`.
_ALWAYS = datetime(9000, 1, 1, tzinfo=UTC)  # Short of the maximum, so that any zone can show it.

MAX_CACHED = 1_000  # Graphs. Then the caches are emptied, and fill again with what is in use.
_graphs: dict[str, Graph] = {}
_committed: set[tuple[str, str]] = set()
_older: set[tuple[str, str | None, str]] = set()  # An alias, our own version, and an older one.
_described: set[tuple[str, Definition]] = set()


def store(using: str, graph: Graph) -> None:
    """Insert a version's row if it has none, with the next number of its workflow."""
    if graph.document.release:  # Its row was inserted when it was published.
        return
    _limit_caches()
    _graphs.setdefault(graph.version, graph)
    if (using, graph.version) in _committed:
        return
    versions = WorkflowVersion.objects.using(using)
    while not versions.filter(pk=graph.version).exists():
        row = next_row(using, graph, catalogue.for_graph(graph))
        try:
            with transaction.atomic(using=using):
                StatusTransitions(using).insert(WorkflowVersion, [row])
        except IntegrityError:
            # Go round again only if we can see who took the hash or the number.
            has_the_number = Q(name=graph.name, tenant="", number=row["number"])
            if not versions.filter(has_the_number | Q(pk=graph.version)).exists():
                raise

    def remember() -> None:
        # A test may run commit hooks inside a transaction that it then rolls back.
        if not django_internals.is_in_transaction(using):
            _committed.add((using, graph.version))
            if definition := catalogue.in_code(graph.name):
                describe_deployed(using, [definition])  # A site with only tasks may run no sweep.

    transaction.on_commit(remember, using=using)


def next_row(using: str, graph: Graph, definition: Definition | None) -> Columns:
    """Return the row of a version that has none yet, with its workflow's next number."""
    row: Columns = {"name": graph.name, "tenant": definition.tenant if definition else ""}
    earlier = WorkflowVersion.objects.using(using).filter(**row)
    row["number"] = (earlier.aggregate(last=Max("number"))["last"] or 0) + 1
    row |= {"hash": graph.version, "document": graph.document.dump(), "created_at": timezone.now()}
    return row | _description(graph, definition)


def _description(graph: Graph, definition: Definition | None) -> Columns:
    """Return the labels and function fingerprints that are stored beside a version's document.

    They are used once the version's code has gone.
    """
    with translation.override(settings.LANGUAGE_CODE):
        return presentation.to_store(graph, definition) | {"bindings": graph.fingerprints}


def describe_deployed(using: str, definitions: list[Definition]) -> None:
    """Bring the rows of this process's own versions up to date with its code, once.

    Labels, sharing, forms and functions can all change with no new version.
    """
    pending = {
        definition.graph.version: definition
        for definition in definitions
        if not definition.problems and (using, definition) not in _described
    }
    rows = WorkflowVersion.objects.using(using).values("pk", "labels", "in_the_inbox", "bindings")
    for row in (row for chunk in chunks(pending) for row in rows.filter(pk__in=chunk)):
        version = row["pk"]
        definition = pending[version]
        today = _description(definition.graph, definition)
        today["bindings"] = _with_lost_forms(definition, row["bindings"] or {})
        if today | {"pk": version} != row:
            write_alone(
                using, partial(StatusTransitions(using).note, WorkflowVersion, version, today)
            )
        if not django_internals.is_in_transaction(using):  # Or else the write may be rolled back.
            _described.add((using, definition))


def _with_lost_forms(definition: Definition, stored: Fingerprints) -> Fingerprints:
    """Return the current code's fingerprints, plus the stored record of any form now unbound."""
    found = dict(definition.graph.fingerprints)
    for node, roles in stored.items():
        if definition.graph.fingerprint(node, "form") is None:
            found[node] = found.get(node, {}) | _lost_form(definition, node, roles)
    return {node: roles for node, roles in found.items() if roles}


def _lost_form(definition: Definition, node: str, stored: dict[str, str]) -> dict[str, str]:
    """Return what to store about a node's form, when the current code binds none to the node.

    If the form was removed on purpose, the result has the time of removal. Otherwise, as when the
    workflow's file still names the form, the result is the stored record.
    """
    is_still_named = (node, "form") in definition.gaps
    if "form" in stored and not is_still_named:
        return {_FORM_REMOVED_AT: definition.defined_at.isoformat()}
    return {key: stored[key] for key in ("form", _FORM_REMOVED_AT) if key in stored}


def form_needed_until(using: str, graph: Graph, node: str) -> datetime | None:
    """For a task or a wait with no form in the current code, say which instances still need one.

    Return the time before which those instances were started, or None if none needs a form. The
    form of a task in a BPMN file is not in the document, so the version's row is read.
    """
    task = graph.nodes.get(node)
    if not isinstance(task, TaskSpec | WaitSpec):
        return None
    if task.form:
        return _ALWAYS
    definition = catalogue.for_graph(graph)
    is_todays = definition is not None and definition.is_version(graph)
    # A workflow that is not from a BPMN file has its forms in the document, which names none here.
    if definition and is_todays and definition.picture is None:
        return None
    rows = WorkflowVersion.objects.using(using).filter(pk=graph.version)
    # The version was stored before fingerprints were recorded.
    if (stored := rows.values_list("bindings", flat=True).get()) is None:
        had_one = isinstance(task, TaskSpec) and _may_have_had_a_form(definition, task)
        return _ALWAYS if had_one else None
    roles = stored.get(node, {})
    if definition and is_todays:
        roles = _lost_form(definition, node, roles)
    if "form" in roles:
        return _ALWAYS
    return datetime.fromisoformat(roles[_FORM_REMOVED_AT]) if _FORM_REMOVED_AT in roles else None


def _may_have_had_a_form(definition: Definition | None, task: TaskSpec) -> bool:
    """Guess whether a task had a form, for a version stored before fingerprints were recorded."""
    if definition is None:
        return not task.outcomes
    has_forms = any(role == "form" for _, role in definition.bindings)
    return definition.picture is not None and has_forms and task.id not in definition.nodes


def open_to(using: str, workflow: str, tenant: str) -> QuerySet[WorkflowVersion]:
    """List the versions that a tenant's instances can be on: its own and the shared ones."""
    return WorkflowVersion.objects.using(using).filter(name=workflow, tenant__in={"", tenant})


def load(using: str, version: str) -> Graph:
    """Return the graph of the version with this hash, from the cache if possible."""
    if (graph := _graphs.get(version)) is None:
        # The catalogue has a cache of its own for releases, which may be very many.
        if is_release(version) and (definition := catalogue.designs.definition(version)):
            return definition.graph
        _limit_caches()
        graph = _graphs[version] = read(WorkflowVersion.objects.using(using).get(pk=version))
    return graph


def load_if_readable(using: str, version: str) -> Graph | None:
    """Return a version's graph, or None if a newer release stored it in a newer format."""
    try:
        return load(using, version)
    except Fault:
        return None


def read(version: WorkflowVersion) -> Graph:
    """Parse a stored version. Raise a `deployment` fault if its format cannot be read."""
    try:
        return Graph(Document.model_validate(version.document), version.bindings)
    except ValidationError:
        message = (
            f"{version} was stored by a newer orchestra, in format "
            f"{version.document.get('format')}; this one reads {FORMAT}. Upgrade, then retry."
        )
        raise Fault(kind=IncidentKind.DEPLOYMENT, message=message) from None


def newer_since(using: str, workflow: str, version: str) -> datetime | None:
    """Return when a version was first used if it is newer than this process's, or else None."""
    # Every process has every release, so only the format of one can be newer.
    if is_release(version) and load_if_readable(using, version):
        return None
    definition = catalogue.in_code(workflow)
    own = definition.version if definition else None
    if own == version or (using, own, version) in _older:
        return None
    rows = WorkflowVersion.objects.using(using).filter(pk__in=[version, own or version])
    found = {hash: (n, at) for hash, n, at in rows.values_list("hash", "number", "created_at")}
    number, first_used = found[version]
    if load_if_readable(using, version) is None:
        return first_used  # A newer release stored it.
    # A version that has never been used here may be newer than all that have.
    if own is None or (own in found and found[own][0] < number):
        return first_used
    if not django_internals.is_in_transaction(using):  # Or else the rows may be rolled back.
        _older.add((using, own, version))
    return None


def is_rolling_out(using: str, workflow: str, version: str) -> bool:
    """Say whether a version is newer than this process's, and has only just come into use.

    After `ROLLOUT` that deploy is taken to have been rolled back.
    """
    since = newer_since(using, workflow, version)
    return since is not None and timezone.now() < since + ROLLOUT


def _limit_caches() -> None:
    """Keep the caches bounded. They all grow with the number of versions that are in use."""
    if len(_graphs) >= MAX_CACHED:
        forget()


def forget(**signal: Any) -> None:
    """Empty the caches, as after a flush or a migration, which may have removed the rows."""
    _committed.clear()
    _older.clear()
    _described.clear()
    _graphs.clear()
    presentation.forget()
