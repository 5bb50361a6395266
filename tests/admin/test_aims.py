"""The console says "done" only when the aim was met, and its badges are true."""

import re

import pytest

from orchestra import engine
from tests.admin.console import ROOT, choose_all, confirm, hidden_fields, page_of, repair_url
from tests.factories import ExpenseFactory, people
from tests.helpers import DAY, failing, fresh, token_at
from tests.inbox.visiting import words

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("model", "action"), [("instance", "edit_variables"), ("incident", "skip")]
)
def test_a_mistyped_variable_is_not_removed(admin_client, flow, model, action):
    flow.begin.then(failing(flow, "s"))
    for _ in range(2):
        engine.start(flow, variables={"total": 1})
    page = confirm(admin_client, choose_all(admin_client, f"{ROOT}{model}/", action), remove="totl")
    assert "0 done, 0 already handled, 2 refused. The instance has no variable 'totl'" in page


def test_a_kept_message_says_what_keeps_it(admin_client, flow):
    flow.begin.then(flow.receive("r", "paid", match=lambda ctx: ctx.subject.pk))
    instance = engine.start(flow, subject=ExpenseFactory())
    assert f"with the key {instance.subject_id}" in words(admin_client.get(page_of(instance)))
    engine.suspend(instance)
    for key, answer in (("wrong", "Check its name and key"), (instance.subject_id, "is suspended")):
        page = admin_client.get(repair_url(engine.send("paid", key="x"), "correct"))
        said = confirm(admin_client, page, name="paid", key=key)
        assert answer in said
        assert "1 done" not in said


def test_a_time_that_has_passed_is_confirmed_twice(admin_client, flow):
    flow.begin.then(flow.timer("t", after=DAY))
    token = token_at(engine.start(flow), "t")
    url = repair_url(token, "reschedule")
    form = {"confirmed": "yes", "at": "2020-06-06T07:08"}
    page = admin_client.post(url, hidden_fields(admin_client.get(url)) | form)
    assert "That time has passed" in words(page)
    assert fresh(token).due_at == token.due_at
    assert "1 done" in confirm(admin_client, page, **form)


def test_the_badges_tell_of_an_incident_and_count_open_tasks(admin_client, admin_user, flow):
    flow.begin.then(failing(flow, "s"), flow.approval("a", approvers=people("first second")))
    instance = engine.start(flow, by=admin_user)
    assert instance.tasks.open().count() == 1
    for url in (f"{ROOT}instance/", page_of(instance)):
        page = admin_client.get(url).text
        assert re.findall(r'class="orchestra-status [^>]*>([^<]+)', page) == ["Incident"]
    assert not re.search(r'class="count"[^>]*>2', page)
