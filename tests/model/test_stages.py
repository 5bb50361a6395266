"""Instances come and go on one subject, while stale copies of that subject are saved.

The oracle works the stage out afresh from the newest instance's history.
"""

from contextlib import ExitStack, suppress

import pytest
from django.db import transaction
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from orchestra import Workflow, engine
from orchestra.exceptions import Conflict
from orchestra.models import Instance, Token
from orchestra.store import versions
from orchestra.testing import Driver
from tests.generating import examples
from tests.helpers import HOUR, fresh
from tests.testapp.models import Permit

picks = st.integers(0, 11)
STAGED = {"review", "late", "print", "issued"}


class Stages(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.undo = ExitStack()
        self.undo.callback(versions.forget)
        self.undo.enter_context(transaction.atomic())
        self.undo.callback(transaction.set_rollback, True)
        self.workflows = self.undo.enter_context(Driver())
        self.copies = [Permit.objects.create()]
        flow = Workflow("permit", subject=Permit, timeout=3 * HOUR, replace=True)
        review = flow.begin.then(flow.wait("review", stage="review"))
        printing = flow.step(lambda ctx: None, id="print", background=True, stage="print")
        review.then(flow.wait("between")).then(printing).then(flow.end("issued", stage="issued"))
        review.after(HOUR, id="late", stage="late").then(flow.wait("chase")).then(review)

    def teardown(self):
        self.undo.close()

    @rule(defer=st.booleans())
    def start(self, defer):
        engine.start("permit", subject=self.copies[0], defer=defer)

    @rule(pick=picks)
    def signal(self, pick):
        if tokens := list(Token.objects.live().filter(waits_for="signal").order_by("pk")):
            with suppress(Conflict):
                engine.signal(tokens[pick % len(tokens)])

    @rule(pick=picks, verb=st.sampled_from([engine.cancel, engine.suspend, engine.resume]))
    def intervene(self, pick, verb):
        if instances := list(Instance.objects.live().order_by("pk")):
            with suppress(Conflict):
                verb(instances[pick % len(instances)])

    @rule(hours=st.integers(0, 1))
    def wait(self, hours):
        self.workflows.advance(hours=hours)

    @rule(pick=picks)
    def save_a_stale_copy(self, pick):
        self.copies.append(fresh(self.copies[0]))
        self.copies[pick % len(self.copies)].save()

    @invariant()
    def the_field_has_the_newest_instances_stage(self):
        expected = ""
        if newest := Instance.objects.order_by("created_at", "pk").last():
            entered = newest.events.filter(kind="node_entered", node__in=STAGED).last()
            expected = entered.node if entered else ""
            if newest.ended_at and expected != "issued":
                expected = newest.status
        assert Permit.objects.get().stage == expected


@pytest.mark.timeout(0)
@pytest.mark.django_db
def test_no_order_of_operations_leaves_a_wrong_stage():
    options = settings(examples(10), stateful_step_count=20, phases=[Phase.generate])
    run_state_machine_as_test(Stages, settings=options)
