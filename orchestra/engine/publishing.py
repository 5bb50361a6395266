"""Publishing a design, rolling it back or forward, and retiring it."""

from collections.abc import Collection
from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from orchestra.core.graph.document import version_of_release
from orchestra.core.kernel.delta import Author
from orchestra.core.values.mistakes import show
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.engine import arguments
from orchestra.engine.acting import refresh
from orchestra.engine.arguments import MAX_REASON, By
from orchestra.exceptions import Conflict, DefinitionError, InvalidInput, NotFound
from orchestra.models import Design, Release
from orchestra.models.design import DesignEvent
from orchestra.models.fields import new_id
from orchestra.store import designs
from orchestra.store.database import alias, transact
from orchestra.tracing import traced


@traced
def publish(
    design: Design,
    *,
    note: str = "",
    despite_trials: bool | Collection[str] = False,
    by: By = None,
    reason: str = "",
) -> Release:
    """Publish the draft that `design` holds, so that new instances start on it from now on.

    If the stored draft has changed since `design` was read, nothing is published. If it is what is
    active already, that release is returned. A saved trial that ends elsewhere raises `Conflict`,
    unless `despite_trials` is True or has that trial's name.
    """
    # A site that designs nothing never loads these.
    from orchestra.designs import drafts  # noqa: PLC0415
    from orchestra.designs.building import assemble  # noqa: PLC0415
    from orchestra.designs.setting import Setting  # noqa: PLC0415
    from orchestra.engine.trials import saved  # noqa: PLC0415

    _check_type(design, Design)
    who = arguments.author(by, reason)
    note = arguments.text("note", note, MAX_REASON)
    using = alias()
    drafts.check_name(design.name)
    setting = Setting.of(design)
    if errors := _errors_of(design, design.draft):
        raise DefinitionError(f"{design.name} cannot be published. {errors}")
    # They run before the design is locked, so that they hold up no other author.
    failed = [verdict for verdict in saved.run_all(design, setting) if verdict.problem]

    def add_and_activate() -> Release:
        locked = designs.lock(using, design.pk)
        if locked.draft != design.draft:
            raise drafts.Stale
        active = locked.release
        if active and active.blueprint == locked.draft and not locked.retired:
            return active
        failed_trials = saved.acknowledged(failed, despite_trials)
        if active and active.blueprint == locked.draft:
            _activate(using, locked, active, who, failed_trials=failed_trials)
            return active
        id = new_id()
        assembly = assemble(design.name, setting.blueprint, setting.toolbox)
        definition = assembly.definition(design.tenant, version_of_release(id))
        release = designs.add_release(using, id, locked, definition, note, who)
        designs.activate(using, locked, release, definition)
        designs.record(
            using, locked, DesignEvent.Kind.PUBLISHED, id, who, failed_trials=failed_trials
        )
        return release

    release = transact(using, add_and_activate)
    refresh(using, design)
    return release


@traced
def activate(release: Release, *, by: By = None, reason: str = "") -> None:
    """Have new instances start on a release, earlier or later. That also ends a retirement."""
    _check_type(release, Release)
    who = arguments.author(by, reason)
    using = alias()

    def lock_and_activate() -> None:
        _activate(using, designs.lock(using, release.design_id), release, who)

    transact(using, lock_and_activate)
    if Release.design.is_cached(release):
        refresh(using, release.design)


@traced
def retire(design: Design, *, by: By = None, reason: str = "") -> None:
    """Refuse new instances of a design. Those that are live go on."""
    _check_type(design, Design)
    who = arguments.author(by, reason)
    using = alias()
    transact(using, partial(_retire, using, design, who))
    refresh(using, design)


def _activate(using: str, locked: Design, release: Release, who: Author, **details: Any) -> None:
    if locked.release_id == release.pk and not locked.retired:
        return
    designs.activate(using, locked, release, _definition_of(locked, release))
    designs.record(using, locked, DesignEvent.Kind.ACTIVATED, release.pk, who, **details)


def _definition_of(design: Design, release: Release) -> Definition:
    """Return a release's definition, unless that release could not be published now."""
    from orchestra.designs import needs  # noqa: PLC0415

    if (definition := catalogue.designs.definition(release.version_id)) is None:
        raise NotFound(_("The site has no toolbox “%s”.") % design.toolbox)
    if lacking := needs.lacking(design, release):
        raise Conflict(_("That release needs what the site no longer offers: %s.") % lacking)
    if errors := _errors_of(design, release.blueprint):
        raise Conflict(_("That release could not be published now. %s") % errors)
    return definition


def _errors_of(design: Design, blueprint: str) -> str:
    """List what blocks publishing a blueprint, a line for each, or return ""."""
    from orchestra.designs import problems  # noqa: PLC0415
    from orchestra.designs.setting import Setting  # noqa: PLC0415

    setting = Setting.of(design, blueprint)
    nodes = setting.shape.nodes
    errors = (problem for problem in problems.of(setting) if problem.is_error)
    return "\n".join(f"{nodes[error.node].label or error.node}: {error.text}" for error in errors)


def _retire(using: str, design: Design, who: Author) -> None:
    locked = designs.lock(using, design.pk)
    if locked.release_id is None:
        raise Conflict(_("A design that has never been published cannot be retired."))
    if not locked.retired:
        designs.retire(using, locked)
        designs.record(using, locked, DesignEvent.Kind.RETIRED, locked.release_id, who)


def _check_type(given: object, model: type[Design] | type[Release]) -> None:
    if not isinstance(given, model) or given._state.adding:
        raise InvalidInput(f"Expected a saved {model.__name__}, but got {show(given)}.")
