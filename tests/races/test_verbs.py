import pytest
import time_machine
from django.db import connection, transaction
from django.utils import timezone

from orchestra import Workflow, engine
from orchestra.exceptions import AlreadyRunning, Conflict
from orchestra.models import Instance, Token
from orchestra.workers.sweeps import SWEEPS, runner
from tests.helpers import DAY, complete, failing, incident, notes, noting, status, waiting
from tests.races.tools import Racer, both_orders, race, uncommitted
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db(transaction=True)


def sweep():
    return runner.run(SWEEPS["timeouts"])


@both_orders
def test_two_branches_reach_a_join_together(flow, order):
    flow.begin.then(flow.task("a"), flow.task("b")).then(flow.parallel("j")).then(flow.task("next"))
    instance = engine.start(flow)
    outcomes = race(lambda: complete(instance, "a"), lambda: complete(instance, "b"), order)
    assert outcomes == (None, None)
    assert waiting(instance) == ["next"]


@pytest.fixture
def task(flow):
    review = flow.begin.then(flow.task("review", outcomes=["approve", "reject"]))
    for outcome in ("approve", "reject"):
        review.on(outcome).then(noting(flow, outcome))
    review.after(DAY).then(noting(flow, "late"))
    return engine.start(flow).tasks.get()


def answer(task, outcome):
    return lambda: engine.complete(task.pk, outcome, by=engine.SYSTEM)


@both_orders
def test_approve_and_reject_at_once(task, order):
    won, lost = race(answer(task, "approve"), answer(task, "reject"), order)
    assert won is None
    assert type(lost) is Conflict
    assert notes() == ["approve" if order == 1 else "reject"]


@both_orders
def test_completion_against_cancel(task, order):
    won, lost = race(answer(task, "approve"), lambda: engine.cancel(task.instance_id), order)
    assert won is None
    assert type(lost) is Conflict
    assert (status(task.instance), notes()) == (
        ("completed", ["approve"]) if order == 1 else ("cancelled", [])
    )


@both_orders
def test_completion_against_its_timeout(task, order):
    with time_machine.travel(timezone.now() + DAY * 2):
        _, lost = race(answer(task, "approve"), sweep, order)
    if order == 1:
        assert notes() == ["approve"]
        assert lost.changed == 0
        assert lost.failed == 0
    else:
        assert notes() == ["late"]
        assert type(lost) is Conflict


@pytest.fixture
def broken(flow):
    def once_fixed(ctx):
        Note.objects.create(text=ctx.variables["fix"])

    flow.begin.then(flow.step(once_fixed)).then(failing(flow, "next"))
    return incident(engine.start(flow))


def test_two_operators_retry_one_incident(broken):
    def retry():
        engine.retry(broken.pk, variables={"fix": "ran"})

    won, lost = race(retry, retry)
    assert won is None
    assert type(lost) is Conflict
    assert notes() == ["ran"]


@both_orders
def test_retry_against_cancel(broken, order):
    race(
        lambda: engine.retry(broken.pk, variables={"fix": "ran"}),
        lambda: engine.cancel(broken.instance_id),
        order,
    )
    assert status(broken.instance) == "cancelled"
    assert broken.instance.incidents.open().count() == 0
    assert notes() == (["ran"] if order == 1 else [])


@pytest.mark.parametrize("kind", ["after", "every"])
def test_two_sweeps_see_one_due_timer(flow, kind):
    getattr(flow.begin.then(flow.wait("w")), kind)(DAY, id="t").then(noting(flow, "fired"))
    sweep()
    instance = engine.start(flow)
    with time_machine.travel(timezone.now() + DAY * 1.5):
        first, second = race(sweep, sweep)
    assert first.changed == 1
    assert second.seen == 1
    assert second.changed == 0
    assert notes() == ["fired"]
    armed = list(instance.tokens.live().filter(node="t").values_list("due_at", flat=True))
    assert [(due - instance.created_at).days for due in armed] == ([2] if kind == "every" else [])


def test_a_start_is_not_published_before_it_commits(flow):
    flow.begin.then(noting(flow, "a")).then(noting(flow, "b", background=True))
    with uncommitted(lambda: engine.start(flow)):
        assert Token.objects.count() == 0
        assert notes() == []
    assert Token.objects.count() == 1
    assert notes() == ["a"]


def test_nothing_remains_of_a_start_that_is_rolled_back(flow):
    flow.begin.then(noting(flow, "a")).then(noting(flow, "b", background=True))
    with transaction.atomic():
        engine.start(flow)
        transaction.set_rollback(True)
    assert Instance.objects.count() == 0
    assert Token.objects.count() == 0
    assert notes() == []
    assert engine.start(flow).version.number == 1


@pytest.mark.parametrize("key", ["unique_key", "idempotency_key"])
def test_two_webhooks_start_the_same_key(flow, key):
    flow.begin.then(noting(flow, "a")).then(flow.wait("w"))
    engine.start(flow)

    def webhook():
        with transaction.atomic():
            try:
                return engine.start(flow, **{key: "k"})
            except AlreadyRunning as error:
                assert Note.objects.count() == 2, "The caller's transaction is still usable."
                return error.instance

    winner, loser = race(webhook, webhook)
    assert winner == loser
    assert Instance.objects.count() == 2
    assert notes() == ["a", "a"]


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer at a time.")
def test_one_family_does_not_wait_for_another(task, flow):
    with uncommitted(answer(task, "approve")):
        assert Racer(lambda: engine.cancel(engine.start(flow))).outcome() is None


def test_a_verb_inside_a_transaction_waits_for_another_writer(task):
    with uncommitted(lambda: Note.objects.create(text="other")):
        caller = Racer(transaction.atomic(answer(task, "approve"))).until_blocked()
    assert caller.outcome() is None


@both_orders
def test_a_parent_is_cancelled_as_its_child_finishes(flow, order):
    child = Workflow("child")
    child.begin.then(child.task("t"))
    flow.begin.then(flow.call("c", child)).then(flow.wait("after"))
    parent = engine.start(flow)
    born = parent.children.get()
    task = born.tasks.get()
    first, second = race(answer(task, None), lambda: engine.cancel(parent.pk), order)
    assert first is None
    assert type(second) is (type(None) if order == 1 else Conflict)
    assert status(parent) == "cancelled"
    assert status(born) == ("completed" if order == 1 else "cancelled")
