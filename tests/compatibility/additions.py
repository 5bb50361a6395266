"""The workflows behind `release_1_1_additions.json`, which holds all that 1.1 was first to store.

Release 1.1's own code made both files, on SQLite. `play` ran with the clock stopped at `BEGINNING`,
and Django's serializer then wrote every row of orchestra's tables, with the tracebacks blanked.
That dump was loaded, and what `finish` returned at `SOON_AFTER` is `release_1_1_endings.json`.

Never make them again, nor change these workflows. A later release adds files of its own.
"""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from unittest import mock
from uuid import uuid4

from django import forms
from django.contrib.auth import get_user_model
from django.core.files.base import ContentFile
from django.test import override_settings

from orchestra import (
    Calendar,
    Decisions,
    ForEach,
    Lane,
    Limit,
    Quorum,
    Retry,
    Schedule,
    Workflow,
    engine,
    resource,
)
from orchestra.core.values import codec
from orchestra.engine.verbs import messages, resources
from orchestra.engine.verbs.batches import work_on
from orchestra.exceptions import Conflict, StepError
from orchestra.models import Incident, Instance, Message, Resource, Task, Token
from orchestra.models.batch import Batch
from orchestra.store import batches, leases, retention
from orchestra.store.database import alias, transact
from orchestra.store.fetching import FetchOptions
from orchestra.workers import external
from orchestra.workers.sweeps import SWEEPS, runner
from tests import jobs
from tests.helpers import DAY, HOUR, incident, signal, signal_item

BEGINNING = datetime.fromisoformat("2030-01-01T09:00Z")  # A Tuesday.
SOON_AFTER = datetime.fromisoformat("2030-01-01T12:10Z")
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
OFFICE = Calendar(zone="UTC", hours=("09:00", "17:00"))
BPMN = Path(__file__).with_name("release_1_1.bpmn")
DMN = Path(__file__).with_name("release_1_1.dmn")


class RemarkForm(forms.Form):
    remark = forms.CharField(required=False)


class People:
    """Creates the users, with the keys by which the dump names them."""

    def __init__(self):
        names = ["ann", "bob", "cat", "deputy", "requester", "leaver"]
        for key, name in enumerate(names, 1):
            setattr(self, name, get_user_model().objects.create(pk=key, username=name))


