"""The one place to ask which workflows exist, and how each is defined today.

A workflow is declared in the site's code, or designed in the admin. Code comes first, and asking
about it takes no query. A design belongs to one tenant or is shared, and each of its instances
stays on the release that the instance's version names.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from orchestra.core.graph.document import is_release
from orchestra.core.graph.graph import Graph
from orchestra.core.values.masking import is_secret
from orchestra.core.values.mistakes import show, suggest
from orchestra.definition.definitions import Definition
from orchestra.definition.registry import Registry, registry
from orchestra.definition.toolbox import toolboxes
from orchestra.exceptions import NotFound


class Retired(NotFound):
    """A design takes no new instances."""


class Published(NamedTuple):
    """What a design's row says of its active release, so that listing designs loads no release."""

    name: str
    tenant: str
    label: str
    version: str
    toolbox: str
    is_retired: bool
    has_start_form: bool
    starts: list[str]  # The messages that start it.


class Designs(Protocol):
    """The published designs, which are in the database."""

    def published(self, tenant: str, name: str | None = None) -> list[Published]:
        """List a tenant's own designs, and the shared ones that those have not taken over."""

    def labels(self, tenant: str | None) -> dict[str, str]:
        """Give the label of each design by name: for one tenant, or with None for all."""

    def definition(self, version: str) -> Definition | None:
        """Return a release's definition, or None if this process's code lacks its toolbox."""


class Named(Protocol):
    """A `Workflow` or a `Design`, where a verb takes either that or its name."""

    name: str


class OfAWorkflow(Protocol):
    """An instance, as a row or as the kernel holds it."""

    workflow: str
    version_id: Any


class Catalogue:
    designs: Designs  # The app sets this once the models are loaded.

    def __init__(self, code: Registry) -> None:
        self._code = code
        # Gives by name the workflows that only the engine starts: those of Django's tasks. They are
        # in no list, and `find` does not give them, so that no user can start one.
        self.unlisted: Callable[[str], Definition | None] = lambda name: None
        # Names those of them whose tasks this process has imported.
        self.unlisted_names: Callable[[], set[str]] = set
        # Imports a task by its path or its workflow's name, and gives that name as it is today.
        self.resolve_unlisted: Callable[[str], str | None] = lambda name: None

    def in_code(self, name: str) -> Definition | None:
        """Return the definition that this process's code has under a name, or None."""
        return self._code.definition(name) or self.unlisted(name)

    def all_in_code(self) -> list[Definition]:
        """List the workflows that the code declares, in the order of their names."""
        return [self._code[name].definition for name in sorted(self._code)]

    def names_in_code(self) -> list[str]:
        return sorted(self._code)

    def current(self, name: str, tenant: str = "") -> Definition | None:
        """Return the definition that a tenant's new instance would get, or None if it has none."""
        if definition := self.in_code(name):
            return definition
        active = self._active(tenant, name)
        return self.designs.definition(active[0].version) if active else None

    def current_version(self, name: str, tenant: str = "") -> str | None:
        """Return the version of what `current` gives, without loading a release."""
        if definition := self.in_code(name):
            return definition.version
        return next((design.version for design in self._active(tenant, name)), None)

    def find(
        self, workflow: Named | str, tenant: str = "", *, even_if_retired: bool = False
    ) -> Definition:
        """Like `current`, for a name that a user gave. Raises `NotFound`, with the reason."""
        name = getattr(workflow, "name", workflow)
        if isinstance(name, str) and (definition := self._code.definition(name)):
            return definition
        if (owner := getattr(workflow, "tenant", "")) not in ("", tenant):
            raise NotFound(f"The design {show(name)} belongs to {show(owner)}. Pass that tenant=.")
        for design in self.designs.published(tenant, name) if isinstance(name, str) else ():
            if design.is_retired and not even_if_retired:
                raise Retired(f"The workflow {name!r} is retired, and takes no new instances.")
            if definition := self.designs.definition(design.version):
                return definition
            raise NotFound(f"{name!r} needs the toolbox {design.toolbox!r}. Deploy it.")
        raise NotFound(f"There is no workflow {show(name)}. {suggest(name, self.names(tenant))}")

    def for_version(self, workflow: str, version: str | None) -> Definition | None:
        """Return the definition that supplies a version's functions, forms and labels.

        A release supplies its own. For any other version it is today's code, whose graph may be
        newer.
        """
        if version and is_release(version):
            return self.designs.definition(version)
        return self.in_code(workflow)

    def for_instance(self, instance: OfAWorkflow) -> Definition | None:
        return self.for_version(instance.workflow, instance.version_id)

    def for_graph(self, graph: Graph) -> Definition | None:
        return self.for_version(graph.name, graph.document.release)

    def all(self, tenant: str) -> list[Definition]:
        """List the definitions that a tenant can start, in the order of their names."""
        designed = (self.designs.definition(design.version) for design in self._active(tenant))
        found = [*self.all_in_code(), *filter(None, designed)]
        return sorted(found, key=lambda definition: definition.name)

    def names(self, tenant: str | None) -> list[str]:
        """Name one tenant's workflows, or with None those of all tenants."""
        return sorted({*self._code, *self.designs.labels(tenant)})

    def has_start_forms(self, tenant: str) -> bool:
        """Say whether any of a tenant's workflows can be started from the inbox."""
        if any(definition.requests.start_form for definition in self.all_in_code()):
            return True
        return any(design.has_start_form for design in self._active(tenant))

    def started_by(self, message: str, tenant: str) -> list[str]:
        """Name a tenant's workflows that begin on a message, those in code first.

        Only a design with one of the site's own toolboxes may begin on a message. So a site that
        declares no toolbox pays no query here.
        """
        designs = self._active(tenant) if toolboxes else []
        designed = [design.name for design in designs if message in design.starts]
        return self.started_in_code_by(message) + designed

    def started_in_code_by(self, message: str) -> list[str]:
        return [one.name for one in self.all_in_code() if message in one.graph_as_written.starts]

    def _active(self, tenant: str, name: str | None = None) -> list[Published]:
        """List the designs that take a tenant's starts."""
        designs = self.designs.published(tenant, name)
        return [one for one in designs if not one.is_retired and one.name not in self._code]

    def message_has_secret_key(self, message: str) -> bool:
        """Say whether a message's key must be masked when it is shown.

        It must if any workflow sends or awaits the message with a key from a secret variable. A
        design that would do so cannot be published.
        """
        return any(message in definition.secret_messages for definition in self.all_in_code())

    def lane_has_secret_key(self, lane_name: str) -> bool:
        """Say whether any workflow takes this lane's key from a variable that is masked."""
        return any(
            (lane.name or definition.name) == lane_name and is_secret(lane.key)
            for definition in self.all_in_code()
            if (lane := definition.lane) and isinstance(lane.key, str)
        )


catalogue = Catalogue(registry)


class WorkflowLabels:
    """Gives workflows' labels by name, as one tenant knows them, or with None as all do.

    The designs are read once, and only if a name is not in the code.
    """

    def __init__(self, tenant: str | None) -> None:
        self._tenant = tenant

    def __getitem__(self, name: str) -> str:
        """Return a workflow's label, or its name if the workflow is no longer defined."""
        definition = catalogue.in_code(name)
        return str(definition.label) if definition else self._of_designs.get(name, name)

    @cached_property
    def _of_designs(self) -> dict[str, str]:
        return catalogue.designs.labels(self._tenant)
