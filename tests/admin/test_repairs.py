import json

import pytest

from orchestra import Workflow, engine
from orchestra.admin import instances, tasks, tokens
from orchestra.core.values.masking import MASK
from tests.admin.console import ROOT, repair_url
from tests.factories import login, named
from tests.helpers import DAY, failing, fresh, incident, status, token_at, waiting, writes_nothing

pytestmark = pytest.mark.django_db
ALL = {
    repair.permission or repair.key
    for module in (instances, tasks, tokens)
    for repair in module.REPAIRS
} | {"cancel_all_workflowversion"}


@pytest.fixture
def instance(flow):
    wait = flow.wait("wait", outcomes=["yes", "no"])
    flow.begin.then(wait, flow.task("task"), flow.timer("timer", after=DAY))
    wait.on("yes").then(flow.wait("after"))
    wait.on("no").then(flow.end("no"))
    return engine.start(flow, variables={"n": 1, "api_key": "s3cret"})


def prepared(instance, name):
    """Give the row that the repair acts on."""
    if name == "resume":
        engine.suspend(instance)
    if name == "migrate":
        new = Workflow("w", replace=True)
        new.begin.then(new.wait("wait"), new.task("task"), new.timer("timer", after=DAY))
    rows = {"signal": token_at(instance, "wait"), "move": token_at(instance, "wait")}
    rows |= {"fire": token_at(instance, "timer"), "reassign": instance.tasks.get()}
    return (rows | {"cancel_all": instance.version}).get(name, instance)


@pytest.mark.parametrize(
    ("name", "form", "effect"),
    [
        ("signal", {"outcome": "yes"}, lambda i: "after" in waiting(i)),
        ("fire", {}, lambda i: waiting(i) == ["task", "wait"]),
        ("move", {"to": "after"}, lambda i: waiting(i) == ["after", "task", "timer"]),
        ("reassign", {"user": login("admin")}, lambda i: i.tasks.get().assignee == named("admin")),
        ("edit_variables", {"variables": '{"n": 2}'}, lambda i: i.variables["n"] == 2),
        ("suspend", {}, lambda i: i.status == "suspended"),
        ("resume", {}, lambda i: i.status == "running"),
        ("migrate", {}, lambda i: i.version.number == 2),
        ("cancel", {}, lambda i: i.status == "cancelled"),
        ("cancel_all", {}, lambda i: i.status == "cancelled"),
        ("terminate", {}, lambda i: i.status == "terminated"),
    ],
)
def test_each_has_a_confirmation_a_reason_and_a_permission(
    client, log_in, admin_user, instance, name, form, effect
):
    row = prepared(instance, name)
    url, own = repair_url(row, name), f"{name}_{row._meta.model_name}"
    form = {**form, "confirmed": "yes", "reason": "Paged at night"}
    log_in("view_instance", *ALL - {own})
    with writes_nothing():
        assert client.post(url, form).status_code == 403
    user = log_in("view_instance", "view_workflowversion", own)
    with writes_nothing():
        assert client.get(url).status_code == 200
    assert ": 1 done. W " in client.post(url, form, follow=True).text
    assert effect(fresh(instance))
    assert instance.events.filter(actor=user, data__reason="Paged at night").exists()


def test_redrive_and_its_repeat(admin_client, flow):
    flow.begin.then(failing(flow, "s", on_failure="fail"))
    url = repair_url(instance := engine.start(flow), "redrive")
    for tally in ("1 done. Its successor", "0 done, 1 already"):
        assert tally in admin_client.post(url, {"confirmed": "yes"}, follow=True).text
    assert instance.successor


def test_invalid_json_is_kept_and_located(admin_client, instance):
    form = {"confirmed": "yes", "variables": '{"n": 2,\n "typed" 3}'}
    with writes_nothing():
        text = admin_client.post(repair_url(instance, "edit_variables"), form).text
    assert "line 2, column 10" in text
    assert "&quot;typed&quot; 3" in text


def test_editing_sets_only_what_changed_and_keeps_a_masked_value(admin_client, instance):
    url = repair_url(instance, "edit_variables")
    shown = admin_client.get(url).context["form"].initial["shown"]
    assert json.loads(shown) == {"n": 1, "api_key": MASK}
    engine.set_variables(instance, {"n": 5})
    edited = json.dumps({**json.loads(shown), "new": True})
    admin_client.post(url, {"confirmed": "yes", "shown": shown, "variables": edited})
    assert fresh(instance).variables == {"n": 5, "api_key": "s3cret", "new": True}


