from itertools import permutations

import pytest

from orchestra import engine
from tests.helpers import complete, events, incident, notes, noting, signal, status, waiting

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("split", "n", "taken"),
    [("all", 2, ["a", "b"]), ("first", 2, ["a"]), ("all", 0, ["z"]), ("first", 0, ["z"])],
)
def test_splits(flow, split, n, taken):
    step = flow.begin.then(flow.step(lambda ctx: None, id="s", split=split))
    step.otherwise().then(flow.wait("z"))
    step.when("n > 0").then(flow.wait("a"))
    step.when(lambda ctx: ctx.variables["n"] > 1).then(flow.wait("b"))
    assert waiting(engine.start(flow, variables={"n": n})) == taken


@pytest.mark.parametrize(
    ("variables", "kind", "words"),
    [
        ({"n": 5}, "dead_end", "They read n = 5"),
        ({}, "bad_expression", "no variable 'n'"),
        ({"n": "5"}, "bad_expression", "It read n = '5'"),
    ],
)
def test_a_node_that_can_take_no_flow_opens_an_incident(flow, variables, kind, words):
    step = flow.begin.then(noting(flow, "s"))
    step.when("n < 0").then(flow.end("low"))
    step.when("n > 9").then(flow.end("high"))
    instance = engine.start(flow, variables=variables)
    found = incident(instance)
    assert found.kind == kind
    assert all(part in found.message for part in (words, "`n < 0`", "`n > 9`"))
    engine.retry(found, variables={"n": 10})
    assert status(instance) == "completed"
    assert notes() == ["s"]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_join_waits_for_the_slow_branch(flow, order):
    fork, join = flow.parallel("fork"), flow.parallel("join")
    branches = [noting(flow, "fast"), flow.wait("slow"), join]
    flow.begin.then(fork).then(*(branches[i] for i in order))
    for branch in branches[:2]:
        branch.then(join)
    join.then(noting(flow, "after"))
    instance = engine.start(flow)
    assert notes() == ["fast"]
    signal(instance, "slow")
    assert notes() == ["fast", "after"]
    assert status(instance) == "completed"


def test_three_rounds_of_two_reviews(flow):
    fork, decide = noting(flow, "fork"), flow.wait("decide", outcomes=["revise", "accept"])
    flow.begin.then(fork).then(flow.task("a"), flow.task("b")).then(flow.parallel("join")).then(
        decide
    )
    decide.on("revise").then(fork)
    decide.on("accept").then(flow.end("done"))
    instance = engine.start(flow)
    for first, second, verdict in [
        ("a", "b", "revise"),
        ("b", "a", "revise"),
        ("a", "b", "accept"),
    ]:
        complete(instance, first)
        assert waiting(instance) == sorted([second, "join"])
        complete(instance, second)
        signal(instance, "decide", verdict)
    assert len(events(instance, "signalled")) == 3
    assert instance.tasks.count() == 6
    assert status(instance) == "completed"


def test_a_spare_arrival_stays_for_the_next_round(flow):
    join, twice, other = flow.parallel("join"), flow.choice("twice"), flow.wait("other")
    flow.begin.then(twice, twice, other, other)
    twice.then(join)
    other.then(join).then(noting(flow, "after"))
    instance = engine.start(flow)
    assert notes() == []
    signal(instance, "other")
    assert notes() == ["after"]
    signal(instance, "other")
    assert notes() == ["after", "after"]
    assert status(instance) == "completed"


@pytest.fixture
def stuck(flow):
    choice, join, last = flow.choice("choice"), flow.parallel("join"), flow.parallel("last")
    flow.begin.then(choice, flow.wait("aside"), last)
    choice.when("true").then(join)
    choice.otherwise().then(flow.wait("never")).then(join)
    join.then(last).then(flow.wait("after"))
    return engine.start(flow)


def test_a_join_that_can_never_fire_opens_one_incident_at_the_cause(stuck):
    assert incident(stuck).message == "'join' never gets a token from 'never'."
    signal(stuck, "aside")
    engine.retry(incident(stuck))
    assert incident(stuck).kind == "stuck_join"
    assert stuck.incidents.count() == 2


def test_skipping_a_stuck_join_fires_it_with_what_came(stuck):
    engine.skip(incident(stuck))
    assert waiting(stuck) == ["after", "aside"]


def test_branch_variables_pass_to_successors_and_end_at_a_join(flow):
    def mark(ctx):
        ctx.locals["mine"] = 1

    def read(id):
        return flow.step(lambda ctx: ctx.variables["mine"], id=id, into=id)

    join = flow.parallel("join")
    flow.begin.then(flow.step(mark)).then(read("successor")).then(join).then(read("joined"))
    flow.begin.then(read("sibling")).then(join)
    found = engine.start(flow, variables={"mine": 0}).variables
    assert found == {"mine": 0, "successor": 1, "sibling": 0, "joined": 0}
