"""A task that nobody can do stays open beside its incident, and a leaver's are handed over."""

import pytest
from django.core.exceptions import PermissionDenied

from orchestra import ForEach, Workflow, engine
from orchestra.core.graph.fields import Computed
from orchestra.engine.verbs import bulk
from orchestra.exceptions import InvalidInput
from orchestra.models import Task
from orchestra.reading.narration.standing import standings
from tests.factories import User, UserFactory, login, people
from tests.helpers import DAY, decide, fresh, incident, status, tasks_of, waiting, writes_nothing

pytestmark = pytest.mark.usefixtures("workflows")


@pytest.fixture(autouse=True)
def cast(db):
    global leaver, heir
    leaver, heir = people("leaver heir")


def set_active(user, is_active):
    User.objects.filter(pk=user.pk).update(is_active=is_active)


def define(id="t"):
    flow = Workflow("w", variables={"who": login("leaver")}, replace=True)
    task = flow.begin.then(flow.task(id, assignee="who", outcomes=["yes", "no"]))
    task.on("yes").then(flow.end("agreed"))
    task.on("no").then(flow.end("refused"))
    task.after(DAY, id="late").then(flow.end("too_late"))
    return flow


@pytest.fixture(params=["left before it opened", "left afterwards"])
def task(request, workflows):
    set_active(leaver, request.param == "left afterwards")
    instance = engine.start(define())
    set_active(leaver, False)
    workflows.drain()
    assert incident(instance).kind == "no_candidates"
    return instance.tasks.open().get()


def test_assigning_it_resolves_the_incident(task):
    [standing] = standings([task.instance], heir, None)
    assert "until an operator finds someone" in standing.sentence
    engine.assign(task, heir, by=engine.SYSTEM)
    assert not task.instance.incidents.open().exists()
    decide(heir, "yes")
    assert fresh(task.instance).end_node == "agreed"


def test_a_retry_works_out_whom_the_same_task_is_for(task):
    with pytest.raises(bulk.Recurred):
        bulk.retry(incident(task.instance).pk)
    engine.retry(incident(task.instance), variables={"who": login("heir")})
    assert tasks_of(heir) == [task]
    assert not task.instance.incidents.open().exists()


def test_a_leaver_who_is_back_has_the_task_again(task):
    set_active(leaver, True)
    engine.retry(incident(task.instance))
    assert fresh(task).assignee == leaver
    assert not task.instance.incidents.open().exists()


def test_a_skip_goes_on_past_the_task(task):
    engine.skip(incident(task.instance), variables={"outcome": "no"})
    assert fresh(task).status == "cancelled"
    assert fresh(task.instance).end_node == "refused"


def test_a_skip_that_leads_nowhere_is_reported(task):
    with pytest.raises(bulk.Recurred):
        bulk.skip(incident(task.instance).pk)


def test_cancelling_the_branch_drops_the_task(task):
    engine.cancel_branch(incident(task.instance))
    assert fresh(task).status == "cancelled"
    assert waiting(task.instance) == []


def test_its_timeout_still_fires(task, workflows):
    workflows.advance(DAY)
    assert fresh(task.instance).end_node == "too_late"


def test_it_can_be_migrated_with_its_incident(task):
    define("renamed")
    engine.migrate(task.instance, mapping={"t": "renamed"})
    engine.retry(incident(task.instance), variables={"who": login("heir")})
    decide(heir, "yes")
    assert fresh(task.instance).end_node == "agreed"


@pytest.mark.parametrize("is_back", [False, True])
def test_a_redrive_opens_one_task_and_an_incident_only_if_it_needs_one(task, is_back):
    engine.fail(incident(task.instance))
    set_active(leaver, is_back)
    successor = engine.redrive(task.instance)
    assert successor.tasks.count() == 1
    assert successor.incidents.count() == (not is_back)


def test_a_newcomers_claim_resolves_the_incident(flow):
    flow.begin.then(flow.task("t", groups=["empty"]))
    instance = engine.start(flow)
    assert incident(instance).kind == "no_candidates"
    newcomer = UserFactory(groups=["empty"])
    engine.claim(instance.tasks.get(), by=newcomer)
    assert not instance.incidents.open().exists()


def test_an_item_is_corrected_or_skipped_alone(flow):
    flow.begin.then(flow.task("t", assignee="item", for_each=ForEach("['nobody', 'no one']")))
    instance = engine.start(flow)
    first, second = instance.incidents.all()
    engine.retry(first, variables={"item": login("heir")})
    engine.skip(second)
    decide(heir)
    assert status(instance) == "completed"


