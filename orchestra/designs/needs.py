"""What a blueprint needs of its toolbox, and the site's code may lack."""

from orchestra.core.graph import facts_used
from orchestra.core.values.mistakes import show
from orchestra.designs import blueprint as parts
from orchestra.designs.assembly import Assembly
from orchestra.designs.setting import Setting
from orchestra.models import Design, Release


def lacking_tools(setting: Setting) -> list[str]:
    """Name the steps, the ways to find people and the workflows that the toolbox does not offer."""
    toolbox = setting.toolbox
    nodes = setting.blueprint.nodes
    steps = {node.tool for node in nodes if isinstance(node, parts.Step)} - toolbox._steps.keys()
    functions = {name for who in setting.all_people for name in who.functions}
    calls = {node.workflow for node in nodes if isinstance(node, parts.Call)} - {""}
    return sorted(steps | (functions - toolbox._people.keys()) | (calls - set(toolbox._calls)))


def lacking_facts(setting: Setting) -> list[str]:
    """Name the facts that a blueprint reads, and that the toolbox does not offer."""
    paths = {path for who in setting.all_people for path in who.fields}
    paths |= {getattr(node, "each", "") for node in setting.blueprint.nodes}
    used = {path.removeprefix("facts.") for path in paths if path.startswith("facts.")}
    built = Assembly(setting.name, setting.blueprint, setting.toolbox).definition(setting.tenant)
    used |= {name for _, name in facts_used.everywhere(built.graph_as_written.document.dump())}
    return sorted(used - set(built.facts.declared))


def lacking(design: Design, release: Release) -> str:
    """List in words all that a release needs and its toolbox lacks, or return ""."""
    setting = Setting.of(design, release.blueprint)
    return ", ".join(map(show, [*lacking_tools(setting), *lacking_facts(setting)]))
