"""After a migration the new version decides everything, but for the due times that are pending."""

import pytest
from django.utils import timezone

from orchestra import ForEach, Lane, Quorum, Workflow, engine
from orchestra.exceptions import InvalidInput
from orchestra.models import Task
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.helpers import (
    DAY,
    HOUR,
    failing,
    fresh,
    incident,
    notes,
    noting,
    signal,
    signal_item,
    status,
    token_at,
    waiting,
    writes_nothing,
)
from tests.testapp.models import Note

pytestmark = pytest.mark.usefixtures("workflows")


def deploy(node, **options):
    flow = Workflow("w", replace=True, **options)
    flow.begin.then(node(flow))
    return flow


def migrated(before, after, **variables):
    instance = engine.start(deploy(before), variables=variables)
    deploy(after)
    engine.migrate(instance)
    return instance


def refused(instance, why):
    with pytest.raises(InvalidInput, match=why), writes_nothing():
        engine.migrate(instance)


def race(*rivals, others=()):
    def node(flow):
        start = flow.race("race")
        for id in rivals:
            rival = flow.timer(id, after=DAY) if id == "late" else flow.wait(id)
            start.then(rival).then(flow.end(f"{id} won"))
        for id in others:
            rival.then(flow.wait(id))
        return start

    return node


def test_a_new_rival_joins_a_race_that_is_on(workflows):
    instance = migrated(race("a", "b"), race("a", "b", "late"))
    workflows.advance(DAY)
    assert fresh(instance).end_node == "late won"


def test_a_node_that_is_no_longer_a_rival_leaves_the_race():
    assert waiting(migrated(race("a", "b", "c"), race("a", "b", others=["c"]))) == ["a", "b"]


def reminding(period, **options):
    def node(flow):
        wait = flow.wait("w")
        wait.every(period, **options).then(noting(flow, "remind"))
        return wait

    return node


def test_a_reminder_keeps_its_next_time_and_then_takes_the_new_period(workflows):
    migrated(reminding(HOUR), reminding(DAY))
    workflows.advance(DAY)
    assert notes() == ["remind"]
    workflows.advance(HOUR)
    assert notes() == ["remind"] * 2


@pytest.mark.parametrize(("times", "expected"), [(1, 2), (3, 3), (None, 12)])
def test_reminders_that_were_sent_count_towards_the_new_number(workflows, times, expected):
    instance = engine.start(deploy(reminding(HOUR, times=5)))
    workflows.advance(2 * HOUR)
    deploy(reminding(HOUR, times=times))
    engine.migrate(instance)
    workflows.advance(10 * HOUR)
    assert len(notes()) == expected


def job(**options):
    return lambda flow: noting(flow, "s", **{"background": True, **options})


def refund(ctx):
    Note.objects.create(text="refund")


def test_a_waiting_job_takes_the_new_queue_and_timeout():
    migrated(job(queue="old", timeout=DAY), job(queue="new", timeout=HOUR))
    assert jobs.fetch_one("old") is None
    assert jobs.fetch_one("new").lease.deadline == timezone.now() + HOUR


def test_a_job_that_has_become_inline_is_run(workflows):
    instance = migrated(job(queue="old"), job(background=False))
    assert token_at(instance, "s").queue == "default"
    workflows.drain()
    assert notes() == ["s"]


def test_a_running_job_that_gains_a_compensation_is_undone_by_a_cancel(workflows):
    instance = engine.start(deploy(job()))
    claimed = jobs.fetch_one()
    deploy(job(compensate=refund))
    engine.migrate(instance)
    engine.cancel(instance)
    jobs.perform(claimed, Heartbeat())
    workflows.drain()
    assert notes() == ["s", "refund"]


def test_a_job_that_loses_its_compensation_is_refused_only_while_it_may_have_run():
    running = engine.start(deploy(job(compensate=refund)))
    jobs.fetch_one()
    unclaimed = engine.start("w")
    deploy(job())
    refused(running, "nothing to compensate")
    engine.migrate(unclaimed)


def test_a_compensation_goes_to_the_new_queue(workflows):
    def paying(queue):
        def node(flow):
            (pay := job(queue=queue, compensate=refund)(flow)).then(flow.wait("w"))
            return pay

        return node

    instance = engine.start(deploy(paying("old")))
    workflows.drain()
    deploy(paying("new"))
    engine.migrate(instance)
    engine.cancel(instance)
    assert jobs.fetch_one("new")


