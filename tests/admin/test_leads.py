"""An operator can find a person or a cause, and every link leads somewhere."""

import html
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from orchestra import Limit, Workflow, engine
from orchestra.definition.catalogue import catalogue
from orchestra.reading.narration import changes
from tests.admin.console import ROOT, confirm, listed, page_of, repair_url
from tests.factories import ExpenseFactory, login, people
from tests.helpers import DAY, failing, incident
from tests.inbox.visiting import words

pytestmark = pytest.mark.django_db
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff"


def test_a_task_is_reassigned_by_a_full_name(admin_client, flow):
    [designer] = people("designer", first_name="Product", last_name="Designer")
    people("one two", first_name="Night", last_name="Clerk")
    flow.begin.then(flow.task("t"))
    instance = engine.start(flow)
    page = admin_client.get(repair_url(instance.tasks.get(), "reassign"))
    assert f'<option value="{login("designer")}">Product Designer' in page.text
    assert f"Night Clerk ({login('two')})" in confirm(admin_client, page, user="Night Clerk")
    confirm(admin_client, page, user="product designer")
    assert instance.tasks.get().assignee == designer


def test_a_search_covers_groups_and_says_what_it_may_not_search(client, log_in, flow):
    _, barred = people("clerk barred", groups=["clerks"])
    flow.begin.then(flow.task("t", groups=["clerks"], exclude=[barred]))
    instance = engine.start(flow, subject=ExpenseFactory(purpose="Laptop"))
    log_in("view_instance")
    assert listed(client, f"{ROOT}instance/?q={login('clerk')}") == {instance}
    assert listed(client, f"{ROOT}instance/?q={login('barred')}") == set()
    assert "permission to view expenses" in words(client.get(f"{ROOT}instance/?q=laptop"))


def test_the_jobs_that_are_due_link_to_their_rows(admin_client, flow):
    flow.begin.then(
        failing(flow, "a", background=True, queue="mail", limit=Limit(concurrency=1)),
        failing(flow, "b", background=True, queue="mail"),
        failing(flow, "c", background=True),
    )
    engine.start(flow)
    links = re.findall(r'href="([^"]*\?due=[^"]*)', admin_client.get(ROOT).text)
    nodes = [{token.node for token in listed(admin_client, link)} for link in links]
    assert nodes == [{"c"}, {"a", "b"}, {"a"}]


@pytest.mark.parametrize("model", ["instance", "incident", "workflowversion"])
def test_a_viewer_is_offered_no_link_that_is_forbidden(client, log_in, flow, admin_user, model):
    flow.begin.then(failing(flow, "s"))
    instance = engine.start(flow, subject=ExpenseFactory())
    engine.retry(resolved := incident(instance), by=admin_user)
    log_in(f"view_{model}")
    row = {"instance": instance, "incident": resolved, "workflowversion": instance.version}[model]
    pages = "".join(client.get(url).text for url in (f"{ROOT}{model}/", page_of(row)))
    for link in set(re.findall(r'href="(/admin/\w+/\w+/[^"]*)', pages)):
        assert client.get(html.unescape(link)).status_code == 200, link


def test_a_rename_and_a_new_review_are_two_changes():
    def version(*ids):
        flow = Workflow("w", replace=True)
        last = flow.begin
        for id in ids:
            last = last.then(flow.task(id, groups=[id[:5]]))
            if id.startswith("check"):
                last.after(DAY).then(flow.end("late"))
        last.then(flow.end("paid"))
        return changes.in_the_code(catalogue.find(flow))

    found = changes.between(version("check"), version("checking", "legal"))
    assert [change.after for change in found] == [
        "Seems renamed to Checking (checking)",
        "Task (groups: legal). Comes after “checking”. Leads to “paid”.",
    ]


@pytest.mark.parametrize("name", ["broken.dmn", "broken.form", "picture.png"])
def test_a_broken_file_is_blamed_by_its_name(admin_client, name):
    files = {
        "file": SimpleUploadedFile("w.bpmn", b"<definitions/>"),
        "companions": SimpleUploadedFile(name, PNG),
    }
    errors = admin_client.post(f"{ROOT}workflowversion/preview/", files).context["form"].errors
    assert list(errors) == ["companions"]
    assert re.match(f"{name}: .* may be a picture", errors["companions"][0])
