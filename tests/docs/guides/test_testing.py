import pytest

from orchestra import engine
from orchestra.models import Instance
from tests.docs.pages import Page
from tests.factories import ExpenseFactory

pytestmark = pytest.mark.django_db


def test_the_test_passes_on_the_workflow_that_it_is_about(page, workflows, monkeypatch, settings):
    defining = Page(page.path.with_name("defining.md"), page.folder, monkeypatch, settings)
    defining.run("from expenses.models")
    tests = page.run("def test_", engine=engine)
    tests.test_an_unanswered_claim_is_rejected(workflows, ExpenseFactory())
    assert Instance.objects.get().end_node == "rejected"
    page.assert_every_block_ran()
