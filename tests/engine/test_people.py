"""Nobody's approval is assumed, and a task goes to the person who was meant."""

import pytest
from django.core.exceptions import PermissionDenied

from orchestra import ForEach, Quorum, Workflow, engine
from orchestra.exceptions import DefinitionError
from orchestra.models import Task
from tests.factories import User, UserFactory
from tests.formats.bpmn.test_running import file
from tests.helpers import complete, fresh, incident, status, writes_nothing

pytestmark = pytest.mark.django_db


def voting(flow, over, quorum):
    votes = flow.scope("votes", for_each=ForEach(over, until=quorum))
    votes.begin.then(votes.end("nobody asked"))
    votes.on("met").then(flow.end("paid"))
    votes.on("failed").then(flow.end("refused"))
    return votes


@pytest.mark.parametrize("n", ["100%", "60%", "majority", 1])
def test_a_quorum_of_nobody_is_not_met(flow, n):
    flow.begin.then(voting(flow, "[]", Quorum(n)))
    assert engine.start(flow).end_node == "refused"


@pytest.mark.parametrize("counts", [{"outcome": "approve"}, {"when": "outcome == 'approve'"}])
def test_an_earlier_approval_is_no_items_vote(flow, counts):
    first = flow.begin.then(flow.task("first", outcomes=["approve"]))
    first.then(voting(flow, "[1, 2]", Quorum(2, **counts)))
    complete(instance := engine.start(flow), "first")
    assert fresh(instance).end_node == "refused"


@pytest.fixture
def by_key():
    if User._meta.pk.get_internal_type() != "AutoField":
        pytest.skip("Keys that are text have their own test, in test_users_of_any_kind.py.")
    return UserFactory(pk=7001)


@pytest.fixture
def by_login():
    return UserFactory(username="7001")


def test_a_task_goes_back_to_whoever_finished_the_last(flow, by_key, by_login):
    flow.begin.then(flow.task("draft", into="draft")).then(flow.task("fix", assignee="draft.by"))
    instance = engine.start(flow)
    engine.complete(instance.tasks.get(), by=by_key)
    assert instance.tasks.get(node="fix").assignee == by_key


def test_text_is_a_login_first_and_then_a_key(flow, by_key, by_login):
    flow.begin.then(flow.task("t", assignee="'7001'"))
    assert engine.start(flow).tasks.get().assignee == by_login
    by_login.delete()
    assert engine.start(flow).tasks.get().assignee == by_key


@pytest.mark.parametrize("given", ["text", "number", "user"])
def test_an_inactive_match_never_falls_through_to_someone_else(flow, by_key, by_login, given):
    meant = by_key if given == "number" else by_login
    meant.is_active = False
    meant.save()
    value = {"text": "7001", "number": 7001, "user": by_login}[given]
    flow.begin.then(flow.task("t", assignee=lambda ctx: value))
    assert incident(engine.start(flow)).kind == "no_candidates"


def test_candidates_from_an_expression_tell_a_key_from_a_login(by_key, by_login):
    flow = Workflow.from_bpmn(
        file('<startEvent id="a"/><userTask id="t" c:candidateUsers="${people}"/>', "a t")
    )
    for people, expected in [([7001], by_key), (["7001"], by_login)]:
        task = engine.start(flow, variables={"people": people}).tasks.get()
        assert list(task.candidates()) == [expected]


def test_an_operaton_file_restricts_its_task(user):
    member = UserFactory(groups=["finance"])
    task = (
        '<userTask id="t" xmlns:operaton="http://operaton.org/schema/1.0/bpmn"'
        ' operaton:candidateGroups="finance"/>'
    )
    flow = Workflow.from_bpmn(file(f'<startEvent id="a"/>{task}', "a t"))
    assert list(engine.start(flow).tasks.get().candidates()) == [member]


def test_a_file_that_names_people_in_an_unknown_namespace_is_refused():
    task = '<userTask id="t" xmlns:other="urn:other" other:candidateGroups="finance"/>'
    with pytest.raises(DefinitionError, match="urn:other"):
        Workflow.from_bpmn(file(f'<startEvent id="a"/>{task}', "a t"))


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
    assert incident(instance).kind == "no_candidates"
    assert Task.objects.actionable_by(user).count() == 0


def test_a_superuser_cannot_complete_a_task_that_another_has_claimed(flow, manager):
    boss = UserFactory(groups=["managers"], is_superuser=True)
    flow.begin.then(flow.task("t", groups=["managers"]))
    engine.claim(task := engine.start(flow).tasks.get(), by=manager)
    with writes_nothing(), pytest.raises(PermissionDenied):
        engine.complete(task, by=boss)
