import pytest
from django.db import transaction

from orchestra import Lane, Workflow, engine
from orchestra.exceptions import InvalidInput
from orchestra.models import Event, Instance
from orchestra.workers.worker import Worker
from tests.helpers import DAY, failing, notes, noting, only_on, signal, status, writes_nothing
from tests.races.tools import Gate, Racer, uncommitted

pytestmark = pytest.mark.django_db(transaction=True)


def laned(limit=1):
    flow = Workflow("w", lane=Lane(limit), replace=True)
    flow.begin.then(noting(flow, "began")).then(flow.wait("w"))
    return flow


def test_first_in_first_out_by_commit_and_queued_inside_a_transaction(admin_client):
    flow = laned()
    first = engine.start(flow)
    with transaction.atomic():
        second = engine.start(flow)
    third = engine.start(flow)
    assert [i.status for i in (first, second, third)] == ["running", "queued", "queued"]
    lane = admin_client.get("/admin/orchestra/lane/").context["cl"].result_list[0]
    assert lane.running == 1
    assert lane.queued == 2
    signal(first, "w")
    assert status(second) == "running"
    assert status(third) == "queued"
    assert notes() == ["began"] * 2


@only_on("postgresql", "mysql")
def test_a_start_takes_no_lane_lock_and_its_place_is_that_of_its_commit():
    flow = laned()
    first = engine.start(flow)
    with uncommitted(lambda: engine.start(flow)) as slow:
        quick = Racer(lambda: engine.start(flow)).outcome()
    signal(first, "w")
    assert status(quick) == "running"
    assert status(slow.outcome()) == "queued"


def test_lanes_are_shared_by_name_and_split_by_key():
    a, b = shared("a"), shared("b")
    started = [
        engine.start(flow, variables={"customer": n}).status for flow, n in [(a, 1), (b, 1), (b, 2)]
    ]
    assert started == ["running", "queued", "running"]
    with writes_nothing(), pytest.raises(InvalidInput, match="no variable 'customer'"):
        engine.start(a)


def shared(name):
    flow = Workflow(name, lane=Lane(1, name="shared", key="customer"))
    flow.begin.then(flow.wait("w"))
    return flow


def test_an_incident_keeps_its_slot_and_cancel_all_starts_nothing():
    flow = Workflow("w", lane=Lane(1))
    flow.begin.then(noting(flow, "began")).then(failing(flow, "s"))
    instances = [engine.start(flow) for _ in range(3)]
    assert engine.cancel_all(flow) == 3
    assert {status(i) for i in instances} == {"cancelled"}
    assert notes() == ["began"]


def test_lowering_the_limit_stops_nothing_and_raising_it_is_swept():
    instances = [engine.start(laned(limit=2)) for _ in range(4)]
    laned(limit=1)
    signal(instances[0], "w")
    assert [status(i) for i in instances[1:]] == ["running", "queued", "queued"]
    laned(limit=3)
    Worker().drain()
    assert len(notes()) == 4


def test_only_the_overall_clock_runs_in_the_queue(workflows):
    flow = laned()
    first, overall, run = (
        engine.start(flow, **clock) for clock in ({}, {"timeout": DAY}, {"run_timeout": DAY})
    )
    workflows.advance(DAY * 2)
    signal(first, "w")
    assert status(overall) == "timed_out"
    assert status(run) == "running"


@pytest.mark.slow
def test_200_starts_from_8_connections_never_exceed_3_and_keep_their_order():
    flow, most = Workflow("w", lane=Lane(3)), []
    flow.begin.then(
        flow.step(
            lambda ctx: most.append(Instance.objects.filter(status="running").count()), id="s"
        )
    )
    engine.start(flow)
    racers = [Racer(lambda: [engine.start(flow).pk for _ in range(25)]) for _ in range(8)]
    for racer in racers:
        racer.join(150)
    Worker().drain()
    tickets = dict(Instance.objects.values_list("pk", "ticket"))
    admitted = (
        Event.objects.filter(kind="admitted").order_by("pk").values_list("instance", flat=True)
    )
    assert len(most) == 201
    assert max(most) <= 3
    assert [tickets[id] for id in admitted] == list(range(1, 202))
    assert all(racer.outcome() == sorted(racer.outcome(), key=tickets.get) for racer in racers)


@only_on("postgresql", "mysql")
def test_a_slow_start_holds_up_neither_another_lane_nor_its_own():
    gate, slow = Gate(), Workflow("slow", lane=Lane(2))
    slow.begin.then(slow.step(lambda ctx: ctx.variables["slow"] and gate.pause(), id="s"))
    starter = Racer(lambda: engine.start(slow, variables={"slow": True}))
    gate.until_reached()
    assert Racer(lambda: engine.start(laned())).outcome().status == "running"
    assert (
        Racer(lambda: engine.start(slow, variables={"slow": False})).outcome().status == "completed"
    )
    gate.open()
    assert starter.outcome().status == "completed"
