"""`on_change` fires when a fact is changed outside the family's turns."""

import pytest
from django.test.utils import CaptureQueriesContext

from orchestra import ForEach, Workflow, engine
from orchestra.definition.catalogue import catalogue
from orchestra.exceptions import Changed
from orchestra.models import Instance
from tests.contracts import ContractForm, edit, start
from tests.database import ALIAS, connection
from tests.helpers import (
    complete,
    events,
    fresh,
    incident,
    notes,
    noting,
    signal,
    status,
    waiting,
)
from tests.testapp.models import Contract

pytestmark = pytest.mark.django_db


def reviewing(*watched, facts=("amount", "terms"), **task_options):
    """Define a review that an edit begins again, and that a small amount passes with no answer."""
    flow = Workflow("contract", subject=Contract, facts=facts, replace=True)
    review = flow.begin.then(flow.scope("review"))
    size = review.begin.then(noting(review, "price")).then(review.choice("size"))
    size.when("facts.amount > 100").then(review.task("first", **task_options)).then(
        review.task("second")
    )
    size.otherwise().then(review.end("small"))
    review.on_change(*watched).then(review)
    review.then(flow.step(lambda ctx: {"seen": dict(ctx.seen)}, id="pay"))
    return flow


def save(instance, **values):
    contract = fresh(instance.subject)
    vars(contract).update(values)
    contract.save()


def test_a_save_begins_the_review_again_once_it_has_committed(django_capture_on_commit_callbacks):
    reviewing()
    instance = start()
    complete(instance, "first")
    with django_capture_on_commit_callbacks(using=ALIAS, execute=True):
        save(instance, amount=700)
        assert waiting(instance) == ["second"]
    assert waiting(instance) == ["first"]
    [change] = events(instance, "facts_changed")[0].data["changes"]
    assert (change["name"], change["old"], change["value"]) == ("amount", 600, 700)


def test_a_sweep_notices_an_update_once(workflows):
    reviewing()
    instance = start()
    edit(instance.subject, terms="Other")
    workflows.drain()
    workflows.drain()
    assert notes() == ["price", "price"]


def test_the_next_turn_notices_first_and_that_stands_though_the_answer_is_refused():
    reviewing()
    instance = start()
    complete(instance, "first")
    task = instance.tasks.open().get()
    shown = task.revision
    edit(instance.subject, amount=60_000)
    with pytest.raises(Changed):
        engine.complete(task, revision=shown, by=engine.SYSTEM)
    assert waiting(instance) == ["first"]


def test_a_workers_result_does_not_slip_past_a_change(workflows):
    flow = Workflow("contract", subject=Contract, facts=["amount"])

    def slow(ctx):
        if not notes():
            edit(ctx.subject, amount=5)

    step = flow.begin.then(flow.step(slow, background=True))
    step.then(flow.end("done"))
    step.on_change().then(noting(flow, "changed")).then(flow.end("stopped"))
    instance = start()
    workflows.drain()
    assert fresh(instance).end_node == "stopped"


def test_only_the_named_facts_are_watched(workflows):
    reviewing("amount")
    instance = start()
    edit(instance.subject, terms="Other", risk=1)
    workflows.drain()
    assert notes() == ["price"]


def test_the_familys_own_forms_and_steps_fire_nothing(workflows):
    flow = Workflow("contract", subject=Contract, facts=["amount", "terms"])
    review = flow.begin.then(flow.scope("review"))
    own = review.step(lambda ctx: edit(ctx.subject, terms="A step's"), id="own")
    review.begin.then(own).then(review.task("form", form=ContractForm)).then(review.wait("hold"))
    review.on_change().then(flow.end("changed"))
    instance = start()
    complete(instance, "form", amount=5)
    workflows.drain()
    assert waiting(instance) == ["hold"]
    edit(instance.subject, amount=600)
    workflows.drain()
    assert fresh(instance).end_node == "changed"


def test_a_childs_edit_is_the_familys_own_and_a_childs_turn_notices_for_its_parent():
    child = Workflow("editing", subject=Contract)
    child.begin.then(child.task("form", form=ContractForm)).then(child.wait("one")).then(
        child.wait("two")
    )
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    flow.begin.then(flow.call("call", child)).on_change(interrupt=False).then(
        noting(flow, "changed")
    )
    instance = start()
    inner = instance.children.get()
    complete(inner, "form", amount=5)
    signal(inner, "one")
    assert notes() == []
    edit(instance.subject, amount=6)
    signal(inner, "two")
    assert notes() == ["changed"]


def test_a_childs_turn_reads_no_more_among_many_siblings_that_watch_their_own_subjects():
    flow = Workflow("buying")
    flow.begin.then(
        flow.call(
            "call",
            reviewing(),
            subject=lambda ctx: Contract.objects.create(),
            for_each=ForEach(lambda ctx: range(ctx.variables["count"])),
        )
    )

    def queries_among(count):
        child = engine.start(flow, variables={"count": count}).children.first()
        with CaptureQueriesContext(connection) as queries:
            complete(child, "first")
        return len(queries)

    few = queries_among(2)
    assert queries_among(8) <= few


