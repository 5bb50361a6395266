"""`continue_as_new` drops nothing that the instance has accepted."""

import pytest

from orchestra import Retry, Workflow, engine
from orchestra.exceptions import Fatal, InvalidInput, StepError
from orchestra.models import Message
from tests.helpers import (
    events,
    failing,
    fresh,
    incident,
    notes,
    noting,
    signal,
    status,
    waiting,
)

pytestmark = pytest.mark.django_db(transaction=True)


def continuing(flow):
    flow.begin.then(flow.wait("round")).then(flow.end("again", continue_as_new=True))
    return flow.during.on_message("change", interrupt=False)


def billing(place, billed, failures=0, **options):
    errors = [ConnectionError()] * failures

    def bill(ctx):
        if errors:
            raise errors.pop()
        billed.append(ctx.variables["plan"])
        return {"billed": ctx.variables["plan"]}

    return place.step(bill, **options)


def change(plan, **options):
    return engine.send("change", variables={"plan": plan}, **options)


def change_and_continue(flow):
    instance = engine.start(flow)
    change("pro")
    signal(instance, "round")
    return instance


@pytest.mark.parametrize("options", [{"background": True}, {"failures": 1, "retry": Retry(2)}])
def test_it_waits_for_a_handlers_job_or_retry(flow, workflows, options):
    continuing(flow).then(billing(flow, billed := [], **options))
    instance = change_and_continue(flow)
    assert status(instance) == "running"
    workflows.advance(minutes=1)
    assert billed == ["pro"]
    assert status(instance) == "continued"
    assert fresh(instance).successor.variables["billed"] == "pro"


@pytest.mark.parametrize(("repair", "expected"), [("retry", ["pro"]), ("cancel_branch", [])])
def test_it_waits_for_a_handlers_incident(flow, workflows, repair, expected):
    continuing(flow).then(billing(flow, billed := [], failures=1))
    instance = change_and_continue(flow)
    workflows.advance(days=1)
    getattr(engine, repair)(incident(instance))
    assert billed == expected
    assert status(instance) == "continued"


def test_meanwhile_no_side_branch_starts_and_messages_are_kept_for_the_successor(flow, workflows):
    continuing(flow).then(billing(flow, billed := [], failures=1))
    flow.during.every("PT1H").then(noting(flow, "tick"))
    instance = change_and_continue(flow)
    later = change("team")
    workflows.advance(hours=3)
    assert notes() == []
    assert fresh(later).status == "kept"
    engine.retry(incident(instance))
    assert billed == ["pro", "team"]
    assert fresh(later).instance == fresh(instance).successor


def test_a_handler_that_parks_is_withdrawn_with_an_event(flow, workflows):
    continuing(flow).then(billing(flow, billed := [], background=True)).then(flow.task("check"))
    instance = change_and_continue(flow)
    workflows.drain()
    assert billed == ["pro"]
    assert status(instance) == "continued"
    assert [event.node for event in events(instance, "node_withdrawn")] == ["check"]


def test_a_parked_handler_is_withdrawn_while_another_is_waited_for(flow):
    continuing(flow).then(failing(flow, "bill"))
    flow.during.on_message("ask", interrupt=False).then(flow.task("check"))
    flow.begin.then(flow.wait("beside"))
    instance = engine.start(flow)
    engine.send("ask")
    change("pro")
    signal(instance, "round")
    assert waiting(instance) == ["bill"]
    assert not instance.tasks.open().exists()


def test_it_waits_for_a_handler_in_a_scope_which_then_leads_nowhere(flow, workflows):
    continuing(flow)
    scope = flow.begin.then(flow.scope("scope"))
    scope.begin.then(scope.wait("inner")).on_message("upgrade", interrupt=False).then(
        billing(scope, billed := [], background=True)
    )
    scope.then(noting(flow, "after"))
    instance = engine.start(flow)
    engine.send("upgrade", variables={"plan": "pro"})
    signal(instance, "round")
    workflows.drain()
    assert billed == ["pro"]
    assert notes() == []
    assert status(instance) == "continued"


def test_it_waits_for_a_branch_that_has_received_a_message(flow, workflows):
    flow.begin.then(flow.wait("round")).then(flow.end("again", continue_as_new=True))
    receive = flow.begin.then(flow.receive("receive", "change"))
    receive.then(billing(flow, billed := [], background=True)).then(receive)
    instance = change_and_continue(flow)
    later = change("team")
    workflows.drain()
    assert billed == ["pro", "team"]
    assert fresh(later).instance == fresh(instance).successor


def test_it_waits_for_a_handlers_child_until_that_parks(flow, workflows):
    child = Workflow("child")
    child.begin.then(billing(child, billed := [], background=True)).then(child.wait("parks"))
    continuing(flow).then(flow.call("call", child, inputs="all"))
    instance = change_and_continue(flow)
    workflows.drain()
    assert billed == ["pro"]
    assert status(instance) == "continued"
    assert status(instance.children.get()) == "cancelled"


