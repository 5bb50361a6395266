"""With `TENANT_USERS`, no task is open where nobody can see it."""

import pytest
from django import forms
from django.core.checks import run_checks
from django.core.exceptions import PermissionDenied

from orchestra import Workflow, engine
from orchestra.engine.verbs import requests
from orchestra.exceptions import InvalidInput
from tests.factories import User, login, people
from tests.helpers import fresh, incident, tasks_of, writes_nothing

pytestmark = pytest.mark.usefixtures("workflows")
RESOLVER = {"TENANT_RESOLVER": lambda request: request.user.last_name}


def users_of(tenant):
    if not tenant:
        raise User.DoesNotExist
    return User.objects.filter(last_name=tenant)


@pytest.fixture(autouse=True)
def cast(db, settings):
    global ours, colleague, theirs
    settings.ORCHESTRA = {**RESOLVER, "TENANT_USERS": users_of}
    settings.ORCHESTRA |= {"EMAIL": True, "SITE_URL": "https://example.com"}
    [ours] = people("ours", groups=["both"], last_name="a")
    [colleague] = people("colleague", last_name="a")
    [theirs] = people("theirs", groups=["both", "foreign"], last_name="b")


def start(tenant="a", **options):
    flow = Workflow("w", replace=True)
    flow.begin.then(flow.task("t", **options))
    return engine.start(flow, tenant=tenant)


@pytest.mark.parametrize("options", [{}, {"groups": ["both"]}])
def test_a_forgotten_tenant_is_an_incident(options):
    assert "tenant= left out" in incident(start("", **options)).message


@pytest.mark.parametrize("options", [{"groups": ["foreign"]}, {"assignee": "'theirs'"}])
def test_a_task_for_another_tenants_people_is_an_incident(options):
    assert "tenant 'a'" in incident(start(**options)).message


def test_a_group_is_offered_and_mailed_within_the_tenant(workflows, mailoutbox):
    task = start(groups=["both"]).tasks.get()
    workflows.drain()
    assert [mail.to for mail in mailoutbox] == [["ours@example.com"]]
    assert list(task.candidates()) == [ours]
    assert tasks_of(ours) == [task]
    assert tasks_of(theirs) == []
    with writes_nothing():
        with pytest.raises(PermissionDenied):
            engine.complete(task, by=theirs)
        with pytest.raises(PermissionDenied, match="tenant"):
            engine.assign(task, theirs, by=engine.SYSTEM)
        with pytest.raises(PermissionDenied):
            engine.comment(task, "Hello", by=theirs)


@pytest.mark.parametrize("claimed", [False, True])
def test_a_task_whose_last_candidate_moves_away_becomes_an_incident(workflows, claimed):
    instance = start(groups=["both"])
    if claimed:
        engine.claim(instance.tasks.get(), by=ours)
    User.objects.filter(pk=ours.pk).update(last_name="b")
    workflows.drain()
    assert incident(instance).kind == "no_candidates"


def test_a_stand_in_needs_both_to_be_in_the_tasks_tenant():
    start(groups=["both"])
    engine.delegate(ours, theirs, by=ours)
    engine.delegate(theirs, colleague, by=theirs)
    assert tasks_of(theirs) == tasks_of(colleague) == []
    engine.delegate(ours, colleague, by=ours)
    assert len(tasks_of(colleague)) == 1


def test_a_picker_offers_and_takes_only_the_tenants_users(client):
    client.force_login(ours)
    page = client.get("/inbox/stand-in/").text
    assert f'value="{colleague.get_username()}"' in page
    assert "theirs" not in page
    with writes_nothing():
        assert "No colleague" in client.post("/inbox/stand-in/", {"to": login("theirs")}).text


def test_a_resolver_alone_is_warned_of_and_allows_no_stand_in(settings):
    start(users=[ours])
    engine.delegate(ours, colleague, by=ours)
    settings.ORCHESTRA = RESOLVER
    assert "orchestra.W007" in [message.id for message in run_checks(tags=["orchestra"])]
    assert tasks_of(colleague) == []
    with pytest.raises(InvalidInput, match="TENANT_USERS"):
        engine.delegate(ours, colleague, by=ours)


def test_only_a_tenants_own_users_may_send_its_start_forms():
    Workflow("asking", start_form=forms.Form)
    assert "asking" in [found.name for found in requests.startable_by(ours, "a")]
    assert requests.startable_by(theirs, "a") == []


def start_for(user, kind):
    flow = Workflow("w", variables={"who": user.get_username()}, replace=True)
    node = flow.approval("t", "who") if kind == "approval" else flow.task("t", assignee="who")
    flow.begin.then(node)
    return engine.start(flow, tenant="a", by=people("asker", last_name="a")[0])


@pytest.mark.parametrize("kind", ["task", "approval"])
@pytest.mark.parametrize("leaving", [{"is_active": False}, {"last_name": "b"}], ids=str)
def test_a_task_that_opens_for_a_leaver_is_handed_over(kind, leaving):
    if "last_name" in leaving:  # Only a past task shows that they were a member.
        engine.complete(start(assignee=repr(login("ours"))).tasks.get(), by=ours)
    User.objects.filter(pk=ours.pk).update(**leaving)
    instance = start_for(ours, kind)
    assert incident(instance).kind == "no_candidates"
    with pytest.raises(PermissionDenied):
        engine.claim(instance.tasks.get(), by=fresh(ours))
    report = engine.hand_over(ours, colleague, by=engine.SYSTEM)
    assert report.handed == tasks_of(colleague) == [instance.tasks.get()]
    assert not instance.incidents.open().exists()


@pytest.mark.parametrize("kind", ["task", "approval"])
def test_no_task_names_another_tenants_leaver(kind):
    User.objects.filter(pk=theirs.pk).update(is_active=False)
    assert "tenant 'a'" in incident(start_for(theirs, kind)).message
    assert engine.hand_over(theirs, colleague, by=engine.SYSTEM).handed == []


@pytest.mark.parametrize("kind", ["task", "approval"])
def test_a_task_held_in_one_tenant_makes_nobody_a_leaver_of_another(kind):
    engine.complete(start("b", assignee=repr(login("theirs"))).tasks.get(), by=theirs)
    assert "tenant 'a'" in incident(start_for(theirs, kind)).message
    assert engine.hand_over(theirs, colleague, by=engine.SYSTEM).handed == []
