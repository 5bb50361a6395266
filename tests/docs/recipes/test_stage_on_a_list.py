import re

import pytest
from django.test.utils import CaptureQueriesContext

from orchestra import engine
from tests.database import connection
from tests.factories import ExpenseFactory
from tests.helpers import decide

pytestmark = pytest.mark.django_db


@pytest.fixture
def rows(page, rf, user, manager):
    page.run("expenses/workflows.py")
    page.save("my_claims.html")
    view = page.run("expenses/views.py").my_claims

    def get(**query):
        request = rf.get("/", query)
        request.user = user
        return re.findall(r"<td>(.*)</td>\s*" * 3, view(request).text)

    return get


def submit(owner, purpose="Travel"):
    return engine.start("expense", subject=ExpenseFactory(owner=owner, purpose=purpose), by=owner)


def test_each_claim_shows_its_stage_and_can_be_found_by_it(page, rows, user, manager):
    submit(user, "Hotel")
    decide(manager, "approve")
    engine.cancel(submit(user, "Taxi"))
    submit(user, "Train")
    ExpenseFactory(owner=user, purpose="Lunch")
    submit(manager, "Not theirs")
    assert [(purpose, stage) for purpose, stage, _ in rows()] == [
        ("Lunch", "not submitted"),
        ("Train", "review"),
        ("Taxi", "cancelled"),
        ("Hotel", "approved"),
    ]
    [(purpose, _, sentence)] = rows(stage="review")
    assert purpose == "Train"
    assert "Review" in sentence
    page.assert_every_block_ran()


def test_a_longer_list_makes_no_more_queries(rows, user):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            rows()
        return len(captured)

    submit(user)
    rows()  # It fills the caches.
    for_one = queries()
    for _ in range(3):
        submit(user)
    assert queries() == for_one