class Site:
    """Defines the workflows. Their steps write to `log`, and some fail while `broken`.

    An `outdated` site has the code from before a deploy that added a step to two workflows.
    """

    def __init__(self, broken=False, outdated=False):
        self.broken = broken
        self.outdated = outdated
        self.log = []
        self.workflows = []
        for name in dir(self):
            if name.startswith("define_"):
                getattr(self, name)()

    def workflow(self, name, **options):
        self.workflows.append(name)
        return Workflow(name, replace=True, **options)

    def writer(self, text, fragile=False):
        def write(ctx):
            if fragile and self.broken:
                raise RuntimeError("Broken.")
            self.log.append(f"{ctx.instance.workflow}: {text} {sorted(ctx.locals.items())}")
            return {text: "done"}

        return write

    def step(self, flow, id, fragile=False, **options):
        return flow.step(self.writer(id, fragile), id=id, **options)

    def define_approving(self):
        flow = self.workflow("approving", timeout=DAY * 90, run_timeout=DAY * 80)
        approval = flow.approval(
            "approval",
            "approvers",
            parallel=True,
            due=OFFICE.days(2),
            remind=OFFICE.hours(2),
            escalate_to="'deputy'",
            requester="'requester'",
            send_back=True,
            into="answers",
            label="Approve the purchase",
        )
        flow.begin.then(approval).on("approve").then(flow.end("approved"))
        approval.otherwise().then(flow.end("refused"))

    def define_voting(self):
        flow = self.workflow("voting")
        quorum = Quorum(2, when="outcome == 'yes'")
        count = flow.join("count", quorum, collect={"outcome": "votes"})
        anyones = flow.task("anyones", outcomes=["yes"])
        cats = flow.task("cats", assignee="'cat'", outcomes=["yes"])
        flow.begin.then(anyones, cats).then(count)

    def define_remaining(self):
        """Use the options of release 1 that its own dumps do not."""
        users = get_user_model()
        child = self.workflow("called", subject=users)
        child.begin.then(child.end("done"))
        flow = self.workflow("remaining", variables={"round": 1})
        who = {"users": [1], "groups": ["staff"], "permission": "auth.view_user", "exclude": [2]}
        ask = flow.task("ask", form=RemarkForm, due="'2030-01-03'", **who)
        ask.at("'2030-01-02'", interrupt=False).then(
            flow.send("tell", "news", key="'k'", variables={"told": "round"})
        )
        flow.begin.then(flow.receive("hear", "news", match="'k'"))
        retry = Retry(2, backoff=HOUR, factor=3, max_backoff=DAY)
        each = ForEach("[1, 2]", until="true", concurrency=1)
        work = self.step(flow, "work", background=True, queue="slow", retry=retry, for_each=each)
        maps = {"inputs": {"given": "round"}, "outputs": {"got": "given"}}
        call = flow.call("call", "called", subject=lambda ctx: users.objects.get(pk=1), **maps)
        choice = flow.begin.then(ask).then(work).then(call).then(flow.choice("choice"))
        done = flow.end("done", terminate=True)
        choice.when("round == 1").then(done)
        choice.when("round == 2").then(done)
        choice.otherwise().then(flow.end("again", continue_as_new=True))
        choice.when("round == 3").then(flow.compensate("undo", terminate=True))

    def define_working(self):
        flow = self.workflow("working")
        review = flow.task("review", claim_timeout=OFFICE.hours(8), outcomes=["approve"])
        review.every(OFFICE.days(1), times=2).then(self.step(flow, "nudged"))
        flow.begin.then(review, flow.timer("rest", after=OFFICE.days(4)))

    def define_printing(self):
        flow = self.workflow("printing")
        limit = Limit(concurrency=1, rate=5, per=DAY, key="shop", name="printers")
        retry = Retry(3, jitter=0.5)
        job = flow.external(
            "print", "print", inputs={"page": "page"}, limit=limit, retry=retry, timeout=DAY
        )
        flow.begin.then(job).then(flow.external("post", "post", inputs="all"))

    def define_exporting(self):
        flow = self.workflow("exporting")
        flow.begin.then(self.step(flow, "export", background=True, retry=Retry(2)))

    def define_sharing(self):
        flow = self.workflow("sharing")
        each = ForEach("[1, 2, 3]", concurrency=2, result="[item, len(text)]")
        text = flow.assign("text", {"text": repr("long " * 30)}, local=True)
        flow.begin.then(text).then(flow.wait("read", for_each=each, into="lengths"))

    def define_undoing(self):
        flow = self.workflow("undoing")
        book = self.step(flow, "book", compensate=self.writer("unbook", fragile=True))
        flow.begin.then(book).then(flow.compensate("undo", of=book))
        flow.begin.then(flow.wait("hold"))

    def define_failing(self):
        flow = self.workflow("failing")
        flow.begin.then(self.step(flow, "fragile", fragile=True, on_failure="fail"))

    def define_catching(self):
        def log_in(ctx):
            raise StepError("refused", f"Wrong: {ctx.variables['password']}")

        flow = self.workflow("catching", variables={"password": "open sesame"})
        flow.begin.then(flow.step(log_in)).on_error("refused").then(flow.wait("hold"))

    def define_renting(self):
        @resource("van")
        class Van:
            def acquire(_, key):
                return "van"

            def release(_, key, handle):
                if self.broken:
                    raise RuntimeError("Broken.")
                self.log.append(f"released {handle}")

        flow = self.workflow("renting")
        flow.begin.then(flow.step(lambda ctx: ctx.acquire(Van), id="rent", background=True))

    def define_ordering(self):
        def lane_key(ctx):
            if self.broken:
                raise RuntimeError("Broken.")
            return "orders"

        flow = self.workflow("ordering", lane=Lane(2, key=lane_key))
        flow.begin_on("order", unique=True).then(flow.wait("hold")).then(self.step(flow, "ordered"))

    def define_yearly(self):
        flow = self.workflow("yearly", schedule=Schedule("5 12 1 1 *", zone="UTC"))
        flow.begin.then(self.step(flow, "greet"))

    def define_deciding(self):
        flow = self.workflow("deciding", variables={"total": 5})
        decisions = Decisions.from_dmn(DMN)
        before, after = (flow.decide(id, decisions, "size") for id in ("before", "after"))
        flow.begin.then(before).then(flow.wait("hold")).then(after)

    def define_deploys(self):
        for name, background in (("rolling", False), ("redeployed", True)):
            flow = self.workflow(name)
            hold = flow.begin.then(flow.wait("hold"))
            if not self.outdated:
                hold.then(self.step(flow, "added", background=background))

    def define_files(self):
        self.workflows += ["in_feel", "in_juel"]
        in_feel = Workflow.from_bpmn(BPMN, process="in_feel", replace=True)
        in_feel.handler("overheard")(self.writer("overheard"))
        Workflow.from_bpmn(BPMN, process="in_juel", replace=True)


