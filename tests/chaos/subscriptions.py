"""Handlers and items that note what they read, in a workflow that continues as new."""

from orchestra import ForEach, Lane, Workflow
from orchestra.models import Instance
from tests.chaos.models import Reading

CHANGES = 3


def note(ctx, given, read):
    Reading.objects.create(
        number=ctx.variables["number"], key=ctx.idempotency_key, given=given, read=read
    )


def seat_of(ctx):
    return f"{ctx.instance.pk} {ctx.locals['item']}"


def provision(ctx):
    running = Instance.objects.filter(workflow="provision", status__in=["running", "closing"])
    note(ctx, "1", str(running.filter(lane=ctx.instance.lane).count()))


def define():
    child = Workflow("provision", lane=Lane(1, key="number % 7"))
    child.begin.then(child.step(provision))

    flow = Workflow("subscription", variables={"renewed": False})
    bill = flow.step(lambda ctx: note(ctx, "", ctx.variables["plan"]), id="bill", background=True)
    flow.during.on_message("change of plan", match="number", interrupt=False).then(bill)

    seats = flow.scope("seats", for_each=ForEach("[1, 2]"))
    make = seats.step(lambda ctx: {"seat": seat_of(ctx)}, id="make seat")
    read = seats.step(
        lambda ctx: note(ctx, seat_of(ctx), ctx.variables["seat"]), id="read seat", background=True
    )
    seats.begin.then(make).then(read)

    renewed = flow.begin.then(flow.choice("renewed?"))
    renewed.when("renewed").then(seats).then(flow.call("call", child, inputs={"number": "number"}))
    pause = renewed.otherwise().then(flow.timer("moment", after="PT0S"))
    pause.then(flow.assign("renew", {"renewed": "true"})).then(
        flow.end("again", continue_as_new=True)
    )
