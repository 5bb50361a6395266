import asyncio
import time

from orchestra import ForEach, Limit, Workflow
from tests.benchmarks.measuring import job_begins


def nothing(ctx):
    job_begins()


def echo(ctx):
    job_begins()
    return ctx.locals["item"]


def chain(name, length, function=nothing, **options):
    node = (flow := Workflow(name)).begin
    for n in range(length):
        node = node.then(flow.step(function, id=f"s{n}", **options))
    node.then(flow.end("done"))


chain("chain", 10)
chain("background", 10, background=True)
for length in (1, 5):
    chain(f"sleepy{length}", length, lambda ctx: time.sleep(0.05), background=True)


async def asleep(ctx):
    began = time.time()
    await asyncio.sleep(1)
    return {"at": began}


chain("asleep", 1, asleep, background=True)
chain("one", 1, background=True)
chain("limited", 1, background=True, limit=Limit(concurrency=16))
chain("stamp", 1, lambda ctx: {"at": time.time()}, background=True)

mixed = Workflow("mixed")
mixed.begin.then(mixed.step(nothing, id="job", background=True)).then(
    mixed.step(nothing, id="inline")
).then(mixed.end("done"))

for width in (8, 1000):
    fork = Workflow(f"fork{width}")
    steps = [fork.step(nothing, id=f"s{n}") for n in range(width)]
    fork.begin.then(fork.parallel("split")).then(*steps).then(fork.parallel("join")).then(
        fork.end("done")
    )

for name in ("signal", "approval"):
    flow = Workflow(name)
    wait = flow.wait("wait") if name == "signal" else flow.task("wait", groups=["managers"])
    gateway = (
        flow.begin.then(flow.step(nothing, id="first")).then(wait).then(flow.choice("gateway"))
    )
    gateway.when("ok").then(flow.step(nothing, id="second")).then(flow.end("done"))
    gateway.otherwise().then(flow.end("refused"))
    if name == "approval":
        wait.after("P30D")

timer = Workflow("timer")
timer.begin.then(timer.timer("timer", after="PT0S"))

for background in (False, True):
    each = Workflow(f"each{background:d}")
    items = ForEach(lambda ctx: range(ctx.variables["n"]))
    each.begin.then(each.step(echo, for_each=items, into="results", background=background))


calling = Workflow("function")


@calling.step(background=True)
def call(ctx, transcript=()):
    job_begins()
    return "An answer of some length. " * 8


@calling.function
async def loop(ctx, calls: int, grows: bool = False, waits: bool = False):
    transcript = []
    for _ in range(calls):
        answer = await ctx.run(call, transcript)
        if grows:
            transcript.append({"role": "model", "text": answer})
    if waits:
        await ctx.sleep("P30D")


calling.begin.then(loop)
