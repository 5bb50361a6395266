"""Designs outlive their authors and their instances, and come back from a dump."""

import pytest
from django.core.management import CommandError, call_command

from orchestra import engine
from orchestra.designs import drafts
from orchestra.engine.arguments import author
from orchestra.models import Design, Instance, Release, WorkflowVersion
from orchestra.models.design import DesignEvent
from tests.designs.helpers import MANAGERS, Sketch, ending, only
from tests.factories import people
from tests.sealing import verify, with_keys

pytestmark = pytest.mark.django_db


@pytest.fixture
def sketch(manager):
    global ann, bob
    ann, bob = people("ann bob")
    return Sketch().add("approval", people=MANAGERS)


def test_forget_leaves_no_name_or_key_in_a_designs_history(sketch):
    first = sketch.publish(by=ann)
    sketch.change("approval", label="Signature").publish(note=f"From {ann.email}.", by=bob)
    engine.activate(first, by=bob, reason=f"Ask {ann.email}.")
    drafts.save(
        Design.objects.get(), sketch.change("approval", label="X").blueprint, author(ann, "")
    )
    report = engine.forget(ann)
    assert report.events == 3
    assert report.designs == []
    assert list(DesignEvent.objects.values_list("actor", "actor_name", "reason")) == [
        (None, report.pseudonym, ""),
        (bob.pk, str(bob), ""),
        (bob.pk, str(bob), f"Ask {report.pseudonym}."),
    ]
    assert list(Release.objects.order_by("number").values_list("published_by", "note")) == [
        (None, ""),
        (bob.pk, f"From {report.pseudonym}."),
    ]
    assert Design.objects.get().changed_by is None
    assert engine.forget(ann).events == 0


def test_forget_reports_a_release_whose_text_names_the_person_and_leaves_it(sketch):
    release = sketch.change("approval", instructions=f"Ask {ann.email}.").publish(by=bob)
    sketch.change("approval", instructions="").publish(by=bob)
    assert engine.forget(ann).designs == [release.design_id]
    assert Release.objects.get(number=1).blueprint == release.blueprint


def test_a_deleted_publisher_loses_no_release_and_can_be_forgotten_by_name(sketch):
    sketch.publish(by=ann)
    name = str(ann)
    ann.delete()
    assert DesignEvent.objects.get().actor_name == name
    assert engine.start("leave", by=bob).version_id == Release.objects.get().version_id
    pseudonym = engine.forget(name).pseudonym
    assert DesignEvent.objects.get().actor_name == pseudonym


@pytest.mark.parametrize("need", ["one", "all"])
def test_an_approval_by_a_deleted_user_is_neither_skipped_nor_open_to_all(sketch, user, need):
    sketch.change("approval", people=only(ann) if need == "one" else only(ann, bob), need=need)
    sketch.publish()
    ann.delete()
    instance = engine.start("leave", by=user)
    assert instance.incidents.open().exists()


def test_retention_purges_instances_by_a_designs_name_and_keeps_every_release(
    sketch, settings, workflows
):
    settings.ORCHESTRA = {**settings.ORCHESTRA, "RETENTION": {"workflows": {"leave": {"*": "P1D"}}}}
    first = sketch.publish()
    engine.terminate(engine.start("leave", by=ann))
    engine.retire(sketch.change("approval", label="Signature").publish().design)
    workflows.advance(days=2)
    call_command("orchestra_purge")
    assert not Instance.objects.exists()
    assert WorkflowVersion.objects.count() == Release.objects.count() == 2
    engine.activate(first)
    assert engine.start("leave", by=ann).tasks.get().label == "Approval"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("format", ["json", "xml"])
def test_designs_come_back_from_a_dump_with_their_seals_and_undo(sketch, tmp_path, format):
    dump = tmp_path / f"dump.{format}"
    labels = ["auth.user", "auth.group", "orchestra"]
    sketch.change("approval", people=only(bob), instructions=" Two\r\nlines \x1b")
    with with_keys():
        sketch.publish(note="One\r\nmore", by=ann)
        instance = engine.start("leave", by=ann)
        sketch.change("approval", label="Signature").publish(by=ann, reason="a\tb")
        head = verify()["head"]
        call_command("dumpdata", *labels, format=format, output=dump, verbosity=0)
        call_command("flush", interactive=False, verbosity=0)
        call_command("loaddata", dump, verbosity=0)
        assert verify("--head", head)["problems"] == []
    assert instance.tasks.get().label == "Approval"
    engine.complete(instance.tasks.get(), "approve", by=bob)
    assert ending(instance) == "Done"
    assert engine.start("leave", by=ann).tasks.get().label == "Signature"
    drafts.undo(design := Design.objects.get(), author(ann, ""))
    assert design.draft == Release.objects.get(number=1).blueprint
    assert engine.publish(design).number == 3


def test_a_dump_that_would_renumber_the_users_whom_designs_name_is_refused(sketch):
    sketch.change("approval", people=only(bob)).save()
    with pytest.raises(CommandError, match="would get new keys"):
        call_command("dumpdata", natural_primary=True)
