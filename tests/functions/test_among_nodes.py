"""Where a function meets the rest of the engine."""

import pytest
from django.db import transaction

from orchestra import ForEach, Retry, Workflow, engine
from orchestra.engine.forms import task_forms
from orchestra.engine.functions import driver
from orchestra.exceptions import StepError
from orchestra.models import Message
from orchestra.models.secret_items import secret_items
from orchestra.workers.heartbeat import Heartbeat
from tests import contracts, jobs
from tests.database import ALIAS, atomic
from tests.factories import people
from tests.functions.helpers import echo, result_of, start
from tests.helpers import (
    DAY,
    HOUR,
    complete,
    decide,
    events,
    incident,
    notes,
    noting,
    signal,
    status,
    token_at,
    waiting,
)
from tests.testapp.models import Contract


@pytest.mark.parametrize("beside", [0, 9])
def test_an_approval_that_begins_its_round_again_is_still_the_call(workflows, user, beside):
    first, second = people("first second")
    flow = Workflow("contract", subject=Contract, facts=["amount"], replace=True)
    approval = flow.approval("approval", approvers=[first, second])

    @flow.function(into="result")
    async def main(ctx):
        answer, *_ = await ctx.all([ctx.ask(approval), *(ctx.sleep(HOUR) for _ in range(beside))])
        return answer.outcome

    flow.begin.then(main)
    instance = contracts.start(user)
    decide(first, "approve")
    contracts.edit(instance.subject, amount=60_000)
    decide(second, "approve")
    workflows.advance(HOUR)
    assert len(events(instance, "round_restarted")) == 1
    decide(first, "approve")
    workflows.drain()
    assert result_of(instance) == "approve"


@pytest.mark.parametrize("repair", ["retry", "redrive"])
def test_a_call_that_failed_keeps_its_idempotency_key(flow, workflows, repair):
    keys = []

    @flow.step(background=True, retry=Retry(1), on_failure="fail")
    def charge(ctx):
        keys.append(ctx.idempotency_key)
        if len(keys) == 1:
            raise StepError("unknown") if repair == "retry" else TimeoutError()

    async def main(ctx):
        await ctx.run(charge)

    instance = start(flow, main)
    workflows.drain()
    if repair == "retry":
        engine.retry(incident(instance))
    else:
        instance = engine.redrive(instance)
    workflows.drain()
    assert status(instance) == "completed"
    assert keys == [keys[0]] * 2


def test_a_receive_node_that_loses_consumes_nothing(flow, workflows, monkeypatch):
    receive, work = flow.receive("receive", "ping"), noting(flow, "work", background=True)

    async def main(ctx):
        return (await ctx.first(ctx.start(ctx.run(work)), ctx.ask(receive)))[0]

    instance = start(flow, main)
    monkeypatch.setattr(driver, "rehearse", None)
    monkeypatch.setattr(driver, "foresee", lambda *arguments: None)
    monkeypatch.setattr(driver, "resume_if_quick", lambda *arguments: None)
    jobs.perform(jobs.fetch_one(), Heartbeat())
    engine.send("ping")
    workflows.drain()
    assert result_of(instance) == 0
    assert Message.objects.get().status == "kept"


def tidy(flow, wait):
    step = echo(flow, "tidy", background=True)

    async def main(ctx, item=0):
        try:
            return (await ctx.ask(wait, item=item)).outcome
        finally:
            await ctx.run(step, item)

    return main


def test_a_function_that_is_moved_cleans_up(flow, workflows):
    main = flow.function(tidy(flow, flow.wait("wait")))
    flow.begin.then(main).then(flow.wait("next"))
    instance = engine.start(flow)
    engine.move(token_at(instance, "main"), "next")
    workflows.drain()
    assert (notes(), waiting(instance)) == (["0"], ["next"])


def test_a_function_that_loses_a_race_cleans_up(flow, workflows):
    main = flow.function(tidy(flow, flow.wait("wait")))
    flow.begin.then(flow.race("race")).then(main, flow.timer("timer", after=HOUR))
    main.then(noting(flow, "won"))
    instance = engine.start(flow)
    workflows.advance(HOUR)
    assert (notes(), status(instance)) == (["0"], "completed")


