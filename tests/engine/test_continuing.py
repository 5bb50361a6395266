"""`continue_as_new` drops nothing that the instance has accepted."""

import pytest

from orchestra import ForEach, Retry, Workflow, engine
from orchestra.exceptions import Fatal, InvalidInput, RetryLater, StepError
from orchestra.models import Message, Token
from orchestra.store import rows
from tests.helpers import (
    events,
    failing,
    fresh,
    incident,
    notes,
    noting,
    signal,
    status,
    token_at,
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


def test_a_handler_that_comes_to_a_join_does_not_stop_the_continuation(flow, workflows):
    flow.begin.then(flow.wait("round")).then(flow.end("again", continue_as_new=True))
    both = flow.begin.then(flow.wait("other")).then(flow.parallel("both"))
    bill = billing(flow, [], background=True)
    flow.begin.then(flow.receive("receive", "change")).then(bill).then(both)
    instance = change_and_continue(flow)
    workflows.drain()
    assert (status(instance), [*instance.incidents.open()]) == ("continued", [])


def test_it_waits_for_a_branch_that_received_its_message_in_a_scope(flow, workflows):
    flow.begin.then(flow.wait("round")).then(flow.end("again", continue_as_new=True))
    scope = flow.begin.then(flow.scope("scope"))
    scope.begin.then(scope.receive("receive", "change"))
    scope.then(billing(flow, billed := [], background=True))
    change_and_continue(flow)
    workflows.drain()
    assert billed == ["pro"]


def test_it_waits_for_the_catcher_of_a_handlers_error(flow, workflows):
    continuing(flow)
    scope = flow.begin.then(flow.scope("scope"))
    upgrade = scope.begin.then(scope.wait("inner")).on_message("upgrade", interrupt=False)
    upgrade.then(failing(scope, "charge", StepError("declined")))
    scope.on_error().then(billing(flow, billed := [], background=True))
    instance = engine.start(flow)
    engine.send("upgrade", variables={"plan": "pro"})
    signal(instance, "round")
    workflows.drain()
    assert billed == ["pro"]


def test_a_cleanup_after_a_cancel_during_the_wait_arms_its_boundaries(flow, workflows):
    continuing(flow).then(failing(flow, "bill"))
    tidy = flow.cleanup.then(flow.wait("tidy"))
    tidy.on_message("tidied").then(noting(flow, "done"))
    instance = change_and_continue(flow)
    engine.cancel(instance)
    engine.send("tidied")
    assert status(instance) == "cancelled"


def test_it_waits_for_a_handler_that_release_1_1_began(flow, workflows):
    continuing(flow).then(billing(flow, [], failures=1))
    instance = engine.start(flow)
    change("pro")
    token = token_at(instance, "bill")
    memo = {key: value for key, value in token.memo.items() if key != "trail"}
    assert memo != token.memo
    Token.objects.filter(pk=token.pk, status=token.status).update(memo=memo)  # As 1.1 wrote it.
    signal(instance, "round")
    assert status(instance) == "running"


def test_a_handlers_for_each_loads_no_more_tokens_during_the_wait(workflows, monkeypatch):
    loaded, token_from, costs = [], rows.token_from, []
    monkeypatch.setattr(rows, "token_from", lambda *given: loaded.append(1) or token_from(*given))
    for count in (40, 160):
        flow = Workflow(f"w{count}")
        flow.begin.then(flow.wait("round")).then(flow.end("again", continue_as_new=True))
        each = flow.external("s", f"t{count}", for_each=ForEach("items"))
        flow.during.on_message(f"m{count}", interrupt=False).then(each)
        instance = engine.start(flow, variables={"items": list(range(count))})
        engine.send(f"m{count}")
        signal(instance, "round")
        loaded.clear()
        workflows.answer(f"t{count}")
        costs.append(len(loaded))
    assert costs[1] < 2 * costs[0]


def test_a_poller_long_after_a_receive_does_not_hold_the_continuation_for_ever(flow, workflows):
    go = flow.begin.then(flow.receive("go", "go")).then(flow.wait("much later"))
    go.then(failing(flow, "poll", RetryLater("PT1H"), background=True))
    go.then(flow.timer("day", after="PT2H")).then(flow.end("again", continue_as_new=True))
    instance = engine.start(flow)
    engine.send("go")
    signal(instance, "much later")
    workflows.advance(days=2)
    assert status(instance) == "continued"
