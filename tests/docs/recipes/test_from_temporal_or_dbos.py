import pytest

from orchestra import engine
from tests.helpers import DAY, fresh

pytestmark = pytest.mark.django_db


def test_a_paid_order_is_shipped_and_an_unpaid_one_is_released(page, workflows):
    warehouse = page.stand_in("orders.warehouse", "reserve", "release", "ship")
    page.run("orders/workflows.py")
    paid, unpaid = (engine.start("checkout", variables={"order": order}) for order in (1, 2))
    engine.send("payment", key=1)
    workflows.advance(DAY)
    assert fresh(paid).variables["ending"] == "shipped"
    assert fresh(unpaid).variables["ending"] == "expired"
    warehouse.release.assert_called_once_with(2)
    page.assert_every_block_ran()
