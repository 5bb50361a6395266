"""What the inbox can do, through the API."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from orchestra import ForEach, engine
from orchestra.models import Instance
from project.purchasing.models import ApprovalLevel, Supplier
from tests.factories import UserFactory, login, people
from tests.helpers import fresh, writes_nothing
from tests.inbox.visiting import as_user, claim_of

pytestmark = pytest.mark.usefixtures("workflows")


class Caller:
    def __init__(self, user):
        self.user = user
        self.client = as_user(user)

    def get(self, path):
        response = self.client.get(f"/api/{path}")
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, path, expect=200, key="", **body):
        headers = {"Idempotency-Key": key}
        response = self.client.post(f"/api/{path}/", body, "application/json", headers=headers)
        assert response.status_code == expect, response.text
        return response.json()


@pytest.fixture
def owner():
    return Caller(*people("owner", groups=["staff"]))


@pytest.fixture
def reviewer():
    return Caller(*people("reviewer", groups=["managers"]))


def test_a_request_is_made_filled_in_asked_about_and_withdrawn(owner, reviewer):
    ApprovalLevel.objects.create(from_total=0, approver=reviewer.user)
    supplier = Supplier.objects.create(name="Desks")
    _, offer = owner.get("forms/")["results"]
    assert offer["form"][1]["choices"] == [{"value": str(supplier.pk), "label": "Desks"}]
    assert "title" in owner.post("forms/purchase", 400, data={})["errors"]
    data = {"title": "Desk", "supplier": supplier.pk}
    reviewer.post("forms/purchase", 404, data=data)
    [id] = {owner.post("forms/purchase", 201, "k", data=data)["id"] for _ in range(2)}
    owner.post("forms/purchase", 409, "k", data=data | {"title": "Chair"})

    [task_id] = owner.get(f"requests/{id}/")["own_tasks"]
    task = owner.get(f"tasks/{task_id}/")
    assert task["formset"] == {"prefix": "lines", "rows": []}
    assert task["form_fields"][2]["type"] == "DecimalField"
    rows = {"lines": [{"item": "Desk", "quantity": 1, "price": 90}]}
    owner.post(f"tasks/{task_id}/draft", data=rows)
    assert owner.get(f"tasks/{task_id}/")["formset"]["rows"][0]["item"] == "Desk"
    owner.post(f"tasks/{task_id}/complete", data=rows)

    question = {"text": "Why?", "files": SimpleUploadedFile("q.txt", b"q")}
    assert reviewer.client.post(f"/api/requests/{id}/comments/", question).status_code == 201
    read = owner.get(f"requests/{id}/")
    assert read["stages"][0]["seats"][0]["who"] == login("reviewer")
    file = owner.client.get(read["story"][-1]["files"][0]["url"], headers={"Accept": "text/plain"})
    assert b"".join(file.streaming_content) == b"q"
    reviewer.post(f"requests/{id}/withdraw", 403)
    assert owner.post(f"requests/{id}/withdraw")["status"] == "cancelled"
    assert [found["id"] for found in owner.get("requests/?show=finished")["results"]] == [id]


def test_tasks_are_searched_handed_over_and_decided_together(owner, reviewer):
    air, bus, car = (claim_of(owner.user, name).tasks.get() for name in ("Air", "Bus", "Car"))
    page = reviewer.get("inbox/?q=bus")
    assert page["counts"]["all"] == 3
    assert [(task["about"], task["requester"]) for task in page["results"]] == [
        ("Bus (€900.00)", login("owner"))
    ]
    people("other")
    reviewer.post(f"tasks/{car.pk}/assign", 400, to="nobody")
    reviewer.post(f"tasks/{car.pk}/assign", to=login("other"))
    ids = [str(task.pk) for task in (air, bus, car)]
    results = reviewer.post("inbox/decide", tasks=ids, outcome="approve")["results"]
    assert [result["why_not"] for result in results] == ["", "", f"{login('other')} has it."]
    assert len(reviewer.get("inbox/decided/")["results"]) == 2


def test_a_task_gives_its_item_masked(flow, owner):
    flow.begin.then(flow.task("t", for_each=ForEach("rows")))
    engine.start(flow, variables={"rows": [{"name": "A", "token": "hunter22"}]})
    [task] = owner.get("tasks/")["results"]
    assert task["item"] == {"name": "A", "token": "*" * 20}


def test_a_stand_in_is_named_and_ended_for_oneself_alone(owner, reviewer):
    reviewer.post("inbox/stand-in", 403, user=login("owner"), to=login("reviewer"))
    [named] = reviewer.post("inbox/stand-in", to=login("owner"))["results"]
    assert owner.get("inbox/stand-in/")["results"] == [named]
    owner.post("inbox/stand-in/end", 403, user=login("reviewer"))
    both = reviewer.post("inbox/stand-in", to=login("owner"), start="2099-01-01T00:00Z")["results"]
    owner.post("inbox/stand-in/end", 403, id=both[1]["id"])
    assert reviewer.post("inbox/stand-in/end", id=both[1]["id"])["results"] == both[:1]
    assert reviewer.post("inbox/stand-in/end")["results"] == []


def test_a_stranger_reads_nothing_and_rescheduling_needs_its_permission(owner, reviewer):
    task = claim_of(owner.user).tasks.get()
    stranger = Caller(UserFactory(permissions=["reschedule_task"]))
    id = Instance.objects.get().pk
    with writes_nothing():
        assert stranger.client.get(f"/api/requests/{id}/").status_code == 404
        stranger.post(f"requests/{id}/comments", 404, text="Hello")
        reviewer.post(f"tasks/{task.pk}/reschedule", 403, at="2040-01-01T00:00Z")
    stranger.post(f"tasks/{task.pk}/reschedule", at="2040-01-01T00:00Z")
    assert fresh(task).due_at.year == 2040


def test_a_user_hands_over_their_own_tasks_and_nobody_elses(flow):
    leaver, heir = people("leaver heir")
    flow.begin.then(flow.task("t", users=[leaver]), flow.task("u", users=[leaver], exclude=[heir]))
    free, barred = engine.start(flow).tasks.order_by("node")
    with writes_nothing():
        Caller(heir).post("tasks/hand-over", 403, user=login("leaver"), to=login("heir"))
        preview = Caller(leaver).post("tasks/hand-over", to=login("heir"), dry_run=True)
    assert Caller(leaver).post("tasks/hand-over", to=login("heir")) == preview
    assert preview["handed"] == [str(free.pk)]
    assert [one["id"] for one in preview["refused"]] == [str(barred.pk)]
    assert fresh(free).assignee == heir