@pytest.mark.parametrize("boundary", [False, True])
def test_a_listener_takes_the_new_key_and_the_message_kept_for_it(workflows, boundary):
    def listening(match):
        def node(flow):
            if not boundary:
                return flow.receive("r", "paid", match=match)
            (wait := flow.wait("w")).on_message("paid", match=match)
            return wait

        return node

    engine.send("paid", key="second")
    workflows.drain()
    instance = migrated(listening("a"), listening("b"), a="first", b="second")
    workflows._commit()
    assert status(instance) == "completed"


def task(**options):
    return lambda flow: flow.task("t", **options)


@pytest.mark.parametrize(
    ("before", "after", "expected"), [(None, DAY, DAY), (HOUR, DAY, HOUR), (HOUR, None, None)]
)
def test_a_tasks_due_time_and_claim_are_added_kept_or_removed(user, before, after, expected):
    instance = engine.start(deploy(task(due=before, claim_timeout=before)))
    engine.claim(instance.tasks.get(), by=user)
    deploy(task(due=after, claim_timeout=after))
    engine.migrate(instance)
    assert instance.tasks.get().due_at == (expected and timezone.now() + expected)
    assert token_at(instance, "t").due_at == (expected and timezone.now() + expected)


def each(**options):
    return lambda flow: flow.wait("w", for_each=ForEach(**{"over": "[1, 2, 3, 4]", **options}))


def test_a_for_each_takes_a_higher_or_a_lower_concurrency():
    instance = migrated(each(concurrency=1), each(concurrency=3))
    assert len(waiting(instance)) == 3
    deploy(each(concurrency=2))
    engine.migrate(instance)
    signal_item(instance, 0)
    assert len(waiting(instance)) == 2
    signal_item(instance, 1)
    assert len(waiting(instance)) == 2


def test_a_list_that_only_names_its_language_is_the_same_list():
    instance = migrated(each(over="xs"), each(over="feel: xs"), xs=[1, 2])
    assert len(waiting(instance)) == 2


def test_a_lower_quorum_is_met_by_the_votes_that_are_in():
    instance = engine.start(deploy(each(until=Quorum(3, outcome="yes"))))
    signal_item(instance, 0, "yes")
    deploy(each(until=Quorum(3, outcome="no")))
    refused(instance, "another way to count")
    deploy(each(until=Quorum(1, outcome="yes")))
    engine.migrate(instance)
    assert status(instance) == "completed"


def scope(**options):
    def node(flow):
        inner = flow.scope("s", **options)
        inner.begin.then(inner.wait("w"))
        return inner

    return node


def call(name):
    def node(flow):
        child = Workflow(name, replace=True)
        child.begin.then(child.wait("w"))
        return flow.call("c", child)

    return node


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        (each(), each(item="line"), "another list"),
        (scope(), scope(into="result"), "has not kept"),
        (call("one"), call("two"), "another child"),
    ],
)
def test_what_cannot_change_half_way_is_refused(before, after, why):
    instance = engine.start(deploy(before))
    deploy(after)
    refused(instance, why)


def joining(policy):
    def node(flow):
        fork, join = flow.parallel("fork"), flow.wait("join", join=policy)
        fork.then(flow.wait("a"), flow.wait("b"), flow.wait("c")).then(join)
        return fork

    return node


@pytest.mark.parametrize(
    ("policy", "expected"),
    [(Quorum(1, outcome="yes"), ["join"]), ("each", ["b", "c", "join"])],
)
def test_an_arrival_counts_by_the_new_rule_of_its_join(policy, expected):
    instance = engine.start(deploy(joining("all")))
    signal(instance, "a", "yes")
    deploy(joining(policy))
    engine.migrate(instance)
    assert waiting(instance) == expected
    assert token_at(instance, "join").waits_for == "signal"


@pytest.mark.parametrize("clock", ["timeout", "run_timeout"])
@pytest.mark.parametrize(
    ("before", "after", "expected"), [(None, DAY, DAY), (HOUR, DAY, HOUR), (HOUR, None, None)]
)
def test_a_workflows_clock_is_added_kept_or_removed(clock, before, after, expected):
    instance = engine.start(deploy(task(), **{clock: before}))
    own = engine.start("w", **{clock: 2 * HOUR})
    deploy(task(), **{clock: after})
    engine.migrate(instance)
    engine.migrate(own)
    assert instance.deadline == (expected and timezone.now() + expected)
    assert own.deadline == timezone.now() + 2 * HOUR