def test_a_task_returns_to_its_assignee_when_their_stand_in_leaves(flow, workflows):
    flow.begin.then(flow.task("t", users=[leaver]))
    engine.assign(task := engine.start(flow).tasks.get(), heir, by=leaver)
    engine.delegate(heir, leaver, by=heir)
    engine.claim(task, by=leaver)
    set_active(leaver, False)
    workflows.drain()
    assert fresh(task).assignee == heir
    assert not task.instance.incidents.exists()


def test_retrying_an_incident_that_has_no_task_opens_one_to_assign(flow):
    """Release 1.1 left such incidents, on the task's own token."""
    flow.begin.then(flow.task("t", assignee="people[0]"))
    instance = engine.start(flow, variables={"people": []})
    assert incident(instance).token.role == "branch"
    set_active(leaver, False)
    with pytest.raises(bulk.Recurred):
        bulk.retry(incident(instance).pk, variables={"people": [login("leaver")]})
    engine.assign(Task.objects.get(), heir, by=engine.SYSTEM)
    assert not instance.incidents.open().exists()


def test_a_hand_over_resolves_the_incident(task):
    report = engine.hand_over(fresh(leaver), heir, by=engine.SYSTEM, reason="Left")
    assert report.handed == tasks_of(heir) == [task]
    assert report.handed[0].assignee == heir
    assert not task.instance.incidents.open().exists()
    assert task.instance.events.filter(kind="task_assigned").last().data["reason"] == "Left"


def open_task(approvers=None, by=None, **options):
    flow = Workflow("w", replace=True)
    node = flow.approval("t", approvers) if approvers else flow.task("t", **options)
    flow.begin.then(node)
    return engine.start(flow, by=by).tasks.get()


def test_a_hand_over_takes_what_rests_on_the_user_and_reports_what_it_could_not():
    colleague, cover = people("colleague cover")
    claimed, shared, covered = (open_task(users=[leaver, colleague]) for _ in range(3))
    engine.claim(claimed, by=leaver)
    engine.delegate(leaver, cover, by=leaver)
    engine.claim(covered, by=cover)
    engine.delegate(colleague, leaver, by=colleague)
    engine.claim(covering := open_task(users=[colleague]), by=leaver)
    alone = open_task(users=[leaver, UserFactory(is_active=False)])
    vote = open_task([leaver], by=colleague)
    own_request = open_task([leaver], by=heir)
    second_vote = open_task([leaver, heir], by=colleague)
    set_active(leaver, False)
    with writes_nothing():
        preview = engine.hand_over(leaver, heir, dry_run=True, by=engine.SYSTEM)
    report = engine.hand_over(leaver, heir, by=engine.SYSTEM)
    assert report == preview
    assert report.handed == tasks_of(heir) == [claimed, covered, alone, vote]
    assert list(report.refused) == [own_request, second_vote]
    assert "excluded" in report.refused[own_request]
    assert "one vote" in report.refused[second_vote]
    assert tasks_of(colleague) == [shared, covering]


def test_who_may_offload_and_to_whom():
    for by in (heir, None):
        with pytest.raises(PermissionDenied):
            engine.hand_over(leaver, heir, by=by)
    for to in (leaver, UserFactory(is_active=False), None):
        with pytest.raises(InvalidInput):
            engine.hand_over(leaver, to, by=leaver)
    member = UserFactory(groups=["g"])
    engine.claim(lapsed := open_task(groups=["g"]), by=member)
    own = open_task(users=[member])
    member.groups.clear()
    report = engine.hand_over(member, heir, by=member)
    assert report.handed == [own]
    assert list(report.refused) == [lapsed]


@pytest.mark.parametrize("parallel", [False, True])
def test_an_approver_who_left_before_the_approval_has_a_task_to_hand_over(flow, parallel):
    asker, colleague = people("asker colleague")
    set_active(leaver, False)
    flow.begin.then(flow.approval("t", [colleague, leaver], parallel=parallel))
    instance = engine.start(flow, by=asker)
    decide(colleague, "approve")
    assert incident(instance).kind == "no_candidates"
    assert len(engine.hand_over(leaver, heir, by=engine.SYSTEM).handed) == 1
    decide(heir, "approve")
    assert status(instance) == "completed"


def test_a_task_whose_computed_users_have_left_is_handed_over():
    set_active(leaver, False)
    task = open_task(users=Computed(expression=repr(login("leaver"))))
    assert engine.hand_over(leaver, heir, by=engine.SYSTEM).handed == [task]
