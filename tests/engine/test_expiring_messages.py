"""A message does not expire while its instance is suspended, nor ever without a word."""

import pytest

from orchestra import Workflow, engine
from orchestra.checks import check_workflows
from orchestra.definition.registry import registry
from orchestra.engine.verbs import messages
from orchestra.models import Instance, Message
from orchestra.reading.health import doctor
from tests.database import ALIAS
from tests.helpers import DAY, HOUR, fresh, signal, status

pytestmark = pytest.mark.usefixtures("workflows")


def order(match="order", *, packs_first=False):
    flow = Workflow("w")
    node = flow.begin.then(flow.wait("pack")) if packs_first else flow.begin
    node.then(flow.receive("paid", "payment", match=match))
    return flow


def suspended(flow, **variables):
    instance = engine.start(flow, variables={"order": 7, **variables})
    engine.suspend(instance)
    return instance


@pytest.mark.parametrize("how", ["send", "broadcast"])
@pytest.mark.parametrize("swept", [True, False])
def test_a_message_waits_for_a_suspended_instance(workflows, how, swept):
    instance = suspended(order())
    for charge in (1, 2):
        key = {"key": 7} if how == "send" else {}
        getattr(engine, how)("payment", variables={"charge": charge}, **key)
    if swept:
        workflows.advance(30 * DAY)
    else:
        workflows._move_to(Message.objects.first().expires_at + DAY)
    engine.resume(instance)
    workflows.drain()
    assert status(instance) == "completed"
    assert fresh(instance).variables["charge"] == 1


@pytest.mark.parametrize("match", ["order", lambda ctx: ctx.variables["order"]])
def test_so_does_one_that_the_instance_has_yet_to_wait_for(workflows, match):
    instance = suspended(order(match, packs_first=True))
    engine.send("payment", key=7)
    anothers = engine.send("payment", key=8)
    workflows.advance(30 * DAY)
    assert fresh(anothers).status == "expired"
    engine.resume(instance)
    workflows.advance(6 * DAY)
    signal(instance, "pack")
    workflows.drain()
    assert status(instance) == "completed"


def test_so_does_one_that_is_kept_for_the_instance_of_its_key(flow, workflows):
    flow.begin_on("reading", unique=True).then(flow.wait("calibrate"))
    engine.send("reading", key="s1")
    workflows.drain()
    engine.suspend(first := Instance.objects.get())
    later = engine.send("reading", key="s1")
    workflows.advance(30 * DAY)
    engine.resume(first)
    signal(first, "calibrate")
    workflows.drain()
    assert fresh(later).status == "delivered"


def test_its_time_runs_on_from_where_it_stood(workflows):
    instance = engine.start(order(packs_first=True), variables={"order": 7})
    message = engine.send("payment", key=7, ttl=3 * HOUR)
    workflows.advance(2 * HOUR)
    engine.suspend(instance)
    workflows.advance(DAY)
    engine.resume(instance)
    workflows.advance(minutes=59)
    assert fresh(message).status == "kept"
    workflows.advance(minutes=1)
    assert fresh(message).status == "expired"


def test_no_other_instance_gets_it_after_its_time(workflows):
    suspended(flow := order())
    engine.send("payment", key=7, ttl=HOUR)
    workflows.advance(DAY)
    other = engine.start(flow, variables={"order": 7})
    workflows.drain()
    assert status(other) == "running"


def test_it_expires_once_the_suspended_instance_has_ended(workflows):
    instance = suspended(order())
    message = engine.send("payment", key=7)
    workflows.advance(30 * DAY)
    engine.terminate(instance)
    workflows.drain()
    assert fresh(message).status == "expired"


def test_a_suspended_instance_holds_no_message_of_another_tenant(workflows):
    suspended(order(packs_first=True))
    message = engine.send("payment", key=7, tenant="other")
    workflows.advance(7 * DAY)
    assert fresh(message).status == "expired"


def test_an_expiry_is_logged_and_reported_until_the_message_is_discarded(workflows, caplog):
    def reported():
        return [line for line in doctor.warnings(ALIAS) if "expired" in line]

    message = engine.send("payment", key="a secret key")
    workflows.advance(7 * DAY)
    [record] = [record for record in caplog.records if record.event == "message_expired"]
    assert record.levelname == "WARNING"
    assert str(message.pk) in record.getMessage()
    assert "a secret key" not in record.getMessage()
    assert "'payment'" in reported()[0]
    messages.discard(message.pk)
    assert reported() == []


def test_a_message_from_a_process_that_lacks_its_workflow_starts_it(flow, workflows):
    flow.begin_on("signup").then(flow.end("welcomed"))
    definition = registry.pop("w")
    engine.send("signup")
    registry["w"] = definition
    workflows.drain()
    assert Instance.objects.get().end_node == "welcomed"


def test_a_new_workflow_is_not_started_by_messages_from_long_before_it(workflows):
    engine.send("signup")
    workflows.advance(HOUR)
    flow = Workflow("w")
    flow.begin_on("signup").then(flow.end("welcomed"))
    workflows.drain()
    assert not Instance.objects.exists()


@pytest.mark.parametrize("kind", ["receive", "catcher"])
@pytest.mark.parametrize(
    ("unique", "match", "is_reported"),
    [(True, None, True), (True, "sensor", False), (False, None, False)],
)
def test_the_check_reports_a_wait_that_later_messages_cannot_reach(
    flow, kind, unique, match, is_reported
):
    start = flow.begin_on("reading", unique=unique)
    if kind == "receive":
        start.then(flow.receive("more", "reading", match=match))
    else:
        start.then(flow.wait("w")).on_message("reading", match=match, id="more")
    found = [message.msg for message in check_workflows() if message.id == "orchestra.W013"]
    assert len(found) == is_reported
    assert all("'more'" in text for text in found)
