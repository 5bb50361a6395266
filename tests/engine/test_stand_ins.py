from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from orchestra import ForEach, Quorum, Workflow, engine
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.models import Task
from orchestra.models.delegation import Delegation
from tests.database import ALIAS
from tests.factories import User, UserFactory, login, named, people
from tests.helpers import DAY, decide, events, fresh, incident, status, tasks_of

pytestmark = pytest.mark.usefixtures("workflows")


@pytest.fixture(autouse=True)
def cast(db):
    global away, cover, other
    [away] = people("away", groups=["g"], permissions=["view_task"])
    cover, other = people("cover other")


def open_task(**options):
    flow = Workflow("w", replace=True)
    flow.begin.then(flow.task("t", **options))
    return engine.start(flow).tasks.get()


@pytest.mark.parametrize(
    "offer",
    [
        lambda: {"users": [away]},
        lambda: {"assignee": repr(login("away"))},
        lambda: {"groups": ["g"]},
        lambda: {"permission": "orchestra.view_task"},
    ],
    ids=["users", "assignee", "groups", "permission"],
)
def test_a_stand_in_may_do_what_the_user_may_and_the_history_names_both(offer):
    task = open_task(**offer())
    assert tasks_of(cover) == []
    engine.delegate(away, cover, by=away)
    assert tasks_of(cover) == tasks_of(away) == [task]
    engine.save_draft(task, {"a": 1}, by=cover)
    engine.complete(task, by=cover)
    [event] = events(task.instance, "task_completed")
    assert event.actor == cover
    assert event.data["on_behalf_of"] == str(away)
    assert list(Task.objects.completed_by(cover)) == [task]


def test_the_list_is_still_one_query(django_assert_num_queries):
    engine.delegate(away, cover, by=away)
    task = open_task(groups=["g"])
    with django_assert_num_queries(1, using=ALIAS):
        assert tasks_of(cover) == [task]


def test_it_lasts_from_its_start_to_the_end_of_its_last_day(workflows):
    task = open_task(users=[away])
    tomorrow = timezone.localdate() + timedelta(days=1)
    engine.delegate(away, cover, tomorrow, tomorrow, by=away)
    for expected in ([], [task], []):
        assert tasks_of(cover) == expected
        workflows.advance(DAY)


@pytest.mark.parametrize("claimed", [False, True])
def test_what_a_stand_in_claimed_is_the_users_once_it_is_over(claimed):
    task = open_task(groups=["g"])
    if claimed:
        engine.claim(task, by=away)
    engine.delegate(away, cover, by=away)
    engine.claim(task, by=cover)
    assert fresh(task).assignee == cover
    with pytest.raises(Conflict):
        engine.claim(task, by=cover)
    engine.delegate(cover, other, by=cover)
    assert tasks_of(other) == []
    engine.undelegate(away, by=away)
    assert tasks_of(cover) == []
    decide(away)
    assert status(task.instance) == "completed"


def test_it_neither_chains_nor_hands_on_nor_lends_a_superusers_rights():
    User.objects.filter(pk=away.pk).update(is_superuser=True)
    by_right = open_task(permission="orchestra.view_token")
    named = open_task(users=[away])
    engine.delegate(away, cover, by=away)
    engine.delegate(cover, other, by=cover)
    assert tasks_of(fresh(away)) == [by_right, named]
    assert tasks_of(cover) == [named]
    assert tasks_of(other) == []
    with pytest.raises(PermissionDenied):
        engine.assign(named, cover, by=cover)


@pytest.mark.parametrize("who", ["away", "cover"])
def test_either_being_excluded_or_inactive_ends_it(who):
    engine.delegate(away, cover, by=away)
    user = named(who)
    open_task(users=[away, other], exclude=[user])
    assert tasks_of(cover) == []
    task = open_task(users=[away, other])
    User.objects.filter(pk=user.pk).update(is_active=False)
    with pytest.raises(PermissionDenied):
        engine.complete(task, by=cover)


