"""The functions in `release_1_2.json`. A later release must replay them from their records."""

from contextlib import suppress
from dataclasses import dataclass

from orchestra import ForEach, Retry, Workflow, engine
from orchestra.exceptions import RetryLater, StepError
from orchestra.models import Instance
from tests.helpers import HOUR, incident, signal

STORIES = (
    "refused",
    "reopened",
    "busy",
    "buggy",
    "stopped",
    "continued",
    "edited",
    "listed",
    "mended",
)


@dataclass
class Receipt:
    number: int


def define(site, edition="second"):
    flow = Workflow("errand", replace=True)
    wait = flow.wait("wait")
    if edition != "first":
        added = flow.wait("added")

    @flow.step
    def note(ctx, text: str) -> Receipt:
        return Receipt(len(text))

    @flow.step(background=True, retry=Retry(1))
    def pay(ctx, api_key: str) -> str:
        if site.broken:
            raise StepError("declined") if api_key == "declined" else OSError("Broken.")
        return api_key

    @flow.step(background=True, for_each=ForEach("[1, 2, 3]", concurrency=1))
    def count(ctx):
        number = ctx.variables["item"]
        if site.broken and number == 3:
            raise StepError("declined")
        site.log.append(f"errand counted {number}")
        return number

    each = ForEach("items", concurrency=4, result="1 / (size + extra)")

    @flow.step(background=True, retry=Retry(1), compensate=lambda ctx: None, for_each=each)
    def tally(ctx):
        item = ctx.variables["item"]
        if site.broken and item in ("dropped", "doubtful"):
            raise TimeoutError
        if site.broken and item == "declined":
            raise StepError("declined") if "go" in ctx.variables else RetryLater("PT1M")
        if site.broken and item == "slow":
            raise RetryLater(HOUR)
        return {"size": 0 if item == "unread" else 1}

    report = flow.step(lambda ctx, text: site.log.append(f"errand {text}"), id="report")

    async def refused(ctx):
        return (await ctx.all([ctx.ask(wait), ctx.run(pay, "declined")]))[1]

    async def busy(ctx):
        receipt = await ctx.run(note, "four" if ctx.changed("longer") else "")
        ctx.start(ctx.first(ctx.receive("hurry", key=1), ctx.sleep(99 * HOUR)))
        paid = await ctx.all(ctx.run(pay, "sesame") for _ in range(9))
        return receipt, set(paid), ctx.random.random() < 1

    async def buggy(ctx):
        ctx.start(ctx.receive("hurry", key=2))
        await ctx.run(note, "")
        return 1 / (not site.broken)

    async def stopped(ctx):
        try:
            await ctx.sleep(99 * HOUR)
        finally:
            await ctx.ask(wait)
            await ctx.run(report, "tidied up")

    async def continued(ctx):
        with suppress(StepError):
            await ctx.run(pay, "declined")
        ctx.continue_as_new(story="refused")

    async def edited(ctx):
        await ctx.run(note, edition)
        await ctx.ask(wait)
        receipt = await ctx.run(note, edition)
        await ctx.ask(added)
        return receipt

    async def listed(ctx):
        return (await ctx.ask(count)).results

    async def mended(ctx):
        return (await ctx.ask(tally)).results

    stories = [refused, refused, busy, buggy, stopped, continued, edited, listed, mended]

    @flow.function
    async def main(ctx, story: str):
        result = await stories[STORIES.index(story)](ctx)
        await ctx.run(report, f"{story}: {result}")

    flow.begin.then(main)


def play(site, workflows):
    define(site, "first")
    errands = {story: engine.start("errand", variables={"story": story}) for story in STORIES[:-1]}
    _repeat_items_in_every_state(workflows)
    engine.cancel(errands["stopped"])
    engine.suspend(errands["reopened"])
    engine.retry(incident(errands["reopened"]), from_call=2)
    engine.retry(incident(errands["listed"]))
    edited = errands["edited"]
    define(site, "second")
    signal(edited, "wait")
    workflows.advance(minutes=11)
    engine.skip(incident(edited))
    define(site, "third")
    signal(edited, "added")
    workflows.advance(minutes=11)
    define(site)


def _repeat_items_in_every_state(workflows):
    """After a retry, slow items keep the others from starting, so those keep their notes."""
    items = ["dropped", "unread", "doubtful", "declined"]
    errand = engine.start("errand", variables={"story": "mended", "items": items, "extra": 0})
    workflows.drain()
    engine.cancel_branch(errand.incidents.get(token__position=0))
    engine.set_variables(errand, {"go": True})
    workflows.advance(minutes=1)
    engine.retry(incident(errand), variables={"items": ["slow"] * 4 + items, "extra": 1})


def resume():
    engine.resume(Instance.objects.get(workflow="errand", status="suspended"))
