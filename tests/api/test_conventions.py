"""The API ignores the site's DRF settings, and ignores no filter."""

from datetime import datetime

import pytest
from rest_framework.views import APIView

from orchestra import engine
from orchestra.api.base import Route
from orchestra.api.urls import urlpatterns
from tests.factories import ExpenseFactory

pytestmark = pytest.mark.django_db
LISTS = [
    "instances",
    "tasks",
    "incidents",
    "inbox",
    "inbox/decided",
    "inbox/stand-in",
    "requests",
    "forms",
]


def test_the_sites_formats_change_nothing(admin_client, admin_user, flow, settings):
    flow.begin.then(flow.task("t", users=[admin_user], due="P1D"))
    instance = engine.start(flow, by=admin_user)
    paths = [*LISTS, f"instances/{instance.pk}", f"requests/{instance.pk}"]
    paths = [f"{path}/" for path in paths] + ["inbox/decided/?since=2030-01-02", "inbox/?q=t"]
    bad_bodies = [[], {"workerId": "w", "maxTasks": 1, "topics": [{}]}]

    def answers():
        fetch = "/api/external-task/fetchAndLock"
        return [
            *(admin_client.get(f"/api/{path}").json() for path in paths),
            *(admin_client.post(fetch, body, "application/json").json() for body in bad_bodies),
        ]

    before = answers()
    settings.REST_FRAMEWORK = {
        "DATETIME_FORMAT": "%d.%m.%Y",
        "DATETIME_INPUT_FORMATS": ["%d.%m.%Y"],
        "DATE_INPUT_FORMATS": ["%d.%m.%Y"],
        "NON_FIELD_ERRORS_KEY": "all",
        "URL_FORMAT_OVERRIDE": "q",
    }
    assert answers() == before
    url, at = f"/api/tasks/{instance.tasks.get().pk}/reschedule/", "2040-01-02T03:04:05Z"
    moved = admin_client.post(url, {"at": at}, "application/json").json()
    assert datetime.fromisoformat(moved["due_at"]) == datetime.fromisoformat(at)


def test_only_authentication_is_inherited_from_the_site():
    # DRF copies these from the settings when it is imported, so a test cannot change them.
    policies = {name for name in vars(APIView) if name.endswith(("_class", "_classes"))}
    assert policies - vars(Route).keys() == {"authentication_classes"}
    assert all(each.callback.cls.throttle_classes == [] for each in urlpatterns)


def test_every_list_refuses_a_filter_that_it_would_ignore(admin_client, flow):
    flow.begin.then(flow.wait("w"))
    for path in [*LISTS, f"instances/{engine.start(flow).pk}/history"]:
        assert admin_client.get(f"/api/{path}/?format=json").status_code == 200
        refusal = admin_client.get(f"/api/{path}/?owner=1")
        assert (refusal.status_code, list(refusal.json()["errors"])) == (400, ["owner"]), path
    assert "Did you mean 'status'" in admin_client.get("/api/instances/?statsu=a").json()["detail"]
    assert "only once" in admin_client.get("/api/tasks/?node=a&node=b").json()["detail"]


def test_tasks_are_filtered_by_subject(client, manager):
    first, _ = (engine.start("expense", subject=ExpenseFactory(total=900)) for _ in range(2))
    client.force_login(manager)
    found = client.get(f"/api/tasks/?subject={first.subject_id}").json()["results"]
    assert [task["instance"] for task in found] == [str(first.pk)]
