"""An item or a handler's branch reads what it was given, whatever the others set meanwhile."""

import pytest
from django import forms
from django.urls import reverse

from orchestra import ForEach, Retry, Workflow, engine
from orchestra.engine.turn import offloading
from orchestra.exceptions import Fatal
from orchestra.models import Token
from tests.factories import UserFactory
from tests.helpers import fresh, incident, signal, status, token_at

pytestmark = pytest.mark.django_db(transaction=True)


def reading(place, name, seen, id="read", **options):
    return place.step(lambda ctx: seen.append(ctx.variables[name]), id=id, **options)


def listening(flow):
    flow.begin.then(flow.wait("main"))
    return flow.during.on_message("change", interrupt=False)


def change(*plans):
    for plan in plans:
        engine.send("change", variables={"plan": plan})


def items_of(flow, items=(1, 2)):
    return flow.begin.then(flow.scope("each", for_each=ForEach(str(list(items)))))


def making_an_id(scope, **options):
    return scope.step(lambda ctx: {"id": ctx.locals["item"]}, id="make", **options)


def answer_all(instance, node):
    for token in instance.tokens.live().filter(node=node).order_by("pk"):
        engine.signal(token)


@pytest.mark.parametrize("host", ["instance", "scope", "node"])
@pytest.mark.parametrize("send", [engine.send, engine.broadcast])
def test_each_handler_reads_its_own_payload(flow, workflows, host, send):
    seen = []
    scope = flow.begin.then(flow.scope("scope"))
    main = scope.begin.then(scope.wait("main"))
    watched = {"instance": flow.during, "scope": scope.during, "node": main}[host]
    place = flow if host == "instance" else scope
    watched.on_message("change", interrupt=False).then(
        reading(place, "plan", seen, background=True)
    )
    instance = engine.start(flow)
    for plan in ("pro", "team"):
        send("change", variables={"plan": plan})
    workflows.drain()
    assert seen == ["pro", "team"]
    assert fresh(instance).variables["plan"] == "team"


def test_inline_handlers_that_a_worker_offloads_read_their_own(flow, workflows):
    seen = []
    listening(flow).then(reading(flow, "plan", seen))
    engine.start(flow)
    with offloading.enabled():
        change(*range(40))
    workflows.drain()
    assert sorted(seen) == list(range(40))


def test_a_handler_reads_its_own_on_a_retry_and_after_an_incident(flow, workflows):
    seen = []

    def bill(ctx):
        seen.append(ctx.variables["plan"])
        if seen[-1] == "pro" and seen.count("pro") < 3:
            raise ConnectionError

    listening(flow).then(flow.step(bill, retry=Retry(2)))
    instance = engine.start(flow)
    change("pro", "team")
    workflows.advance(minutes=1)
    engine.retry(incident(instance))
    assert seen == ["pro", "team", "pro", "pro"]


def test_a_handler_reads_its_own_past_a_join_in_a_scope_an_item_and_a_child(flow, workflows):
    seen, child = [], Workflow("child")
    child.begin.then(reading(child, "plan", seen))
    scope = flow.scope("scope", for_each=ForEach("[1]"))
    scope.begin.then(reading(scope, "plan", seen))
    joined = listening(flow).then(flow.wait("a"), flow.choice("b")).then(flow.parallel("both"))
    joined.then(scope).then(flow.call("call", child, inputs="all"))
    instance = engine.start(flow)
    change("pro", "team")
    answer_all(instance, "a")
    assert seen == ["pro", "pro", "team", "team"]


def test_a_handlers_conditions_and_external_inputs_read_its_own(flow, workflows):
    choice = listening(flow).then(flow.wait("hold")).then(flow.choice("which"))
    choice.when("plan == 'pro'").then(flow.external("bill", "billing", inputs="all"))
    choice.otherwise().then(flow.end("free"))
    instance = engine.start(flow)
    change("pro", "team")
    answer_all(instance, "hold")
    assert workflows.answer("billing") == {"plan": "pro"}


def test_a_handlers_task_shows_its_own_payload(flow, client):
    listening(flow).then(flow.task("confirm", description="Move to ${plan}?"))
    instance = engine.start(flow)
    change("pro", "team")
    client.force_login(UserFactory())
    first = instance.tasks.earliest("pk")
    assert "Move to pro?" in client.get(reverse("orchestra:task", args=[first.pk])).text


def test_the_details_beside_a_handlers_task_are_those_that_its_answer_acts_on(client):
    class Refund(forms.Form):
        amount = forms.IntegerField()

    flow = Workflow("w", start_form=Refund)
    listening(flow).then(flow.task("confirm"))
    instance = engine.start(flow, by=(user := UserFactory()))
    for amount in (999, 10):
        engine.send("change", variables={"amount": amount})
    client.force_login(user)
    page = client.get(reverse("orchestra:task", args=[instance.tasks.earliest("pk").pk]))
    assert [answer.value for answer in page.context["details"]] == ["999"]


