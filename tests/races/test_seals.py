import pytest
from django.conf import settings
from django.test import override_settings

from orchestra import engine
from orchestra.models.seal import Seal
from orchestra.store.seals import following
from tests.designs.helpers import Sketch
from tests.factories import people
from tests.helpers import only_on, signal
from tests.races.tools import Racer, both_orders, race, uncommitted
from tests.sealing import KEY, purge, seal, verify

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _site(settings, flow):
    settings.ORCHESTRA = {**settings.ORCHESTRA, "AUDIT_KEYS": [KEY]}
    flow.begin.then(flow.wait("w"))
    seal()


def assert_all_is_sealed(events):
    report = verify()
    assert report["problems"] == []
    assert (report["sealed"], report["unsealed"]) == (events, 0)


def test_two_sweeps_at_once_make_one_chain():
    signal(engine.start("w"), "w")
    assert race(seal, seal) == (3, 0)
    assert_all_is_sealed(3)


@both_orders
@pytest.mark.parametrize("removal", ["forget", "purge"])
def test_a_sweep_against_a_removal(order, removal):
    [ann] = people("ann")
    signal(instance := engine.start("w", by=ann), "w")
    remove = {"forget": lambda: engine.forget(ann), "purge": lambda: purge(instance)}[removal]
    outcomes = race(seal, remove, order)
    assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    assert_all_is_sealed(3)
    assert Seal.objects.filter(kind=removal).count() == 1


@both_orders
def test_a_publish_against_the_sweep_that_begins_the_chain(order):
    with override_settings(ORCHESTRA={**settings.ORCHESTRA, "AUDIT_KEYS": []}):
        Sketch("earlier").publish()
    design = Sketch().save()
    outcomes = race(seal, lambda: engine.publish(design), order)
    assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    assert_all_is_sealed(2)


@both_orders
def test_a_rollback_against_forgetting_the_publisher(order):
    [ann] = people("ann")
    first = Sketch().publish(by=ann)
    Sketch(label="Holiday").publish()
    outcomes = race(lambda: engine.activate(first), lambda: engine.forget(ann), order)
    assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    assert_all_is_sealed(3)


@only_on("postgresql", "mysql")
def test_a_commit_that_lands_out_of_order_is_sealed(monkeypatch):
    monkeypatch.setattr(following._Search, "review", lambda self: None)
    engine.start("w")
    with uncommitted(lambda: engine.start("w")):
        engine.start("w")
        assert seal() == 2
    assert seal() == 1
    assert_all_is_sealed(3)


@only_on("postgresql", "mysql")
def test_a_turn_does_not_wait_for_the_sweep():
    instance = engine.start("w")
    with uncommitted(seal):
        assert Racer(lambda: signal(instance, "w")).outcome() is None
    seal()
    assert_all_is_sealed(3)
