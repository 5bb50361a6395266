"""A page costs no more for a request with a long history, or for a task with many groups."""

from contextlib import contextmanager

import pytest
from django import forms
from django.contrib.auth.models import Group, Permission
from django.db.models.signals import post_init
from django.test.utils import CaptureQueriesContext

from orchestra import ForEach, Workflow, engine
from orchestra.models import Event, Instance
from orchestra.store import recipients
from project.expenses.models import Expense
from tests.database import connection
from tests.factories import ExpenseFactory, UserFactory
from tests.helpers import only_on
from tests.inbox.visiting import as_user, request_url, task_url

pytestmark = pytest.mark.django_db
MANY = 30
JIT_ABOVE_COST = 100_000  # PostgreSQL's default.


@contextmanager
def loading_few_events(most=3):
    loaded = []

    def note(instance, **signal):
        loaded.append(instance)

    post_init.connect(note, Event)
    try:
        yield
    finally:
        post_init.disconnect(note, Event)
    assert len(loaded) <= most


def items(flow, owner, count=MANY, **start):
    flow.begin.then(flow.task("check", groups=["managers"], for_each=ForEach("lines")))
    return engine.start(flow, variables={"lines": list(range(count))}, by=owner, **start)


def test_my_requests_loads_only_the_last_comment_of_each(flow, owner, reviewer):
    request = items(flow, owner, 1)
    for _ in range(MANY):
        engine.comment(request, "Why?", by=owner)
    engine.comment(request, "Because.", by=reviewer)
    with loading_few_events():
        [row] = as_user(owner).get("/inbox/requests/").context["rows"]
    assert row.commenter == "The Reviewer"


def test_a_repeated_answer_loads_only_its_own_completion(flow, owner, reviewer):
    request = items(flow, owner)
    for task in (tasks := list(request.tasks.order_by("pk"))):
        engine.complete(task, by=reviewer)
    with loading_few_events():
        assert as_user(reviewer).post(f"/inbox/tasks/{tasks[-1].pk}/").status_code == 302


def test_a_withdrawn_task_loads_only_its_own_events(flow, owner, reviewer):
    engine.cancel(request := items(flow, owner), by=owner)
    with loading_few_events():
        page = as_user(reviewer).get(f"/inbox/tasks/{request.tasks.latest('pk').pk}/")
    assert "withdrew" in page.text


def test_a_requests_details_load_no_completions(owner, reviewer):
    class Claim(forms.ModelForm):
        remark = forms.CharField()

        class Meta:
            model = Expense
            fields = ["purpose"]

    flow = Workflow("claim", subject=Expense, start_form=Claim)
    request = items(flow, owner, subject=ExpenseFactory())
    for task in request.tasks.all():
        engine.complete(task, by=reviewer)
    with loading_few_events():
        as_user(owner).get(f"{request_url(request)}?before=1")


def test_finding_whom_to_tell_takes_no_query_for_each_of_many_like_tasks(flow, owner, reviewer):
    request = Instance.objects.get(pk=items(flow, owner).pk)
    with CaptureQueriesContext(connection) as queries:
        assert recipients.of_request(request) == {str(owner.pk), str(reviewer.pk)}
    assert len(queries) < 10


@pytest.mark.slow
@only_on("postgresql")
@pytest.mark.parametrize("stands_in", [False, True])
def test_postgresql_compiles_no_query_of_a_task_with_5000_groups(flow, owner, reviewer, stands_in):
    flow.begin.then(flow.task("check", groups=["managers", *map(str, range(5_000))]))
    request = engine.start(flow, by=owner)
    viewer = UserFactory() if stands_in else reviewer
    if stands_in:
        engine.delegate(reviewer, viewer, by=reviewer)
    client = as_user(viewer)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE orchestra_candidate, orchestra_task, auth_group")
        with CaptureQueriesContext(connection) as queries:
            for url in (task_url(request), request_url(request), "/inbox/", "/api/tasks/"):
                assert client.get(url).status_code == 200
        for sql in {query["sql"] for query in queries if query["sql"].startswith("SELECT")}:
            cursor.execute(f"EXPLAIN (FORMAT JSON) {sql}")
            assert cursor.fetchone()[0][0]["Plan"]["Total Cost"] < JIT_ABOVE_COST


def test_a_list_names_only_those_of_very_many_groups_that_have_tasks(flow, owner):
    owner.groups.set([Group.objects.create(name=f"team {number}") for number in range(150)])
    owner.groups.last().permissions.add(Permission.objects.get(codename="view_group"))
    flow.begin.then(
        flow.task("claimed", groups=["team 148"]),
        flow.task("open", groups=["team 149"]),
        flow.task("permitted", permission="auth.view_group"),
    )
    engine.claim(engine.start(flow).tasks.get(node="claimed"), by=owner)
    with CaptureQueriesContext(connection) as queries:
        assert len(as_user(owner).get("/api/tasks/").json()["results"]) == 3
    assert not any("team 77" in query["sql"] for query in queries)