def test_a_timeouts_side_branch_reads_back_what_it_set(flow, workflows):
    seen, numbers = [], iter(range(9))
    flow.begin.then(flow.wait("main"))
    count = flow.step(lambda ctx: {"n": next(numbers)}, id="count")
    flow.during.every("PT1H").then(count).then(flow.wait("hold")).then(reading(flow, "n", seen))
    instance = engine.start(flow)
    workflows.advance(hours=2)
    answer_all(instance, "hold")
    assert seen == [0, 1]


def test_the_main_path_reads_the_latest_payload(flow):
    seen = []
    flow.begin.then(flow.wait("main")).then(reading(flow, "plan", seen))
    flow.during.on_message("change", interrupt=False).then(flow.wait("hold"))
    instance = engine.start(flow)
    change("pro", "team")
    signal(instance, "main")
    assert seen == ["team"]


def test_a_handler_that_interrupts_reads_its_own_until_it_rejoins_the_main_path(flow):
    seen = []
    main, later = flow.wait("main"), reading(flow, "plan", seen, "later")
    flow.begin.then(main).then(later)
    own = main.on_message("stop").then(flow.wait("hold")).then(reading(flow, "plan", seen))
    own.then(later)
    flow.during.on_message("change", interrupt=False)
    instance = engine.start(flow)
    engine.send("stop", variables={"plan": "pro"})
    change("team")
    signal(instance, "hold")
    assert seen == ["pro", "team"]


def test_a_handler_that_joins_the_main_path_leaves_its_own_values_behind(flow):
    seen = []
    both = flow.parallel("both")
    flow.begin.then(flow.wait("main")).then(both).then(reading(flow, "plan", seen))
    flow.during.on_message("change", interrupt=False).then(both)
    instance = engine.start(flow)
    change("pro", "team")
    signal(instance, "main")
    assert seen == ["team"]


@pytest.mark.parametrize("background", [False, True])
def test_an_item_reads_back_what_it_set(flow, workflows, background):
    seen, scope = [], items_of(flow)
    scope.begin.then(making_an_id(scope, background=background)).then(
        reading(scope, "id", seen, background=True)
    )
    instance = engine.start(flow)
    workflows.drain()
    assert seen == [1, 2]
    assert status(instance) == "completed"


def test_an_item_reads_what_another_of_its_own_branches_set(flow):
    seen, scope = [], items_of(flow)
    scope.begin.then(making_an_id(scope))
    scope.begin.then(scope.wait("hold")).then(reading(scope, "id", seen))
    answer_all(engine.start(flow), "hold")
    assert seen == [1, 2]


def test_an_item_reads_back_an_answer_and_a_childs_outputs(flow):
    seen, scope, child = [], items_of(flow), Workflow("child")
    child.begin.then(child.end("done"))
    call = scope.call("call", child, inputs={"n": "item"}, outputs={"id": "n"})
    last = scope.begin.then(call).then(scope.wait("ask")).then(scope.wait("hold"))
    last.then(reading(scope, "id", seen)).then(reading(scope, "said", seen, "again"))
    instance = engine.start(flow)
    for token in instance.tokens.live().filter(node="ask").order_by("pk"):
        engine.signal(token, variables={"said": -token.locals["item"]})
    answer_all(instance, "hold")
    assert seen == [1, -1, 2, -2]


def test_an_inner_item_reads_what_its_outer_item_set(flow, workflows):
    seen, outer = [], items_of(flow)
    inner = outer.scope("inner", for_each=ForEach("[1, 2]", item="line"))
    inner.begin.then(reading(inner, "id", seen, background=True))
    outer.begin.then(making_an_id(outer)).then(inner)
    engine.start(flow)
    workflows.drain()
    assert seen == [1, 1, 2, 2]


def test_an_item_that_set_nothing_reads_what_an_earlier_one_did(flow):
    scope = flow.begin.then(flow.scope("each", for_each=ForEach("[1, 2, 3]", concurrency=1)))
    add = scope.step(lambda ctx: {"sum": ctx.variables["sum"] + ctx.locals["item"]}, id="add")
    scope.begin.then(add)
    assert engine.start(flow, variables={"sum": 0}).variables["sum"] == 6


def test_own_values_are_no_branch_variables(flow):
    seen, scope = [], items_of(flow, [1])
    look = scope.step(lambda ctx: seen.append(dict(ctx.locals)), id="look")
    scope.begin.then(making_an_id(scope)).then(look)
    engine.start(flow)
    assert seen == [{"item": 1}]


@pytest.mark.parametrize("by", ["function", "branch"])
@pytest.mark.parametrize("background", [False, True])
def test_a_compensation_reads_its_own_items_values(flow, workflows, by, background):
    seen, scope = [], items_of(flow)

    def undo(ctx):
        seen.append(ctx.variables["id"])

    options = {"compensate": undo} if by == "function" else {}
    make = scope.begin.then(making_an_id(scope, background=background, **options))
    if by == "branch":
        make.on_compensation().then(scope.step(undo))
    scope.then(flow.wait("main"))
    instance = engine.start(flow)
    workflows.drain()
    engine.cancel(instance)
    workflows.drain()
    assert seen == [2, 1]


