"""An outcome from before a fork is no vote at its join."""

import pytest

from orchestra import Quorum, engine
from tests.helpers import complete, fresh, notes, noting, signal, waiting

pytestmark = pytest.mark.django_db

OUTCOMES = ["approve", "reject"]


def counting(flow, **quorum):
    join = flow.join("count", Quorum(2, **quorum), collect={"outcome": "votes"})
    join.on("met").then(flow.end("met"))
    join.on("failed").then(flow.end("failed"))
    return join


def after_an_approval(flow, *branches, **quorum):
    first = flow.begin.then(flow.task("first", outcomes=OUTCOMES))
    first.then(*branches).then(counting(flow, **quorum or {"outcome": "approve"}))
    instance = engine.start(flow)
    complete(instance, "first", "approve")
    return instance


@pytest.mark.parametrize("quorum", [{"outcome": "approve"}, {"when": "outcome == 'approve'"}])
def test_branches_that_bypass_their_tasks_do_not_meet_a_quorum(flow, quorum):
    instance = after_an_approval(flow, flow.choice("a"), flow.choice("b"), **quorum)
    assert fresh(instance).end_node == "failed"
    assert fresh(instance).variables["votes"] == []


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(("sets", "end"), [("outcome", "met"), ("other", "failed")])
def test_a_step_votes_only_if_it_sets_the_outcome(flow, workflows, background, sets, end):
    def vote(ctx):
        assert ctx.locals["outcome"] == "approve"
        ctx.locals[sets] = "approve"

    steps = [flow.step(vote, id=id, background=background) for id in "ab"]
    instance = after_an_approval(flow, *steps)
    workflows.drain()
    assert fresh(instance).end_node == end


def test_the_same_answer_given_again_in_a_scope_or_an_assignment_counts(flow):
    scope = flow.scope("scope")
    scope.begin.then(scope.task("vote", outcomes=OUTCOMES))
    instance = after_an_approval(
        flow, scope, flow.assign("a", {"outcome": "'approve'"}, local=True)
    )
    complete(instance, "vote", "approve")
    assert fresh(instance).end_node == "met"


def test_a_scope_that_asks_nobody_is_no_vote(flow):
    scopes = [flow.scope(id) for id in "ab"]
    for scope in scopes:
        scope.begin.then(scope.end(f"{scope.id} ends"))
    assert fresh(after_an_approval(flow, *scopes)).end_node == "failed"


def test_a_branch_can_still_route_on_the_earlier_outcome(flow):
    first, join = flow.task("first", outcomes=OUTCOMES), counting(flow, outcome="approve")
    flow.begin.then(first)
    for id in "ab":
        choice = first.then(flow.choice(f"{id}?"))
        choice.on("approve").then(flow.task(id, outcomes=OUTCOMES)).then(join)
    instance = engine.start(flow)
    for id in ("first", "a", "b"):
        complete(instance, id, "approve")
    assert fresh(instance).end_node == "met"


def test_a_join_collects_no_earlier_outcome(flow):
    first = flow.begin.then(flow.wait("first"))
    first.then(flow.wait("a"), flow.choice("b")).then(
        flow.join("both", "all", collect={"outcome": "votes"})
    )
    instance = engine.start(flow)
    signal(instance, "first", "approve")
    signal(instance, "a", "reject")
    assert fresh(instance).variables["votes"] == ["reject"]


def test_a_branch_that_ends_later_does_not_undo_what_another_set_in_their_scope(flow):
    scope = flow.scope("scope")
    slow = scope.timer("slow", after="P1D")
    scope.begin.then(scope.assign("raise", {"limit": "2"}, local=True), slow)
    last = flow.begin.then(flow.assign("low", {"limit": "1"}, local=True)).then(scope)
    last.then(flow.assign("keep", {"kept": "limit"}))
    instance = engine.start(flow)
    engine.fire(instance.tokens.live().get(node="slow"))
    assert fresh(instance).variables["kept"] == 2


def test_an_earlier_outcome_is_no_vote_after_an_inner_join_in_a_scope(flow):
    scope = flow.begin.then(flow.wait("before")).then(flow.scope("scope"))
    vote = scope.join("vote", Quorum(1, outcome="approve"))
    fork = scope.begin.then(scope.parallel("fork"))
    inner = fork.then(scope.parallel("split")).then(scope.choice("x"), scope.choice("y"))
    inner.then(scope.parallel("both")).then(vote)
    fork.then(scope.wait("ask")).then(vote)
    vote.then(noting(scope, "pay"))
    signal(instance := engine.start(flow), "before", "approve")
    assert (notes(), "ask" in waiting(instance)) == ([], True)
