"""Starting, sending, correcting and rescheduling, each behind its permission."""

import pytest
from django.utils import timezone

from orchestra import Workflow, engine
from orchestra.core.values.masking import MASK
from orchestra.models import Instance, Message
from tests.admin.console import ROOT, confirm, hidden_fields, listed, page_of, repair_url
from tests.factories import ExpenseFactory
from tests.helpers import DAY, fresh, status, token_at, writes_nothing
from tests.inbox.visiting import words
from tests.testapp.models import Note

pytestmark = pytest.mark.usefixtures("db", "workflows")
START = f"{ROOT}instance/start/?workflow=expense"
SEND = f"{ROOT}message/send/"


@pytest.fixture
def paying(flow):
    flow.begin.then(flow.receive("r", "payment", match="order"))
    return lambda order: engine.start(flow, variables={"order": order})


def test_a_workflow_is_started_once_on_a_subject_that_the_user_may_see(client, log_in):
    laptop, desk = ExpenseFactory(purpose="Laptop"), ExpenseFactory(purpose="Desk")
    log_in("view_instance", "view_expense")
    assert client.get(START).status_code == 403
    log_in("view_instance", "start_instance")
    with writes_nothing():
        assert "Laptop" not in client.get(START).text
        assert "valid choice" in client.post(START, {"subject": laptop.pk}).text
    user = log_in("view_instance", "start_instance", "view_expense")
    page = client.get(f"{START}&q=lap")
    assert str(laptop) in words(page)
    assert str(desk) not in words(page)
    for _ in range(2):
        client.post(START, hidden_fields(page) | {"subject": laptop.pk, "variables": '{"n": 1}'})
    instance = Instance.objects.get()
    assert (instance.subject, instance.started_by) == (laptop, user)
    assert instance.variables["n"] == 1


def test_a_tenant_starts_and_sends_in_its_own_name(admin_client, settings, paying):
    settings.ORCHESTRA = {"TENANT_RESOLVER": lambda request: "ours"}
    admin_client.post(f"{ROOT}instance/start/?workflow=w", {"tenant": "theirs"})
    admin_client.post(SEND, {"name": "payment", "tenant": "theirs"})
    assert Instance.objects.get().tenant == Message.objects.get().tenant == "ours"


def test_a_message_is_sent_once_by_key(client, log_in, paying, workflows):
    first, second = paying(1), paying(2)
    log_in("view_message")
    assert client.get(SEND).status_code == 403
    log_in("view_message", "send_message")
    form = hidden_fields(client.get(SEND)) | {"name": "payment", "key": "2"}
    for _ in range(2):
        client.post(SEND, form)
    workflows.drain()
    assert [status(first), status(second)] == ["running", "completed"]
    assert Message.objects.count() == 1


def test_a_token_shows_its_messages_key_only_to_those_who_may_view_instances(
    client, log_in, paying
):
    url = page_of(token_at(paying("order-4711"), "r"))
    log_in("view_token")
    assert "order-4711" not in client.get(url).text
    log_in("view_token", "view_instance")
    assert "order-4711" in client.get(url).text


def test_a_message_is_sent_to_one_token_though_another_has_waited_longer(client, log_in, paying):
    first, second = paying(1), paying(1)
    url = repair_url(token_at(second, "r"), "send")
    log_in("view_instance", "signal_token")
    assert client.get(url).status_code == 403
    log_in("view_instance", "send_message")
    assert "1 done" in confirm(client, client.get(url), variables='{"paid": true}')
    assert [status(first), status(second)] == ["running", "completed"]
    assert fresh(second).variables["paid"] is True
    assert Message.objects.get().instance == second


def test_a_kept_message_is_corrected_and_keeps_its_secret(client, log_in, paying, workflows):
    instance = paying(12)
    sending = {"key": 21, "variables": {"token": "s3cret"}, "idempotency_key": "hook"}
    url = repair_url(wrong := engine.send("payment", **sending), "correct")
    log_in("view_message", "discard_message")
    assert client.get(url).status_code == 403
    log_in("view_message", "correct_message")
    page = client.get(url)
    assert "s3cret" not in page.text
    form = {**page.context["form"].initial, "key": "12", "reason": "Transposed"}
    for _ in range(2):
        assert "Discarded" in confirm(client, page, **form)
    workflows.drain()
    assert fresh(instance).variables["token"] == "s3cret"
    assert engine.send("payment", **sending) == wrong
    assert Message.objects.count() == 2


def test_a_discarded_message_is_neither_delivered_nor_counted(client, log_in, paying, workflows):
    message = engine.send("payment", key=1)
    log_in("view_message", "discard_message")
    confirm(client, client.get(repair_url(message, "discard")), reason="A test")
    instance = paying(1)
    workflows.drain()
    assert status(instance) == "running"
    assert "0 Expired messages" in words(client.get(ROOT))
    assert listed(client, f"{ROOT}message/?status__exact=expired") == set()
    assert listed(client, f"{ROOT}message/?status__exact=discarded") == {message}


@pytest.mark.parametrize("model", ["token", "task"])
def test_a_timer_or_a_due_time_is_moved(client, log_in, flow, model):
    flow.begin.then(flow.timer("t", after=DAY), flow.task("task", due=DAY))
    instance = engine.start(flow)
    row = token_at(instance, "t") if model == "token" else instance.tasks.get()
    log_in("view_instance", "fire_token", "reassign_task")
    assert client.get(repair_url(row, "reschedule")).status_code == 403
    log_in("view_instance", f"reschedule_{model}")
    confirm(client, client.get(repair_url(row, "reschedule")), at="2040-05-06T07:08")
    assert f"{timezone.localtime(fresh(row).due_at):%F %R}" == "2040-05-06 07:08"


def test_a_tenant_is_offered_no_subject_that_has_no_admin(admin_client, settings):
    flow = Workflow("n", subject=Note)
    flow.begin.then(flow.wait("w"))
    note = Note.objects.create(text="theirs")
    engine.start(flow, subject=note)
    url = f"{ROOT}instance/start/?workflow=n"
    assert "already has an instance: running" in words(admin_client.get(url))
    settings.ORCHESTRA = {"TENANT_RESOLVER": lambda request: "ours"}
    assert 'type="radio"' not in admin_client.get(f"{url}&q={note.pk}").text
    with writes_nothing():
        admin_client.post(url, {"subject": note.pk})


def test_a_masked_key_is_revealed_by_neither_a_correction_nor_a_filter(admin_client, flow):
    flow.begin.then(flow.receive("r", "verify", match="reset_token"))
    page = admin_client.get(repair_url(engine.send("verify", key="s3cret"), "correct"))
    with writes_nothing():
        assert "Type it" in confirm(admin_client, page, name="other", key=MASK)
    assert admin_client.get(f"{ROOT}message/?key__startswith=s3").status_code == 400
