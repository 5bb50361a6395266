"""The workflows behind `release_1_2.json`, which holds all that 1.2 is first to store.

`play` wrote that dump on SQLite, with the clock stopped at `BEGINNING`.
"""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from django import forms
from django.contrib.auth import get_user_model
from django.db import OperationalError
from django.test import Client, override_settings

from orchestra import ForEach, Lane, Limit, Quorum, Retry, Toolbox, Workflow, engine, resource
from orchestra.definition.catalogue import catalogue
from orchestra.designs import drafts
from orchestra.designs.blueprint import START, People
from orchestra.designs.setting import Setting
from orchestra.engine.arguments import author
from orchestra.engine.trials import saved
from orchestra.engine.trials.script import Move, Script
from orchestra.engine.verbs.starts import start_job
from orchestra.exceptions import RetryLater, StepError
from orchestra.models import Design, Incident, Instance, Task, Token, Worker
from orchestra.store.fetching import FetchOptions
from orchestra.store.workers import Registration
from orchestra.workers import external
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.notices import couriers
from orchestra.workers.reporting import commit_alone
from orchestra.workers.rounds import Result
from orchestra.workers.steps import Attempt
from tests import jobs, sealing
from tests.compatibility import release_1_2_functions as functions
from tests.database import ALIAS
from tests.designs.drawn import Uploaded, expenses
from tests.designs.helpers import Sketch, question, when
from tests.designs.test_tables import with_table
from tests.helpers import HOUR, signal
from tests.testapp.models import Permit

BEGINNING = datetime.fromisoformat("2030-01-01T09:00Z")
SOON_AFTER = datetime.fromisoformat("2030-01-01T12:00Z")
MIDNIGHT = datetime(2030, 1, 1, tzinfo=ZoneInfo("America/New_York"))
PAGES = ["x" * 300, "y" * 300]


