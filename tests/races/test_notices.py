"""Notices under real workers, and between processes that deliver the same row."""

import pytest
import time_machine
from django.core.management import call_command
from django.utils import timezone

from orchestra import engine
from orchestra.models.notice import PendingNotice
from orchestra.store import notices
from orchestra.workers import celery
from orchestra.workers.notices import couriers
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.worker import Worker
from tests.database import ALIAS
from tests.factories import people
from tests.helpers import HOUR, failing, noting
from tests.notifiers import FIRST, SECOND
from tests.races.tools import Gate, Racer, both_orders, race
from tests.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def sweep():
    runner.run(SWEEPS["notices"])


def leave(flow, count=1):
    """Start instances as if a worker were about, so that their notices are left undelivered."""
    with couriers.on_duty():
        return [engine.start(flow) for _ in range(count)]


def test_a_workers_own_commits_write_their_notices(heard, flow):
    first, second = people("first second")
    work = flow.begin.then(noting(flow, "work", background=True))
    work.then(flow.notify("tell", [first], "Done")).then(flow.task("check", users=[second]))
    for _ in range(6):
        engine.start(flow)
    Worker(concurrency=4).run(drain=True)
    assert heard.take() == [("notify", "first")] * 6 + [("task_offered", "second")] * 6


def test_celery_delivers_so_that_callers_need_not(heard, flow):
    flow.begin.then(flow.task("check", users=people("a")))
    celery.sweep("notices")
    engine.start(flow)
    assert heard == []
    celery.sweep("notices")
    wait_until(lambda: not PendingNotice.objects.exists())
    assert len(heard) == 1


def test_with_no_worker_a_caller_does_not_call_a_removed_notifier(
    heard, also_heard, flow, settings
):
    asker, checker = people("asker checker")
    flow.begin.then(flow.task("check", users=[checker]))
    heard.before = lambda notice: 1 / 0
    instance = engine.start(flow, by=asker)
    del heard.before
    settings.ORCHESTRA |= {"NOTIFIERS": [SECOND]}
    with time_machine.travel(timezone.now() + HOUR):
        engine.comment(instance, "Soon, please", by=asker)
    assert also_heard.take() == [("comment", "checker"), ("task_offered", "checker")]
    assert heard == []
    assert PendingNotice.objects.get().notifier == FIRST


def test_a_sweep_command_outlives_a_notifier_that_hangs(heard, also_heard, flow, settings):
    settings.ORCHESTRA |= {"LEASE": 0.5}
    gate = Gate()
    heard.before = lambda notice: gate.pause()
    flow.begin.then(flow.timer("soon", after="PT0.01S")).then(flow.task("a", users=people("a b")))
    leave(flow)
    wait_until(lambda: call_command("orchestra_sweep", verbosity=0) or also_heard)
    wait_until(lambda: len(also_heard) == 2)
    del heard.before
    wait_until(lambda: call_command("orchestra_sweep", "notices") or len(heard) == 2)
    # The call that hung may have arrived too. Its thread has lost the lease, and tells no other.
    gate.open()
    couriers.wait(couriers._couriers)
    wait_until(lambda: not any(courier.is_alive() for courier in couriers._couriers))
    assert len(heard) == 3
    assert len({notice.id for notice in heard}) == 2


def test_a_notice_in_hand_is_not_delivered_by_another_sweep(heard, flow):
    gate = Gate()
    heard.before = lambda notice: gate.pause()
    flow.begin.then(flow.task("check", users=people("a")))
    leave(flow)
    first = Racer(sweep)
    gate.until_reached()
    sweep()
    gate.open()
    first.outcome()
    assert len(heard) == 1


@both_orders
def test_two_sweeps_count_each_incident_once(heard, flow, settings, order):
    settings.ORCHESTRA |= {"OPERATORS": "operators"}
    flow.begin.then(failing(flow, "pay"))
    leave(flow, 2)
    one, other = PendingNotice.objects.order_by("pk").values_list("pk", flat=True)
    outcomes = race(
        lambda: notices.copy_for_notifiers(ALIAS, one),
        lambda: notices.copy_for_notifiers(ALIAS, other),
        order,
    )
    assert outcomes == (True, False)
    assert PendingNotice.objects.get().count == 2
