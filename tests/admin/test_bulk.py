"""An action acts on exactly the rows that were confirmed, once, and says how far it has come."""

from uuid import uuid4

import pytest

from orchestra import Workflow, engine
from orchestra.admin import confirming
from orchestra.models import Instance
from orchestra.models.batch import Batch, BatchItem
from tests.admin.console import (
    ROOT,
    choose_all,
    confirm,
    hidden_fields,
    listed,
    page_of,
    repair_url,
)
from tests.factories import UserFactory, login
from tests.helpers import DAY, events, status, token_at, writes_nothing
from tests.inbox.visiting import words

pytestmark = pytest.mark.django_db
LIST = f"{ROOT}instance/"


@pytest.fixture
def start(flow):
    flow.begin.then(flow.wait("w"))
    return lambda count, **options: [engine.start(flow, **options) for _ in range(count)]


@pytest.fixture
def one_row_a_request(monkeypatch):
    monkeypatch.setattr(confirming, "SECONDS_FOR_FEW", 0)


def test_instances_that_start_after_the_page_was_shown_are_left_alone(admin_client, start):
    start(57)
    page = choose_all(admin_client, LIST, "terminate")
    later = start(4)
    assert "57 instances" in words(page)
    assert "57 done, 0 already handled" in confirm(admin_client, page)
    assert set(Instance.objects.live()) == set(later)


def test_so_does_cancel_all(admin_client, start):
    [first] = start(1)
    page = admin_client.get(repair_url(first.version, "cancel_all"))
    later = start(1)
    confirm(admin_client, page)
    assert list(Instance.objects.live()) == later


def test_rows_that_it_cannot_be_done_to_are_counted_apart(admin_client, start):
    engine.cancel(start(3)[0])
    page = words(choose_all(admin_client, LIST, "suspend"))
    assert "2 instances" in page
    assert "cannot be done to 1 other" in page


def test_a_repeating_timer_fires_once_for_one_page_or_two(admin_client, flow):
    flow.begin.then(flow.wait("w")).every(DAY, id="daily")
    instance = engine.start(flow)
    url = repair_url(token_at(instance, "daily"), "fire")
    page, other_tab = admin_client.get(url), admin_client.get(url)
    assert "1 done" in confirm(admin_client, page)
    assert "is not done again" in confirm(admin_client, page)
    assert "1 already handled" in confirm(admin_client, other_tab)
    assert len(events(instance, "timer_fired")) == 1


def test_a_confirmation_is_for_one_user_and_one_action(admin_client, client, log_in, start):
    [instance] = start(1)
    form = hidden_fields(admin_client.get(repair_url(instance, "suspend"))) | {"confirmed": "y"}
    log_in("view_instance", "suspend_instance")
    with writes_nothing():
        assert client.post(repair_url(instance, "suspend"), form).status_code == 400
        assert admin_client.post(repair_url(instance, "terminate"), form).status_code == 400


@pytest.mark.usefixtures("one_row_a_request")
def test_a_worker_finishes_what_the_request_has_no_time_for(admin_client, workflows, start):
    instances = start(5)
    page = confirm(admin_client, choose_all(admin_client, LIST, "cancel"), reason="Recalled")
    assert "Under way: 1 of 5" in page
    assert "No worker or sweep is running" in page
    assert "Cancel: 5 instances" in words(admin_client.get(ROOT))
    engine.terminate(instances[-1])
    workflows.drain()
    page = words(admin_client.get(page_of(Batch.objects.get())))
    assert "Done 4 Already handled 1" in page
    [cancel] = events(instances[2], "cancel_requested")
    assert (str(cancel.actor), cancel.data["reason"]) == (login("admin"), "Recalled")
    assert "under way" not in words(admin_client.get(ROOT))


@pytest.mark.usefixtures("one_row_a_request")
def test_it_can_be_stopped_or_continued_by_hand(admin_client, workflows, start):
    start(3)
    confirm(admin_client, choose_all(admin_client, LIST, "suspend"))
    steer = f"{ROOT}batch/{Batch.objects.get().pk}/steer/"
    assert "Left out 2" in words(admin_client.post(steer, {"stop": "yes"}, follow=True))
    workflows.drain()
    assert Instance.objects.filter(status="running").count() == 2

    confirm(admin_client, choose_all(admin_client, LIST, "suspend"))
    admin_client.post(f"{ROOT}batch/{Batch.objects.get(finished_at=None).pk}/steer/")
    assert Instance.objects.filter(status="suspended").count() == 3


