"""Who is shut out of a task."""

import pytest
from django.core.exceptions import PermissionDenied

from orchestra import engine
from orchestra.models import Task
from tests.factories import UserFactory
from tests.helpers import incident, status, writes_nothing

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("superuser", [False, True])
def test_an_excluded_user_cannot_act_or_be_assigned_but_the_system_can_act(
    flow, manager, superuser
):
    author = UserFactory(groups=["managers"], is_superuser=superuser)
    flow.begin.then(flow.task("t", groups=["managers"], exclude=lambda ctx: [author]))
    task = (instance := engine.start(flow)).tasks.get()
    assert [Task.objects.actionable_by(who).count() for who in (author, manager)] == [0, 1]
    for verb in (
        lambda: engine.claim(task, by=author),
        lambda: engine.complete(task, by=author),
        lambda: engine.assign(task, author, by=engine.SYSTEM),
    ):
        with writes_nothing(), pytest.raises(PermissionDenied):
            verb()
    engine.complete(task, by=engine.SYSTEM)
    assert status(instance) == "completed"


def test_a_task_whose_assignee_is_excluded_is_an_incident(flow, user):
    flow.begin.then(flow.task("t", assignee=lambda ctx: user, exclude=lambda ctx: [user]))
    instance = engine.start(flow)
    assert (incident(instance).kind, Task.objects.actionable_by(user).count()) == (
        "no_candidates",
        0,
    )


def test_a_superuser_cannot_complete_a_task_that_another_has_claimed(flow, manager):
    boss = UserFactory(groups=["managers"], is_superuser=True)
    flow.begin.then(flow.task("t", groups=["managers"]))
    engine.claim(task := engine.start(flow).tasks.get(), by=manager)
    with writes_nothing(), pytest.raises(PermissionDenied):
        engine.complete(task, by=boss)