@pytest.mark.parametrize("how", ["assign", "set_variables", "repair"])
def test_a_name_can_be_set_for_everyone(flow, how):
    seen, scope, tries = [], flow.scope("each", for_each=ForEach("[1, 2]")), []

    def fail_once(ctx):
        tries.append(1)
        if how == "repair" and len(tries) == 1:
            raise Fatal("Not yet.")

    scope.begin.then(making_an_id(scope)).then(scope.wait("hold")).then(reading(scope, "id", seen))
    go = flow.wait("go")
    flow.begin.then(scope, go)
    go.then(flow.assign("all", {"id": "9"}) if how == "assign" else flow.step(fail_once))
    instance = engine.start(flow)
    signal(instance, "go")
    if how == "set_variables":
        engine.set_variables(instance, {"id": 9})
    elif how == "repair":
        engine.retry(incident(instance), variables={"id": 9})
    answer_all(instance, "hold")
    assert seen == [9, 9]


def test_what_an_item_sets_after_that_is_its_own_again(flow):
    seen, scope = [], items_of(flow)
    first = scope.step(lambda ctx: {"id": 0}, id="first")
    last = scope.begin.then(first).then(scope.wait("a")).then(making_an_id(scope))
    last.then(scope.wait("b")).then(reading(scope, "id", seen))
    instance = engine.start(flow)
    engine.set_variables(instance, {"id": 9})
    answer_all(instance, "a")
    answer_all(instance, "b")
    assert seen == [1, 2]


def test_a_variable_that_is_removed_is_gone_for_the_items_too(flow):
    seen, scope = [], items_of(flow)
    look = scope.step(lambda ctx: seen.append("id" in ctx.variables), id="look")
    scope.begin.then(making_an_id(scope)).then(scope.wait("hold")).then(look)
    instance = engine.start(flow)
    engine.unset_variables(instance, ["id"])
    answer_all(instance, "hold")
    assert seen == [False, False]


def test_own_values_survive_a_migration():
    seen = []

    def define(*more):
        flow = Workflow("w", replace=True, variables=dict.fromkeys(more, 0))
        listening(flow).then(flow.wait("hold")).then(reading(flow, "plan", seen))
        return flow

    instance = engine.start(define())
    change("pro", "team")
    define("added")
    engine.migrate(instance)
    answer_all(instance, "hold")
    assert seen == ["pro", "team"]


def test_own_values_survive_a_redrive(flow):
    seen, scope = [], flow.scope("each", for_each=ForEach("[1, 2]"))
    scope.begin.then(making_an_id(scope)).then(scope.wait("hold")).then(reading(scope, "id", seen))
    flow.begin.then(scope, flow.step(lambda ctx: 1 / 0, id="broken"))
    handler = flow.during.on_message("change", interrupt=False)
    handler.then(flow.wait("stay")).then(reading(flow, "plan", seen, "bill"))
    instance = engine.start(flow)
    change("pro", "team")
    engine.fail(incident(instance))
    successor = engine.redrive(instance)
    answer_all(successor, "hold")
    answer_all(successor, "stay")
    assert seen == [1, 2, "pro", "team"]


def test_a_handlers_own_secret_is_masked_in_its_incident(flow, workflows):
    def call(ctx):
        raise Fatal(f"Refused: {ctx.variables['api_token']}")

    handler = listening(flow)
    handler.then(flow.step(call, background=True))
    handler.then(flow.wait("hold")).then(flow.step(call, id="inline"))
    instance = engine.start(flow)
    for token in ("first-secret", "second-secret"):
        engine.send("change", variables={"api_token": token})
    workflows.drain()
    answer_all(instance, "hold")
    messages = list(instance.incidents.values_list("message", "traceback"))
    assert len(messages) == 4
    assert "first-secret" not in str(messages)


def test_a_handler_that_is_over_within_its_turn_leaves_no_row(flow):
    listening(flow).then(flow.step(lambda ctx: {"billed": True}, id="bill"))
    instance = engine.start(flow)
    before = Token.objects.count()
    change("pro", "team")
    assert Token.objects.count() == before
    assert token_at(instance, "main")


def test_handlers_that_reach_their_join_out_of_order_read_their_own(flow):
    seen = []
    both = listening(flow).then(flow.wait("a"), flow.choice("b")).then(flow.parallel("both"))
    both.then(reading(flow, "plan", seen))
    instance = engine.start(flow)
    change("pro", "team")
    for token in instance.tokens.live().filter(node="a").order_by("-pk"):
        engine.signal(token)
    assert sorted(seen) == ["pro", "team"]


def test_branches_after_a_receive_in_a_loop_read_their_own_message(flow, workflows):
    receive = flow.begin.then(flow.receive("receive", "change"))
    receive.then(reading(flow, "plan", seen := [], background=True), receive)
    engine.start(flow)
    change("pro", "team")
    workflows.drain()
    assert seen == ["pro", "team"]