def test_a_signal_or_a_start_refuses_variables_that_were_copied_with_a_mask(admin_client, instance):
    form = {"confirmed": "yes", "outcome": "yes", "variables": json.dumps({"api_key": MASK})}
    for url in (
        repair_url(token_at(instance, "wait"), "signal"),
        f"{ROOT}instance/start/?workflow=w",
    ):
        with writes_nothing():
            assert "holds a mask" in admin_client.post(url, form).text


@pytest.mark.slow
def test_five_hundred_are_retried_across_pages_with_a_variable(admin_client, flow, monkeypatch):
    monkeypatch.setattr("orchestra.admin.confirming.SECONDS_FOR_FEW", 600)  # However slow it is.
    flow.begin.then(flow.choice("c")).when("ready").then(flow.end("done"))
    started = [engine.start(flow) for _ in range(500)]
    one = incident(started[0])
    form = {"action": "retry", "select_across": 1, "_selected_action": [one.pk], "confirmed": "y"}
    url = f"/admin/orchestra/incident/?status__exact=open&fingerprint={one.fingerprint}"
    response = admin_client.post(url, {**form, "variables": '{"ready": true}'}, follow=True)
    assert "500 done" in response.text
    assert status(started[-1]) == "completed"


def test_a_masked_value_stays_with_its_item_when_a_list_is_cut(admin_client, instance):
    hosts = [{"name": name, "password": name.upper()} for name in "ab"]
    engine.set_variables(instance, {"hosts": hosts})
    for name, expected in (("c", hosts), ("b", hosts[1:])):
        edited = json.dumps({"hosts": [{"name": name, "password": MASK}]})
        form = {"confirmed": "yes", "variables": edited}
        admin_client.post(repair_url(instance, "edit_variables"), form)
        assert fresh(instance).variables["hosts"] == expected


def test_no_item_of_a_list_gets_anothers_masked_value(admin_client, instance):
    hosts = [{"name": name, "password": name.upper()} for name in "ab"]
    engine.set_variables(instance, {"hosts": hosts})

    def edit(*items):
        form = {"confirmed": "yes", "variables": json.dumps({"hosts": items})}
        admin_client.post(repair_url(instance, "edit_variables"), form)
        return [host["password"] for host in fresh(instance).variables["hosts"]]

    assert edit({"name": "b2", "password": MASK}, {"name": "c", "password": "C"}) == ["A", "B"]
    assert edit({"name": "a", "password": MASK}, {"name": "b2", "password": MASK}) == ["A", "B"]
    assert fresh(instance).variables["hosts"][1]["name"] == "b2"


def test_the_tally_tells_a_refusal_and_a_repeated_failure_from_success(admin_client, flow):
    flow.begin.then(failing(flow, "s"), flow.wait("w"))
    instance, form = engine.start(flow), {"confirmed": "yes"}
    page = admin_client.post(repair_url(incident(instance), "retry"), form, follow=True)
    assert "1 failed again: RuntimeError: boom" in page.text
    engine.suspend(instance)
    page = admin_client.post(repair_url(token_at(instance, "w"), "signal"), form, follow=True)
    assert "0 already handled, 1 refused" in page.text


def test_a_skip_that_leaves_the_token_where_it_was_says_so(admin_client, flow):
    flow.begin.then(flow.choice("c")).when("ready").then(failing(flow, "s")).then(
        failing(flow, "t")
    )
    instance = engine.start(flow)

    def skip(**form):
        url = repair_url(incident(instance), "skip")
        return admin_client.post(url, {"confirmed": "yes", **form}, follow=True).text

    assert "1 failed again" in skip()
    engine.retry(incident(instance), variables={"ready": True})
    assert "failed again" not in skip()
    assert incident(instance).node == "t"


def test_the_filter_by_cause_is_shown_and_can_be_cleared(admin_client, flow):
    flow.begin.then(failing(flow, "s"), failing(flow, "t"))
    cause = engine.start(flow).incidents.get(node="s").fingerprint
    found = admin_client.get(f"/admin/orchestra/incident/?status__exact=open&fingerprint={cause}")
    assert [row.node for row in found.context["cl"].result_list] == ["s"]
    assert "Only this one" in found.text
    assert found.context["cl"].clear_all_filters_qs == "?"