class Site:
    """Defines the workflows. Their steps write to `log`, and some cannot finish while `broken`."""

    def __init__(self, broken=False):
        self.broken = broken
        self.log = []
        for name in dir(self):
            if name.startswith("define_"):
                getattr(self, name)()

    def reader(self, name):
        def read(ctx):
            if self.broken:
                raise RuntimeError("Broken.")
            self.log.append(f"{ctx.instance.workflow} read {ctx.variables[name]}")

        return read

    def undo(self, ctx):
        self.log.append(f"{ctx.instance.workflow} undid {ctx.result}")

    def define_drawn_events(self):
        path = Path(__file__).with_name("release_1_2_events.bpmn")
        for process in ("chasing", "chased", "written_off"):
            Workflow.from_bpmn(path, process=process, replace=True)

    def define_errands(self):
        functions.define(self)

    def define_mailing(self):
        apology = Workflow("apology", variables={"to": "Ann"}, replace=True)
        retry = Retry(3, backoff=HOUR)
        apology.begin.then(
            apology.step(self.reader("to"), background=True, queue="mail", retry=retry)
        )
        flow = Workflow("mailing", variables={"to": "Bob"}, replace=True)
        flow.begin.then(flow.step(self.reader("to"), background=True, queue="mail"))
        flow.cleanup.then(flow.call("apologize", apology))

    def define_billing(self):
        flow = Workflow("billing", lane=Lane(1), variables={"again": True}, replace=True)
        choice = flow.begin.then(flow.wait("round")).then(flow.choice("again?"))
        choice.when("again").then(flow.end("anew", continue_as_new=True))
        choice.otherwise().then(flow.end("done", terminate=True))
        flow.during.on_message("change", interrupt=False).then(flow.step(self.reader("plan")))
        bonus = flow.begin.then(flow.receive("receive", "bonus"))
        bonus.then(flow.step(self.reader("bonus"), id="grant"))

    def define_seating(self):
        flow = Workflow("seating", replace=True)
        seats = flow.scope("seats", for_each=ForEach(lambda ctx: ctx.variables["api_keys"]))
        numbers = iter(range(9))
        first = seats.begin.then(seats.step(lambda ctx: {"seat": None}, id="clear"))
        make = seats.step(lambda ctx: {"seat": next(numbers)}, id="make")
        first.then(seats.wait("hold")).then(make).then(seats.step(self.reader("seat")))
        flow.begin.then(seats)

    def define_counting(self):
        flow = Workflow("counting", replace=True)
        count = flow.join("count", Quorum(1, outcome="approve"))
        pauses = [flow.timer(id, after=5 * HOUR) for id in "ab"]
        flow.begin.then(flow.wait("first")).then(*pauses).then(count)
        count.on("met").then(flow.end("met"))
        count.on("failed").then(flow.end("failed"))

    def define_lending(self):
        lane = Lane(1, name="shared")
        child = Workflow("borrowing", lane=lane, replace=True)
        child.begin.then(child.wait("work"))
        flow = Workflow("lending", lane=lane, replace=True)
        flow.begin.then(flow.call("call", child, for_each=ForEach("[1, 2, 3]")))

    def define_booking(self):
        flow = Workflow("booking", replace=True)
        options = {"timeout": "PT1M", "retry": Retry(1), "limit": Limit(rate=5)}
        flow.begin.then(
            flow.step(
                lambda ctx: "B-1", id="book", background=True, compensate=self.undo, **options
            )
        )

    def define_touring(self):
        child = Workflow("flying", replace=True)
        trip = child.begin.then(child.scope("trip"))
        options = {"background": True, "timeout": "PT1M", "retry": Retry(1)}
        trip.begin.then(trip.step(lambda ctx: None, id="fly", **options))
        trip.on_compensation().then(child.step(self.undo))
        flow = Workflow("touring", replace=True)
        flow.begin.then(flow.call("call", child)).on_compensation().then(flow.step(self.undo))

    def define_polling(self):
        def poll(ctx):
            engine.set_variables(ctx.instance, {"job": 1})
            raise RetryLater(9 * HOUR)

        flow = Workflow("polling", replace=True)
        flow.begin.then(flow.step(poll, compensate=self.undo))

    def define_locking(self):
        def lock(ctx):
            if self.broken:
                raise OperationalError(1205, "Lock wait timeout exceeded")

        flow = Workflow("locking", replace=True)
        flow.begin.then(flow.step(lock, background=True))

    def define_renting(self):
        log = self.log

        @resource("vault")
        class Vault:
            def acquire(self, key, password):
                return f"vault:{password}"

            def release(self, key, handle):
                log.append(f"released {handle}")

        def rent(ctx):
            ctx.acquire(Vault, password=ctx.variables["password"])
            raise StepError("refused", f"Not with {ctx.variables['password']}.")

        flow = Workflow("renting", replace=True)
        flow.begin.then(flow.step(rent, background=True)).on_error().then(flow.wait("hold"))

    def define_waiting(self):
        flow = Workflow("waiting", replace=True)
        flow.begin.then(flow.receive("paid", "payment")).then(flow.step(self.reader("day")))

    def define_printing(self):
        flow = Workflow("printing_all", replace=True)
        flow.begin.then(flow.external("print", "pages", inputs="all", for_each=ForEach("pages")))

    def define_posting(self):
        """It stands for a Django task, which Django 5.2 lacks."""
        flow = Workflow("posting", replace=True)
        flow.begin.then(
            flow.step(
                lambda ctx: self.log.append(f"posted on {ctx.queue}"), id="run", background=True
            )
        )

    def define_telling(self):
        flow = Workflow("telling", variables={"day": "Monday"}, replace=True)
        tell = flow.notify("tell", "'operator'", "It is ${day}.")
        flow.begin.then(flow.task("read", outcomes={"approve": "Sign it"})).then(tell)

    def define_approving(self):
        def approvers(ctx):
            if self.broken and ctx.variables["amount"] > 5:
                raise RuntimeError("Broken.")
            return ["first", "second"]

        def pay(ctx):
            self.log.append(f"approving paid {ctx.seen['amount']}")

        flow = Workflow("approving", facts=["amount"], replace=True)
        ask = flow.begin.then(flow.approval("ask", approvers, add_approvers=True))
        ask.on("approve").then(flow.step(pay))

    def define_watching(self):
        flow = Workflow("watching", subject=Permit, facts=["text"], replace=True)
        changed = flow.begin.then(flow.receive("hold", "never", stage="held")).on_change("text")
        changed.then(
            flow.step(lambda ctx: self.log.append(f"watching saw {ctx.subject.text}"), id="see")
        )

    def define_confirming(self):
        form = type("DaysForm", (forms.Form,), {"days": forms.IntegerField()})
        flow = Workflow("confirming", replace=True)
        flow.begin.then(flow.wait("first", form=form)).then(flow.wait("second", form=form))

    def define_remarking(self):
        flow = Workflow.from_bpmn(Path(__file__).with_suffix(".bpmn"), replace=True)
        flow.handler("read")(self.reader("mine"))

    def define_the_toolbox(self):
        self.toolbox = Toolbox("office", groups=["managers"])

        @self.toolbox.step(settings=type("Folder", (forms.Form,), {"folder": forms.CharField()}))
        def archive(ctx, folder):
            self.log.append(f"{ctx.instance.workflow} filed {ctx.variables['days']} in {folder}")

        @self.toolbox.step
        def announce(ctx):
            engine.send("placed")

        @self.toolbox.people
        def deciders(ctx):
            return get_user_model().objects.filter(username__in=["first", "second"])


