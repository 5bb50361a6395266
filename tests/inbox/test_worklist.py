"""The inbox finds tasks by several indexed queries, and the verbs ask one. They must agree."""

import random
from contextlib import suppress

import pytest
from django.core.exceptions import PermissionDenied

from orchestra import Workflow, engine
from orchestra.exceptions import Conflict
from orchestra.models import Task
from orchestra.reading.inbox.worklist import Worklist
from tests.factories import User, people

PERMISSION = "orchestra.view_task"


def users_of(tenant):
    return User.objects.filter(last_name__contains=tenant)


def company():
    return [
        *people("one two", groups=["g"], last_name="a"),
        *people("three", groups=["g"], last_name="ab"),
        *people("four", permissions=["view_task"], last_name="ab"),
        *people("five", last_name="b"),
        *people("six", is_superuser=True, last_name="ab"),
    ]


def open_tasks(dice, users):
    for number in range(20):
        offers = [{}, {"groups": ["g"]}, {"permission": PERMISSION}]
        offers += [{"users": dice.sample(users, 3)}, {"assignee": "'three'"}]
        options = dice.choice(offers) | {"exclude": dice.sample(users, dice.randrange(2))}
        flow = Workflow(f"w{number}")
        flow.begin.then(flow.task("t", **options))
        engine.start(flow, tenant=dice.choice("ab"))


def do_something(dice, users):
    user, other = dice.sample(users, 2)
    task = dice.choice(list(Task.objects.order_by("pk")))
    actions = [
        lambda: engine.delegate(user, other, by=user),
        lambda: engine.undelegate(user, by=user),
        lambda: engine.assign(task, user, by=engine.SYSTEM),
        lambda: engine.claim(task, by=user),
    ]
    with suppress(Conflict, PermissionDenied):
        dice.choices(actions, weights=[3, 1, 1, 5])[0]()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("has_tenants", [False, True])
def test_the_inbox_lists_exactly_what_its_user_may_act_on(db, settings, rf, seed, has_tenants):
    if has_tenants:
        settings.ORCHESTRA = {"TENANT_USERS": users_of}
    dice = random.Random(seed)
    users = company()
    open_tasks(dice, users)
    request = rf.get("/")
    for _ in range(3):
        for _ in range(12):
            do_something(dice, users)
        for request.user in users:
            listed = {row.task for row in Worklist(request, {}).page().rows}
            assert listed == set(Task.objects.actionable_by(request.user))
