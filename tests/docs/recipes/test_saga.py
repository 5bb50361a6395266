from unittest.mock import Mock

import pytest

from orchestra import engine
from project.orders.models import Order
from tests.helpers import ending, fresh, incident, status

pytestmark = pytest.mark.django_db


@pytest.fixture
def world(page):
    """One mock holds the three services, so that it knows the order of their calls."""
    world = Mock()
    world.bank = page.stand_in("orders.bank", "charge", "refund")
    world.warehouse = page.stand_in("orders.warehouse", "reserve", "release")
    world.courier = page.stand_in("orders.courier", "book")
    world.warehouse.reserve.return_value = True
    world.courier.book.return_value = "parcel-1"
    return world


@pytest.fixture
def instance(page, world, workflows):
    page.run("orders/workflows.py")
    return engine.start("order", subject=Order.objects.create())


def calls(world):
    return [name.partition(".")[2] for name, _, _ in world.mock_calls]


def test_a_shipped_order_undoes_nothing(page, world, instance, workflows):
    workflows.drain()
    assert calls(world) == ["charge", "reserve", "book"]
    assert fresh(instance).end_node == "shipped"
    page.assert_every_block_ran()


def test_a_failing_courier_undoes_the_rest_newest_first(world, instance, workflows):
    world.courier.book.side_effect = ConnectionError
    workflows.advance(minutes=1)
    assert calls(world) == ["charge", "reserve", "book", "book", "book", "release", "refund"]
    assert ending(instance) == ("failed", "completed")


def test_a_cancel_during_the_charge_refunds_it(world, instance, workflows):
    world.bank.charge.side_effect = lambda **options: engine.cancel(instance)
    workflows.drain()
    assert calls(world) == ["charge", "refund"]
    assert ending(instance) == ("cancelled", "completed")


def test_with_no_stock_the_refund_is_owed_until_it_succeeds(world, instance, workflows):
    world.warehouse.reserve.return_value = False
    world.bank.refund.side_effect = [ConnectionError] * 3 + [None]
    workflows.advance(minutes=1)
    assert status(instance) == "closing"
    engine.retry(incident(instance))
    workflows.drain()
    assert calls(world) == ["charge", "reserve", *["refund"] * 4]
    assert len({call.kwargs["key"] for call in world.bank.refund.mock_calls}) == 1
    assert ending(instance) == ("failed", "completed")


def test_terminating_undoes_nothing(world, instance, workflows):
    world.courier.book.side_effect = ConnectionError
    workflows.drain()
    engine.terminate(instance)
    workflows.drain()
    assert calls(world) == ["charge", "reserve", "book"]


def test_a_charge_whose_answer_never_came_is_refunded(world, instance, workflows):
    world.bank.charge.side_effect = TimeoutError
    workflows.advance(minutes=1)
    engine.cancel(instance)
    workflows.drain()
    assert calls(world) == ["charge"] * 3 + ["refund"]


def test_a_step_that_only_failed_is_not_undone(world, instance, workflows):
    world.bank.charge.side_effect = ConnectionRefusedError
    workflows.advance(minutes=1)
    assert incident(instance).node == "charge"
    engine.cancel(instance)
    workflows.drain()
    assert calls(world) == ["charge"] * 3
    assert ending(instance) == ("cancelled", "")