def test_who_may_name_one_and_whom():
    for by in (cover, None):
        with pytest.raises(PermissionDenied):
            engine.delegate(away, cover, by=by)
    past = timezone.now() - DAY
    for to, end in ((away, None), (UserFactory(is_active=False), None), (cover, past)):
        with pytest.raises(InvalidInput):
            engine.delegate(away, to, end=end, by=away)
    other.user_permissions.add(Permission.objects.get(codename="delegate_task"))
    engine.delegate(away, cover, by=fresh(other), reason="Ill")
    engine.delegate(away, cover, by=engine.SYSTEM)
    engine.delegate(away, other, by=away)
    history = Delegation.objects.order_by("pk").values_list("to", "created_by", "revoked_by")
    assert list(history) == [(cover.pk, other.pk, away.pk), (other.pk, away.pk, None)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ((0, 1), (3, 4), "cc-oo-"),
        ((0, 3), (2, 4), "ccooo-"),
        ((2, 4), (0, 2), "ooocc-"),
        ((0, None), (2, 3), "ccoocc"),
        ((0, 4), (0, 1), "ooccc-"),
        ((2, 3), (1, None), "-ooooo"),
        ((1, 2), (3, 3), "-cco--"),
    ],
)
def test_a_new_arrangement_replaces_only_the_days_that_it_overlaps(workflows, old, new, expected):
    """`expected` has the initial of each day's stand-in."""
    open_task(users=[away])
    for to, days in ((cover, old), (other, new)):
        dates = [None if n is None else timezone.localdate() + DAY * n for n in days]
        engine.delegate(away, to, *dates, by=away)
    found = ""
    for _ in expected:
        found += "c" * len(tasks_of(cover)) + "o" * len(tasks_of(other)) or "-"
        workflows.advance(DAY)
    assert found == expected


def test_undelegate_ends_them_all_and_a_repeat_adds_none():
    soon = timezone.localdate() + DAY * 3
    for _ in range(2):
        engine.delegate(away, cover, end=soon - DAY, by=away)
        engine.delegate(away, other, soon, by=away)
    assert Delegation.objects.count() == 2
    engine.undelegate(away, by=away)
    assert not Delegation.objects.not_over().exists()


def vote(shape):
    flow = Workflow("w")
    voters = [away.pk, cover.pk]
    each = ForEach(str(voters), until=Quorum(2))
    if shape == "tasks":
        flow.begin.then(flow.task("t", assignee="item", for_each=each))
    elif shape == "scopes":
        scope = flow.begin.then(flow.scope("s", for_each=each))
        scope.begin.then(scope.task("t", assignee="item"))
    elif shape == "calls":
        child = Workflow("child")
        child.begin.then(child.task("t", assignee="item"))
        flow.begin.then(flow.call("c", child, inputs="all", for_each=each))
    else:
        tasks = [flow.task(f"t{key}", assignee=repr(key)) for key in voters]
        flow.begin.then(*tasks).then(flow.join("j", Quorum(2)))
    return engine.start(flow)


@pytest.mark.parametrize("shape", ["tasks", "scopes", "calls", "join"])
@pytest.mark.parametrize("own_first", [False, True])
def test_standing_in_gives_nobody_a_second_vote(shape, own_first):
    instance = vote(shape)
    engine.delegate(away, cover, by=away)
    first, second = sorted(tasks_of(cover), key=lambda task: (task.assignee == cover) != own_first)
    engine.complete(first, by=cover)
    with pytest.raises(PermissionDenied):
        engine.complete(second, by=cover)
    assert status(instance) == "running"


@pytest.mark.parametrize("shape", ["tasks", "scopes", "calls", "join"])
def test_a_vote_that_nobody_can_cast_any_more_is_an_incident(shape, workflows):
    vote(shape)
    engine.delegate(away, cover, by=away)
    decide(cover)
    own = Task.objects.open().get()
    workflows.drain()
    assert incident(own.instance).kind == "no_candidates"


def test_without_a_quorum_a_stand_in_does_every_item(flow):
    flow.begin.then(flow.task("t", users=[away], for_each=ForEach("[1, 2]")))
    instance = engine.start(flow)
    engine.delegate(away, cover, by=away)
    assert [task.item for task in tasks_of(cover)] == [1, 2]
    decide(cover)
    decide(cover)
    assert status(instance) == "completed"


def test_a_join_forgets_its_voters_for_the_next_round(flow):
    again = flow.begin.then(flow.choice("again"))
    tasks = [flow.task(str(user), users=[user]) for user in (away, other)]
    again.then(flow.parallel("fork")).then(*tasks).then(flow.join("j", Quorum(1))).then(again)
    engine.start(flow)
    engine.delegate(away, cover, by=away)
    decide(cover)
    decide(cover)
    assert Task.objects.completed_by(cover).count() == 2
