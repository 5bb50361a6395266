import json
from io import BytesIO, TextIOWrapper

import pytest
from django.core.management import CommandError

from orchestra import engine
from orchestra.designs.blueprint import People
from orchestra.models import Design, Release
from tests.designs.helpers import MANAGERS, Sketch, open_tasks
from tests.management.test_export_and_send import run

pytestmark = pytest.mark.django_db


@pytest.fixture
def sketch(manager):
    return Sketch().add("approval", label="Prüfung", people=MANAGERS)


@pytest.fixture
def path(sketch, tmp_path):
    design = sketch.save()
    (path := tmp_path / "leave.json").write_text(
        run("orchestra_design", "export", "leave"), "utf-8"
    )
    design.delete()
    return str(path)


def test_an_export_is_imported_and_published(path):
    said = run("orchestra_design", "import", path, "--publish", "--note", "From staging")
    assert said == "leave: the draft is new.\nRelease 1 is active.\n"
    assert Release.objects.get().note == "From staging"
    assert open_tasks(engine.start("leave")) == ["Prüfung"]


def test_the_same_file_again_changes_nothing(path):
    run("orchestra_design", "import", path, "--publish")
    before = Design.objects.values().get()
    said = run("orchestra_design", "import", path, "--publish")
    assert said == "leave: the draft is unchanged.\nRelease 1 is active.\n"
    assert Design.objects.values().get() == before
    assert Design.objects.get().events.count() == 1


def test_a_file_whose_keys_were_sorted_changes_nothing(sketch, tmp_path):
    sketch.ask({"type": "textfield", "key": "why", "label": "Why"}).save()
    data = json.loads(run("orchestra_design", "export", "leave"))
    (path := tmp_path / "sorted.json").write_text(json.dumps(data, sort_keys=True))
    assert "unchanged" in run("orchestra_design", "import", str(path))


def test_a_file_is_read_from_standard_input_for_a_tenant(path, monkeypatch):
    with open(path, encoding="utf-8") as file:
        monkeypatch.setattr("sys.stdin", TextIOWrapper(BytesIO(file.read().encode("utf-16"))))
    run("orchestra_design", "import", "-", "--tenant", "acme")
    assert Design.objects.get().tenant == "acme"


def test_if_publishing_is_refused_the_draft_stays_as_it_was(sketch, tmp_path):
    sketch.change("approval", people=People()).save()
    (path := tmp_path / "bad.json").write_text(run("orchestra_design", "export", "leave"), "utf-8")
    draft = sketch.change("approval", people=MANAGERS).save().draft
    with pytest.raises(CommandError, match="Choose who does this"):
        run("orchestra_design", "import", str(path), "--publish")
    assert Design.objects.get().draft == draft


def test_a_release_is_exported_in_place_of_the_draft(sketch):
    sketch.publish()
    sketch.change("approval", label="Later").save()
    assert "Prüfung" in run("orchestra_design", "export", "leave", "--release", "1")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["export", "leav"], "no design 'leav' that is shared. Did you mean 'leave'"),
        (["export", "leave", "--tenant", "acme"], "of the tenant 'acme'"),
        (["export", "leave", "--release", "99999999999999999999"], "has no release"),
        (["export", "leave", "--publish"], "--publish is for import"),
        (["import", "missing.json"], "missing.json: No such file"),
        (["import", "a.json", "--release", "1"], "--release is for export"),
        (["import", __file__], "not valid JSON at line 1"),
    ],
)
def test_a_mistake_is_named(sketch, arguments, cause):
    sketch.save()
    with pytest.raises(CommandError, match=cause):
        run("orchestra_design", *arguments)