def play(workflows, people):
    Site(broken=True)
    approving = engine.start("approving", variables={"approvers": ["ann", "bob", "cat"]})
    engine.complete(engine.start("voting").tasks.get(node="anyones"), by=people.deputy)
    for name in ("remaining", "catching", "in_feel"):
        engine.start(name)
    engine.start("in_juel", variables={"people": ["bob"], "rhythm": "R9/P1D"})
    _lose_an_approver(workflows, people)
    undoing = engine.start("undoing")
    _share_a_variable()
    _leave_messages(people)
    engine.start("renting")
    workflows.advance(hours=3)
    engine.cancel_branch(incident(undoing))
    _take_part(approving, people)
    _deploy(workflows)
    # No worker or sweep runs from here on, so what follows is left half done.
    resources.request_release(Resource.objects.get().pk, by=people.ann, reason="It is back.")
    _begin_a_batch(people)
    _begin_a_purge(people)
    _leave_jobs()


def _lose_an_approver(workflows, people):
    engine.start("approving", variables={"approvers": ["leaver"]})
    get_user_model().objects.filter(pk=people.leaver.pk).update(is_active=False)
    workflows.drain()


def _share_a_variable():
    with mock.patch("orchestra.core.kernel.foreach.SHARED_TOTAL", 256):  # To keep the dump small.
        signal_item(engine.start("sharing"), 0)


def _leave_messages(people):
    Site()
    engine.send("order", key="16", variables={"order": 16})
    Site(broken=True)
    engine.send("order", key="17", variables={"order": 17}, ttl=DAY * 30)
    engine.send("quote", key="wrong", variables={"prices": [0]})
    messages.discard(Message.objects.get(key="wrong").pk, by=people.ann, reason="A mistake.")


def _take_part(approving, people):
    """Leave a vote, a draft, a stand-in's claim, a comment, and a claim in working time."""
    tasks = {task.assignee.username: task for task in approving.tasks.all()}
    engine.complete(tasks["ann"], "approve", by=people.ann)
    engine.save_draft(tasks["bob"], {"comment": "Perhaps."}, by=people.bob)
    engine.reschedule(tasks["bob"], BEGINNING + DAY * 10, by=people.bob)
    engine.comment(approving, "The offer.", [ContentFile(b"5", "offer.txt")], by=people.bob)
    engine.delegate(people.bob, people.cat, by=people.bob)
    engine.undelegate(people.bob, by=people.bob, reason="Back early.")
    engine.delegate(people.cat, people.deputy, end=BEGINNING + DAY, by=people.cat, reason="Away.")
    engine.claim(tasks["cat"], by=people.deputy)
    engine.claim(engine.start("working").tasks.get(), by=people.ann)


