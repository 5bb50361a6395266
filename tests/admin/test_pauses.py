import pytest

from orchestra import engine
from orchestra.engine.verbs.pauses import make_pause
from orchestra.models import Pause
from tests.admin.console import ROOT, hidden_fields, page_of
from tests.helpers import noting, status, writes_nothing
from tests.inbox.visiting import words

pytestmark = pytest.mark.django_db

LIST, NEW = f"{ROOT}pause/", f"{ROOT}pause/new/"
ALL = ("view_pause", "add_pause", "delete_pause", "view_instance", "view_token")


@pytest.fixture
def instance(flow):
    flow.begin.then(noting(flow, "send", background=True, queue="mail"))
    return engine.start(flow, tenant="ours")


def unpause_url(pause):
    return f"{LIST}{pause.pk}/unpause/"


def test_an_operator_pauses_sees_what_waits_and_unpauses(client, log_in, instance, workflows):
    user = log_in(*ALL)
    form = {"what": "queue:mail", "reason": "<b>The relay</b> is down."}
    listed = words(client.post(NEW, form, follow=True))
    assert "The queue “mail” 1 Allowed" in listed
    assert f"{user} <b>The relay</b> is down. Unpause" in listed
    workflows.advance(hours=2)
    overview = words(client.get(ROOT))
    assert "The queue “mail” has been paused for 2 hours. 1 job waits. <b>The relay" in overview
    assert "Jobs that are due" not in overview
    page = words(client.get(page_of(instance)))
    assert "“send” is held while the queue “mail” is paused." in page
    url = unpause_url(Pause.objects.get())
    form = hidden_fields(client.get(url))
    assert "is no longer paused" in words(client.post(url, form, follow=True))
    assert "has ended already" in words(client.post(url, form, follow=True))
    workflows.drain()
    assert status(instance) == "completed"


def test_an_instances_page_tells_of_a_held_job_beside_a_wait(client, log_in, flow):
    flow.begin.then(flow.wait("w"), noting(flow, "send", background=True))
    instance = engine.start(flow)
    engine.pause(workflow=flow)
    log_in("view_instance")
    sentence = "Waiting for an answer to “w”; “send” is held while its workflow is paused."
    assert sentence in words(client.get(page_of(instance)))


def test_a_pause_that_was_made_after_the_page_was_shown_stays(client, log_in, instance, user):
    log_in(*ALL)
    url = unpause_url(engine.pause(queue="mail"))
    form = hidden_fields(client.get(url))
    engine.unpause(queue="mail")
    engine.pause(queue="mail", by=user)
    with writes_nothing():
        assert "paused it again meanwhile" in words(client.post(url, form, follow=True))


def test_a_bad_choice_is_explained(client, log_in, instance):
    log_in(*ALL)
    with writes_nothing():
        assert "Only a workflow can" in words(client.post(NEW, {"what": "queue:mail", "starts": 1}))
        assert "valid choice" in words(client.post(NEW, {"what": "queue:mial"}))


def test_each_action_needs_its_own_permission(client, log_in, instance):
    pause = engine.pause(workflow="w", starts=True, reason="hush")
    with writes_nothing():
        log_in("view_pause")
        assert "hush" in client.get(LIST).text
        assert "Unpause" not in client.get(LIST).text
        assert client.post(NEW, {"what": "queue:mail"}).status_code == 403
        log_in("add_pause", "view_instance")
        assert client.get(LIST).status_code == 403
        assert "hush" not in client.get(ROOT).text
        assert client.post(unpause_url(pause)).status_code == 403
        assert "you may not end that" in words(client.post(NEW, {"what": "workflow:w"}))
        log_in(*ALL)
        assert client.post(f"{LIST}{pause.pk}/delete/", {"post": "yes"}).status_code == 403


@pytest.mark.parametrize("tenant", ["ours", "theirs", None])
def test_a_tenants_operator_learns_only_of_their_own_held_jobs(
    client, log_in, instance, settings, tenant
):
    settings.ORCHESTRA = {"TENANT_RESOLVER": lambda request: tenant}
    engine.start("w", tenant="a third")
    pause = engine.pause(queue="mail", reason="hush")
    log_in(*ALL)
    with writes_nothing():
        assert client.post(NEW, {"what": "workflow:w"}).status_code == 403
        assert client.post(unpause_url(pause)).status_code == 403
    assert client.get(LIST).status_code == 403
    assert "hush" not in client.get(page_of(pause), follow=True).text
    overview = client.get(ROOT)
    assert "hush" not in overview.text
    assert LIST not in overview.text
    assert ("paused" in overview.text) == (tenant == "ours")
    assert ("1 job waits" in overview.text) == (tenant == "ours")


def test_pausing_again_lets_new_instances_in_only_when_asked_to(client, log_in, instance):
    engine.pause(workflow="w", starts=True)
    form = {"what": "workflow:w"}
    log_in("add_pause")
    assert "you may not end that" in words(client.post(NEW, form | {"allows_starts": "on"}))
    log_in(*ALL)
    assert "Allow new instances again" not in words(client.get(NEW))
    with writes_nothing():
        assert "Allow new instances again" in words(client.post(NEW, form))
    assert make_pause(workflow="w", starts=None, by=None, reason="").starts
    client.post(NEW, form | {"allows_starts": "on"})
    assert not Pause.objects.get().starts


def test_a_user_who_may_only_pause_is_led_to_the_form(client, log_in):
    log_in("add_pause")
    assert f"{LIST}add/" in client.get("/admin/").text
    assert client.get(f"{LIST}add/").url.endswith(NEW)  # The site may have a prefix.
    assert NEW in client.get(ROOT).text


def test_a_new_pause_is_told_in_plain_words(client, log_in, instance):
    engine.pause(queue="mail", by=(user := log_in(*ALL)))
    told = f"paused for less than a minute. 1 job waits. Paused by {user}. Unpause"
    assert told in words(client.get(ROOT))
