"""The catalogue's second source: published designs.

Which release is active is read from the database each time, so a publish or a rollback holds in
every process from its commit on. Only releases are cached, since they never change.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cachetools import LRUCache
from pydantic import ValidationError

from orchestra.core.kernel.faults import Fault
from orchestra.definition.catalogue import Published
from orchestra.definition.definitions import Definition
from orchestra.definition.toolbox import toolbox_named
from orchestra.exceptions import InvalidInput
from orchestra.models import Release
from orchestra.store import designs, versions
from orchestra.store.database import alias

# The cache is bounded by the size of the blueprints. Each counts as at least `MIN_SIZE` characters.
MAX_CACHED_SIZE = 6_000_000
MIN_SIZE = 3_000


class Releases:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lent: dict[str, Definition] = {}
        self._cache: LRUCache[str, tuple[Definition, int]] = LRUCache(
            MAX_CACHED_SIZE, getsizeof=lambda entry: entry[1]
        )

    def published(self, tenant: str, name: str | None = None) -> list[Published]:
        return designs.published(alias(), tenant, name)

    def labels(self, tenant: str | None) -> dict[str, str]:
        return designs.labels(alias(), tenant)

    @contextmanager
    def lending(self, definition: Definition) -> Iterator[None]:
        """Within the block, know a trial's definition by its version, which is random."""
        self._lent[definition.graph.version] = definition
        try:
            yield
        finally:
            del self._lent[definition.graph.version]

    def definition(self, version: str) -> Definition | None:
        if lent := self._lent.get(version):
            return lent
        with self._lock:
            if cached := self._cache.get(version):
                return cached[0]
        stored = Release.objects.using(alias()).select_related("design", "version")
        release = stored.defer("design__draft").filter(version=version).first()
        if release is None or (definition := definition_of(release)) is None:
            return None
        with self._lock:
            size = min(max(len(release.blueprint), MIN_SIZE), MAX_CACHED_SIZE)
            return self._cache.setdefault(version, (definition, size))[0]

    def forget(self, **signal: Any) -> None:
        with self._lock:
            self._cache.clear()


def definition_of(release: Release) -> Definition | None:
    """Bind a release's stored graph to today's toolbox.

    Return None if the toolbox has left the code, or if a newer orchestra published the release.
    """
    # A site that designs nothing never loads these.
    from orchestra.designs import blueprint, building  # noqa: PLC0415

    design = release.design
    if (toolbox := toolbox_named(design.toolbox)) is None:
        return None
    try:
        graph = versions.read(release.version)
        built = building.assemble(design.name, blueprint.read(release.blueprint), toolbox)
    except (Fault, InvalidInput, ValidationError):
        return None
    return replace(built.definition(design.tenant, graph.version), compile=lambda: (graph, []))


releases = Releases()
