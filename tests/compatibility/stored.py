"""The workflow behind `release_1.json`. A later release adds a dump; it never changes one."""

from datetime import date
from decimal import Decimal

from orchestra import ForEach, Lane, Workflow, engine, resource
from tests.helpers import DAY, signal

VARIABLES = {"price": Decimal("9.50"), "day": date(2030, 1, 1), "$own": [1.5, None, "ü"]}


def define(log, broken=False):
    @resource("box")
    class Box:
        def acquire(self, key):
            return {"box": 1}

        def release(self, key, handle):
            log.append(f"released {handle}")

    def fragile(ctx):
        assert not broken

    child = Workflow("child", replace=True)
    child.begin.then(child.receive("reply", "reply"))
    flow = Workflow(
        "stored",
        variables=VARIABLES,
        lane=Lane(3),
        timeout=DAY * 30,
        cleanup_allowance=DAY,
        replace=True,
    )
    take = flow.step(
        lambda ctx: ctx.acquire(Box),
        id="take",
        background=True,
        compensate=lambda ctx: log.append("undone"),
    )
    votes = flow.task("vote", for_each=ForEach("[1, 2]", concurrency=1), into="votes")
    branches = [votes, flow.wait("wait"), flow.timer("timer", after=DAY), flow.call("call", child)]
    branches += [flow.step(fragile), flow.condition("condition", "defined(votes)")]
    flow.begin.then(take).then(*branches).then(flow.parallel("join")).then(flow.end("done"))
    votes.after(DAY * 20)
    flow.cleanup.then(flow.wait("tidy"))


def play(workflows):
    """Leave instances waiting, at a join, in an incident, suspended, in cleanup and queued."""
    define([], broken=True)
    running, suspended, closing, _ = (engine.start("stored") for _ in range(4))
    workflows.drain()
    signal(running, "wait")
    engine.suspend(suspended)
    engine.cancel(closing)
    engine.send("unheard", variables=VARIABLES)
    workflows.drain()
