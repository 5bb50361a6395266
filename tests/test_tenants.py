"""Another tenant's user, and a staff member who may only look, try every page and route."""

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission
from django.urls import reverse

from orchestra import Lane, Workflow, engine
from orchestra.api.external import NoSuchOperation
from orchestra.api.urls import urlpatterns
from orchestra.models import Instance, Message, Resource
from orchestra.models.lane import Lane as LaneRow
from tests.boxes import taking
from tests.factories import UserFactory
from tests.helpers import failing, incident, writes_nothing

pytestmark = pytest.mark.django_db
BODIES = {"draft": {"data": {}}, "assign": {"to": "viewer"}, "add-approver": {"to": "viewer"}}


@pytest.fixture
def rows(settings, workflows, box):
    settings.ORCHESTRA = {"TENANT_RESOLVER": lambda request: request.user.last_name or None}
    flow = Workflow("hush", label="hush", lane=Lane(1))
    flow.begin.then(flow.task("hush-task", groups=["staff"]), flow.wait("hush-wait"))
    flow.begin.then(failing(flow, "hush-step"), taking(flow, box, "hush"))
    UserFactory(groups=["staff"])
    instance = engine.start(flow, tenant="ours", unique_key="hush")
    engine.send("hush", tenant="ours")
    workflows.drain()
    own = [instance.version, incident(instance), instance.tokens.get(node="hush-wait")]
    others = [model.objects.get() for model in (Message, Resource, LaneRow)]
    return [instance, instance.tasks.get(), *own, *others]


def places(rows):
    """Give every list, every page of a row, and every action with what to post to it."""
    lists, pages, actions = ["/admin/orchestra/", "/inbox/", "/inbox/requests/"], [], []
    for row in rows:
        name = f"admin:orchestra_{row._meta.model_name}"
        lists.append(reverse(f"{name}_changelist"))
        pages += [reverse(f"{name}_{page}", args=[row.pk]) for page in ("change", "history")]
        for repair in getattr(admin.site.get_model_admin(type(row)), "repairs", ()):
            form = {"confirmed": "yes", "action": repair.name, "_selected_action": row.pk}
            actions += [
                (lists[-1], form),
                (reverse(f"{name}_repair", args=[row.pk, repair.name]), form),
            ]
    ids = {type(row): row.pk for row in rows}
    for route in urlpatterns:
        view = route.callback.view_class
        if "workflow" in route.pattern.converters or view is NoSuchOperation:
            continue
        args = [ids[view.model] if name == "id" else 0 for name in route.pattern.converters]
        url = reverse(f"orchestra-api:{route.name}", args=args)
        if args and hasattr(view, "post"):
            actions.append((url, None))
        elif hasattr(view, "get"):
            (pages if args else lists).append(url)
    task = f"/inbox/tasks/{rows[1].pk}/"
    request = f"/inbox/requests/{rows[0].pk}/"
    lists += ["/inbox/decided/", "/inbox/?q=hu", "/inbox/next/"]
    pages += [task, f"{task}hand-over/", request, f"{request}files/0/0/"]
    actions += [(task, {"_action": "claim"}), (task, {}), (f"{task}hand-over/", {"to": "x"})]
    return lists, pages, [*actions, (request, {"_comment": "x"})]


def attempt(client, actions):
    with writes_nothing():
        for url, form in actions:
            response = (
                client.post(url, BODIES.get(url.split("/")[-2], {}), "application/json")
                if form is None
                else client.post(url, form)
            )
            assert response.status_code in (403, 404) or "_selected_action" in form, url
            yield response


@pytest.mark.parametrize("tenant", ["theirs", "Ours", ""])
def test_another_tenants_superuser_sees_and_changes_nothing(client, rows, tenant):
    client.force_login(
        UserFactory(is_staff=True, is_superuser=True, last_name=tenant, groups=["staff"])
    )
    lists, pages, actions = places(rows)
    for response in [*map(client.get, lists + pages), *attempt(client, actions)]:
        assert "hush" not in response.text, response.request
    assert {client.get(page).status_code for page in pages} == {302, 404 if tenant else 403, 404}
    assert "<b>1</b>" not in client.get("/admin/orchestra/").text


def test_a_viewer_sees_their_tenant_and_changes_nothing(client, rows):
    views = [p.codename for p in Permission.objects.filter(codename__startswith="view_")]
    client.force_login(
        UserFactory(username="viewer", is_staff=True, last_name="ours", permissions=views)
    )
    assert "hush" in client.get("/admin/orchestra/").text
    assert len(list(attempt(client, places(rows)[2]))) > 40


def test_the_api_starts_in_the_callers_tenant_alone(client, rows):
    client.force_login(UserFactory(last_name="theirs", permissions=["start_instance"]))
    for tenant, expected in (({"tenant": "ours"}, 403), ({}, 201)):
        body = {"workflow": "hush", "unique_key": "hush", **tenant}
        assert client.post("/api/instances/", body, "application/json").status_code == expected
    assert Instance.objects.latest("pk").tenant == "theirs"


def test_a_task_is_not_reassigned_to_another_tenants_user(client, rows):
    client.force_login(UserFactory(is_staff=True, is_superuser=True, last_name="ours"))
    url = reverse("admin:orchestra_task_repair", args=[rows[1].pk, "reassign"])
    for tenant, status in (("theirs", 200), ("ours", 302)):
        form = {"confirmed": "yes", "user": UserFactory(last_name=tenant).username}
        assert client.post(url, form).status_code == status
