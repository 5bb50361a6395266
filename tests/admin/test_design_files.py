"""Importing, uploading and exporting a design in the admin."""

from io import BytesIO
from zipfile import ZipFile

import pytest
from django import forms
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from orchestra import Toolbox
from orchestra.designs import files
from orchestra.designs.setting import Setting
from orchestra.formats import bpmn
from orchestra.models import Design
from tests.database import ALIAS
from tests.designs.drawn import Uploaded, expenses
from tests.designs.helpers import MANAGERS, Sketch, question

pytestmark = pytest.mark.django_db


class Account(forms.Form):
    account = forms.CharField(initial="main")


@pytest.fixture
def tools(manager):
    tools = Toolbox("claims")

    @tools.step(label="Pay it out", settings=Account)
    def pay(ctx, account):
        pass

    return tools


@pytest.fixture
def author(log_in):
    return log_in(*(f"{action}_design" for action in ("add", "change", "publish")))


def url(page, design=None, query=""):
    return reverse(f"admin:orchestra_design_{page}", args=[design.pk] if design else []) + query


def chosen(given):
    return [SimpleUploadedFile(name, content) for name, content in given.items()]


def stored():
    return Design.objects.using(ALIAS).get()


def post(client, page, query="", **data):
    design = stored()
    return client.post(url(page, design, query), {"revision": design.revision, **data}, follow=True)


def test_an_analysts_files_become_a_new_design(client, author, tools):
    data = {"file": chosen(expenses()), "toolbox": "claims"}
    page = client.post(url("import"), data, follow=True).text
    assert (stored().name, stored().toolbox) == ("expenses", "claims")
    assert "Choose which of the site’s steps does this." in page
    assert "Add a step after" not in page


def test_a_service_task_is_bound_in_its_panel_and_the_design_is_published(client, author, tools):
    design = Uploaded(expenses(), tools).save()
    assert "class com.example.Pay" in client.get(url("change", design, "?node=pay")).text
    page = post(client, "change", "?node=pay", label="Pay", tool="pay").text
    assert 'name="settings-account" value="main"' in page
    post(client, "change", "?node=pay", label="Pay", tool="pay", **{"settings-account": "petty"})
    assert Setting.of(stored()).blueprint.node("pay").settings == {"account": ("petty",)}
    assert "Release 1 is published" in post(client, "publish").text


def test_every_panel_opens(client, author, tools):
    draft = Uploaded(expenses(), tools)
    design = draft.save()
    for node in draft.blueprint.nodes:
        page = client.get(url("change", design, f"?node={node.id}")).text
        assert 'id="orchestra-save"' in page
        assert "Remove this step" not in page


@pytest.mark.parametrize(
    ("query", "do"), [("?node=pay", "remove"), ("?node=pay&exit=next", "task")]
)
def test_a_posted_change_of_shape_is_refused(client, author, tools, query, do):
    before = Uploaded(expenses(), tools).save().draft
    assert "Change that in the modeller" in post(client, "change", query, do=do).text
    assert stored().draft == before


def test_the_same_files_again_change_nothing(client, author, tools):
    revision = Uploaded(expenses(), tools).change("pay", tool="pay").save().revision
    assert "nothing has changed" in post(client, "files", file=chosen(expenses())).text
    assert stored().revision == revision


def test_an_upload_replaces_a_built_draft_and_undo_brings_that_back(client, author):
    before = Sketch().add("approval").save().draft
    post(client, "files", file=chosen(expenses()))
    assert Setting.of(stored()).blueprint.upload
    post(client, "change", do="undo")
    assert stored().draft == before


def test_an_exported_design_is_imported_as_a_new_one(client, author):
    sketch = Sketch().ask(question("days")).add("approval")
    content = files.export(sketch.setting).encode("utf-16")
    client.post(url("import"), {"file": chosen({"leave (1).txt": content})})
    assert stored().draft == sketch.blueprint.as_text()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "Choose a file."),
        (
            {"a.json": b'{"format": 1, "workflow": {"nodes": [{"form": {"components"'},
            "not valid JSON",
        ),
        ({"a.json": b'{"format": 7, "workflow": {}}'}, "has the format 7"),
        ({"a.bpmn": b"\x89PNG\r\n"}, "a.bpmn: The file is not XML"),
    ],
)
def test_a_bad_file_is_named_and_the_draft_stays(client, author, given, cause):
    before = Sketch().save().draft
    response = post(client, "files", file=chosen(given))
    assert response.status_code == 400
    assert cause in response.text
    assert stored().draft == before


def test_an_upload_from_a_stale_page_is_refused(client, author):
    design = Sketch().save()
    before = Sketch().add("approval").save().draft
    data = {"revision": design.revision, "file": chosen(expenses())}
    assert "changed meanwhile" in client.post(url("files", design), data).text
    assert stored().draft == before


def test_someone_who_may_only_look_can_export_but_not_upload(client, log_in):
    log_in("view_design")
    design = Sketch().save()
    assert client.get(url("export", design)).json()["name"] == "leave"
    assert post(client, "files", file=chosen(expenses())).status_code == 403
    assert client.post(url("import"), {"file": chosen(expenses())}).status_code == 403


def test_a_built_design_is_exported_as_drawn_bpmn_with_its_forms(client, author, manager):
    design = Sketch().ask(question("days")).add("approval", people=MANAGERS).save()
    diagram = client.get(url("export", design, "?format=bpmn")).content
    assert "Approval" in [figure.name for figure in bpmn.load(diagram, None).picture.figures]
    archive = ZipFile(BytesIO(client.get(url("export", design, "?format=zip")).content))
    assert archive.namelist() == ["leave.bpmn", "start.form"]
