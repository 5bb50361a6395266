"""The workflows behind `release_1_everything.json`, which holds every memo key, node kind and role.

`play` made the dump and `finish` made `release_1_endings.json`, both with release 1's own code.
"""

from contextlib import suppress

from orchestra import ForEach, Lane, Quorum, Retry, Workflow, engine, resource
from orchestra.exceptions import Conflict, StepError
from orchestra.models import Incident, Instance, Task, Token
from orchestra.workers.sweeps import SWEEPS, runner
from tests import jobs
from tests.helpers import DAY, HOUR, incident, signal, signal_item


class Site:
    """Defines the workflows. Their steps write to `log`, and some fail while `broken`."""

    def __init__(self, broken=False):
        self.broken, self.log = broken, []
        for name in dir(self):
            if name.startswith("define_"):
                getattr(self, name)(Workflow(name.removeprefix("define_"), **OPTIONS.get(name, {})))

    def writer(self, text, fragile=False):
        def write(ctx):
            assert not (fragile and self.broken)
            seen = [ctx.result, ctx.cause, ctx.error and ctx.error.code, ctx.task and ctx.task.node]
            self.log.append(f"{ctx.instance.workflow}: {text} {seen} {sorted(ctx.locals.items())}")
            return {text: "done"}

        return write

    def step(self, flow, id, fragile=False, **options):
        return flow.step(self.writer(id, fragile), id=id, **options)

    def undoable(self, flow, id, **options):
        return self.step(flow, id, compensate=self.writer(f"undo {id}", fragile=True), **options)

    def define_timers(self, flow):
        review = flow.task("review", claim_timeout=DAY, outcomes=["yes"])
        flow.begin.then(review).then(flow.timer("rest", after=DAY * 2)).then(flow.end("done"))
        review.every(DAY, times=4).then(flow.wait("remind")).then(self.step(flow, "reminded"))
        review.after(DAY * 40, anchor="node").then(flow.end("late"))
        review.after(HOUR, anchor="instance", interrupt=False).then(self.step(flow, "early"))

    def define_interrupted(self, flow):
        inner = flow.scope("inner")
        hold = inner.wait("hold")
        inner.begin.then(hold)
        hold.after(DAY * 40, anchor="node")
        hold.after(HOUR, anchor="instance", interrupt=False)
        inner.during.after(HOUR * 2).then(inner.wait("instead"))
        outer = flow.wait("outer")
        flow.begin.then(outer)
        flow.during.after(HOUR * 3).then(inner)
        flow.during.on_error().then(flow.end("caught"))

    def define_votes(self, flow):
        count = flow.join("count", Quorum(2, outcome="yes", rest="ignore"))
        voters = [flow.wait(id, outcomes=["yes", "no"]) for id in "abc"]
        flow.begin.then(*voters).then(count).then(self.step(flow, "counted"))
        each = ForEach("[1, 2, 3]", until=Quorum(1, rest="ignore"), concurrency=2)
        flow.begin.then(flow.wait("poll", for_each=each, into="polled"))

    def define_items(self, flow):
        def check(ctx):
            assert not (self.broken and ctx.locals["item"] < 3)
            return ctx.locals["item"] * 10

        each = ForEach("[1, 2, 3]")
        flow.begin.then(flow.assign("note", {"note": "'kept'"}, local=True)).then(
            flow.step(check, for_each=each, into="checked")
        )

    def define_scoped(self, flow):
        inner = flow.scope("inner", into="inside", private=True)
        mine = inner.assign("mine", {"mine": "1"}, local=True)
        inner.begin.then(mine, self.step(inner, "writes"))
        inner.begin.then(inner.wait("hold")).then(inner.escalate("tell", "news"))
        inner.on_escalation("news", interrupt=False).then(self.step(flow, "told"))
        inner.on_condition("defined(writes)", interrupt=False).then(self.step(flow, "seen"))
        inner.on_message("note", match="'k'", interrupt=False).then(self.step(flow, "noted"))
        flow.begin.then(inner).then(flow.send("announce", "over", broadcast=True))
        flow.begin.then(flow.condition("ready", "defined(inside)"))

    def define_racing(self, flow):
        def refuse(ctx):
            raise StepError("no", "Refused.")

        race = flow.race("race")
        flow.begin_on("race").then(flow.step(refuse)).on_error("no").then(race)
        race.then(flow.receive("reply", "reply"), flow.timer("limit", after=DAY * 40)).then(
            self.step(flow, "won")
        )

    def define_child(self, flow):
        flow.begin.then(self.step(flow, "greet")).then(flow.wait("hold"))
        flow.cleanup.then(flow.wait("tidy")).then(self.step(flow, "tidied"))

    def define_faulty(self, flow):
        flow.begin.then(flow.end("wrong", error="wrong"))

    def define_parent(self, flow):
        @resource("crate")
        class Crate:
            def acquire(_, key):
                return "crate"

            def release(_, key, handle):
                self.log.append(f"released {handle}")

        take = flow.step(lambda ctx: ctx.acquire(Crate), id="take", background=True, into="crate")
        faulty = flow.call("faulty", "faulty")
        flow.begin.then(take).then(faulty)
        faulty.on_error("wrong").then(flow.call("call", "child", outputs="all"))

    def define_saga(self, flow):
        trip = flow.scope("trip")
        trip.begin.then(self.undoable(trip, "flight"))
        trip.on_compensation().then(flow.wait("unbook")).then(self.step(flow, "unbooked"))
        pay = self.undoable(flow, "pay", background=True)
        ask = flow.wait("ask")
        flow.begin.then(self.undoable(flow, "reserve")).then(trip).then(pay).then(ask)
        ask.then(flow.compensate("undo"))

    def define_spoilt(self, flow):
        flow.begin.then(flow.wait("hold"))
        flow.cleanup.then(self.step(flow, "sweep", fragile=True), flow.wait("tidy"))

    def define_failing(self, flow):
        fragile = self.step(flow, "fragile", fragile=True, on_failure="fail")
        flow.begin.then(flow.wait("beside"), flow.timer("later", after=DAY * 3), fragile)

    def define_abandoning(self, flow):
        options = {"background": True, "timeout": DAY, "abandon": True, "retry": Retry(1)}
        flow.begin.then(self.step(flow, "long", **options))

    def define_laned(self, flow):
        flow.begin.then(flow.wait("hold"))

    def define_hurried(self, flow):
        flow.begin.then(flow.timer("past", until="'2020-01-01'")).then(self.step(flow, "after"))


