import pytest

from orchestra import engine
from tests.factories import ExpenseFactory
from tests.helpers import decide, fresh, waiting

pytestmark = pytest.mark.django_db


def test_a_claim_is_accepted_at_once_or_reviewed_in_time(page, manager, workflows):
    page.run("from expenses.models")
    small, approved, rejected, ignored = claims = [
        engine.start("expense", subject=ExpenseFactory(), variables={"total": total})
        for total in (80, 800, 800, 800)
    ]
    assert small.status == "completed"
    assert waiting(approved) == waiting(rejected) == ["review"]
    decide(manager, "approve")
    decide(manager, "reject")
    workflows.advance(days=5)
    assert [fresh(claim).end_node for claim in claims] == ["accepted"] * 2 + ["rejected"] * 2
    workflows.assert_path(ignored, "size", "review", "review:after:1", "rejected")
    page.assert_every_block_ran()
