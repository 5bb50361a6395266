"""Storing a workflow's document at its first use, and reading old ones back."""

from typing import Any

from django.db import IntegrityError, connections, transaction
from django.db.models import Max
from django.utils import timezone
from pydantic import ValidationError

from orchestra.graph.document import FORMAT, Document
from orchestra.graph.graph import Graph
from orchestra.kernel.host import Fault
from orchestra.kernel.vocabulary import IncidentKind
from orchestra.models import WorkflowVersion
from orchestra.store.transitions import StatusTransitions

_graphs: dict[str, Graph] = {}
_committed: set[tuple[str, str]] = set()


def store(using: str, graph: Graph) -> None:
    _graphs.setdefault(graph.version, graph)
    if (using, graph.version) in _committed:
        return
    versions = WorkflowVersion.objects.using(using)
    while not versions.filter(pk=graph.version).exists():
        last = versions.filter(name=graph.name).aggregate(last=Max("number"))["last"] or 0
        row = {"hash": graph.version, "name": graph.name, "number": last + 1}
        row |= {"document": graph.document.dump(), "created_at": timezone.now()}
        try:
            with transaction.atomic(using=using):
                StatusTransitions(using).insert(WorkflowVersion, [row])
        except IntegrityError:
            # Go round again only if we can see who took the hash or the number.
            taken = versions.filter(name=graph.name, number=last + 1) | versions.filter(
                pk=graph.version
            )
            if not taken.exists():
                raise

    def remember() -> None:
        # A test may run commit hooks inside a transaction that it then rolls back.
        if not connections[using].in_atomic_block:
            _committed.add((using, graph.version))

    transaction.on_commit(remember, using=using)


def load(using: str, version: str) -> Graph:
    if version not in _graphs:
        _graphs[version] = read(WorkflowVersion.objects.using(using).get(pk=version))
    return _graphs[version]


def read(version: WorkflowVersion) -> Graph:
    try:
        return Graph(Document.model_validate(version.document))
    except ValidationError:
        message = (
            f"{version} was stored by a newer orchestra, in format "
            f"{version.document.get('format')}; this one reads {FORMAT}. Upgrade, then retry."
        )
        raise Fault(kind=IncidentKind.DEPLOYMENT, message=message) from None


def forget(**signal: Any) -> None:
    """A flush or a migration may have removed the rows."""
    _committed.clear()
    _graphs.clear()
