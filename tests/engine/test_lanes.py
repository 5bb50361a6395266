"""Who holds a lane's slot, and what a successor takes over."""

from decimal import Decimal

import pytest
from django.utils import timezone

from orchestra import Lane, Workflow, engine
from tests.boxes import release, taking
from tests.helpers import DAY, HOUR, fresh, signal, status, waiting

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def flow():
    return Workflow("w", lane=Lane(1))


def test_a_suspended_instance_keeps_its_slot(flow, workflows):
    flow.begin.then(flow.wait("w"))
    first, second = engine.start(flow), engine.start(flow)
    engine.suspend(first)
    workflows.advance(HOUR)
    assert status(first) == "suspended"
    assert status(second) == "queued"


def test_a_key_that_is_added_holds_for_the_older_instances_too(flow):
    flow.begin.then(flow.wait("w"))
    older = [engine.start(flow, variables=one) for one in ({"customer": "a"}, {})]
    keyed = Workflow("w", lane=Lane(1, key="customer"), replace=True)
    keyed.begin.then(keyed.wait("w"))
    newer = engine.start(keyed, variables={"customer": "a"})
    assert status(newer) == "queued"
    signal(older[0], "w")
    assert status(newer) == "running"


def test_equal_numbers_are_one_key():
    flow = Workflow("keyed", lane=Lane(1, key="n"))
    flow.begin.then(flow.wait("w"))
    keys = [70, Decimal("70.00"), Decimal("7E+1"), 70.0, "70", 7]
    started = [engine.start(flow, variables={"n": key}) for key in keys]
    assert [status(one) for one in started] == ["running", *["queued"] * 4, "running"]


@pytest.mark.parametrize("stuck", [set(), {"a"}])
def test_a_slot_is_free_after_one_attempt_at_each_release(flow, box, workflows, stuck):
    flow.begin.then(taking(flow, box, "a", "b")).then(flow.wait("w"))
    first, second = engine.start(flow), engine.start(flow)
    workflows.drain()
    box.stuck.update(stuck)
    signal(first, "w")
    assert status(first) == "completed"
    assert status(second) == "queued"
    assert second.resources.count() == 0
    release()
    assert status(second) == "running"
    assert first.resources.unreleased().count() == len(stuck)


def test_continuing_as_new_keeps_the_slot_and_moves_to_the_newest_version(flow):
    flow.begin.then(flow.wait("w")).then(flow.end("again", continue_as_new=True))
    first, second = engine.start(flow), engine.start(flow)
    newer = Workflow("w", lane=Lane(1), replace=True)
    newer.begin.then(newer.wait("new"))
    signal(first, "w")
    successor = first.successor
    assert successor.version.number == 2
    assert waiting(successor) == ["new"]
    assert status(second) == "queued"
    signal(successor, "new")
    assert status(second) == "running"


def test_a_redrive_queues_and_starts_a_new_run_clock_with_the_same_allowance(flow, workflows):
    divide = flow.step(lambda ctx: 1 / len(divisor), id="s", on_failure="fail")
    flow.begin.then(divide).then(flow.wait("w"))
    divisor = []
    failed = engine.start(flow, timeout=DAY * 9, run_timeout=DAY, cleanup_allowance=HOUR)
    divisor.append(1)
    holder, ahead = engine.start(flow), engine.start(flow)
    successor = engine.redrive(failed)
    workflows.advance(DAY * 2)
    signal(holder, "w")
    assert status(ahead) == "running"
    assert status(successor) == "queued"
    signal(ahead, "w")
    successor, end = fresh(successor), timezone.now() + DAY
    assert waiting(successor) == ["w"]
    assert successor.check_at == end - HOUR
    assert successor.deadline == end
