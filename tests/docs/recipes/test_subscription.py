import pytest

from tests.helpers import DAY, fresh

pytestmark = pytest.mark.django_db


@pytest.fixture
def charge(page):
    charge = page.stand_in("billing.provider", "charge").charge
    page.run("billing/workflows.py")
    return charge


def test_it_bills_into_a_second_year_until_it_is_cancelled(page, charge, workflows):
    actions = page.run("billing/actions.py")
    subscription = actions.subscribe(7)
    workflows.advance(13 * 30 * DAY)
    actions.unsubscribe(7)
    workflows.advance(60 * DAY)
    assert len({call.kwargs["key"] for call in charge.call_args_list}) == charge.call_count == 14
    assert subscription.latest() != subscription
    assert subscription.latest().variables["ending"] == "cancelled"
    page.assert_every_block_ran()


def test_a_declined_charge_ends_it(page, charge, workflows):
    charge.side_effect = [True, False]
    subscription = page.run("billing/actions.py").subscribe(7)
    workflows.advance(90 * DAY)
    assert fresh(subscription).variables["ending"] == "lapsed"
