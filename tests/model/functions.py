"""The function of a plan's block, which makes the calls that the block lists."""

from datetime import timedelta

from orchestra.exceptions import StepError
from tests.model.plans import MESSAGES


def function_of(block, nodes):
    """`nodes` has the node of each block that the function calls, by name."""
    steps = {one.name for one in block.called if one.kind == "step" and "items" not in one.options}

    def make(ctx, name):
        if name == "sleep":
            return ctx.sleep(timedelta(hours=3))
        if name in MESSAGES:
            return ctx.receive(name)
        return ctx.run(nodes[name]) if name in steps else ctx.ask(nodes[name])

    async def follow(ctx, statements):
        for how, *names in statements:
            if how == "all":
                await ctx.all(make(ctx, name) for name in names)
            elif how == "first":
                await ctx.first(*(make(ctx, name) for name in names))
            elif how == "start":
                ctx.start(make(ctx, *names))
            elif how == "await" or ctx.changed(how):
                await make(ctx, *names)

    async def function(ctx):
        try:
            await follow(ctx, block.options["body"])
        except StepError:
            if not block.options["catches"]:
                raise
        finally:
            await follow(ctx, block.options["at_last"])

    return function
