from datetime import time
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from orchestra import Workflow, engine
from orchestra.models import Instance, Message
from orchestra.testing import Driver
from tests.helpers import fresh, notes, noting, status, waiting

pytestmark = pytest.mark.django_db


@pytest.fixture
def workflows(time_machine):
    """The clocks do not change in the days that follow."""
    time_machine.move_to("2030-01-01T12:00Z")
    with Driver() as driver:
        yield driver


def test_every_block(page, workflows):
    an_early_and_repeated_webhook(page, workflows)
    readings_of_one_sensor(page, workflows)
    a_cancellation_at_any_stage(page, workflows)
    instalments(page)
    a_nightly_start(page, workflows)
    page.assert_every_block_ran()


def an_early_and_repeated_webhook(page, workflows):
    flow = Workflow("order")
    page.run("paid =", flow=flow)
    webhook = {"order": SimpleNamespace(pk=1), "event": SimpleNamespace(id="e1"), "charge": "c1"}
    for _ in range(2):
        page.run('engine.send("payment"', engine=engine, **webhook)
    assert Message.objects.count() == 1
    other, paid = (engine.start(flow, variables={"order_id": number}) for number in (2, 1))
    engine.send("cancellation", key=2)
    workflows.drain()
    assert (fresh(paid).end_node, fresh(paid).variables["charge"]) == ("done", "c1")
    assert fresh(other).end_node == "cancelled"


def readings_of_one_sensor(page, workflows):
    page.run('Workflow("monitor")', Workflow=Workflow, engine=engine)
    engine.send("reading", key="s1", variables={"level": 8})
    workflows.advance(hours=1)
    instance = Instance.objects.get(unique_key="s1")
    assert (instance.end_node, instance.variables["level"]) == ("silent", 8)


def a_cancellation_at_any_stage(page, workflows):
    flow = Workflow("watched")
    flow.begin.then(flow.wait("pack"))
    steps = {name: noting(flow, name) for name in ("refund", "report_progress")}
    page.run("flow.during", flow=flow, **steps)
    instance = engine.start(flow, variables={"order_id": 3})
    workflows.advance(days=14)
    assert waiting(instance) == ["pack"]
    engine.send("cancellation", key=3)
    workflows.drain()
    assert (notes(), status(instance)) == (["report_progress"] * 2 + ["refund"], "completed")


def instalments(page):
    flow = Workflow("instalments")
    page.run("settled =", flow=flow)
    instance = engine.start(flow, variables={"total": 100})
    for paid, node in [(60, "settled"), (100, "ship")]:
        engine.set_variables(instance, {"paid": paid})
        assert waiting(instance) == [node]


def a_nightly_start(page, workflows):
    flow = page.run("import Schedule").flow
    flow.begin.then(flow.end("night"))
    workflows.advance(days=2)
    times = Instance.objects.filter(end_node="night").values_list("created_at", flat=True)
    assert [at.astimezone(ZoneInfo("Europe/Berlin")).time() for at in times] == [time(2, 30)] * 2