OPTIONS = {
    "define_timers": {"timeout": DAY * 90, "run_timeout": DAY * 80, "cleanup_allowance": HOUR},
    "define_laned": {"lane": Lane(1)},
}


def play(workflows, user):
    site = Site(broken=True)
    timers, _, _ = (engine.start(name) for name in ("timers", "interrupted", "scoped"))
    engine.send("race")
    engine.start("laned")
    engine.start("laned", defer=True)
    _vote(engine.start("votes"), engine.start("votes"))
    items = engine.start("items")
    engine.skip(items.incidents.open().earliest("pk"))
    _, stopped = engine.start("parent"), engine.start("parent")
    workflows.advance(hours=25)
    engine.claim(timers.tasks.get(), by=user)
    engine.cancel(stopped)
    _compensate(site, workflows)
    spoilt = engine.start("spoilt")
    engine.cancel(spoilt)
    engine.cancel_branch(incident(spoilt))
    engine.start("failing")
    engine.redrive(engine.start("failing"))
    _lose_workers(workflows)
    # The last item is skipped while the instance is held, so its token has yet to go on.
    engine.suspend(items)
    engine.skip(incident(items))
    engine.start("hurried")


def _vote(undecided, decided):
    for instance in (undecided, decided):
        signal(instance, "a", "yes")
    signal(decided, "b", "yes")
    signal_item(decided, 0, answer=1)


def _compensate(site, workflows):
    """Leave sagas in a compensation's incident, and in a scope's own compensation branch."""
    for broken in (False, True):
        site.broken = broken
        cancelled, undone = engine.start("saga"), engine.start("saga")
        workflows.drain()
        engine.cancel(cancelled)
        signal(undone, "ask")
        workflows.advance(minutes=5)
    engine.start("saga")
    workflows.drain()


def _lose_workers(workflows):
    """Claim jobs and never report: a first turn, and a step that its instance then abandons."""
    engine.start("child", defer=True)
    jobs.fetch_one()
    for _ in range(2):  # SQLite doubts a lease before it counts it as lapsed.
        workflows._clock.shift(61)
        runner.run(SWEEPS["leases"])
    jobs.fetch_one()
    abandoning = engine.start("abandoning")
    jobs.fetch_one()
    engine.cancel(abandoning)


def finish(workflows):
    """Mend and answer everything, a round every three days, and say how each instance ended."""
    site = Site()
    for instance in Instance.objects.filter(status="suspended"):
        engine.resume(instance)
    for instance in Instance.objects.filter(status="failed", parent=None, successor=None):
        engine.redrive(instance)
    engine.send("note", key="k", variables={"noted_by": "mail"})
    engine.send("reply", variables={"replied": True})
    for _ in range(5):
        workflows.advance(days=3)
        for stopped in Incident.objects.open().order_by("pk"):
            engine.retry(stopped)
        for task in Task.objects.open().order_by("pk"):
            engine.complete(task, by=engine.SYSTEM)
        for token in Token.objects.live().filter(waits_for="signal").order_by("pk"):
            with suppress(Conflict):
                engine.signal(token, "yes")
    workflows.drain()
    return {
        "instances": [_ending(instance) for instance in Instance.objects.order_by("pk")],
        "log": sorted(site.log),
    }


def _ending(instance):
    events = instance.events.filter(kind__in=["node_entered", "timer_fired", "compensated"])
    return {
        "workflow": instance.workflow,
        "verdict": instance.verdict,
        "variables": instance.variables,
        "events": [f"{event.kind} {event.node}" for event in events.order_by("sequence")],
    }
