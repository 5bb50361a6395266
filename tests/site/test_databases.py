"""Servers as they are installed, with their own limits and collations."""

import re
from uuid import uuid4

import pytest
from django.db import connection, connections

from orchestra import ForEach, Workflow, checks, engine
from orchestra.models import Instance, Sweep, Task
from orchestra.workers.worker import Worker
from tests.admin.test_pages import pages as admin_pages
from tests.factories import ExpenseFactory, people
from tests.helpers import failing, fresh, only_on, status, tasks_of


@pytest.mark.django_db
def test_a_turn_that_is_larger_than_a_packet_is_written(flow):
    child = Workflow("child")
    child.begin.then(child.wait("w"))
    flow.begin.then(flow.call("c", child, inputs="all", for_each=ForEach("lines")))
    instance = engine.start(flow, variables={"lines": [*range(600)], "terms": "x" * 50_000})
    Worker().drain()
    assert Instance.objects.filter(parent=instance).count() == 600


@pytest.fixture
def other_collation(transactional_db):
    def convert(collation):
        for table in ("auth_group", "auth_permission", "django_content_type", "auth_user"):
            cursor.execute(f"ALTER TABLE {table} CONVERT TO CHARSET utf8mb4 COLLATE {collation}")

    with connection.cursor() as cursor:
        cursor.execute("SELECT @@collation_database")
        [[own]] = cursor.fetchall()
        convert("utf8mb4_swedish_ci")
        yield
        convert(own)


@only_on("mysql")
def test_auths_tables_may_have_another_collation(other_collation, flow):
    [clerk] = people("clérk", groups=['Büro "Süd"'], permissions=["view_task"])
    [cover] = people("cover")
    flow.begin.then(flow.task("a", groups=['Büro "Süd"']), flow.task("b", assignee="'clérk'"))
    flow.begin.then(flow.task("c", permission="orchestra.view_task"))
    instance = engine.start(flow)
    engine.delegate(clerk, cover, by=clerk)
    assert len(tasks_of(clerk)) == len(tasks_of(cover)) == 3
    for task in tasks_of(cover):
        engine.complete(task, by=cover)
    Worker().drain()
    assert status(instance) == "completed"


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_every_page_and_sweep_works_with_large_values(flow, admin_client, admin_user, settings):
    """By default, MySQL refuses to sort a row of more than 256 kB."""
    settings.ORCHESTRA = {"EMAIL": True}
    large = {"terms": "x" * 1_000_000}
    child = Workflow("child")
    child.begin.then(child.task("inner", users=[admin_user]))
    each = ForEach("[terms, terms]")
    flow.begin.then(flow.task("a", users=[admin_user]), flow.task("b", for_each=each))
    flow.begin.then(failing(flow, "s"), flow.call("c", child, inputs="all"), flow.task("done"))
    flow.begin.then(flow.wait("w"), flow.receive("r", "ping"))
    subject = ExpenseFactory()
    engine.start(flow, variables=large, by=admin_user)
    instance = engine.start(flow, variables=large, subject=subject, by=admin_user)
    engine.send("unheard", variables=large)
    engine.set_variables(instance, {"terms": "y" * 1_000_000})
    engine.complete(instance.tasks.get(node="done"), data=large, by=admin_user)
    task = instance.tasks.get(node="a")
    engine.save_draft(task, large, by=admin_user)
    engine.comment(instance, "Hello", by=admin_user)
    Worker().drain()

    urls = admin_pages(instance)
    for url in list(urls):
        urls += re.findall(r'href="([^"]*/repair/[^"]*)"', admin_client.get(url).text)
    urls += [
        f"/admin/expenses/expense/{subject.pk}/change/",
        "/admin/orchestra/instance/insight/w/",
    ]
    urls += [f"/inbox/{url}" for url in ("", "?q=a", "decided/", "requests/")]
    urls += [f"/inbox/requests/{instance.pk}/", f"/inbox/tasks/{task.pk}/"]
    urls += [f"/api/{url}/" for url in ("instances", "tasks", "incidents", "inbox", "requests")]
    urls += [f"/api/{url}/{instance.pk}/" for url in ("instances", "requests")]
    urls += ["/api/inbox/decided/", f"/api/tasks/{task.pk}/"]
    for url in urls:
        assert admin_client.get(url).status_code == 200, url
    engine.cancel(instance)
    assert fresh(task).status == Task.Status.CANCELLED
    assert not Sweep.objects.exclude(last_error="").exists()


@pytest.mark.django_db
def test_this_server_has_no_shortcoming():
    assert checks.check_database(databases=["default"]) == []


class UsersElsewhere:
    def db_for_write(self, model, **hints):
        return "accounts" if model._meta.app_label == "auth" else None


def test_users_in_another_database_are_refused_at_start_up(settings):
    settings.DATABASE_ROUTERS = [UsersElsewhere()]
    [error] = checks.check_database()
    assert error.id == "orchestra.E006"
    assert "auth.User" in error.msg


def test_with_no_router_related_rows_are_read_where_their_object_was(monkeypatch):
    monkeypatch.setitem(connections.settings, "archive", connection.settings_dict)
    instance = Instance(pk=uuid4())
    instance._state.db = "archive"
    assert instance.events.all().db == "archive"
