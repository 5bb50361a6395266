"""What release 1.1 stored. With the other dumps, that is all that the code can store.

What can be stored is read from the code, so a new memo key, table, column or option fails a test
here until a dump in `DUMPS` holds it.
"""

import json
from functools import cache

import pytest
import time_machine
from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from pydantic import BaseModel

from orchestra import engine
from orchestra.core.graph.document import Document
from orchestra.core.graph.fields import Frozen
from orchestra.core.kernel.notes import InstanceNotes, Note, Part, TokenNotes
from orchestra.definition.catalogue import catalogue
from orchestra.exceptions import Conflict
from orchestra.models import Instance, Message, Task, Token
from orchestra.models.batch import Batch, BatchItem
from orchestra.models.sweep import Purge
from orchestra.models.token import LeaseNotes
from orchestra.models.upload import Upload
from orchestra.testing import Driver
from tests.compatibility import additions
from tests.compatibility.test_everything import read, stored_keys
from tests.compatibility.test_stored import load
from tests.helpers import fresh

FIRST_DUMPS = ("release_1.json", "release_1_everything.json")
DUMP = "release_1_1_additions.json"
DUMPS = (*FIRST_DUMPS, DUMP, "release_1_2.json")
NOTES = {Instance: InstanceNotes, Token: TokenNotes}


@cache
def rows_of(model, *dumps):
    rows = [row for name in dumps for row in read(name)]
    return [row["fields"] for row in rows if row["model"] == f"orchestra.{model}"]


def declared_keys(notes):
    found = [getattr(notes, name) for name in dir(notes)]
    return {
        f"{note._whole._key}.{note._key}" if isinstance(note, Part) else note._key
        for note in found
        if isinstance(note, Note)
    }


def dumped_keys(model, *dumps):
    wholes = {key.partition(".")[0] for key in declared_keys(NOTES[model]) if "." in key}
    keys = set()
    for row in rows_of(model._meta.model_name, *dumps):
        keys.update(row["memo"])
        keys.update(f"{whole}.{key}" for whole in wholes for key in row["memo"].get(whole, {}))
    return keys


def option_name(spec, field):
    """Name an option by the class that declares it."""
    owner = next(c for c in spec.__mro__ if field in c.__annotations__)
    return f"{owner.__name__}.{field}"


def declared_options(spec=Frozen):
    """Give the options that a document can leave out."""
    fields = spec.model_fields.items()
    own = {option_name(spec, name) for name, field in fields if not field.is_required()}
    return own.union(*map(declared_options, spec.__subclasses__()))


def used_options(value):
    if isinstance(value, BaseModel):
        for name in value.model_fields_set:
            yield option_name(type(value), name)
            yield from used_options(getattr(value, name))
    elif isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from used_options(item)


@pytest.mark.parametrize("model", NOTES)
def test_the_dumps_hold_exactly_the_memo_keys_that_are_declared(model):
    assert dumped_keys(model, *DUMPS) == declared_keys(NOTES[model])


def test_the_dumps_hold_every_table_and_fill_every_column_that_is_new():
    for model in apps.get_app_config("orchestra").get_models():
        name = model._meta.model_name
        rows = rows_of(name, *DUMPS)
        assert rows, f"No dump holds a {name}."
        first = {column for row in rows_of(name, *FIRST_DUMPS) for column in row}
        filled = {column for row in rows for column, value in row.items() if value is not None}
        columns = {field.name for field in model._meta.concrete_fields if not field.primary_key}
        assert columns - first - filled == set(), name


def test_the_dumps_use_every_option_of_a_document():
    documents = [row["document"] for row in rows_of("workflowversion", *DUMPS)]
    used = set(used_options(tuple(map(Document.model_validate, documents))))
    assert sorted(declared_options() - used) == []


def test_the_dump_holds_the_new_kinds_of_value():
    tokens = rows_of("token", DUMP)
    documents = json.dumps(rows_of("workflowversion", DUMP))
    kinds = {row["kind"] for row in rows_of("event", DUMP)}
    assert kinds >= {"task_reminded", "commented", "rescheduled", "release_requested"}
    assert {row["memo"].get("duty") for row in tokens} == {None, "remind", "escalate", "alert"}
    lease_keys = {key for row in tokens for key in row["lease_notes"] or ()}
    assert lease_keys == set(LeaseNotes.__annotations__)
    assert '{"$uuid": "shared:' in json.dumps([row["locals"] for row in tokens])
    assert '"feel: ' in documents
    assert '"juel: ' in documents


def test_the_same_definitions_are_still_the_same_versions():
    defined = set()
    for outdated in (False, True):
        site = additions.Site(outdated=outdated)
        defined.update(catalogue.find(name).graph.version for name in site.workflows)
    rows = [row for row in read(DUMP) if row["model"] == "orchestra.workflowversion"]
    assert [row["fields"]["name"] for row in rows if row["pk"] not in defined] == []


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_every_row_does_its_job_and_every_instance_ends_as_the_release_ended_it():
    people = additions.People()
    load(read(DUMP), "0003_release_2_indexes")
    for upload in Upload.objects.all():
        default_storage.save(upload.name, ContentFile(b"5"))
    kept_file = Upload.objects.exclude(root_id=None).get().name
    purged_file = Upload.objects.get(root_id=None).name
    purged_root = Purge.objects.get().pk

    with time_machine.travel(additions.SOON_AFTER, tick=False), Driver() as workflows:
        additions.Site()
        check_the_approval(people)
        with pytest.raises(PermissionDenied):  # The deputy has voted in this quorum already.
            engine.complete(Task.objects.get(node="cats"), by=people.deputy)
        assert additions.fetch("print") is None, "The limit has forgotten its lease."
        assert Token.objects.get(node="export")._progress["done"] == 1
        endings = additions.finish(workflows)

    expected = read("release_1_1_endings.json")
    assert endings["instances"] == expected["instances"]
    assert endings["log"] == expected["log"]
    assert not Instance.objects.live().exists()

    assert not Batch.objects.filter(finished_at=None).exists()
    assert list(BatchItem.objects.values_list("result", flat=True)) == ["done"] * 3
    assert Message.objects.get(key="17").status == "delivered"
    assert Message.objects.get(key="wrong").discard_reason == "A mistake."
    assert not Purge.objects.exists()
    assert not Instance.objects.filter(pk=purged_root).exists()
    assert not default_storage.exists(purged_file)
    assert default_storage.exists(kept_file)
    with pytest.raises(Conflict, match="redriven"):
        engine.redrive(Instance.objects.get(workflow="failing"))


def check_the_approval(people):
    """Ann has voted, Bob has a draft, and Cat's deputy has claimed her task."""
    tasks = Task.objects.open().filter(node="approval")
    bobs = tasks.get(assignee=people.bob)
    cats = tasks.get(assignee=people.deputy)
    assert bobs.draft == {"comment": "Perhaps."}
    assert bobs not in Task.objects.actionable_by(people.cat), "That delegation was revoked."
    for barred in (people.ann, people.requester):
        with pytest.raises(PermissionDenied):
            engine.complete(bobs, "approve", by=barred)
    engine.unclaim(cats, by=people.deputy)
    assert fresh(cats).assignee == people.cat
    assert cats in Task.objects.actionable_by(people.deputy)


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_the_same_story_still_stores_every_key():
    with time_machine.travel(additions.BEGINNING, tick=False), Driver() as workflows:
        additions.play(workflows, additions.People())
    for model in NOTES:
        assert dumped_keys(model, DUMP) - stored_keys(model) == set()
