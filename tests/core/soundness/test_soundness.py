from orchestra import Quorum, checks
from orchestra.core import soundness
from orchestra.definition.catalogue import catalogue
from orchestra.definition.registry import registry
from tests.helpers import DAY, noting


def warnings(flow):
    return [(m.id, m.msg) for m in checks.check_workflows() if m.obj == flow.name]


def test_a_join_behind_a_choice_is_explained_by_the_shortest_path(flow):
    size, review, join = flow.choice("size"), flow.task("review"), flow.parallel("join")
    flow.begin.then(size, join)
    size.when("amount > 500").then(review).then(join)
    size.otherwise().then(flow.end("small"))
    assert warnings(flow) == [
        (
            "orchestra.W001",
            "size takes its default flow, so 'join' never gets a token from 'review'.",
        )
    ]


def test_outcomes_and_timeouts_are_choices_too(flow):
    first, second = flow.task("first", outcomes=["on", "stop"]), flow.wait("second")
    flow.begin.then(first).on("stop").then(flow.end("stopped"))
    first.on("on").then(flow.parallel("fork")).then(second, flow.wait("other")).then(
        flow.parallel("join")
    )
    second.after(DAY).then(flow.end("late"))
    [(_, message)] = warnings(flow)
    assert message.startswith("first ends with 'on', then second times out, so 'join' never")


def test_a_loop_back_to_a_parallel_fork_is_found(flow):
    fork, review = flow.parallel("fork"), flow.wait("review")
    flow.begin.then(fork).then(review).when("again").then(fork)
    assert warnings(flow)[0][1] == "On every run, 'fork' never gets a token from 'review'."


def test_a_loop_with_no_way_out(flow):
    choice, poll = flow.choice("choice"), noting(flow, "poll")
    flow.begin.then(choice).otherwise().then(flow.end("done"))
    choice.when("a").then(poll).then(flow.timer("pause", after=DAY)).then(poll)
    [(id, message)] = warnings(flow)
    assert id == "orchestra.W002"
    assert message[:48] == "choice takes its flow to poll, so the loop throu"


def test_a_loop_that_only_a_scopes_timeout_ends_is_sound(flow):
    scope = flow.begin.then(flow.scope("scope"))
    wait = scope.begin.then(scope.wait("w"))
    wait.then(wait)
    scope.after(DAY).then(flow.end("late"))
    assert warnings(flow) == []


def test_it_says_when_it_gives_up(flow):
    fork = flow.begin.then(noting(flow, "fork"))
    fork.then(flow.wait("piles up"))
    fork.when("again").then(fork)
    assert [id for id, _ in warnings(flow)] == ["orchestra.I001"]


def test_an_outcome_with_no_flow_and_an_unknown_child_are_reported(flow):
    flow.begin.then(flow.task("t", outcomes=["yes", "no"])).on("yes").then(
        flow.call("c", "shiping")
    )
    assert [id for id, _ in warnings(flow)] == ["orchestra.E012", "orchestra.W003"]


def test_the_examples_are_sound():
    assert [soundness.explore(catalogue.find(name).graph) for name in registry] == [
        soundness.Findings()
    ] * len(registry)


def test_an_outcome_lasts_past_a_timer(flow):
    task, choice = flow.task("t", outcomes=["ok", "no"]), flow.choice("c")
    flow.begin.then(task).then(flow.timer("pause", after=DAY)).then(choice).on("ok").then(
        flow.end("e")
    )
    choice.otherwise().then(task)
    assert warnings(flow) == []


def test_a_vote_of_five_is_checked_and_its_result_must_be_tested(flow):
    voters = [flow.task(id, outcomes=["yes", "no"]) for id in "abcde"]
    flow.begin.then(*voters).then(flow.join("j", Quorum("majority", outcome="yes"))).then(
        flow.end("paid")
    )
    assert [id for id, _ in warnings(flow)] == ["orchestra.W003"]