def test_a_redriven_instance_is_not_migrated_while_it_is_queued(workflows):
    def failing_at(id):
        def node(flow):
            (wait := flow.wait("w")).then(failing(flow, id))
            return wait

        return node

    failed = engine.start(deploy(failing_at("old"), lane=Lane(1)))
    workflows.drain()
    signal(failed, "w")
    engine.fail(incident(failed))
    engine.start("w")
    successor = engine.redrive(failed)
    deploy(failing_at("new"), lane=Lane(1))
    with pytest.raises(InvalidInput, match="Migrate it then"):
        engine.migrate(successor, mapping={"old": "new"})


def test_a_timeout_that_could_be_either_of_two_must_be_mapped():
    def deadlines(count):
        def node(flow):
            wait, late = flow.wait("w"), flow.end("late")
            for _ in range(count):
                wait.at(lambda ctx: timezone.now() + DAY).then(late)
            return wait

        return node

    instance = engine.start(deploy(deadlines(1)))
    deploy(deadlines(2))
    refused(instance, "Map it")
    engine.migrate(instance, mapping={"w:at:1": "w:at:2"})
    assert instance.tokens.live().filter(role="watcher").count() == 2


def test_a_task_takes_its_new_candidates_and_leaves_a_holder_who_is_excluded(user, manager):
    kept, taken = engine.start(deploy(task())), engine.start("w")
    engine.claim(taken.tasks.get(), by=user)
    deploy(task(groups=["managers"], exclude=[user]))
    engine.migrate(kept)
    engine.migrate(taken)
    assert Task.objects.actionable_by(manager).count() == 2
    assert not Task.objects.actionable_by(user).exists()
    deploy(task(groups=["nobody"]))
    refused(kept, "No active user")


def test_an_allowance_that_would_take_all_of_a_starts_own_time_is_refused():
    instance = engine.start(deploy(task()), timeout="PT30M")
    deploy(task(), timeout=DAY, cleanup_allowance=HOUR)
    refused(instance, "all its time")


def test_a_run_clock_that_an_earlier_deadline_hid_keeps_its_time(workflows):
    instance = engine.start(deploy(task(), timeout=2 * HOUR, run_timeout=DAY))
    workflows.advance(HOUR)
    deploy(task(), run_timeout=DAY)
    engine.migrate(instance)
    assert instance.deadline == instance.created_at + DAY


def test_for_a_renamed_node_the_new_nodes_of_its_kind_are_suggested():
    instance = engine.start(deploy(lambda flow: flow.wait("old")))
    flow = deploy(lambda flow: flow.wait("renamed"))
    flow.begin.then(flow.end("done"))
    refused(instance, "Choose from 'renamed'\\.")


def test_a_node_that_has_moved_into_a_scope_is_refused():
    def within(flow):
        inner = flow.scope("s")
        inner.begin.then(inner.wait("w"))
        return inner

    instance = engine.start(deploy(lambda flow: flow.wait("w")))
    deploy(within)
    refused(instance, "in another scope")


def test_a_join_that_has_lost_the_flow_of_a_waiting_token_is_refused():
    def joining(first):
        flow = Workflow("w", replace=True)
        flow.begin.then(noting(flow, first), flow.wait("w")).then(flow.parallel("j"))
        return flow

    instance = engine.start(joining("old"))
    joining("new")
    refused(instance, "no flow into 'j' from 'old'")


def test_a_race_whose_rivals_would_all_be_gone_is_refused():
    def closed(flow):
        start = flow.race("race")
        start.when("false").then(flow.wait("c"))
        start.when("false").then(flow.wait("d")).then(flow.wait("a")).then(flow.wait("b"))
        return start

    instance = engine.start(deploy(race("a", "b")))
    deploy(closed)
    refused(instance, "race")


def test_whoever_has_claimed_a_task_keeps_it(user, manager):
    instance = engine.start(deploy(lambda flow: flow.task("t")))
    engine.claim(instance.tasks.get(), by=user)
    deploy(lambda flow: flow.task("t", groups=["managers"]))
    engine.migrate(instance)
    assert instance.tasks.get().assignee == user
