"""Every list takes the same number of queries however long it is."""

import pytest
from django.template import Context, Template
from django.test.utils import CaptureQueriesContext

from orchestra import ForEach, Workflow, engine
from orchestra.inbox import with_stage
from orchestra.models import Task, WorkflowVersion
from project.expenses.models import Expense
from tests.database import ALIAS, connection
from tests.factories import ExpenseFactory, UserFactory
from tests.helpers import DAY, decide
from tests.inbox.visiting import as_user, claim_of

pytestmark = pytest.mark.usefixtures("workflows")


def count_queries(work):
    work()
    with CaptureQueriesContext(connection) as queries:
        work()
    return len(queries)


@pytest.mark.slow
@pytest.mark.parametrize(
    "url",
    [
        "/inbox/",
        "/inbox/?q=trip&sort=due",
        "/inbox/decided/",
        "/inbox/requests/",
        "/api/tasks/",
        "/api/inbox/",
        "/api/inbox/decided/",
        "/api/requests/",
    ],
)
def test_a_list_with_stand_ins_takes_a_fixed_number_of_queries(flow, owner, reviewer, url):
    each = ForEach("[1, 2]")
    flow.begin.then(flow.task("t", assignee="who", for_each=each, description="Of ${item}"))
    client = as_user(owner if "requests" in url else reviewer)

    def add():
        away = UserFactory()
        engine.delegate(away, reviewer, by=away)
        engine.start(flow, variables={"who": away.pk}, by=owner)
        engine.comment(claim_of(owner), "Why?", by=reviewer)
        engine.complete(claim_of(owner).tasks.get(), "approve", by=reviewer)

    add()
    few = count_queries(lambda: client.get(url))
    for _ in range(5):
        add()
    assert count_queries(lambda: client.get(url)) == few


def test_progress_of_in_a_loop_looks_up_the_whole_list_at_once(rf, owner, reviewer):
    source = "{% load orchestra %}{% for e in all %}{% progress_of e as p %}{{p.0.1}}|{% endfor %}"

    def render():
        context = {"request": rf.get("/"), "all": Expense.objects.order_by("pk")}
        return Template(source).render(Context(context))

    claim_of(owner)
    few = count_queries(render)
    ExpenseFactory()
    for _ in range(18):
        claim_of(owner)
    assert count_queries(render) == few
    assert [text[:20] for text in render().split("|")[:2]] == ["Waiting for managers", ""]


def test_with_stage_shows_filters_and_orders_in_one_query(
    owner, reviewer, workflows, django_assert_num_queries
):
    ExpenseFactory(purpose="None")
    claim_of(owner, "Paid", total=10)
    again = claim_of(owner, "Again")
    decide(reviewer, "reject", comment="No")
    workflows.drain()
    engine.start("expense", subject=again.subject)
    engine.fire(Task.objects.open().get().instance.tokens.get(node="review:every:1"))
    staged = with_stage(Expense.objects.order_by("pk"))
    with django_assert_num_queries(1, using=ALIAS):
        assert list(staged.values_list("purpose", "workflow_status", "workflow_node")) == [
            ("None", None, None),
            ("Paid", "completed", "paid"),
            ("Again", "running", "review"),
        ]
    assert staged.get(workflow_node="review").purpose == "Again"
    assert staged.exclude(workflow_node=None).order_by("-workflow_node")[0].purpose == "Again"
    assert not with_stage(Expense.objects.all(), "other").exclude(workflow_status=None)


def test_with_stage_takes_any_key_and_passes_over_a_child(flow, owner, reviewer):
    child = Workflow("child")
    child.begin.then(child.timer("t", after=DAY))
    flow.begin.then(flow.call("c", child))
    claim_of(owner)
    for subject in (Task.objects.get(), WorkflowVersion.objects.get()):
        engine.start(flow, subject=subject)
        subjects = type(subject).objects.filter(pk=subject.pk)
        assert with_stage(subjects).get().workflow_node == "c"
        assert with_stage(subjects, child).get().workflow_node == "t"
