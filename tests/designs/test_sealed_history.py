"""Publishing is sealed, and stays so when a person is forgotten or instances are purged."""

from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from orchestra import engine
from orchestra.models import Design, Instance, Release, WorkflowVersion
from orchestra.models.design import DesignEvent
from orchestra.models.fields import new_id
from orchestra.models.seal import Seal
from tests.database import atomic, connection, set_rollback
from tests.designs.helpers import MANAGERS, Sketch
from tests.factories import people
from tests.sealing import KEY, NEW_KEY, damage, purge, seal, verify, with_keys

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _site(settings, manager):
    global ann, bob
    settings.ORCHESTRA = {**settings.ORCHESTRA, "AUDIT_KEYS": [KEY]}
    ann, bob = people("ann bob")


@pytest.fixture
def without_keys(settings):
    settings.ORCHESTRA = {**settings.ORCHESTRA, "AUDIT_KEYS": []}


def rolled_back():
    """Ann publishes twice, and Bob goes back to her first release."""
    sketch = Sketch().add("approval", people=MANAGERS)
    first = sketch.publish(note="The first.", by=ann)
    sketch.change("approval", label="Signature").publish(note=f"Ask {bob.email}.", by=ann)
    engine.activate(first, by=bob, reason=f"Ask {ann.email}.")


def event(sequence):
    return DesignEvent.objects.filter(sequence=sequence)


def release(number):
    return Release.objects.filter(number=number)


def version(number):
    return WorkflowVersion.objects.filter(number=number)


def copy(rows, **changes):
    return rows.model.objects.create(**rows.values().get() | changes)


def activate_by_hand(number):
    Design.objects.update(release=release(number).get())


def insert_a_release():
    copied = copy(version(2), hash="release-forged", number=3)
    return copy(release(2), id=new_id(), number=3, version_id=copied.pk)


def insert_a_publish():
    copy(event(2), id=None, sequence=4, release_id=insert_a_release().pk)
    activate_by_hand(3)


def remove_a_release():
    event(2).delete()
    release(2).delete()


EVENT_2, RELEASE_2 = [("altered", 2)], [("release_altered", 2)]
TAMPERINGS = {
    "who": (lambda: event(2).update(actor_name="bob"), EVENT_2),
    "who, by key": (lambda: event(3).update(actor=ann), [("altered", 3)]),
    "when": (lambda: event(2).update(at=F("at") - timedelta(days=1)), EVENT_2),
    "why": (lambda: event(2).update(reason="Audit"), EVENT_2),
    "failed trials": (lambda: event(2).update(failed_trials=["Large"]), EVENT_2),
    "tenant": (lambda: Design.objects.update(tenant="x"), [("altered", n) for n in (1, 2, 3)]),
    "blueprint": (lambda: release(2).update(blueprint=release(1).get().blueprint), RELEASE_2),
    "note": (lambda: release(2).update(note=""), RELEASE_2),
    "number": (lambda: release(2).update(number=7), RELEASE_2),
    "publisher": (lambda: release(2).update(published_by=bob), RELEASE_2),
    "graph": (lambda: version(2).update(document=version(1).get().document), RELEASE_2),
    "labels": (lambda: version(2).update(labels={}), RELEASE_2),
    "a publish removed": (
        lambda: event(2).delete(),
        [("removed", 2), ("release_without_event", None)],
    ),
    "a release removed": (remove_a_release, [("removed", 2)]),
    "a rollback removed": (lambda: (event(3).delete(), activate_by_hand(2)), [("removed", 3)]),
    "a rollback inserted": (
        lambda: (copy(event(2), id=None, sequence=4, kind="activated"), activate_by_hand(2)),
        [("written_without_key", 4)],
    ),
    "a publish inserted": (insert_a_publish, [("written_without_key", 4)]),
    "a release inserted": (insert_a_release, [("release_without_event", None)]),
    "a silent rollback": (lambda: activate_by_hand(2), [("design_disagrees", None)]),
    "a silent retirement": (
        lambda: Design.objects.update(retired=True),
        [("design_disagrees", None)],
    ),
}


def test_each_verb_is_sealed_as_it_commits():
    rolled_back()
    engine.retire(Design.objects.get(), by=bob)
    report = verify()
    assert report["problems"] == []
    assert (report["sealed"], report["unsealed"]) == (4, 0)
    assert seal() == 0


def test_each_tampering_is_found_and_the_sweep_hides_none():
    rolled_back()
    for name, (tamper, expected) in TAMPERINGS.items():
        with atomic():
            tamper()
            seal()
            assert damage() == expected, name
            set_rollback(True)


def test_forget_hides_no_tampering():
    rolled_back()
    for name in ("why", "blueprint", "publisher", "a publish inserted"):
        tamper, expected = TAMPERINGS[name]
        with atomic():
            tamper()
            engine.forget(ann)
            assert damage() == expected, name
            set_rollback(True)


def test_the_command_names_the_design():
    rolled_back()
    release(2).update(note="")
    with pytest.raises(CommandError, match="1 problem"):
        call_command("orchestra_export", "--verify", stdout=(out := StringIO()))
    said = f"Design {Design.objects.get().pk}: The release of event 2 was altered or removed."
    assert said in out.getvalue()


def test_a_removed_seal_breaks_the_chain():
    rolled_back()
    Seal.objects.filter(sequence=2).delete()
    assert damage() == [("seals_missing", 3), ("written_without_key", 2)]


@pytest.mark.parametrize("begin", [seal, lambda: engine.forget(ann), lambda: Sketch("b").publish()])
def test_what_was_published_before_the_keys_is_sealed_as_the_chain_begins(without_keys, begin):
    rolled_back()
    with with_keys():
        assert (verify()["unsealed"], damage()) == (3, [])
        begin()
        assert (verify()["unsealed"], damage()) == (0, [])
        release(2).update(note="")
        assert damage() == RELEASE_2


def test_a_site_without_keys_touches_no_seal(without_keys):
    with CaptureQueriesContext(connection) as queries:
        rolled_back()
        engine.forget(ann)
    assert not [query for query in queries if "orchestra_seal" in query["sql"]]


def test_once_the_chain_has_begun_the_sweep_reads_no_design(flow):
    flow.begin.then(flow.end("done"))
    engine.start(flow)
    seal()
    engine.start(flow)
    with CaptureQueriesContext(connection) as queries:
        assert seal() == 2
    assert not [query for query in queries if "orchestra_design" in query["sql"]]


def test_forgetting_with_a_new_key_and_deleting_users_leave_it_verified():
    rolled_back()
    with with_keys(NEW_KEY, KEY):
        engine.forget(ann)
        ann.delete()
        bob.delete()
        assert damage() == []
        event(1).update(actor_name="ann")
        assert damage() == [("altered", 1)]


def test_a_purge_of_every_instance_leaves_the_releases_verified():
    rolled_back()
    engine.terminate(instance := engine.start("leave", by=ann))
    purge(instance)
    assert not Instance.objects.exists()
    assert damage() == []
    release(2).update(note="")
    assert damage() == RELEASE_2
