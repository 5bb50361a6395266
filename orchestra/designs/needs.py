"""What a blueprint needs of its toolbox, and the site's code may lack."""

from collections.abc import Iterator

from orchestra.core.graph import facts_used
from orchestra.core.values.mistakes import show
from orchestra.definition.catalogue import catalogue
from orchestra.designs import blueprint as parts
from orchestra.designs import steps, tables
from orchestra.designs.assembly import origin_of
from orchestra.designs.building import assemble
from orchestra.designs.setting import Setting
from orchestra.models import Design, Release


def lacking_tools(setting: Setting) -> list[str]:
    """Name the steps, the ways to find people and the workflows that the toolbox does not offer."""
    toolbox = setting.toolbox
    nodes = setting.blueprint.nodes
    tools = {node.tool for node in nodes if isinstance(node, parts.Step)} - {"", *toolbox._steps}
    functions = {name for who in setting.all_people for name in who.functions}
    calls = {node.workflow for node in nodes if isinstance(node, parts.Call)} - {""}
    return sorted(tools | (functions - toolbox._people.keys()) | (calls - set(toolbox._calls)))


def lacking_facts(setting: Setting) -> list[str]:
    """Name the facts that a blueprint reads, and that the toolbox does not offer."""
    paths = {path for who in setting.all_people for path in who.fields}
    paths |= {getattr(node, "each", "") for node in setting.blueprint.nodes}
    grids = map(tables.grid_of, setting.blueprint.nodes)
    paths |= {column.key for grid in grids for column in grid.inputs}
    used = {path.removeprefix("facts.") for path in paths if path.startswith("facts.")}
    built = assemble(setting.name, setting.blueprint, setting.toolbox).definition(setting.tenant)
    used |= {name for _, name in facts_used.everywhere(built.graph_as_written.document.dump())}
    return sorted(used - set(built.facts.declared))


def lacking(design: Design, release: Release) -> str:
    """List in words all that a release needs and its toolbox lacks, or return ""."""
    setting = Setting.of(design, release.blueprint)
    return ", ".join(map(show, [*lacking_tools(setting), *lacking_facts(setting)]))


def function_at(setting: Setting, node: str, role: str) -> str:
    """Name the function that a node of the graph has in a role, and that the toolbox lacks."""
    toolbox = setting.toolbox
    of_it = f"of the toolbox {toolbox.name!r}"
    origin = setting.blueprint.by_id.get(origin_of(node))
    if isinstance(origin, parts.Step):
        is_there = origin.tool in toolbox._steps
        step = f"the step {origin.tool!r} {of_it}"
        return f"{role}= on {step}" if is_there else step
    people = origin.people_settings().values() if origin else ()
    if names := sorted({name for who in people for name in who.functions} - toolbox._people.keys()):
        return f"the people function {' and '.join(map(repr, names))} {of_it}"
    return f"a function {of_it} for {node!r}"


def refused_settings(setting: Setting) -> Iterator[str]:
    """Name each step whose form no longer accepts the settings that a blueprint has for it."""
    tools = setting.toolbox._steps
    for node in setting.blueprint.nodes:
        if not isinstance(node, parts.Step) or node.tool not in tools:
            continue
        if errors := steps.errors_in(tools[node.tool], setting.tenant, node.settings):
            yield f"a form for the step {node.tool!r} that takes their settings ({errors[0]})"


def undefined_workflows(setting: Setting) -> list[str]:
    """Name the workflows that a blueprint calls, and that could not be started."""
    calls = {node.workflow for node in setting.blueprint.nodes if isinstance(node, parts.Call)}
    undefined = {name for name in calls if not catalogue.current(name, setting.tenant)}
    if undefined and setting.directory.serves_all_tenants:  # Each tenant may have its own.
        undefined -= set(catalogue.names(None))
    return sorted(undefined)
