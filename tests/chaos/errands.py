"""A function that books, waits and always tidies up. Its second release changes its calls."""

from contextlib import suppress

from orchestra import Workflow
from orchestra.exceptions import StepError
from tests.chaos.models import Stride
from tests.chaos.trips import DEPLOYED

ROUNDS = 3


def stride(ctx, name, padding=""):
    """Note a run. An inline step's note commits only with the call's result."""
    Stride.objects.create(instance=ctx.instance.pk, name=name, key=ctx.idempotency_key)
    if name == "refused":
        raise StepError("refused")
    return name


def define():
    second = DEPLOYED.exists()
    flow = Workflow("errand", replace=True)
    near, far = flow.step(stride, id="near"), flow.step(stride, id="far", background=True)
    sign = flow.task("sign")

    async def leg(ctx, number):
        # So large an argument is not stored, and a worker gets it by a replay.
        return [
            await ctx.run(far, f"far {number}", "x" * 5_000),
            await ctx.run(near, f"near {number}"),
        ]

    @flow.function(into="strides")
    async def errand(ctx):
        try:
            await ctx.run(near, "began")
            if second and ctx.changed("insured"):
                await ctx.run(far, "inserted")
            if not (second and ctx.changed("no refusal")):
                with suppress(StepError):
                    await ctx.run(far, "refused")
            for name in ("b", "a") if second and ctx.changed("swapped") else ("a", "b"):
                await ctx.run(far, name)
            strides = await ctx.all(leg(ctx, number) for number in range(ROUNDS))
            await ctx.first(ctx.ask(sign), ctx.sleep("PT0.5S"))
            return strides
        finally:
            await ctx.run(near, "tidied")

    flow.begin.then(errand)
