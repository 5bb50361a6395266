"""How a called workflow ended. It is published by itself, so its ends may have changed."""

from collections.abc import Callable, Iterator
from typing import Any

from orchestra.designs import tables
from orchestra.designs.blueprint import Blueprint, Call
from orchestra.models import Instance
from orchestra.store import versions
from orchestra.store.database import alias


def end_reached(blueprint: Blueprint, call: Call) -> Callable[[Any], str]:
    """Return the output of a call that gives the id of the end at which the child finished.

    It fails if the child lacks an end that is tested, since another end may have taken its place.
    """

    def output(ctx: Any) -> str:
        end = str(ctx.instance.end_node)  # An output sees the caller, with the child's end.
        tested = set(_tested_ends(blueprint, call))
        if tested and end not in tested:
            children = Instance.objects.using(alias()).values_list("workflow", "version_id")
            workflow, version = children.get(pk=ctx._token.child_id)
            # In a trial the child is a stand-in, with a name and ends of its own.
            if workflow == call.workflow and tested - versions.load(alias(), version).nodes.keys():
                raise LookupError(f"{workflow!r} no longer has an end that this design tests.")
        return end

    return output


def _tested_ends(blueprint: Blueprint, call: Call) -> Iterator[str]:
    for node in blueprint.nodes:
        rows = (row for exit in node.exits for row in exit.condition.rows if row.field == call.id)
        yield from (row.value for row in rows if row.comparison in ("is", "is_not"))
        grid = tables.grid_of(node)
        for place, column in enumerate(grid.inputs):
            if column.key == call.id:
                options = (option for row in grid.rows for option in row.tests[place].options)
                yield from (option for option in options if isinstance(option, str))
