"""Finds what published designs need, and today's code lacks."""

from collections import defaultdict
from collections.abc import Iterator

from django.db.models import QuerySet

from orchestra.core.graph.functions import needed
from orchestra.definition.bindings import binding
from orchestra.definition.catalogue import catalogue
from orchestra.definition.toolbox import toolbox_named
from orchestra.models import Design, Release, WorkflowVersion

MAX_EXAMPLES = 3


def unfit(using: str) -> Iterator[str]:
    """Yield an error for each thing that new instances of designs need, and would not get."""
    active = Design.objects.using(using).filter(release__isnull=False, retired=False)
    ids = active.order_by("name", "tenant").values_list("release", flat=True)
    in_need = defaultdict(list)
    for id in ids:  # Releases may be large, so each is read alone.
        release = _releases(using).get(pk=id)
        if catalogue.in_code(release.design.name):
            yield (
                f"{name_of(release.version)} gets no new instances, since a workflow in code has "
                "taken its name. Rename that workflow, or retire the design."
            )
            continue
        for lack in dict.fromkeys(_lacks_of(release)):
            in_need[lack].append(name_of(release.version))
    for lack, names in in_need.items():
        yield (
            f"{len(names)} active release(s), such as {', '.join(names[:MAX_EXAMPLES])}, need "
            f"{lack}. Put it back, publish them without it, or retire them."
        )


def name_of(version: WorkflowVersion) -> str:
    return f"{version} of the tenant {version.tenant!r}" if version.tenant else str(version)


def why_undefined(version: WorkflowVersion) -> str:
    """Name what is missing for a release's version to have a definition."""
    design = _releases(version._state.db).get(version=version).design
    if toolbox_named(design.toolbox) is None:
        return f"the toolbox {design.toolbox!r}"
    return "the newer orchestra that published the design"


def function_at(version: WorkflowVersion, node: str, role: str) -> str:
    """Name the toolbox's function for which a node of a release's graph has no binding."""
    # A site that designs nothing never loads these.
    from orchestra.designs import needs  # noqa: PLC0415
    from orchestra.designs.setting import Setting  # noqa: PLC0415

    release = _releases(version._state.db).get(version=version)
    return needs.function_at(Setting.of_release(release), node, role)


def _lacks_of(release: Release) -> Iterator[str]:
    from orchestra.designs import needs  # noqa: PLC0415
    from orchestra.designs.setting import Setting  # noqa: PLC0415

    if (definition := catalogue.designs.definition(release.version_id)) is None:
        yield why_undefined(release.version)
        return
    setting = Setting.of_release(release)
    for node, role in needed(release.version.document):
        if binding(definition.graph, node, role) is None:
            yield needs.function_at(setting, node, role)
    for name in needs.lacking_facts(setting):
        yield f"the fact {name!r} of the toolbox {setting.toolbox.name!r}"
    yield from needs.refused_settings(setting)
    yield from (f"the workflow {name!r}" for name in needs.undefined_workflows(setting))


def _releases(using: str | None) -> QuerySet[Release]:
    releases = Release.objects.using(using).select_related("design", "version")
    return releases.defer("design__draft")