def play(workflows):
    site = Site(broken=True)
    functions.play(site, workflows)
    engine.start("chasing", variables={"number": 7})
    engine.start("written_off", variables={"number": 8})
    _pause_with_a_job_aside(workflows)
    _leave_handlers_and_items()
    _approve_what_changes()
    _publish_and_roll_back(site.toolbox)
    _run_other_designs(site.toolbox)
    signal(engine.start("counting"), "first", "approve")
    engine.cancel(engine.start("lending").children.latest("pk"))
    Client().post(engine.link(engine.start("confirming").tokens.live().get()), {"days": 3})
    engine.start("polling")
    engine.start("renting", variables={"password": "open sesame"})
    engine.start("printing_all", variables={"pages": PAGES})
    [job] = external.fetch(FetchOptions(topic="pages", worker="printer"))
    lock = external.Lock(Token.objects.get(pk=job.token.id))
    lock.fail("No paper", "The tray is empty.", 1, None, own_variables={"tray": 2})
    engine.suspend(engine.start("waiting"))
    engine.send("payment", variables={"day": MIDNIGHT}, ttl="PT1M")
    workflows.advance(minutes=2)
    _outlive_timeouts(workflows)
    _seal_forget_and_purge()
    # No worker or sweep runs from here on, so what follows is left half done.
    later = SOON_AFTER + HOUR
    start_job(catalogue.find("posting"), {}, queue_name="mail", priority=0, run_after=later)
    engine.start("locking")
    _leave_notices()
    jobs.perform(jobs.fetch_one(), Heartbeat())
    engine.start("booking")
    Registration(["default"], 1, drain=False).write(ALIAS, [jobs.fetch_one().lease])
    Worker.objects.update(host="worker-1", pid=7)  # Or the dump would name one machine.


def _publish_and_roll_back(toolbox):
    """Each of a design's two releases has a live instance. A tenant's copy is retired."""
    asker, first = (get_user_model().objects.get(username=name) for name in ("asker", "first"))
    deciders = People(functions=("deciders",))
    rows = {"type": "dynamiclist", "path": "rows", "label": "Rows", "components": [question("to")]}
    sketch = Sketch(toolbox=toolbox).ask(question("days", "number"), rows)
    sketch.add("approval", people=deciders).add("task", people=deciders, each="rows")
    sketch.add("approval", "vote", people=deciders, need="all")
    with_table("Days\tLength\n< 2\tShort\n>= 2\tLong", sketch).add("choice")
    sketch.test("choice", when("length", "text", "is", "Long"))
    sketch.add("step", on=("choice", "way:1"), tool="archive", settings={"folder": ("old",)})
    earlier = sketch.publish(note="The first.", by=first)
    engine.start("leave", variables={"days": 2}, by=asker)
    design = sketch.change("step", settings={"folder": ("new",)}).publish(by=first).design
    engine.start("leave", variables={"days": 3}, by=asker)
    engine.activate(earlier, by=first, reason="Too soon.")
    engine.retire(Sketch(tenant="acme", toolbox=toolbox).publish().design)
    Sketch("yearly").change(START, cron="0 9 1 7 *", zone="UTC").publish()
    drafts.save(design, sketch.change("vote", label="Ballot").blueprint, author(first, ""))
    answers = {"data": {"days": ["2"]}}
    moves = [Move(kind="task", node="approval", by=str(first.pk), outcome="approve")]
    script = {"at": BEGINNING, "language": "en", "requester": str(asker.pk), "answers": answers}
    saved.save(design, "Two days", Script(**script, moves=moves, must_end="waiting vote"))


def _run_other_designs(toolbox):
    """One design starts another, which gives it origins. An uploaded one waits at a task."""
    Sketch("packing", toolbox=toolbox).change(START, message="placed").publish()
    Sketch("placing", toolbox=toolbox).add("step", tool="announce").publish()
    engine.start("placing")
    claim = Uploaded(expenses(), toolbox).change("review", people=People(functions=("deciders",)))
    claim.change("pay", tool="archive", settings={"folder": ("claims",)}).publish()
    engine.start("claim", variables={"amount": 500, "days": 1})


def _leave_notices():
    """An offer that will have lapsed, and the text of a `notify` node, are not yet delivered."""
    with override_settings(ORCHESTRA={"EMAIL": True}), couriers.on_duty():
        engine.complete(engine.start("telling").tasks.get(), by=engine.SYSTEM)


