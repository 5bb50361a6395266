"""Over HTTP, a person sets only what a form asks of them, or what a permission covers."""

import pytest
from django import forms

from orchestra import engine
from tests.admin.console import repair_url
from tests.factories import UserFactory
from tests.helpers import failing, fresh, incident, writes_nothing
from tests.inbox.visiting import as_user

pytestmark = pytest.mark.django_db
JSON = "application/json"


class Remark(forms.Form):
    remark = forms.CharField(initial="Only for its holder")


def task_at(flow, **options):
    flow.begin.then(flow.task("confirm", **options)).then(flow.wait("pay"))
    return engine.start(flow, variables={"amount": 10}).tasks.get()


@pytest.mark.parametrize(
    "sent",
    [{"data": {"data": {"amount": 99999}}, "content_type": JSON}, {"data": {"amount": 99999}}],
    ids=["JSON", "multipart"],
)
def test_a_task_with_no_form_takes_no_data(flow, user, sent):
    task = task_at(flow)
    client = as_user(user)
    with writes_nothing():
        response = client.post(f"/api/tasks/{task.pk}/complete/", **sent)
    assert response.status_code == 400
    assert "takes no data" in response.json()["detail"]


@pytest.mark.parametrize(
    "sent",
    [
        {"data": {"data": {}}, "content_type": JSON},
        {"data": {"csrfmiddlewaretoken": "x"}},
    ],
    ids=["JSON", "multipart"],
)
def test_a_task_with_no_form_is_completed_with_no_data(flow, user, sent):
    task = task_at(flow)
    assert as_user(user).post(f"/api/tasks/{task.pk}/complete/", **sent).status_code == 200
    assert fresh(task.instance).variables == {"amount": 10}


def test_a_task_with_into_keeps_any_data_under_that_name(flow, user):
    task = task_at(flow, into="answer")
    as_user(user).post(f"/api/tasks/{task.pk}/complete/", {"data": {"amount": 99999}}, JSON)
    variables = fresh(task.instance).variables
    assert variables["amount"] == 10
    assert variables["answer"]["data"] == {"amount": 99999}


def test_code_may_complete_a_task_that_has_no_form_with_data(flow, user):
    task = task_at(flow)
    engine.complete(task, data={"amount": 11}, by=user)
    assert fresh(task.instance).variables == {"amount": 11}


def test_a_draft_of_an_unclaimed_task_fills_in_only_its_authors_form(flow, user, manager):
    task = task_at(flow, form=Remark)
    as_user(user).post(f"/api/tasks/{task.pk}/draft/", {"data": {"remark": "Planted"}}, JSON)
    assert "Planted" not in as_user(manager).get(f"/inbox/tasks/{task.pk}/").text
    assert "Planted" in as_user(user).get(f"/inbox/tasks/{task.pk}/").text


def test_someone_who_has_handed_a_task_on_no_longer_reads_its_form(flow, user, manager):
    task = task_at(flow, form=Remark, groups=["managers"])
    engine.assign(task, user, by=manager)
    engine.assign(task, manager, by=user)
    assert as_user(user).get(f"/api/tasks/{task.pk}/").json()["form_fields"] == []


@pytest.fixture
def stopped(flow):
    flow.begin.then(failing(flow, "pay")).then(flow.wait("after"))
    return incident(engine.start(flow, variables={"amount": 10, "payee": "ACME"}))


def operator(*permissions):
    return as_user(UserFactory(is_staff=True, permissions=["view_incident", *permissions]))


@pytest.mark.parametrize("repair", ["retry", "skip"])
@pytest.mark.parametrize(
    "edit",
    [{"variables": '{"amount": 99999}'}, {"remove": "payee"}, {"shown": '{"payee": "ACME"}'}],
    ids=["set", "remove", "delete"],
)
def test_the_right_to_repair_is_no_right_to_edit_variables(stopped, repair, edit):
    client = operator(f"{repair}_incident")
    form = {"confirmed": "yes", "variables": "{}", **edit}
    in_bulk = form | {"action": repair, "_selected_action": stopped.pk}
    with writes_nothing():
        assert client.post(repair_url(stopped, repair), form).status_code == 403
        assert client.post("/admin/orchestra/incident/", in_bulk).status_code == 403


@pytest.mark.parametrize("repair", ["retry", "skip"])
@pytest.mark.parametrize("variables", [{"amount": 99999}, {"outcome": "anything"}])
def test_nor_is_it_in_the_api(stopped, repair, variables):
    client = operator(f"{repair}_incident")
    with writes_nothing():
        url = f"/api/incidents/{stopped.pk}/{repair}/"
        response = client.post(url, {"variables": variables}, JSON)
    assert response.status_code == 403
    assert "edit_variables_instance" in response.json()["detail"]


@pytest.mark.parametrize("more", [[], ["edit_variables_instance"]])
def test_a_repair_shows_no_variables_to_someone_who_may_not_view_instances(stopped, more):
    assert "ACME" not in operator("retry_incident", *more).get(repair_url(stopped, "retry")).text


def test_an_operator_who_may_only_retry_can_retry(stopped):
    operator("retry_incident").post(repair_url(stopped, "retry"), {"confirmed": "yes"})
    assert fresh(stopped).resolution == "retry"


@pytest.mark.parametrize("by_the_api", [False, True])
def test_an_operator_who_may_only_skip_chooses_a_tasks_outcome(flow, by_the_api):
    review = flow.task("review", groups=["nobody"], outcomes=["approve", "reject"])
    flow.begin.then(review)
    review.on("approve").then(flow.end("approved"))
    review.on("reject").then(flow.end("rejected"))
    stopped = incident(engine.start(flow))
    client = operator("skip_incident")
    if by_the_api:
        client.post(
            f"/api/incidents/{stopped.pk}/skip/", {"variables": {"outcome": "reject"}}, JSON
        )
    else:
        client.post(repair_url(stopped, "skip"), {"confirmed": "yes", "outcome": "reject"})
    assert fresh(stopped.instance).end_node == "rejected"


@pytest.mark.parametrize("path", ["/api/tasks/{}/", "/inbox/tasks/{}/", "/inbox/decide/"])
def test_someone_who_has_lost_a_task_does_not_follow_its_description(flow, user, manager, path):
    task = task_at(flow, groups=["managers"], description="Pay ${amount}.")
    engine.assign(task, user, by=manager)
    engine.assign(task, manager, by=user)
    engine.set_variables(task.instance, {"amount": "a fortune"})

    def read(client):
        if "{}" in path:
            return client.get(path.format(task.pk)).text
        return client.post(path, {"task": task.pk}, follow=True).text

    assert "a fortune" not in read(as_user(user))
    assert "a fortune" in read(as_user(manager))


def test_someone_who_may_not_view_instances_cannot_test_a_guess_at_a_variable(stopped):
    client = operator("retry_incident", "edit_variables_instance")
    for guess in (10, 11):
        form = {"confirmed": "yes", "shown": f'{{"amount": {guess}}}', "variables": '{"amount": 0}'}
        with writes_nothing():
            assert client.post(repair_url(stopped, "retry"), form).status_code == 403
