"""A claim lapses with the right that allowed it. An assignment does not."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.core.exceptions import PermissionDenied

from orchestra import engine
from orchestra.models import Task
from orchestra.models.candidate import Candidate
from orchestra.store import recipients
from orchestra.workers.sweeps import SWEEPS, runner
from tests.database import connection
from tests.factories import User, UserFactory, people
from tests.helpers import HOUR, fresh, incident, tasks_of
from tests.inbox.visiting import as_user

pytestmark = pytest.mark.django_db


@pytest.fixture
def leaver():
    [user] = people("leaver", groups=["managers"])
    return user


def review(flow, **options):
    flow.begin.then(flow.task("review", **(options or {"groups": ["managers"]})))
    return engine.start(flow).tasks.get()


def sweep():
    assert runner.run(SWEEPS["stalled"]).failed == 0


def assert_has_lost(task, user):
    assert tasks_of(user) == []
    assert as_user(user).get("/inbox/").context["rows"] == []
    with pytest.raises(PermissionDenied):
        engine.complete(task, by=user)
    with pytest.raises(PermissionDenied):
        engine.assign(task, user, by=user)


def assert_has(task, user):
    assert tasks_of(user) == [task]
    assert [row.task for row in as_user(user).get("/inbox/").context["rows"]] == [task]


def test_a_claim_lapses_when_its_holder_leaves_the_group(flow, leaver):
    task = review(flow)
    engine.claim(task, by=leaver)
    assert_has(task, leaver)
    leaver.groups.clear()
    assert_has_lost(task, leaver)


def test_a_claim_lapses_with_a_permission(flow):
    holder = UserFactory(permissions=["change_expense"])
    task = review(flow, permission="expenses.change_expense")
    engine.claim(task, by=holder)
    holder.user_permissions.clear()
    assert_has_lost(task, holder)


def test_a_superusers_claim_lapses_with_that_status(flow, user):
    holder = UserFactory(is_superuser=True)
    task = review(flow, permission="expenses.change_expense")
    engine.claim(task, by=holder)
    engine.delegate(holder, user, by=holder)
    assert_has(task, user)
    User.objects.filter(pk=holder.pk).update(is_superuser=False)
    assert_has_lost(task, fresh(holder))
    assert_has_lost(task, user)


def test_a_claim_stands_while_any_right_to_the_task_does(flow, leaver):
    task = review(flow, groups=["managers"], users=[leaver])
    engine.claim(task, by=leaver)
    leaver.groups.clear()
    sweep()
    assert_has(task, leaver)
    assert fresh(task).assignee == leaver


def test_the_sweep_offers_a_lapsed_claim_to_the_others(flow, leaver, manager):
    task = review(flow)
    engine.claim(task, by=leaver)
    leaver.groups.clear()
    sweep()
    assert_has(task, manager)


def test_a_lapsed_claim_with_no_candidate_left_is_an_incident(flow, leaver):
    task = review(flow)
    engine.claim(task, by=leaver)
    leaver.groups.clear()
    sweep()
    assert incident(task.instance).kind == "no_candidates"


def test_nobody_is_mailed_about_a_claim_that_has_lapsed(flow, leaver):
    engine.claim(review(flow), by=leaver)
    leaver.groups.clear()
    assert recipients.of_task(Task.objects.get()) == set()


@pytest.mark.parametrize("claims", ["never", "before", "afterwards"])
def test_an_assignment_does_not_lapse(flow, leaver, manager, claims):
    task = review(flow)
    if claims == "before":
        engine.claim(task, by=leaver)
    engine.assign(task, leaver, by=engine.SYSTEM)
    leaver.groups.clear()
    if claims == "afterwards":
        engine.claim(task, by=leaver)
    sweep()
    assert_has(task, leaver)


@pytest.mark.parametrize("claims_first", [False, True])
def test_handing_a_task_to_oneself_is_a_claim(flow, leaver, claims_first):
    task = review(flow)
    if claims_first:
        engine.claim(task, by=leaver)
    engine.assign(task, leaver, by=leaver)
    leaver.groups.clear()
    assert_has_lost(task, leaver)


@pytest.mark.parametrize("claimers", ["leaver", "deputy", "leaver deputy", "deputy leaver"])
def test_a_stand_in_loses_a_claim_with_the_user_whose_right_it_was(flow, leaver, user, claimers):
    task = review(flow)
    engine.delegate(leaver, user, by=leaver)
    for name in claimers.split():
        engine.claim(task, by=leaver if name == "leaver" else user)
    assert_has(task, user)
    leaver.groups.clear()
    assert_has_lost(task, user)
    assert_has_lost(task, leaver)


@pytest.mark.parametrize("times_out", [False, True])
def test_a_claim_that_a_stand_in_returns_is_still_a_claim(flow, leaver, user, workflows, times_out):
    task = review(flow, groups=["managers"], claim_timeout=HOUR)
    engine.delegate(leaver, user, by=leaver)
    engine.claim(task, by=leaver)
    engine.claim(task, by=user)
    if times_out:
        workflows.advance(HOUR)
    else:
        engine.unclaim(task, by=user)
    assert fresh(task).assignee == leaver
    leaver.groups.clear()
    assert_has_lost(task, leaver)


def test_the_migration_tells_earlier_claims_from_assignments(flow, leaver, manager):
    claimed = review(flow)
    assigned = engine.start(flow).tasks.get()
    engine.claim(claimed, by=leaver)
    engine.claim(assigned, by=manager)
    engine.assign(assigned, leaver, by=manager)
    Candidate.objects.filter(kind="claimant").delete()
    migration = import_module("orchestra.migrations.0005_release_3_claims")
    migration.mark_claims(apps, SimpleNamespace(connection=connection))
    leaver.groups.clear()
    assert tasks_of(leaver) == [assigned]


@pytest.mark.parametrize("page", ["requests", "decided"])
def test_someone_who_has_left_a_tenant_no_longer_lists_its_requests(flow, user, settings, page):
    settings.ORCHESTRA = {"TENANT_USERS": lambda tenant: User.objects.filter(last_name=tenant)}
    User.objects.update(last_name="ours")
    flow.begin.then(flow.task("review")).then(flow.wait("pay"))
    engine.complete(engine.start(flow, tenant="ours", by=user).tasks.get(), by=user)
    assert len(as_user(user).get(f"/inbox/{page}/").context["rows"]) == 1
    User.objects.update(last_name="theirs")
    assert as_user(user).get(f"/inbox/{page}/").context["rows"] == []


def test_a_deactivated_user_sees_no_page_though_a_backend_lets_them_in(flow, user, settings):
    settings.AUTHENTICATION_BACKENDS = ["django.contrib.auth.backends.AllowAllUsersModelBackend"]
    task = review(flow, users=[user])
    client = as_user(user)
    User.objects.update(is_active=False)
    assert client.get(f"/inbox/tasks/{task.pk}/").status_code == 403
