from unittest.mock import Mock

import pytest

from orchestra import Workflow, engine
from tests.helpers import events, incident, status, waiting

pytestmark = pytest.mark.django_db


def test_a_payment_is_retried_and_its_mail_waits_for_the_pause(page, workflows):
    transfer = Mock(side_effect=[OSError("The bank is down."), None])
    flow = Workflow("expense")
    pay = flow.begin.then(flow.step(lambda ctx: transfer(), id="pay"))
    pay.then(flow.step(lambda ctx: None, id="tell", background=True, queue="mail"))
    instance = engine.start(flow)
    assert (status(instance), incident(instance).kind) == ("running", "step_failed")

    page.shell("orchestra_pause")
    page.shell("orchestra_incidents")
    assert events(instance, "incident_resolved")[0].data["reason"] == "The bank is back."
    workflows.drain()
    assert waiting(instance) == ["tell"]
    engine.unpause(queue="mail")
    workflows.drain()
    assert status(instance) == "completed"
    page.assert_every_block_ran()