def test_a_verb_that_runs_no_code_swallows_no_change(user, workflows):
    reviewing()
    instance = start()
    edit(instance.subject, amount=700)
    engine.claim(instance.tasks.get(), by=user)
    workflows.drain()
    assert notes() == ["price", "price"]


def test_a_suspended_instance_notices_when_it_is_resumed(workflows):
    reviewing()
    instance = start()
    engine.suspend(instance)
    edit(instance.subject, amount=700)
    engine.set_variables(instance, {"note": 1})
    workflows.drain()
    assert notes() == ["price"]
    engine.resume(instance)
    assert notes() == ["price", "price"]


def test_a_cancel_does_not_wait_for_a_change_to_be_handled():
    reviewing()
    instance = start()
    edit(instance.subject, amount=1)
    engine.cancel(instance)
    assert status(instance) == "cancelled"
    assert notes() == ["price"]


def test_a_redrive_notices_what_changed_after_the_failure():
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    review = flow.begin.then(flow.scope("review"))
    review.begin.then(review.step(lambda ctx: {"x": 1 / (ctx.subject.amount - 600)}, id="check"))
    review.then(flow.end("passed"))
    review.on_change().then(flow.end("changed"))
    instance = start()
    engine.fail(incident(instance), by=engine.SYSTEM)
    edit(instance.subject, amount=5)
    engine.redrive(instance)
    assert Instance.objects.get(predecessor=instance).end_node == "changed"


def test_an_answer_that_is_not_asked_for_again_no_longer_counts_as_seen(workflows):
    reviewing()
    instance = start()
    complete(instance, "first")
    edit(instance.subject, amount=50)
    workflows.drain()
    assert fresh(instance).variables["seen"] == {"terms": ""}


def test_a_fact_that_a_deploy_adds_is_watched_from_its_first_reading(workflows):
    reviewing(facts=["amount"])
    instance = start()
    edit(instance.subject, terms="Before")
    reviewing(facts=["amount", "terms"])
    workflows.drain()
    assert notes() == ["price"]
    edit(instance.subject, terms="After")
    workflows.drain()
    assert notes() == ["price", "price"]


def test_a_fact_that_fails_opens_an_incident_whose_retry_sees_the_change(workflows, monkeypatch):
    reviewing(facts=["amount", "gross"])
    instance = start()
    edit(instance.subject, amount=700)
    with monkeypatch.context() as broken:
        broken.setattr(Contract, "gross", lambda self: 1 / 0)
        workflows.drain()
    engine.retry(incident(instance), by=engine.SYSTEM)
    assert notes() == ["price", "price"]


def problems():
    return " ".join(map(str, catalogue.find("contract").problems))


@pytest.mark.parametrize(("target", "is_refused"), [("review", True), ("done", False)])
def test_a_watcher_of_the_whole_workflow_may_not_lead_back(target, is_refused):
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    nodes = {"review": flow.task("review"), "done": flow.end("done")}
    flow.begin.then(nodes["review"]).then(nodes["done"])
    flow.during.on_change().then(nodes[target])
    assert ("such as a payment" in problems()) == is_refused


def test_the_check_names_a_watcher_that_could_never_fire():
    reviewing("amout")
    assert "Did you mean 'amount'" in problems()
    flow = Workflow("contract", replace=True)
    flow.begin.then(flow.wait("hold")).on_change().then(flow.end("changed"))
    assert "would never fire" in problems()


def test_a_fact_that_follows_from_a_watched_one_no_longer_counts_as_seen(workflows):
    reviewing("amount", facts=["amount", "gross", "terms"])
    instance = start()
    complete(instance, "first")
    edit(instance.subject, amount=50)
    workflows.drain()
    assert fresh(instance).variables["seen"] == {"terms": ""}


def test_an_answer_that_a_child_voids_is_void_for_its_parent(workflows):
    flow = Workflow("buying", subject=Contract, facts=["amount", "terms"])
    flow.begin.then(flow.call("call", reviewing())).then(
        flow.step(lambda ctx: {"seen": dict(ctx.seen)}, id="pay")
    )
    instance = engine.start("buying", subject=Contract.objects.create())
    complete(instance.children.get(), "first")
    edit(instance.subject, amount=50)
    workflows.drain()
    assert fresh(instance).variables["seen"] == {"terms": ""}


def test_one_edit_is_told_once_with_the_unwatched_facts_that_it_changed(workflows):
    reviewing("amount", facts=["amount", "gross"])
    instance = start()
    edit(instance.subject, amount=700)
    workflows.advance(minutes=1)
    complete(instance, "first")
    [told] = events(instance, "facts_changed")
    assert [change["value"] for change in told.data["changes"]] == [700, 1400]
