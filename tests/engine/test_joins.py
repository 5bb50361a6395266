import pytest

from orchestra import Quorum, engine
from orchestra.exceptions import StepError
from tests.helpers import (
    DAY,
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

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("way", ["arrives", "error", "timeout", "cancel_branch", "move"])
def test_an_inclusive_join_fires_once_as_soon_as_nothing_more_can_come(flow, workflows, way):
    join, slow, away = flow.inclusive("join"), flow.wait("slow"), flow.wait("away")
    step = failing(flow, "step", StepError("no") if way == "error" else None)
    flow.begin.then(join, slow)
    slow.then(step).then(join).then(noting(flow, "after"))
    slow.after(DAY).then(away)
    step.on_error().then(away)
    instance = engine.start(flow)
    if way in ("arrives", "cancel_branch"):
        signal(instance, "slow")
    assert notes() == []
    {
        "arrives": lambda: engine.skip(incident(instance)),
        "error": lambda: signal(instance, "slow"),
        "timeout": lambda: workflows.advance(DAY),
        "cancel_branch": lambda: engine.cancel_branch(incident(instance)),
        "move": lambda: engine.move(token_at(instance, "slow"), away),
    }[way]()
    assert notes() == ["after"]


def vote(flow, quorum):
    fork, join = flow.choice("again"), flow.join("join", quorum, collect={"outcome": "votes"})
    voters = [flow.wait(name, outcomes=["yes", "no"]) for name in "abc"]
    flow.begin.then(fork).then(flow.parallel("fork")).then(*voters).then(join)
    join.on("met").then(flow.wait("met")).then(fork)
    join.on("failed").then(flow.wait("failed")).then(fork)
    return engine.start(flow)


@pytest.mark.parametrize("n", [2, "majority", "60%"])
def test_a_quorum_fires_once_a_round_when_it_is_met_or_cannot_be(flow, n):
    instance = vote(flow, Quorum(n, outcome="yes"))
    for ballots, verdict in [("yes yes", "met"), ("no no", "failed"), ("yes no yes", "met")]:
        for voter, ballot in zip("abc", ballots.split(), strict=False):
            signal(instance, voter, ballot)
        assert waiting(instance) == [verdict]
        assert fresh(instance).variables["votes"] == ballots.split()
        signal(instance, verdict)


def test_a_straggler_is_absorbed_and_never_counts_in_a_later_round(flow):
    instance = vote(flow, Quorum(2, when="outcome == 'yes'", rest="ignore"))
    straggler = token_at(instance, "c")
    for voter in "ab":
        signal(instance, voter, "yes")
    signal(instance, "met")
    signal(instance, "a", "yes")
    engine.signal(straggler, "yes")
    assert waiting(instance) == ["b", "c", "join"]
    signal(instance, "c", "yes")
    assert waiting(instance) == ["b", "met"]


def test_a_quorum_fails_when_too_many_branches_leave(flow, workflows):
    join, late = flow.join("join", Quorum(2)), flow.wait("late")
    flow.begin.then(join, late)
    late.then(join).on("failed").then(noting(flow, "failed"))
    late.after(DAY).then(flow.end("gone"))
    engine.start(flow)
    workflows.advance(DAY)
    assert notes() == ["failed"]


def test_a_quorum_leaves_other_branches_alone(flow):
    fork = flow.parallel("fork")
    flow.begin.then(fork, flow.wait("unrelated"))
    fork.then(noting(flow, "first"), noting(flow, "second")).then(flow.join("join", Quorum(1)))
    assert waiting(engine.start(flow)) == ["unrelated"]
    assert notes() == ["first"]


@pytest.mark.parametrize("winner", ["task", "timer", "timeout"])
def test_the_first_in_a_race_wins_and_the_others_are_withdrawn(flow, workflows, winner):
    race, task, timer = flow.race("race"), flow.task("task"), flow.timer("timer", after=DAY * 2)
    flow.begin.then(race).then(task, timer)
    task.then(noting(flow, "after task"))
    timer.then(noting(flow, "after timer"))
    task.after(DAY if winner == "timeout" else DAY * 3).then(noting(flow, "after timeout"))
    instance = engine.start(flow)
    if winner == "task":
        engine.complete(instance.tasks.get(), by=engine.SYSTEM)
    workflows.advance(days=9)
    assert notes() == [f"after {winner}"]
    assert status(instance) == "completed"


def test_skipping_an_incident_at_a_quorum_does_not_pass_the_join(flow):
    flow.begin.then(flow.wait("a"), flow.wait("b")).then(
        flow.join("j", Quorum(1, when="score > 1"))
    ).then(noting(flow, "pay"))
    instance = engine.start(flow)
    signal(instance, "a")
    engine.skip(incident(instance))
    signal(instance, "b", score=5)
    assert notes() == ["pay"]


def test_a_race_has_one_winner_after_a_skip_and_within_one_turn(flow):
    def answer_both(ctx):
        for node in "ab":
            signal(instance, node, winner=node)

    race = flow.begin.then(flow.race("race"))
    race.then(flow.wait("a"), flow.wait("b")).then(noting(flow, "pay"))
    race.at("nope")
    flow.begin.then(flow.wait("go")).then(flow.step(answer_both))
    instance = engine.start(flow)
    engine.skip(incident(instance))
    signal(instance, "go")
    assert notes() == ["pay"]
    assert fresh(instance).variables == {"winner": "a"}
