"""Forms from files on the inbox's pages and in the API."""

from decimal import Decimal

import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile

from orchestra import ForEach, Workflow, engine
from orchestra.models import Instance
from orchestra.reading.inbox import rows
from tests.formats.forms.making import camunda, field, options, posted, task_with
from tests.helpers import fresh, writes_nothing
from tests.inbox.visiting import as_user, words

pytestmark = pytest.mark.django_db

LINES = {"type": "dynamiclist", "path": "lines", "label": "Lines", "allowAddRemove": True}
ORDER = camunda(
    field("textfield", "buyer.name", label="Buyer", readonly=True),
    field("checkbox", "urgent", label="Urgent"),
    field("select", "outcome", hide="=not(urgent)", label="By", values=options("air", "sea")),
    LINES | {"components": [field("number", "price", label="Price", validate={"required": True})]},
)
BUYER = {"name": "Ann", "id": 7}


def post(client, url, page, changes):
    return client.post(url, dict(posted(page.text, changes).lists()))


def test_a_form_is_filled_in_with_no_script_by_way_of_a_draft(user):
    task = task_with(ORDER, buyer=BUYER)
    client, url = as_user(user), f"/inbox/tasks/{task.pk}/"
    page = client.get(url)
    assert "field-outcome" not in page.text
    with writes_nothing():
        page = post(client, url, page, {"urgent": "on", "_update": "add:lines"})
    assert "errorlist" not in page.text
    post(client, url, page, {"field-outcome": "air", "lines.1.price": "2.5", "_action": "draft"})

    page = post(client, url, client.get(url), {})
    assert "This field is required." in words(page)
    done = post(client, url, page, {"lines.0.price": "1", "buyer.name": "Eve"})
    assert done.status_code == 302
    lines = [{"price": 1}, {"price": Decimal("2.5")}]
    variables = {"buyer": BUYER, "urgent": True, "outcome": "air", "lines": lines}
    assert fresh(task.instance).variables == variables
    story = words(client.get(f"/inbox/requests/{task.instance_id}/"))
    assert "Urgent Yes By Air Lines 1: Price 1 Lines 2: Price 2.5" in story


def test_a_draft_remembers_that_a_box_was_unticked(user):
    task = task_with(ORDER, urgent=True)
    client, url = as_user(user), f"/inbox/tasks/{task.pk}/"
    post(client, url, client.get(url), {"urgent": None, "_action": "draft"})
    assert fresh(task).draft == {"urgent": False}
    assert "urgent" not in posted(client.get(url).text)


def test_it_cannot_be_decided_unseen():
    assert not rows.needs_no_form(task_with(camunda(field("checkbox", "ok"))))


def test_the_api_describes_its_fields_and_takes_json(user):
    task = task_with(ORDER, buyer=BUYER, outcome="sea")
    client, url = as_user(user), f"/api/tasks/{task.pk}/"
    described = {one["name"]: one for one in client.get(url).json()["form_fields"]}
    assert list(described) == ["buyer.name", "urgent", "lines.0.price", "outcome"]
    assert described["buyer.name"]["disabled"]
    assert described["buyer.name"]["value"] == "Ann"
    assert described["outcome"]["hidden"]
    assert described["outcome"]["value"] is None
    assert described["lines.0.price"]["type"] == "DecimalField"

    def send(verb, data):
        return client.post(f"{url}{verb}/", {"data": data}, content_type="application/json")

    send("draft", {"lines": [{"price": 1}, {"price": 2}]})
    assert "lines.1.price" in client.get(url).json()["form"]
    assert send("complete", {"lines": [{}]}).status_code == 400
    assert send("complete", {"lines": [{"price": 3}], "outcome": "air"}).status_code == 200
    assert fresh(task).data == {"buyer": BUYER, "urgent": False, "lines": [{"price": 3}]}


def test_it_starts_a_workflow(user):
    flow = Workflow("order", start_form=ORDER.form_class)
    flow.begin.then(flow.wait("after"))
    client, url = as_user(user), "/inbox/new/order/"
    page = post(client, url, client.get(url), {"urgent": "on", "_update": ""})
    assert not Instance.objects.exists()
    sent = post(client, url, page, {"field-outcome": "sea", "lines.0.price": "4"})
    assert Instance.objects.get().variables["lines"] == [{"price": 4}]
    assert "By Sea Lines 1: Price 4" in words(client.get(sent.url))


def test_files_are_checked_stored_and_offered_in_the_story(user):
    picker = field("filepicker", "claim.receipts", multiple=True, accept=".pdf, image/*")
    task = task_with(camunda(picker))
    client, url = as_user(user), f"/inbox/tasks/{task.pk}/"

    def send(*names):
        files = [SimpleUploadedFile(name, name.encode()) for name in names]
        return post(client, url, client.get(url), {"claim.receipts": files})

    assert "one of these types" in words(send("a.pdf", "b.exe"))
    send("a.pdf", "b.png")
    names = fresh(task).data["claim"]["receipts"]
    assert [default_storage.open(name).read() for name in names] == [b"a.pdf", b"b.png"]
    assert "b.png</a>" in client.get(f"/inbox/requests/{task.instance_id}/").text


def test_a_task_in_a_for_each_reads_its_own_item(flow):
    form = camunda(field("textfield", "item.name")).form_class
    flow.begin.then(flow.task("t", form=form, for_each=ForEach("people")))
    instance = engine.start(flow, variables={"people": [{"name": "A"}, {"name": "B"}]})
    names = {engine.task_form(task)["item.name"].value() for task in instance.tasks.all()}
    assert names == {"A", "B"}
