from unittest.mock import Mock

import pytest

from orchestra import Workflow, engine
from tests.helpers import ending, status, waiting

pytestmark = pytest.mark.django_db


def test_every_block(page, workflows):
    a_cancelled_order(page, workflows)
    a_sandbox_whose_build_fails(page, workflows)
    a_deadline(page, workflows)
    page.assert_every_block_ran()


def a_cancelled_order(page, workflows):
    flow, done = Workflow("order"), []

    def take_stock(ctx):
        return "shelf 4"

    def return_stock(ctx):
        done.append(ctx.result)

    def tell_the_customer(ctx):
        done.append(ctx.cause)

    steps = {step.__name__: step for step in (take_stock, return_stock, tell_the_customer)}
    page.run("reserve =", flow=flow, **steps)
    instance = engine.start(flow)
    engine.cancel(instance)
    assert (done, status(instance)) == ([], "closing")
    workflows.drain()
    assert (done, ending(instance)) == (["shelf 4", "cancel"], ("cancelled", "completed"))


def a_sandbox_whose_build_fails(page, workflows):
    flow, cloud = Workflow("sandboxed"), Mock()
    cloud.get_or_create.return_value.id = "box-1"
    cloud.run.side_effect = ConnectionError
    flow.begin.then(page.run("import resource", flow=flow, cloud=cloud).build)
    instance = engine.start(flow)
    workflows.advance(minutes=1)
    key = instance.resources.get().key
    cloud.get_or_create.assert_called_once_with(name=key, size="large")
    assert [call.args for call in cloud.run.mock_calls] == [("box-1", "make")] * 3
    cloud.delete_if_exists.assert_not_called()
    engine.terminate(instance)
    workflows.drain()
    cloud.delete_if_exists.assert_called_once_with(name=key)


def a_deadline(page, workflows):
    flow = page.run('Workflow("build"', Workflow=Workflow).flow
    flow.begin.then(flow.wait("work"))
    flow.cleanup.then(flow.wait("tidy"))
    instance = engine.start(flow)
    for minutes, nodes in [(54, ["work"]), (1, ["tidy"]), (4, ["tidy"]), (1, [])]:
        workflows.advance(minutes=minutes)
        assert waiting(instance) == nodes
    assert ending(instance) == ("timed_out", "expired")