def test_a_batch_forgets_its_arguments_and_is_deleted_after_a_month(admin_client, workflows, start):
    start(2)
    page = choose_all(admin_client, LIST, "edit_variables")
    confirm(admin_client, page, variables='{"password": "s3cret"}')
    assert Batch.objects.get().arguments == {}
    workflows.advance(days=31)
    assert not Batch.objects.exists()
    assert not BatchItem.objects.exists()


def two_versions(old, new):
    """Start instances at a node that the next version lacks, and others at one that it has."""
    flow = Workflow("w")
    flow.begin.when("old").then(flow.wait("gone", label="The old step"))
    flow.begin.otherwise().then(flow.wait("kept"))
    started = [engine.start(flow, variables={"old": n < old}) for n in range(old + new)]
    flow = Workflow("w", replace=True)
    flow.begin.then(flow.wait("kept"))
    return started


def test_a_preview_tries_every_instance(admin_client, monkeypatch):
    monkeypatch.setattr(confirming, "SECONDS_FOR_FEW", 600)  # However slow the machine.
    two_versions(30, 203)
    with writes_nothing():
        page = choose_all(admin_client, LIST, "migrate")
    assert "203 would move, 0 need not, 30 would be refused" in words(page)
    assert "The old step gone" in words(page)  # With the id that a mapping needs.
    assert page.text.index('name="preview"') < page.text.index('name="confirmed"')


def test_or_says_that_it_is_a_sample(admin_client, monkeypatch):
    monkeypatch.setattr(confirming, "FEW", 5)
    monkeypatch.setattr(confirming, "SAMPLED", 4)
    two_versions(3, 3)
    assert "random sample of 4, out of 6" in words(choose_all(admin_client, LIST, "migrate"))


def test_a_migration_is_not_to_code_that_came_after_its_preview(admin_client):
    [instance] = two_versions(0, 1)
    page = admin_client.get(repair_url(instance, "migrate"))
    newer = Workflow("w", replace=True)
    newer.begin.then(newer.wait("kept")).then(newer.end("e"))
    with writes_nothing():
        assert "The current version has changed" in confirm(admin_client, page)


def test_the_refused_are_listed_with_their_cause(admin_client):
    refused, _ = two_versions(1, 1)
    assert "1 done, 0 already handled, 1 refused" in confirm(
        admin_client, choose_all(admin_client, LIST, "migrate")
    )
    page = admin_client.get(page_of(Batch.objects.get()))
    assert page_of(refused) in page.text
    assert status(refused) == "running"


def test_an_action_outlasts_the_page_of_the_list_that_it_was_chosen_on(admin_client, start):
    chosen, *others = start(101)
    form = {"action": "terminate", "_selected_action": chosen.pk, "index": 0}
    page = admin_client.post(f"{LIST}?status__exact=running&p=3", form)
    engine.cancel(others[0])
    confirm(admin_client, page)
    assert status(chosen) == "terminated"


@pytest.mark.usefixtures("one_row_a_request")
def test_only_someone_who_may_do_an_action_may_steer_it(admin_client, client, start):
    start(3)
    confirm(admin_client, choose_all(admin_client, LIST, "terminate"))
    steer = f"{ROOT}batch/{Batch.objects.get().pk}/steer/"
    client.force_login(UserFactory(is_staff=True, permissions=["view_instance", "view_batch"]))
    with writes_nothing():
        assert client.post(steer).status_code == 403
        assert admin_client.post(f"{ROOT}batch/{uuid4()}/steer/").status_code == 404


def test_someone_who_may_not_view_instances_sees_no_batch_of_anothers(
    admin_client, client, log_in, start
):
    start(2)
    confirm(admin_client, choose_all(admin_client, LIST, "suspend"))
    log_in("suspend_instance")
    assert listed(client, f"{ROOT}batch/") == set()
    log_in("view_instance")
    assert listed(client, f"{ROOT}batch/") == {Batch.objects.get()}
