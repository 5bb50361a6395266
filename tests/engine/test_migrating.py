import pytest
from django.core.management import CommandError, call_command

from orchestra import Workflow, engine
from orchestra.exceptions import Conflict, InvalidInput
from tests.helpers import (
    DAY,
    HOUR,
    complete,
    failing,
    fresh,
    incident,
    notes,
    noting,
    signal,
    status,
    token_at,
    waiting,
    writes_nothing,
)
from tests.races.tools import both_orders, race

pytestmark = pytest.mark.django_db


def deploy(*ids):
    node = (flow := Workflow("w", replace=True)).begin
    for id in ids:
        node = node.then(flow.wait(id) if id.startswith("B") else noting(flow, id))
    return flow


def test_an_instance_finishes_on_its_own_graph_and_the_doctor_names_what_it_needs(capsys):
    first, second = (engine.start(flow) for flow in [deploy("A", "B", "C")] * 2)
    deploy("B", "C", "A")
    deploy("B2", "C", "A")
    signal(first, "B")
    assert status(first) == "completed"
    assert notes() == ["A", "A", "C"]
    deploy("B2", "A")
    with pytest.raises(CommandError):
        call_command("orchestra_doctor")
    assert "no handler for 'C', which 1 live instance(s) need" in capsys.readouterr().out
    assert status(second) == "running"


def test_a_token_with_no_place_refuses_the_instance_until_it_is_mapped():
    instance = engine.start(deploy("B", "C"))
    deploy("B2", "D")
    with writes_nothing():
        for dry_run in (True, False):
            with pytest.raises(InvalidInput, match=r"token is at 'B'.*Did you mean 'B2'"):
                engine.migrate(instance, dry_run=dry_run)
        engine.migrate(instance, mapping={"B": "B2"}, dry_run=True)
    engine.migrate(instance, mapping={"B": "B2"})
    with pytest.raises(Conflict):
        engine.migrate(instance)
    engine.migrate(instance, to=1, mapping={"B2": "B"})
    engine.migrate(instance, to=2, mapping={"B": "B2"})
    signal(instance, "B2")
    assert status(instance) == "completed"
    assert notes() == ["D"]


def test_assignees_arrivals_and_due_times_are_kept_and_only_new_timers_armed(workflows, user):
    def define(name, expiry, *more):
        flow = Workflow("w", replace=True)
        task = flow.task(name)
        flow.begin.then(task, flow.wait("other")).then(flow.parallel("join"))
        task.after(HOUR, interrupt=False).then(noting(flow, "nudge"))
        task.after(expiry)
        for span in more:
            task.after(span, interrupt=False).then(noting(flow, "new"))
        return flow

    instance = engine.start(define("old", DAY))
    engine.claim(task := instance.tasks.get(), by=user)
    signal(instance, "other")
    workflows.advance(hours=2)
    due = token_at(instance, "old:after:2").due_at
    define("renamed", DAY * 9, HOUR)
    engine.migrate(instance, mapping={"old": "renamed"})
    assert fresh(task).node == "renamed"
    assert fresh(task).assignee == user
    assert token_at(instance, "renamed:after:2").due_at == due
    workflows.advance(hours=3)
    complete(instance, "renamed")
    assert status(instance) == "completed"
    assert notes() == ["nudge", "new"]


@both_orders
@pytest.mark.django_db(transaction=True)
def test_a_token_made_after_planning_is_migrated_too_or_refuses_the_whole(order):
    instance = engine.start(deploy("B1", "B2"))
    deploy("B1", "B3")
    engine.migrate(instance, dry_run=True)
    token = token_at(instance, "B1")
    _, second = race(lambda: engine.signal(token.pk), lambda: engine.migrate(instance.pk), order)
    expected = (InvalidInput, 1, ["B2"]) if order == 1 else (type(None), 2, ["B3"])
    assert (type(second), fresh(instance).version.number, waiting(instance)) == expected


def test_a_timeout_is_known_by_what_it_does_and_not_by_its_number(workflows):
    def define(*nudges):
        flow = Workflow("w", replace=True)
        wait = flow.begin.then(flow.wait("w"))
        for span in nudges:
            wait.after(span, interrupt=False)
        wait.after(DAY).then(flow.end("expired"))
        return flow

    instance = engine.start(define(HOUR))
    define()
    engine.migrate(instance)
    workflows.advance(hours=23)
    assert status(instance) == "running"
    workflows.advance(hours=1)
    assert fresh(instance).end_node == "expired"


def test_catchers_incidents_and_starting_variables_follow(workflows):
    def define(name):
        flow = Workflow("w", replace=True, variables={name: name, "both": name})
        flow.begin.then(failing(flow, name)).on_message(name, id="m").then(flow.end("heard"))
        return flow

    instance = engine.start(define("old"))
    define("new")
    engine.migrate(instance, mapping={"old": "new"})
    assert instance.variables == {"old": "old", "new": "new", "both": "old"}
    assert incident(instance).node == "new"
    engine.send("new")
    workflows.drain()
    assert fresh(instance).end_node == "heard"


def test_an_arrival_at_a_join_follows_its_renamed_source_in_a_migration():
    def define(name):
        flow = Workflow("w", replace=True)
        join = flow.begin.then(flow.wait(name), flow.wait("other")).then(flow.parallel("join"))
        join.then(noting(flow, "after"))
        return flow

    instance = engine.start(define("old"))
    signal(instance, "old")
    define("new")
    engine.migrate(instance, mapping={"old": "new"})
    signal(instance, "other")
    assert status(instance) == "completed"
    assert notes() == ["after"]