def test_the_items_of_a_for_each_clean_up_when_it_times_out(flow, workflows):
    main = flow.function(tidy(flow, flow.wait("wait")), for_each=ForEach("items"), into="all")
    flow.begin.then(main).after(HOUR).then(flow.wait("late"))
    instance = engine.start(flow, variables={"items": [1, 2, 3]})
    signal(instance, "wait", "yes")
    workflows.advance(HOUR)
    assert (sorted(notes()), waiting(instance)) == (["1", "2", "3"], ["late"])


def test_a_for_each_that_has_enough_goes_on_and_the_rest_clean_up(flow, workflows):
    each = ForEach("items", until="true")
    main = flow.function(tidy(flow, flow.wait("wait")), for_each=each, into="result")
    flow.begin.then(main)
    instance = engine.start(flow, variables={"items": [1, 2, 3]})
    signal(instance, "wait", "yes")
    workflows.drain()
    assert result_of(instance) == ["yes"]
    assert sorted(notes()) == ["1", "2", "3"]


def test_a_function_in_a_scope_cleans_up_when_that_times_out(flow, workflows):
    scope = flow.scope("scope")
    scope.begin.then(scope.function(tidy(scope, scope.wait("wait"))))
    flow.begin.then(scope).after(HOUR).then(flow.wait("late"))
    instance = engine.start(flow)
    workflows.advance(HOUR)
    assert (notes(), waiting(instance)) == (["0"], ["late"])


def test_a_compensate_node_leaves_the_calls_of_a_function_that_may_be_retried(flow, workflows):
    undone = []
    book = noting(flow, "book", compensate=undone.append)

    @flow.function
    async def main(ctx):
        await ctx.run(book)
        raise StepError("stuck")

    wait = flow.wait("wait")
    flow.begin.then(main, wait)
    wait.then(flow.compensate("undo"))
    instance = engine.start(flow)
    signal(instance, "wait")
    workflows.drain()
    assert incident(instance).node == "main"
    assert undone == []


def test_a_rollback_takes_back_what_a_suspended_function_has_read(flow, workflows):
    wait = flow.wait("wait")

    async def main(ctx):
        return [(await ctx.ask(wait)).outcome for _ in range(2)]

    instance = start(flow, main)
    with atomic():
        signal(instance, "wait", "taken back")
        transaction.set_rollback(True, ALIAS)
    signal(instance, "wait", "one")
    signal(instance, "wait", "two")
    assert result_of(instance) == ["one", "two"]


def test_a_function_is_renamed_and_the_node_of_its_open_task_is_removed(workflows, manager):
    def deploy(id, has_review):
        flow = Workflow("w", replace=True)
        review = flow.task("review", groups=["managers"], outcomes=["yes"], into="x")
        step = echo(flow, compensate=lambda ctx: None)

        async def main(ctx):
            await ctx.run(step, 1)
            answers = await ctx.all([ctx.ask(review), ctx.sleep(HOUR), ctx.receive("go")])
            await ctx.sleep(HOUR)
            return answers[0].outcome

        flow.begin.then(flow.function(main, id=id, into="result"))

    deploy("old", True)
    instance = engine.start("w")
    deploy("new", False)
    engine.migrate(instance, mapping={"old": "new"})
    decide(manager, "yes")
    engine.send("go")
    workflows.advance(DAY)
    assert result_of(instance) == "yes"


def test_every_kind_of_node_that_is_new_in_the_code_can_be_called(workflows, manager, user):
    child = Workflow("child")
    child.begin.then(child.wait("inner")).then(child.end("bad", error="bad"))

    def deploy(is_new):
        flow = Workflow("w", replace=True)
        wait = flow.wait("wait")
        nodes = is_new and [
            flow.approval("approval", approvers=[manager], remind=HOUR),
            flow.task("tasks", for_each=ForEach("[1, 2]"), outcomes=["yes"]),
            flow.timer("timer", after=HOUR),
            flow.receive("receive", "ping"),
            flow.receive("pongs", "pong", for_each=ForEach("[1]")),
            flow.notify("notify", [manager], "Hello"),
            flow.condition("condition", "ready"),
            noting(flow, "steps", background=True, for_each=ForEach("[1, 2]"), compensate=print),
            flow.call("call", child),
        ]

        async def main(ctx):
            await ctx.ask(wait)
            ctx.set(ready=True)
            await ctx.all(map(ctx.ask, nodes[:-1]))
            try:
                await ctx.ask(nodes[-1])
            except StepError as error:
                return error.code

        flow.begin.then(flow.function(main, into="result"))

    deploy(False)
    instance = engine.start("w", by=user)
    deploy(True)
    signal(instance, "wait")
    workflows.advance(2 * HOUR)
    complete(instance, "tasks", "yes")
    complete(instance, "tasks", "yes")
    decide(manager, "approve")
    engine.send("ping")
    engine.send("pong")
    workflows.drain()
    signal(instance.children.get(), "inner")
    workflows.drain()
    assert result_of(instance) == "bad"


