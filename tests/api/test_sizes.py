"""A request that is past one of Django's limits is refused in JSON."""

from uuid import uuid4

import pytest
from django import forms
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import reverse

from orchestra import Workflow, engine
from orchestra.api.external import NoSuchOperation
from orchestra.api.urls import urlpatterns
from orchestra.models import Incident, Instance, Task, Token
from tests.helpers import failing, incident, token_at, writes_nothing

pytestmark = pytest.mark.django_db


@pytest.fixture
def urls(flow, admin_user):
    """By name, the address of each route that takes a body."""
    flow.begin.then(flow.wait("w"), flow.task("t", users=[admin_user]), failing(flow, "f"))
    instance = engine.start(flow, by=admin_user)
    asking = Workflow("asking", start_form=forms.Form)
    asking.begin.then(asking.end("done"))
    rows = {
        Instance: instance,
        Task: instance.tasks.get(),
        Token: token_at(instance, "w"),
        Incident: incident(instance),
    }
    found = {}
    for route in urlpatterns:
        view = route.callback.view_class
        row = rows.get(getattr(view, "model", Instance))
        parts = {
            "id": row.pk if row else uuid4(),
            "fence": 0,
            "workflow": "asking",
            "rest": "count",
        }
        if hasattr(view, "post") and view is not NoSuchOperation:
            given = {name: parts[name] for name in route.pattern.converters}
            found[route.name] = reverse(f"orchestra-api:{route.name}", kwargs=given)
    return found


@pytest.mark.parametrize("checks_csrf", [False, True])
def test_every_route_refuses_a_large_body(urls, admin_user, settings, checks_csrf):
    client = Client(enforce_csrf_checks=checks_csrf, headers={"X-CSRFToken": "a" * 32})
    client.cookies[settings.CSRF_COOKIE_NAME] = "a" * 32
    client.force_login(admin_user)
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 100
    with writes_nothing():
        for url in urls.values():
            response = client.post(url, {"reason": "x" * 100}, "application/json")
            assert response.status_code == 400, url
            assert "DATA_UPLOAD_MAX_MEMORY_SIZE is 100" in response.json()["detail"], url


def test_so_are_too_many_fields_and_files(urls, admin_client, settings):
    settings.DATA_UPLOAD_MAX_NUMBER_FIELDS = settings.DATA_UPLOAD_MAX_NUMBER_FILES = 1
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 100
    for name in ("complete", "comment", "send-form"):
        for limit, body in {
            "MEMORY_SIZE": {"text": "x" * 200},
            "NUMBER_FIELDS": {"a": list(range(9))},
            "NUMBER_FILES": {"files": [SimpleUploadedFile("a", b"a") for _ in range(2)]},
        }.items():
            assert limit in admin_client.post(urls[name], body).json()["detail"], name
    assert "NUMBER_FIELDS" in admin_client.get("/api/tasks/?a=1&b=2").json()["detail"]