def _seal_forget_and_purge():
    """The chain has a seal of each kind that an honest site makes."""
    leaver = get_user_model().objects.create(username="leaver")
    flow = Workflow("signing", replace=True)
    flow.begin.then(flow.task("sign"))
    kept, purged = engine.start(flow), engine.start(flow)
    for instance in (kept, purged):
        engine.complete(instance.tasks.get(), by=leaver)
    Sketch("greeting").publish(by=leaver)
    with sealing.with_keys():
        sealing.seal()
        engine.forget(leaver)
        sealing.purge(purged)


def _leave_handlers_and_items():
    first = engine.start("billing")
    signal(first, "round")
    billing = Instance.objects.get(predecessor=first)
    engine.send("change", variables={"plan": "pro"})
    engine.send("change", variables={"plan": "team"})
    engine.send("bonus", variables={"bonus": 5})
    signal(billing, "round", again=True)
    seating = engine.start("seating", variables={"api_keys": ["key-one", "key-two"]})
    engine.set_variables(seating, {"seat": "free"})
    for token in seating.tokens.live().filter(node="hold").order_by("pk"):
        engine.signal(token)
    engine.start("remarking")
    engine.send("remark", variables={"text": "Thanks."})


def add_the_sites_own_rows():
    """Make the users and the subject that the dump refers to, and does not hold."""
    names = enumerate(("asker", "first", "second", "added"), 101)
    users = [get_user_model().objects.create(pk=pk, username=name) for pk, name in names]
    return users, Permit.objects.create(pk=101, text="Watched")


def _approve_what_changes():
    """A round with an added approver begins again, and stops on an incident with a yes standing."""
    (asker, first, _, added), permit = add_the_sites_own_rows()
    instance = engine.start("approving", variables={"amount": 5}, by=asker)
    task = instance.tasks.get()
    engine.add_approver(task, added, by=first)
    engine.set_variables(instance, {"amount": 6})
    engine.complete(task, "approve", by=first)
    engine.start("watching", subject=permit)


def _outlive_timeouts(workflows):
    """One step returns after its timeout, one runs on into a limited cleanup, one in a child."""
    _, cancelled = engine.start("booking"), engine.start("booking")
    engine.start("touring")
    heartbeat = Heartbeat()
    returning, _, _ = jobs.fetch_one(), jobs.fetch_one(), jobs.fetch_one()
    attempt = Attempt(returning, heartbeat)
    for _ in range(2):  # On SQLite, a sweep believes a lapse when it sees it again.
        workflows.advance(minutes=1, seconds=1)
    commit_alone(Result(returning, attempt.run()))
    engine.cancel(cancelled, within=9 * HOUR)


def _pause_with_a_job_aside(workflows):
    """A paused queue holds one job, and a cleanup's child waits on a paused queue to retry."""
    operator = get_user_model().objects.create(username="operator")
    engine.start("mailing")
    engine.pause(queue="mail", by=operator, reason="The relay is down.")
    engine.cancel(engine.start("mailing"))
    workflows.drain()
    engine.pause(workflow="mailing", starts=True)


def finish(workflows):
    """Mend and answer everything, and return what the steps did and the external worker got."""
    site = Site()
    Permit.objects.update(text="Renamed")
    asker = get_user_model().objects.get(username="asker")
    engine.start("leave", variables={"days": 4}, by=asker)
    design = Design.objects.get(name="leave", tenant="")
    for trial, problem in saved.run_all(design, Setting.of(design)):
        site.log.append(f"leave tried {trial}: {problem or 'as saved'}")
    functions.resume()
    engine.unpause(queue="mail")
    engine.unpause(workflow="mailing")
    engine.resume(Instance.objects.get(workflow="waiting"))
    engine.set_variables(Instance.objects.live().get(workflow="billing"), {"again": False})
    engine.cancel(Instance.objects.get(workflow="polling"))
    engine.cancel(Instance.objects.filter(workflow="booking").earliest("pk"))
    engine.cancel(Instance.objects.get(workflow="touring"))
    for _ in range(4):
        workflows.advance(hours=1)
        for stopped in Incident.objects.open().order_by("pk"):
            (engine.skip if stopped.kind == "child_failed" else engine.retry)(stopped)
        for task in Task.objects.open().order_by("pk"):
            engine.complete(task, next(iter(task.outcomes), None), by=engine.SYSTEM)
        for token in Token.objects.live().filter(waits_for="signal").order_by("pk"):
            engine.signal(token)
        for job in external.fetch(FetchOptions(topic="pages", worker="printer", max_jobs=2)):
            site.log.append(f"printed with all pages: {job.token.inputs['pages'] == PAGES}")
            external.Lock(Token.objects.get(pk=job.token.id)).complete({}, {})
    workflows.drain()
    return sorted(site.log)