def test_an_open_task_keeps_its_node_through_a_migration(workflows):
    def deploy(into):
        flow = Workflow("w", replace=True)
        enter = flow.task("enter", into=into)

        async def main(ctx):
            await ctx.ask(enter)

        flow.begin.then(flow.function(main))

    deploy("password")
    instance = engine.start("w")
    deploy("remark")
    engine.migrate(instance)
    assert task_forms.is_all_secret(instance.tasks.get())


def test_a_change_voids_what_a_functions_child_has_seen(workflows):
    child = Workflow("child", subject=Contract, facts=["amount", "terms"])
    review = child.begin.then(child.scope("review"))
    size = review.begin.then(review.choice("size"))
    size.when("facts.amount > 100").then(review.task("first")).then(review.task("second"))
    size.otherwise().then(review.end("small"))
    review.on_change().then(review)
    flow = Workflow("contract", subject=Contract, facts=["amount", "terms"], replace=True)
    call, pay = flow.call("call", child), flow.step(lambda ctx: dict(ctx.seen), id="pay")

    @flow.function(into="result")
    async def main(ctx):
        await ctx.ask(call)
        return await ctx.run(pay)

    flow.begin.then(main)
    instance = contracts.start()
    complete(instance.children.get(), "first")
    contracts.edit(instance.subject, amount=5)
    workflows.drain()
    assert result_of(instance) == {"terms": ""}


@pytest.mark.parametrize("is_in_a_scope", [False, True])
def test_a_secret_item_stays_secret_in_the_calls(flow, workflows, is_in_a_scope):
    step, review = echo(flow), flow.task("review")

    async def main(ctx, item):
        await ctx.run(step, item)
        await ctx.ask(review)

    if is_in_a_scope:
        scope = flow.begin.then(flow.scope("scope", for_each=ForEach("passwords")))
        scope.begin.then(scope.function(main))
    else:
        flow.begin.then(flow.function(main, for_each=ForEach("passwords")))
    instance = engine.start(flow, variables={"passwords": ["opensesame"]})
    assert secret_items(instance.tasks.get()) == {"item"}
    assert "opensesame" not in instance.tokens.get(node="echo")._notes.preview


def test_the_items_of_a_call_that_is_retried_keep_their_keys(flow, workflows):
    keys = []

    @flow.step(background=True, for_each=ForEach("[1, 2]", concurrency=1))
    def charges(ctx):
        keys.append(ctx.idempotency_key)
        if len(keys) == 2:
            raise StepError("declined")

    async def main(ctx):
        await ctx.ask(charges)

    instance = start(flow, main)
    workflows.drain()
    engine.retry(incident(instance))
    workflows.drain()
    first, second, third = keys
    assert first != second == third


def test_a_call_that_is_made_again_with_its_key_is_compensated_once(flow, workflows):
    undone, errors = [], [StepError("declined")]

    @flow.step(background=True, compensate=undone.append)
    def book(ctx):
        if errors:
            raise TimeoutError

    @flow.step
    def pay(ctx):
        if errors:
            raise errors.pop()

    async def main(ctx):
        async def pay_later():
            await ctx.ask(wait)
            await ctx.run(pay)

        await ctx.all([ctx.run(book), pay_later()])
        await ctx.sleep(DAY)

    wait = flow.wait("wait")
    instance = start(flow, main)
    workflows.drain()
    signal(instance, "wait")
    engine.retry(incident(instance))
    workflows.drain()
    engine.cancel(instance)
    workflows.drain()
    assert len(undone) == 1


def test_skipping_a_bug_does_not_accept_an_earlier_difference(flow, workflows):
    step, wait, divisors = echo(flow), flow.wait("wait"), [1]

    async def main(ctx):
        await ctx.run(step, 2 // divisors[0])
        await ctx.ask(wait)

    instance = start(flow, main)
    driver.forget()
    divisors[0] = 2
    signal(instance, "wait")
    divisors[0] = 0
    workflows.advance(HOUR)
    assert "ZeroDivisionError" in incident(instance).message
    engine.skip(incident(instance))
    workflows.drain()
    assert status(instance) == "completed"
