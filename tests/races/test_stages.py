"""A turn that changes the stage, against a view that saves the subject."""

import pytest

from orchestra import Workflow, engine
from orchestra.models import Instance
from orchestra.store.locks import locking
from orchestra.testing import Driver
from tests.helpers import fresh, token_at
from tests.races.tools import Racer, both_orders, race, uncommitted
from tests.testapp.models import Permit, Renewal

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def instance():
    flow = Workflow("w", subject=Permit)
    job = flow.step(lambda ctx: None, id="job", background=True)
    flow.begin.then(job).then(flow.wait("printed", stage="printed"))
    flow.begin.then(flow.wait("review")).then(flow.wait("approved", stage="approved"))
    return engine.start(flow, subject=Permit.objects.create())


@both_orders
def test_a_stale_save_races_a_turn(instance, order):
    stale, token = Permit(pk=instance.subject.pk, text="Edited"), token_at(instance, "review")
    assert race(stale.save, lambda: engine.signal(token), order) == (None, None)
    assert Permit.objects.values_list("text", "stage").get() == ("Edited", "approved")


def test_a_worker_waits_for_the_subject_before_it_locks_the_root(instance):
    """The view has the subject, and then needs the root. The other order would deadlock."""

    def work():
        with Driver() as workflows:
            workflows.drain()

    permit, token = instance.subject, token_at(instance, "review")
    with uncommitted(permit.save, then=lambda: engine.signal(token)) as view:
        worker = Racer(work).until_blocked()
    assert (view.outcome(), worker.outcome()) == (None, None)
    assert fresh(permit).stage == "printed"


@both_orders
def test_of_two_starts_the_newer_keeps_the_field(order):
    for name in ("one", "two"):
        flow = Workflow(name, subject=Permit)
        flow.begin.then(flow.wait("hold", stage=name))
    permit = Permit.objects.create()
    starts = (lambda name=name: engine.start(name, subject=permit) for name in ("one", "two"))
    _, newer = race(*starts, order)
    assert fresh(permit).stage == newer.workflow


def test_a_turn_locks_an_inherited_stage_in_the_order_of_save():
    """`save()` writes the parent's table and then the heir's. The other order would deadlock."""
    flow = Workflow("w", subject=Permit)
    flow.begin.then(flow.wait("review")).then(flow.wait("approved", stage="approved"))
    renewal = Renewal.objects.create()
    token = token_at(engine.start(flow, subject=renewal), "review")
    heir = Renewal.objects.filter(pk=renewal.pk)

    def lock_the_heir():
        assert locking(heir, skip=True)

    with uncommitted(renewal.permit_ptr.save, then=lock_the_heir) as view:
        turn = Racer(lambda: engine.signal(token)).until_blocked()
    assert (view.outcome(), turn.outcome()) == (None, None)
    assert fresh(renewal).stage == "approved"


def test_a_batch_of_starts_does_not_blank_the_stage_of_a_newer_start():
    flow = Workflow("w", subject=Permit)
    flow.begin.then(flow.wait("hold", stage="held"))
    permit = Permit.objects.create()
    engine.cancel(engine.start(flow, subject=permit))
    with uncommitted(permit.save, then=lambda: engine.start(flow, subject=permit)) as view:
        batch = Racer(lambda: engine.start_many(flow, [{"subject": permit}])).until_blocked()
    assert (view.outcome(), isinstance(batch.outcome(), Exception)) == (None, False)
    # On SQLite the batch waits before it reads the clock, and so is the newer.
    is_batch_newer = not Instance.objects.latest("created_at").tokens.filter(node="hold")
    assert fresh(permit).stage == ("" if is_batch_newer else "held")