def _deploy(workflows):
    """Leave a job that a sweep has retried after a deploy, and a step left for newer code."""
    redeployed = engine.start("redeployed")
    Site(broken=True, outdated=True)
    engine.start("rolling")
    signal(redeployed, "hold")
    workflows.drain()
    Site(broken=True)
    runner.run(SWEEPS["stalled"])
    rolling = engine.start("rolling")
    Site(broken=True, outdated=True)
    signal(rolling, "hold")
    Site(broken=True)


def _begin_a_batch(people):
    """Leave one batch that has finished, and one that has done the first of its two items."""
    targets = [(engine.start("deciding").pk, "") for _ in range(2)]
    columns = {
        "action": "edit_variables_instance",
        "arguments": {"variables": {"total": 50}, "remove": []},
        "tenant": "",
        "created_by_id": people.ann.pk,
        "reason": "Prices rose.",
    }
    for some in (targets[:1], targets):
        batches.record(alias(), columns | {"id": uuid4()}, some)
        work_on(alias(), Batch.objects.get(finished_at=None), seconds=-1)  # It does one item.


def _begin_a_purge(people):
    """Mark a redriven instance's successor, which has a file, and delete nothing yet."""
    failed = engine.start("failing", by=people.ann)
    Site()
    successor = engine.redrive(failed, by=people.ann)
    Site(broken=True)
    engine.comment(successor, "Done.", [ContentFile(b"5", "receipt.txt")], by=engine.SYSTEM)
    with override_settings(ORCHESTRA={"PURGE_FILES": True}):
        transact(alias(), lambda: retention._mark(alias(), [successor.pk], Instance.objects.all()))


def _leave_jobs():
    """Leave a step that has told its progress, and an external job that holds another back."""
    with mock.patch("orchestra.tracing.current", return_value=TRACE):
        engine.start("exporting", priority=5)
    leases.note_progress(
        alias(), jobs.fetch_one().lease, {"done": 1, "total": 4, "message": "Rows"}
    )
    engine.start("printing", variables={"shop": "north", "page": 1})
    fetch("print").fail("No paper.", "", retries=2, backoff=DAY * 0)
    fetch("print")
    engine.start("printing", variables={"shop": "north", "page": 2})


def fetch(topic):
    """Lock the next job on a topic for an hour, as an external worker does."""
    for job in external.fetch(FetchOptions(topic=topic, worker="printer", lock_for=HOUR)):
        return external.Lock(Token.objects.get(pk=job.token.id))
    return None


def finish(workflows):
    """Mend and answer everything, a round every three days, and say how each instance ended."""
    site = Site()
    get_user_model().objects.update(is_active=True)
    locked = Token.objects.get(node="print", status="running")
    external.Lock.find(locked, locked.fence, "printer").complete({"printed": "before"}, {})
    engine.cancel(Instance.objects.get(workflow="undoing"))
    engine.broadcast("discount", variables={"rates": [1, 2]})
    engine.send("quote", variables={"prices": [7, 8]})
    for _ in range(5):
        workflows.advance(days=3)
        for stopped in Incident.objects.open().order_by("pk"):
            engine.retry(stopped)
        for task in Task.objects.open().order_by("pk"):
            engine.complete(task, next(iter(task.outcomes), None), by=engine.SYSTEM)
        for token in Token.objects.live().filter(waits_for="signal").order_by("pk"):
            with suppress(Conflict):
                engine.signal(token)
        for topic in ("print", "post"):
            while lock := fetch(topic):
                lock.complete({topic: lock.token._notes.inputs}, {})
    workflows.drain()
    return {
        "instances": [_ending(instance) for instance in Instance.objects.order_by("pk")],
        "log": sorted(site.log),
    }


def _ending(instance):
    kinds = ["node_entered", "timer_fired", "task_assigned", "task_unclaimed", "task_reminded"]
    events = instance.events.filter(kind__in=kinds).order_by("sequence")
    return {
        "workflow": instance.workflow,
        "verdict": instance.verdict,
        "variables": codec.encode(instance.variables),
        "events": [f"{event.at:%d %H:%M} {event.kind} {event.node}" for event in events],
    }