def test_a_branch_that_handles_nothing_is_withdrawn_at_once(flow):
    continuing(flow)
    flow.begin.then(noting(flow, "poll", background=True))
    instance = engine.start(flow)
    signal(instance, "round")
    assert status(instance) == "continued"


def test_a_handlers_timeout_still_ends_its_work(flow, workflows):
    bill = continuing(flow).then(failing(flow, "bill"))
    bill.after("PT1H").then(noting(flow, "gave up", background=True))
    instance = change_and_continue(flow)
    workflows.advance(hours=1)
    assert notes() == ["gave up"]
    assert status(instance) == "continued"


@pytest.mark.parametrize("how", ["terminate", "error"])
def test_a_handler_that_ends_the_instance_leaves_it_no_successor(flow, workflows, how):
    if how == "terminate":
        step = noting(flow, "close", background=True)
        step.then(flow.end("closed", terminate=True))
    else:
        step = failing(flow, "refuse", StepError("closed"), background=True)
        flow.during.on_error().then(noting(flow, "close"))
    continuing(flow).then(step)
    instance = change_and_continue(flow)
    workflows.drain()
    assert notes() == ["close"]
    assert status(instance) == "completed"


def test_a_cancel_meanwhile_leaves_it_no_successor(flow):
    continuing(flow).then(failing(flow, "bill"))
    flow.cleanup.then(noting(flow, "tidy"))
    instance = change_and_continue(flow)
    engine.cancel(instance)
    assert notes() == ["tidy"]
    assert status(instance) == "cancelled"


def test_a_redrive_of_one_that_failed_meanwhile_still_continues(flow):
    continuing(flow).then(billing(flow, billed := [], failures=1))
    instance = change_and_continue(flow)
    engine.fail(incident(instance))
    redriven = engine.redrive(instance)
    assert billed == ["pro"]
    assert status(redriven) == "continued"


def test_a_migration_meanwhile_needs_an_end_at_which_to_continue():
    def define(end, **options):
        flow = Workflow("w", replace=True)
        flow.begin.then(flow.wait("round")).then(flow.end(end, **options))
        flow.during.on_message("change", interrupt=False).then(failing(flow, "bill", Fatal()))
        return flow

    instance = change_and_continue(define("again", continue_as_new=True))
    define("again")
    with pytest.raises(InvalidInput, match="continue"):
        engine.migrate(instance)
    define("anew", continue_as_new=True)
    engine.migrate(instance, mapping={"again": "anew"})
    engine.skip(incident(instance))
    assert status(instance) == "continued"


def test_a_send_to_an_instance_is_not_repeated_on_its_successors(flow):
    continuing(flow).then(billing(flow, billed := []))
    instance = engine.start(flow)
    first = change("pro", to=instance, idempotency_key="webhook")
    for _ in range(2):
        signal(instance, "round")
        instance = fresh(instance).successor
        assert change("pro", to=instance, idempotency_key="webhook") == first
    assert billed == ["pro"]
    assert Message.objects.count() == 1


def test_a_send_to_an_instance_is_not_repeated_on_its_redrive(flow):
    flow.begin.then(failing(flow, "broken"))
    flow.during.on_message("change", interrupt=False).then(billing(flow, billed := []))
    instance = engine.start(flow)
    change("pro", to=instance, idempotency_key="webhook")
    engine.fail(incident(instance))
    change("pro", to=engine.redrive(instance), idempotency_key="webhook")
    assert billed == ["pro"]


def test_every_kind_of_message_is_kept_for_the_successor_however_long_it_takes(flow, workflows):
    continuing(flow).then(billing(flow, billed := [], failures=1))
    instance = change_and_continue(flow)
    change("sent")
    engine.broadcast("change", variables={"plan": "broadcast"})
    addressed = change("addressed", to=instance, idempotency_key="webhook")
    workflows.advance(days=8)
    assert billed == []
    engine.retry(incident(instance))
    assert billed == ["pro", "sent", "broadcast", "addressed"]
    assert change("addressed", to=fresh(instance).successor, idempotency_key="webhook") == addressed


@pytest.mark.parametrize("rounds", [2, 9])
def test_kept_messages_of_different_names_reach_successors_in_order(flow, workflows, rounds):
    month = flow.begin.then(flow.receive("month", "month"))
    month.then(billing(flow, billed := [])).then(flow.end("again", continue_as_new=True))
    note = flow.step(lambda ctx: ctx.variables["plan"] == 0 and 1 / 0, id="note")
    flow.during.on_message("change", interrupt=False).then(note)
    instance = engine.start(flow)
    for plan in range(rounds):
        change(plan)
        engine.send("month")
    change("last")
    engine.skip(incident(instance))
    workflows.drain()
    assert billed == list(range(rounds))


def test_a_message_to_one_that_never_gets_its_successor_is_reported(flow, workflows):
    continuing(flow).then(failing(flow, "bill"))
    instance = change_and_continue(flow)
    addressed = change("team", to=instance)
    engine.cancel(instance)
    workflows.drain()
    assert fresh(addressed).status == "expired"
