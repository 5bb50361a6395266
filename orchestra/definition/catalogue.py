"""The one place to ask which workflows exist, and how each is defined today."""

from collections.abc import Callable, Iterable
from typing import Protocol

from orchestra.core.values.masking import is_secret
from orchestra.core.values.mistakes import show, suggest
from orchestra.definition.definitions import Definition
from orchestra.definition.registry import registry
from orchestra.exceptions import NotFound


class Source(Protocol):
    """Somewhere that definitions come from."""

    def definition(self, name: str, tenant: str) -> Definition | None: ...

    def definitions(self, tenant: str | None) -> Iterable[Definition]:
        """List the definitions that a tenant has, or for None, those of all tenants."""


class Named(Protocol):
    """A `Workflow`, where a verb takes either that or its name."""

    name: str


class OfAWorkflow(Protocol):
    """An instance, as a row or as the kernel holds it."""

    workflow: str
    tenant: str


class Catalogue:
    """Answers from its sources. If two have a workflow of one name, the first source counts."""

    def __init__(self, *sources: Source) -> None:
        self._sources = sources
        # Gives by name the workflows that only the engine starts: those of Django's tasks. They are
        # in no list, and `find` does not give them, so that no user can start one.
        self.unlisted: Callable[[str], Definition | None] = lambda name: None
        # Names those of them whose tasks this process has imported.
        self.unlisted_names: Callable[[], set[str]] = set
        # Imports a task by its path or its workflow's name, and gives that name as it is today.
        self.resolve_unlisted: Callable[[str], str | None] = lambda name: None

    def current(self, name: str, tenant: str = "") -> Definition | None:
        """Return the definition that a new instance would get, or None if there is none."""
        return self._listed(name, tenant) or self.unlisted(name)

    def _listed(self, name: str, tenant: str) -> Definition | None:
        for source in self._sources:
            if definition := source.definition(name, tenant):
                return definition
        return None

    def find(self, workflow: Named | str, tenant: str = "") -> Definition:
        """Like `current`, for a name that a user gave. Raises `NotFound`, with any near miss."""
        name = getattr(workflow, "name", workflow)
        if isinstance(name, str) and (definition := self._listed(name, tenant)):
            return definition
        raise NotFound(f"There is no workflow {show(name)}. {suggest(name, self.names(tenant))}")

    def for_instance(self, instance: OfAWorkflow) -> Definition | None:
        """Return the definition that supplies an instance's functions, forms and labels.

        The definition's graph may be newer than the version that the instance runs.
        """
        return self.current(instance.workflow, instance.tenant)

    def all(self, tenant: str | None = None) -> list[Definition]:
        """List the current definitions of one tenant, or by default of all."""
        found: dict[str, Definition] = {}
        for source in self._sources:
            for definition in source.definitions(tenant):
                found.setdefault(definition.name, definition)
        return list(found.values())

    def by_name(self, tenant: str | None = None) -> dict[str, Definition]:
        """Return the current definitions, in the order of their names."""
        return dict(sorted((definition.name, definition) for definition in self.all(tenant)))

    def names(self, tenant: str | None = None) -> list[str]:
        return list(self.by_name(tenant))

    def started_by(self, message: str, tenant: str | None = None) -> list[str]:
        """Name the workflows that have a `begin_on` for a message."""
        definitions = self.all(tenant)
        return sorted(one.name for one in definitions if message in one.graph_as_written.starts)

    def scheduled(self) -> list[Definition]:
        return [definition for definition in self.all() if definition.schedule]

    def label(self, name: str) -> str:
        """Return a workflow's label, or its name if the workflow is no longer defined."""
        definition = self.current(name)
        return str(definition.label) if definition else name

    def message_has_secret_key(self, message: str) -> bool:
        """Say whether a message's key must be masked when it is shown.

        It must if any workflow sends or awaits the message with a key from a secret variable.
        """
        return any(message in definition.secret_messages for definition in self.all())

    def lane_has_secret_key(self, lane_name: str) -> bool:
        """Say whether any workflow takes this lane's key from a variable that is masked."""
        return any(
            (lane.name or definition.name) == lane_name and is_secret(lane.key)
            for definition in self.all()
            if (lane := definition.lane) and isinstance(lane.key, str)
        )


catalogue = Catalogue(registry)
