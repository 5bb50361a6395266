from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest
from django.utils import translation

from orchestra import Workflow, engine
from project.expenses.models import Expense
from tests.factories import ExpenseFactory
from tests.helpers import fresh, status, waiting

pytestmark = pytest.mark.django_db


def test_every_block(page, workflows, settings, monkeypatch):
    confirming_and_charging(page, workflows, monkeypatch)
    an_async_step(page, workflows, monkeypatch)
    a_wrapper(page, settings)
    page.assert_every_block_ran()


def confirming_and_charging(page, workflows, monkeypatch):
    flow, provider = Workflow("order", subject=Expense), Mock()
    page.run("import Retry", flow=flow, provider=provider)
    orders, confirmed = ExpenseFactory.create_batch(2), []
    monkeypatch.setattr(Expense, "save", lambda order: confirmed.append(order.confirmed))
    paid, unpaid = (engine.start(flow, subject=order) for order in orders)
    assert (confirmed, waiting(paid), provider.mock_calls) == ([True, True], ["charge"], [])

    provider.charge.side_effect = [
        SimpleNamespace(declined=False, id="p1"),
        SimpleNamespace(declined=True),
    ]
    workflows.drain()
    assert (fresh(paid).end_node, fresh(paid).variables) == ("paid", {"payment_id": "p1"})
    assert fresh(unpaid).end_node == "unpaid"


def an_async_step(page, workflows, monkeypatch):
    flow, client = Workflow("callback", subject=Expense), AsyncMock()
    monkeypatch.setattr(Expense, "callback_url", "https://example.com/done", raising=False)
    flow.begin.then(page.run("@flow.step(background", flow=flow, client=client).notify)
    instance = engine.start(flow, subject=Expense.objects.first())
    workflows.drain()
    assert status(instance) == "completed"
    [call] = client.post.await_args_list
    assert call.args == ("https://example.com/done",)
    assert call.kwargs["headers"]["Idempotency-Key"]


def a_wrapper(page, settings):
    wrappers = page.run("import translation")
    settings.ORCHESTRA = {"STEP_WRAPPERS": [f"{wrappers.__name__}.in_their_language"]}
    flow = Workflow("greeting")
    flow.begin.then(flow.step(lambda ctx: translation.get_language(), id="greet", into="spoken"))
    assert engine.start(flow, variables={"language": "de"}).variables["spoken"] == "de"
